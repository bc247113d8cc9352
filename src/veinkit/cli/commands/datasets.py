"""The commands that evaluate methods on a dataset, and that write a synthetic dataset."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from veinkit.cli.options import (
    DATASET_HELP,
    DeviceOption,
    EpochCountOption,
    ExcludeOption,
    JsonOption,
    ReportDirectoryOption,
    SchedulerOption,
    SeedOption,
    SessionsOption,
    SubjectSelectionOption,
    VariantOption,
)
from veinkit.cli.output import print_notice, print_result
from veinkit.cli.progress import report_progress
from veinkit.cli.resources import load_dataset, open_executor
from veinkit.core.errors import VeinkitError
from veinkit.core.output_directory import open_work_directory, stage_output_directory
from veinkit.core.protocols import ProtocolName
from veinkit.training.run import Run

if TYPE_CHECKING:
    from veinkit.evaluation.evaluating import Evaluation

REPORT_RESULT_TYPE = "report"  # Stored in the output directory's inventory.


def evaluate_methods(
    dataset_path: Annotated[Path | None, typer.Argument(metavar="DATASET", help=DATASET_HELP)] = None,
    output_directory: ReportDirectoryOption = Path("veinkit-report"),
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", metavar="NAME|BUNDLE", help="Repeat it to evaluate several methods."),
    ] = None,
    protocol: Annotated[
        ProtocolName | None,
        typer.Option("--protocol", help="The pairs to compare. Defaults to the bundle's, or else all-pairs."),
    ] = None,
    enrollment_size: Annotated[
        int | None, typer.Option("--enroll", min=1, help="The number of captures in each reference.")
    ] = None,
    subject_selection: SubjectSelectionOption = "all",
    sessions: SessionsOption = None,
    variant: VariantOption = None,
    excluded_captures: ExcludeOption = None,
    seed: SeedOption = 0,
    repeat_count: Annotated[
        int,
        typer.Option("--repeats", min=1, help="Report the mean and standard deviation over this many seeds."),
    ] = 1,
    epoch_count: EpochCountOption = None,
    device: DeviceOption = "auto",
    score_file_path: Annotated[
        Path | None,
        typer.Option("--scores", metavar="FILE", help="Evaluate another program's scores, not a dataset."),
    ] = None,
    write_scores: Annotated[
        bool, typer.Option("--score-file/--no-score-file", help="Write scores.csv, about 80 bytes per pair.")
    ] = True,
    use_cache: Annotated[
        bool, typer.Option("--cache/--no-cache", help="Cache the templates, encrypted, for the next run.")
    ] = True,
    scheduler_address: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure error rates on a dataset, and write report.html, metrics.json and scores.csv."""
    from platformdirs import user_cache_path

    from veinkit.evaluation.evaluating import evaluate_scores
    from veinkit.evaluation.report import write_report
    from veinkit.training.repeated_evaluation import train_and_evaluate

    dataset_options = (dataset_path, methods, protocol, enrollment_size, sessions, variant, excluded_captures)
    has_dataset_options = any(dataset_options) or subject_selection != "all" or repeat_count > 1
    if score_file_path is not None and has_dataset_options:
        raise VeinkitError("--scores FILE cannot be combined with a dataset or its options.")
    if score_file_path is None and dataset_path is None:
        raise VeinkitError("pass a dataset, or --scores FILE.")
    dataset = None
    if dataset_path is not None:
        dataset = load_dataset(dataset_path, variant, subject_selection, sessions, excluded_captures)
    with (
        open_work_directory(output_directory, REPORT_RESULT_TYPE) as work_directory,
        open_executor(scheduler_address, confidential=False) as executor,
        report_progress() as progress,
    ):
        if dataset is not None:
            evaluation = train_and_evaluate(
                dataset,
                _label_methods(methods or ["default"]),
                protocol=protocol,
                enroll=enrollment_size,
                repeat_count=repeat_count,
                epochs=epoch_count,
                executor=executor,
                cache_directory=user_cache_path("veinkit", appauthor=False) if use_cache else None,
                run=Run(seed=seed, device=device, checkpoints=work_directory, progress=progress),
            )
        elif score_file_path is not None:
            evaluation = evaluate_scores(score_file_path)
        with stage_output_directory(output_directory, REPORT_RESULT_TYPE) as staging_directory:
            write_report(evaluation, staging_directory, scores=write_scores, progress=progress)
    _print_evaluation(evaluation, output_directory, as_json)


def _label_methods(methods: list[str]) -> dict[str, str]:
    """Return `methods` by their labels in the report: the last path component, if those are all distinct."""
    methods_by_basename = {Path(method).name or method: method for method in methods}
    if len(methods_by_basename) == len(set(methods)):
        return methods_by_basename
    return {method: method for method in methods}


def _print_evaluation(evaluation: Evaluation, output_directory: Path, as_json: bool) -> None:
    from veinkit.evaluation.reporting.summaries import build_summary_tables
    from veinkit.evaluation.sensor_check import FIXED_PATTERN_NOTICE

    if evaluation.has_fixed_pattern:
        print_notice(FIXED_PATTERN_NOTICE)
    group_count = max(len(result.comparisons.identical_captures) for result in evaluation.results.values())
    if group_count:
        print_notice(f"Groups of identical captures, which form no genuine pair: {group_count:,}")
    lines = [table.to_text() for table in build_summary_tables(evaluation).values()]
    lines.append(f"Report: {output_directory / 'report.html'}")
    print_result("\n".join(lines), evaluation.to_dict(), as_json)


def synthesize_dataset(
    output_directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty directory.")],
    subject_count: Annotated[int, typer.Option("--subjects", min=1, help="The number of subjects.")] = 20,
    finger_count: Annotated[int, typer.Option("--fingers", min=1, max=6, help="Fingers per subject.")] = 2,
    capture_count: Annotated[
        int, typer.Option("--captures", min=1, help="Captures per finger and session.")
    ] = 3,
    pre_cropped: Annotated[
        bool, typer.Option("--crop", help="Write pre-cropped ROIs instead of whole frames.")
    ] = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Write a labeled two-session dataset of synthetic fingers. The seed selects the subjects and sensor."""
    from veinkit.synthesis.dataset import write_dataset

    with report_progress() as progress:
        image_count = write_dataset(
            output_directory,
            subject_count=subject_count,
            finger_count=finger_count,
            capture_count=capture_count,
            seed=seed,
            pre_cropped=pre_cropped,
            progress=progress,
        )
    text = f"Wrote {image_count:,} synthetic images to {output_directory}"
    print_result(text, {"folder": str(output_directory), "images": image_count}, as_json)
