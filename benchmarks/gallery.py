"""Measure identification of real fingers, and its time and memory as the gallery grows.

    python benchmarks/gallery.py DATA --work DIRECTORY [--sizes 1000 10000 100000 1000000]

DATA holds `sdumla/`. Half of its even subjects are enrolled with captures 1 to 3 of each finger. Synthetic
distractors then enlarge the gallery to each size.
"""

import argparse
import multiprocessing
import tempfile
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from distractors import add_distractors, load_distractor_codes
from speed.timing import read_peak_megabytes

import veinkit
from veinkit.datasets import Capture, Dataset, read_dataset
from veinkit.datasets.dataset import group_by_finger
from veinkit.gallery.search import Probe
from veinkit.gallery.storage.encryption_keys import use_temporary_key

MAX_DISTINCT_DISTRACTORS = 100_000
ENROLLED_CAPTURE_COUNT = 3
TARGET_FMR = 1e-4

# A capture's template, or its path after a failure to acquire, so that the gallery raises the error again.
type Samples = Mapping[Capture, veinkit.Template | Path]


def extract_samples(recognizer: veinkit.Recognizer, dataset: Dataset) -> Samples:
    """Return the sample of each capture in `dataset`."""
    results = recognizer.extract_many(capture.path for capture in dataset.captures)
    return {
        capture: result if isinstance(result, veinkit.Template) else capture.path
        for capture, result in zip(dataset.captures, results, strict=True)
    }


def enroll_fingers(gallery: veinkit.Gallery, captures: Sequence[Capture], samples: Samples) -> list[Capture]:
    """Enroll each finger in `captures`, print the rejections, and return the captures left as probes."""
    fingers = group_by_finger(captures)
    rejections = []
    probes: list[Capture] = []
    start_time = time.perf_counter()
    for identity, finger_captures in fingers.items():
        references = [samples[capture] for capture in finger_captures[:ENROLLED_CAPTURE_COUNT]]
        try:
            gallery.enroll(finger_captures[0].subject, references, finger=finger_captures[0].finger)
        except (veinkit.EnrollmentRefused, veinkit.UnusableImage) as error:
            rejections.append(f"{identity} ({error.reason})")
        else:
            probes += finger_captures[ENROLLED_CAPTURE_COUNT:]
    milliseconds = 1000 * (time.perf_counter() - start_time) / len(fingers)
    print(
        f"Rejected {len(rejections)} of {len(fingers)} enrollments: {rejections}; "
        f"{milliseconds:.0f} ms per enrollment from templates"
    )
    return probes


def count_outcomes(gallery: veinkit.Gallery, probes: Sequence[Capture], samples: Samples) -> dict[str, int]:
    """Identify each of `probes` in `gallery`, and return the number of probes with each outcome."""
    outcomes: Counter[str] = Counter()
    for capture in probes:
        try:
            subject = gallery.identify(samples[capture]).subject
        except veinkit.UnusableImage:
            subject = None
        if subject is None:
            outcomes["no match"] += 1
        elif subject == capture.subject:
            outcomes["correct"] += 1
        else:
            outcomes[f"false positive for {capture.name}"] += 1
    return dict(outcomes)


def measure_identification(gallery_path: Path, image_paths: Sequence[Path]) -> list[str]:
    """Return table cells for the opening time, median and 95th percentile latency, and peak memory.

    Call this in a new process, so that the peak memory covers only the library and the gallery.
    """
    open_gallery = veinkit.Gallery.open  # Triggers the lazy import before the timer starts.
    latencies = []
    start_time = time.perf_counter()
    with open_gallery(gallery_path) as gallery:
        gallery.warm_up()
        opening_seconds = time.perf_counter() - start_time
        for image_path in image_paths:
            start_time = time.perf_counter()
            gallery.identify(image_path)
            latencies.append(1000 * (time.perf_counter() - start_time))
    return [
        f"{opening_seconds:.1f} s",
        f"{np.median(latencies):.0f} ms",
        f"{np.quantile(latencies, 0.95):.0f} ms",
        f"{read_peak_megabytes():.0f} MB",
    ]


def measure_index_misses(gallery: veinkit.Gallery, probes: Mapping[Capture, veinkit.Template]) -> list[str]:
    """Return table cells for the threshold, the full matcher's matches, and those that the index misses."""
    match_count = 0
    miss_count = 0
    with gallery.search_engine.read_transaction() as search:
        repository = search.repository
        threshold = search.compute_threshold(TARGET_FMR, repository.state.capture_count)
        for capture, template in probes.items():
            subject = repository.find_subject(capture.subject)
            assert subject is not None
            fingers = repository.get_subject_fingers(subject)
            [scores] = search.score_fingers([Probe((template,))], fingers)
            matching_ids = {fingers[index].id for index in np.flatnonzero(scores >= threshold)}
            if not matching_ids:
                continue
            match_count += 1
            [code] = search.recognizer.codes([template])
            if matching_ids.isdisjoint(
                search.current_model.index.find_candidate_ids(repository, search.recognizer, code)
            ):
                miss_count += 1
    return [f"{threshold:.1f}", f"{match_count} of {len(probes)}", str(miss_count)]


def enroll_half_of_subjects(gallery: veinkit.Gallery, dataset: Dataset) -> dict[Capture, veinkit.Template]:
    """Enroll every second subject of `dataset`, print identification outcomes, and return genuine probes."""
    samples = extract_samples(gallery.recognizer, dataset)
    enrolled_subjects = set(dataset.subjects[::2])
    enrolled = [capture for capture in dataset.captures if capture.subject in enrolled_subjects]
    non_enrolled = [capture for capture in dataset.captures if capture.subject not in enrolled_subjects]
    probes = enroll_fingers(gallery, enrolled, samples)
    print("Probes of enrolled subjects:", count_outcomes(gallery, probes, samples))
    print("Probes of non-enrolled subjects:", count_outcomes(gallery, non_enrolled, samples))
    print(f"Threshold for one capture: {gallery.status().threshold:.1f}", flush=True)
    probe_samples = {capture: samples[capture] for capture in probes}
    return {
        capture: sample for capture, sample in probe_samples.items() if isinstance(sample, veinkit.Template)
    }


def main() -> None:
    """Print one table row for each gallery size on the command line."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("--work", type=Path, required=True, metavar="DIRECTORY", help="caches distractors")
    parser.add_argument("--sizes", type=int, nargs="*", default=[1000, 10_000, 100_000, 1_000_000])
    arguments = parser.parse_args()

    code_count = min(max(arguments.sizes, default=1), MAX_DISTINCT_DISTRACTORS)
    codes = load_distractor_codes(arguments.work, code_count)
    dataset = read_dataset(arguments.data_directory / "sdumla").select("even")
    with use_temporary_key(), tempfile.TemporaryDirectory(dir=arguments.work) as directory:
        gallery_path = Path(directory) / "gallery.db"
        with veinkit.Gallery.open(gallery_path, create=True) as gallery:
            probes = enroll_half_of_subjects(gallery, dataset)
            image_paths = [capture.path for capture in probes][::8]
            print("| fingers | open | median | 95th percentile | memory | threshold | matches | missing |")
            for finger_count in arguments.sizes:
                add_distractors(gallery, codes, finger_count)
                cells = [f"{finger_count:,}"]
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    cells += pool.apply(measure_identification, (gallery_path, image_paths))
                if finger_count <= MAX_DISTINCT_DISTRACTORS:
                    cells += measure_index_misses(gallery, probes)
                else:
                    cells += ["", "", ""]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
