"""Time and memory of each bulk operation on a small input and on one that is ten times as large.

Each library function imports its own dependencies, so that the peak memory of the others excludes them.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from timing import (
    VEINKIT_COMMAND,
    ResourceUsage,
    format_table,
    format_usage,
    measure_median_seconds,
    measure_process,
)
from workloads import measure_in_new_process, write_subset_manifest

import veinkit
from veinkit.datasets import read_dataset
from veinkit.gallery.importing import import_dataset

CAPTURES_PER_FINGER = 6  # In SDUMLA-HMT.
IMAGES_PER_SYNTHETIC_SUBJECT = 12

# The arguments are a recognizer, the workload's input and an empty output directory.
type LibraryCall = Callable[[veinkit.Recognizer, Any, Path], None]


@dataclass(frozen=True, kw_only=True)
class Workload:
    """One bulk operation. Sizes are in the unit that `build_input` takes."""

    warm_up_size: int
    sizes: tuple[int, int]
    describe_size: Callable[[int], str]
    build_input: Callable[[int], Any]
    call_library: LibraryCall
    # Returns the command's arguments for an input and an empty output directory. None if it has no command.
    build_arguments: Callable[[Any, Path], list[object]] | None


def measure_scaling(data_directory: Path, work_directory: Path, create_gallery: Callable[[int], Path]) -> str:
    """Return the Markdown table of all workloads.

    Args:
        data_directory: The directory that holds `sdumla/`.
        work_directory: A directory for temporary files.
        create_gallery: Returns the path of a gallery with the given number of fingers.
    """
    rows = []
    for name, workload in _build_workloads(data_directory, work_directory, create_gallery).items():
        warm_up_input = workload.build_input(workload.warm_up_size)
        inputs = [workload.build_input(size) for size in workload.sizes]
        library_usages = [
            measure_in_new_process(
                _measure_library_call, workload.call_library, warm_up_input, workload_input, work_directory
            )
            for workload_input in inputs
        ]
        rows.append(_report_row(f"`{name}`, library", workload, *library_usages))
        if workload.build_arguments is None:
            continue
        command_usages = []
        for workload_input in inputs:
            arguments = workload.build_arguments(workload_input, _create_output_directory(work_directory))
            command_usages.append(measure_process(*VEINKIT_COMMAND, name, *arguments))
        rows.append(_report_row(f"`{name}`, command", workload, *command_usages))
    return format_table(["feature", "inputs", "small", "large", "growth of time, memory"], rows)


def _build_workloads(
    data_directory: Path, work_directory: Path, create_gallery: Callable[[int], Path]
) -> dict[str, Workload]:
    sdumla = read_dataset(data_directory / "sdumla").select("even")
    write_manifest = partial(write_subset_manifest, sdumla, work_directory)
    image_paths = [capture.path for capture in sdumla.captures[:2]]
    training_options = ["--protocol", "all-pairs", "--epochs", "2"]
    return {
        "extract": Workload(
            warm_up_size=2,
            sizes=(20, 200),
            describe_size=_describe_image_count,
            build_input=write_manifest,
            call_library=_extract_templates,
            build_arguments=None,
        ),
        "import": Workload(
            warm_up_size=2,
            sizes=(20, 200),
            describe_size=_describe_image_count,
            build_input=write_manifest,
            call_library=_import_fingers,
            build_arguments=lambda manifest, output: [
                manifest,
                "--no-check-duplicates",
                "--gallery",
                output / "gallery.db",
            ],
        ),
        "duplicates": Workload(
            warm_up_size=50,
            sizes=(1000, 3162),
            describe_size=lambda finger_count: f"{finger_count:,} fingers",
            build_input=create_gallery,
            call_library=_search_duplicates,
            build_arguments=lambda gallery_path, _: ["--gallery", gallery_path],
        ),
        "evaluate": Workload(
            warm_up_size=3,
            sizes=(75, 237),
            describe_size=_describe_pair_count,
            build_input=write_manifest,
            call_library=_evaluate_default_method,
            build_arguments=lambda manifest, output: [manifest, "--no-cache", "--out", output / "report"],
        ),
        "train": Workload(
            warm_up_size=2,
            sizes=(15, 150),
            describe_size=_describe_image_count,
            build_input=write_manifest,
            call_library=_train_network,
            build_arguments=lambda manifest, output: [
                "cnn-cbam",
                manifest,
                *training_options,
                "--out",
                output / "bundle",
            ],
        ),
        "explain": Workload(
            warm_up_size=100,
            sizes=(100, 1000),
            describe_size=lambda sample_count: f"{sample_count:,} samples",
            build_input=int,
            call_library=partial(_explain_both_images, image_paths),
            build_arguments=lambda sample_count, output: [
                *image_paths,
                "--samples",
                sample_count,
                "--out",
                output / "explanation.png",
            ],
        ),
        "synth": Workload(
            warm_up_size=1,
            sizes=(4, 40),
            describe_size=lambda subject_count: f"{IMAGES_PER_SYNTHETIC_SUBJECT * subject_count:,} images",
            build_input=int,
            call_library=_synthesize_dataset,
            build_arguments=lambda subject_count, output: [output / "dataset", "--subjects", subject_count],
        ),
    }


def _describe_image_count(finger_count: int) -> str:
    return f"{CAPTURES_PER_FINGER * finger_count:,} images"


def _describe_pair_count(finger_count: int) -> str:
    image_count = CAPTURES_PER_FINGER * finger_count
    return f"{image_count * (image_count - 1) // 2:,} pairs"


def _report_row(label: str, workload: Workload, small: ResourceUsage, large: ResourceUsage) -> list[str]:
    """Print a table row as progress, and return it."""
    inputs = " and ".join(map(workload.describe_size, workload.sizes))
    growth = f"{large.seconds / small.seconds:.1f}, {large.peak_megabytes / small.peak_megabytes:.1f}"
    row = [label, inputs, format_usage(small), format_usage(large), growth]
    print(row, flush=True)
    return row


def _create_output_directory(work_directory: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=work_directory))


def _measure_library_call(
    call_library: LibraryCall, warm_up_input: object, timed_input: object, work_directory: Path
) -> float:
    """Return the seconds of one call on `timed_input`, after one call on `warm_up_input`."""
    recognizer = veinkit.load()

    def run_workload(workload_input: object) -> None:
        call_library(recognizer, workload_input, _create_output_directory(work_directory))

    run_workload(warm_up_input)
    return measure_median_seconds(run_workload, [timed_input], warm_up=False)


def _extract_templates(recognizer: veinkit.Recognizer, manifest: Path, _output_directory: Path) -> None:
    recognizer.extract_many([capture.path for capture in read_dataset(manifest).captures])


def _import_fingers(_recognizer: veinkit.Recognizer, manifest: Path, output_directory: Path) -> None:
    with veinkit.Gallery.open(output_directory / "gallery.db", create=True) as gallery:
        import_dataset(gallery, read_dataset(manifest), check_duplicates=False)


def _search_duplicates(_recognizer: veinkit.Recognizer, gallery_path: Path, _output_directory: Path) -> None:
    from veinkit.gallery.duplicates import find_duplicates

    with veinkit.Gallery.open(gallery_path) as gallery:
        find_duplicates(gallery)


def _evaluate_default_method(recognizer: veinkit.Recognizer, manifest: Path, output_directory: Path) -> None:
    from veinkit.evaluation.evaluating import evaluate
    from veinkit.evaluation.report import write_report

    write_report(evaluate(read_dataset(manifest), {"default": recognizer}), output_directory)


def _train_network(_recognizer: veinkit.Recognizer, manifest: Path, _output_directory: Path) -> None:
    from veinkit.training.run import Changes
    from veinkit.training.training import train

    train("cnn-cbam", read_dataset(manifest), protocol="all-pairs", changes=Changes(epochs=2))


def _explain_both_images(
    image_paths: list[Path], recognizer: veinkit.Recognizer, sample_count: int, _output_directory: Path
) -> None:
    from veinkit.evaluation.explanation.attribution import explain_match

    for probe, reference in (image_paths, image_paths[::-1]):
        explain_match(recognizer, probe, recognizer.extract(reference), sample_count=sample_count)


def _synthesize_dataset(_recognizer: veinkit.Recognizer, subject_count: int, output_directory: Path) -> None:
    from veinkit.synthesis.dataset import write_dataset

    write_dataset(output_directory, subject_count=subject_count)
