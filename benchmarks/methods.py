"""Compare all methods on the even subjects of SDUMLA-HMT and FV-USM (recropped).

    python benchmarks/methods.py DATA --work DIRECTORY [--passes N] [METHOD...]

DATA holds `sdumla/` and `fv-usm-recropped/`. Trainable methods train on the odd subjects of SDUMLA-HMT only.
Each network makes about the same number of passes over the captures, counting augmentation variants.
"""

import argparse
import statistics
import time
from pathlib import Path

import veinkit
from veinkit.core.protocols import ProtocolName
from veinkit.datasets import Dataset, read_dataset
from veinkit.evaluation.bootstrap import format_percent
from veinkit.evaluation.evaluating import evaluate
from veinkit.methods.registry import list_method_names, list_published_network_names, requires_training
from veinkit.reproduction.experiments import Experiment, ExperimentRunner
from veinkit.training.published.recipes import build_recipe
from veinkit.training.run import Changes, Run

TIMED_IMAGE_COUNT = 100


def measure_extraction_milliseconds(recognizer: veinkit.Recognizer, dataset: Dataset) -> float:
    """Return the median time from a file of `dataset` to its template, on one thread."""
    single_threaded = veinkit.load(recognizer.bundle, threads=1)
    durations = []
    for capture in dataset.captures[:TIMED_IMAGE_COUNT]:
        start_time = time.perf_counter()
        single_threaded.extract_many([capture.path])
        durations.append(1000 * (time.perf_counter() - start_time))
    return statistics.median(durations)


def compute_epoch_count(method_name: str, pass_count: int) -> int | None:
    """Return the epochs that make about `pass_count` passes, or None if `method_name` is not a network."""
    if method_name not in list_published_network_names():
        return None
    return max(1, round(pass_count / build_recipe(method_name).kinds))


def format_error_rates(recognizer: veinkit.Recognizer, dataset: Dataset, protocol: ProtocolName) -> list[str]:
    """Return table cells for the EER and the FNMR at FMR 0.1% of `recognizer` on `dataset`."""
    metrics = evaluate(dataset, {"method": recognizer}, protocol=protocol).results["method"].metrics
    rates = (metrics.eer, metrics.fnmr_at_fmr["0.001"])
    return ["" if rate.value is None else format_percent(rate.value) for rate in rates]


def main() -> None:
    """Print one table row for each method on the command line."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("method_names", nargs="*", default=list_method_names(), metavar="METHOD")
    parser.add_argument("--work", type=Path, required=True, metavar="DIRECTORY", help="caches bundles")
    parser.add_argument("--passes", type=int, default=9)
    arguments = parser.parse_intermixed_args()

    sdumla = read_dataset(arguments.data_directory / "sdumla")
    sdumla_test = sdumla.select("even")
    fv_usm_test = read_dataset(arguments.data_directory / "fv-usm-recropped").select("even")
    runner = ExperimentRunner(arguments.work, Run())
    print("| method | epochs | SDUMLA-HMT EER | FNMR | FV-USM EER | FNMR | parameters | bytes | ms |")
    print("|---" * 9 + "|")
    for name in arguments.method_names:
        epoch_count = compute_epoch_count(name, arguments.passes)
        if requires_training(name):
            experiment = Experiment(name, sdumla.select("odd"), "all-pairs", Changes(epochs=epoch_count))
            recognizer = veinkit.load(runner.get_bundle(experiment))
        else:
            recognizer = veinkit.load(name)
        empty_template = veinkit.Template(recognizer.extractor, bytes(recognizer.method.code_bytes))
        cells = [
            f"`{name}`",
            str(epoch_count or ""),
            *format_error_rates(recognizer, sdumla_test, "all-pairs"),
            *format_error_rates(recognizer, fv_usm_test, "cross-session"),
            f"{recognizer.bundle.trained_on.get('parameters', 0):,}",
            f"{len(empty_template.to_bytes()):,}",
            f"{measure_extraction_milliseconds(recognizer, sdumla_test):.1f}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
