"""Evaluate methods with several seeds, and train those that need training once for each seed."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from veinkit.core.errors import VeinkitError
from veinkit.core.protocols import ProtocolName
from veinkit.datasets.comparison_plan import EnrollmentSize
from veinkit.datasets.dataset import Dataset
from veinkit.datasets.provenance import Provenance
from veinkit.evaluation.evaluating import Evaluation, evaluate
from veinkit.methods.executor import LOCAL_EXECUTOR, JobExecutor
from veinkit.methods.loader import load
from veinkit.methods.recognizer import Recognizer
from veinkit.methods.registry import REGISTRY, requires_training
from veinkit.training.run import Changes, Run
from veinkit.training.training import train

RANDOMIZED_PROTOCOLS = ("random-split", "fv300", "open-set")


def train_and_evaluate(
    dataset: Dataset,
    methods: Mapping[str, str],
    *,
    protocol: ProtocolName | None = None,
    enroll: EnrollmentSize = None,
    repeat_count: int = 1,
    epochs: int | None = None,
    executor: JobExecutor = LOCAL_EXECUTOR,
    cache_directory: Path | None = None,
    run: Run = Run(),
) -> Evaluation:
    """Evaluate methods with consecutive seeds, starting at `run.seed`.

    Args:
        dataset: The dataset to train and evaluate on.
        methods: For each label in the report, a method's name or a bundle's directory.
        protocol: Determines the splits. None lets `evaluate` choose.
        enroll: The number of enrolled captures per finger, as for `evaluate`.
        repeat_count: The number of seeds.
        epochs: Overrides the number of epochs of every network that is trained.
        executor: Runs the extraction and comparison jobs.
        cache_directory: The template cache, or None for no cache.
        run: The first seed, the device, the checkpoint directory and the progress callback.

    Returns:
        The first seed's evaluation, with the metrics of the other seeds in `repeated_metrics`.

    Raises:
        VeinkitError: A method needs training and `protocol` has no training split, or the splits cannot
            change with the seed.
    """
    recognizers = {
        label: load(method)
        for label, method in methods.items()
        if Path(method).is_dir() or not requires_training(method)
    }
    untrained_labels = [label for label in methods if label not in recognizers]
    if untrained_labels and protocol in (None, "all-pairs"):
        raise VeinkitError(
            f"{untrained_labels[0]} is trained first. Pass its bundle, "
            "or a --protocol that has a training split, such as open-set or random-split."
        )
    if repeat_count > 1:
        for label, recognizer in recognizers.items():
            if Provenance.from_trained_on(recognizer.bundle.trained_on).restore_splits(dataset, protocol):
                raise VeinkitError(
                    f"{label}: a bundle is bound to one split. To repeat, pass the method's name instead."
                )
        if not untrained_labels and protocol not in RANDOMIZED_PROTOCOLS:
            raise VeinkitError(
                "every seed would give the same result. "
                f"To repeat, use one of the protocols {', '.join(RANDOMIZED_PROTOCOLS)}."
            )

    def prepare_recognizer(label: str, seed: int) -> Recognizer:
        if label in recognizers:
            return recognizers[label]
        assert protocol is not None
        method = methods[label]
        changes = Changes(epochs=epochs) if _is_network(method) else Changes()
        return load(train(method, dataset, protocol=protocol, changes=changes, run=replace(run, seed=seed)))

    def evaluate_seed(seed: int) -> Evaluation:
        return evaluate(
            dataset,
            {label: prepare_recognizer(label, seed) for label in methods},
            protocol=protocol,
            enroll=enroll,
            seed=seed,
            workers=executor,
            cache=cache_directory,
            progress=run.progress,
        )

    first_evaluation = evaluate_seed(run.seed)
    repeated_metrics = [
        {label: result.metrics for label, result in evaluate_seed(seed).results.items()}
        for seed in range(run.seed + 1, run.seed + repeat_count)
    ]
    return replace(first_evaluation, repeated_metrics=repeated_metrics)


def _is_network(method: str) -> bool:
    """Return whether `method`, which requires training, is a custom or a published network."""
    return method not in REGISTRY or REGISTRY[method].recipe is not None
