"""Helpers that the single-image and scaling benchmarks share."""

import itertools
import multiprocessing
from collections.abc import Callable
from pathlib import Path

from timing import ResourceUsage, read_peak_megabytes

from veinkit.core.csv_io import ManifestRow, format_manifest_rows
from veinkit.datasets import Dataset
from veinkit.datasets.dataset import group_by_finger


def measure_in_new_process(measure_seconds: Callable[..., float], *arguments: object) -> ResourceUsage:
    """Call `measure_seconds(*arguments)` in a new process, and return its result with the peak memory."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_add_peak_memory, (measure_seconds, *arguments))


def _add_peak_memory(measure_seconds: Callable[..., float], *arguments: object) -> ResourceUsage:
    return ResourceUsage(measure_seconds(*arguments), read_peak_megabytes())


def write_subset_manifest(dataset: Dataset, output_directory: Path, finger_count: int) -> Path:
    """Write a manifest of the first `finger_count` fingers of `dataset`, and return its path."""
    rows = [
        ManifestRow(str(capture.path.resolve()), capture.subject, capture.finger, capture.session)
        for captures in itertools.islice(group_by_finger(dataset.captures).values(), finger_count)
        for capture in captures
    ]
    manifest_path = output_directory / f"{finger_count}-fingers.csv"
    manifest_path.write_text(format_manifest_rows(rows), encoding="utf-8")
    return manifest_path
