"""The command that runs all experiments of a paper."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from veinkit.cli.options import (
    DeviceOption,
    EpochCountOption,
    JsonOption,
    ReportDirectoryOption,
    SeedOption,
    SubjectSelectionOption,
    VariantOption,
)
from veinkit.cli.output import format_duration, print_notice, print_result
from veinkit.cli.progress import report_progress
from veinkit.cli.resources import load_dataset
from veinkit.core.imports import require_extra
from veinkit.core.output_directory import open_work_directory, stage_output_directory
from veinkit.training.run import Run

REPRODUCTION_RESULT_TYPE = "reproduction"  # Stored in the output directory's inventory.


def reproduce_paper(
    paper_name: Annotated[
        Literal["cnn-cbam", "veinatnnet"],
        typer.Argument(metavar="PAPER", help="The paper, by the name of its network."),
    ],
    dataset_paths: Annotated[
        list[Path], typer.Argument(metavar="DATASET...", help="Dataset directories, or CSV manifests.")
    ],
    output_directory: ReportDirectoryOption = Path("veinkit-paper"),
    epoch_count: EpochCountOption = None,
    ablation_epoch_count: Annotated[
        int | None,
        typer.Option("--ablation-epochs", min=1, help="Epochs of veinatnnet's ablations and deep baselines."),
    ] = None,
    pretraining_path: Annotated[
        Path | None, typer.Option("--pretrain", metavar="DATASET", help="Replaces FV-300 in pretraining.")
    ] = None,
    estimate_only: Annotated[
        bool, typer.Option("--estimate", help="Only print the estimated running time.")
    ] = False,
    subject_selection: SubjectSelectionOption = "all",
    variant: VariantOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Reproduce a paper's tables and figures, next to its published values. Repeat the command to resume."""
    require_extra("train", "reproduce")
    from veinkit.evaluation.reporting.tables import Table
    from veinkit.reproduction.experiments import ExperimentRunner
    from veinkit.reproduction.paper import ReproductionOptions
    from veinkit.reproduction.report import PAPERS, run_experiments, write_reproduction

    options = ReproductionOptions(
        epochs=epoch_count,
        ablation_epochs=ablation_epoch_count,
        pretrain=load_dataset(pretraining_path) if pretraining_path else None,
    )
    datasets = [load_dataset(path, variant, subject_selection) for path in dataset_paths]
    paper = PAPERS[paper_name](datasets, options)
    with (
        open_work_directory(output_directory, REPRODUCTION_RESULT_TYPE) as work_directory,
        report_progress() as progress,
    ):
        runner = ExperimentRunner(work_directory, Run(seed=seed, device=device, progress=progress))
        experiment_count = len(paper.experiments)
        remaining_seconds = runner.estimate_remaining_seconds(paper.experiments.values())
        estimate = (
            f"{experiment_count} experiments, with about {format_duration(remaining_seconds)} remaining"
        )
        if estimate_only:
            print_result(estimate, {"experiments": experiment_count, "seconds": remaining_seconds}, as_json)
            raise typer.Exit  # A return would delete the work directory of an interrupted run.
        print_notice(estimate)
        sections = run_experiments(paper, runner)
        with stage_output_directory(output_directory, REPRODUCTION_RESULT_TYPE) as staging_directory:
            summary = write_reproduction(paper, runner, sections, staging_directory)
    lines = [section.to_text() for section in sections if isinstance(section, Table)]
    lines.append(f"Report: {output_directory / 'report.html'}")
    print_result("\n".join(lines), summary, as_json)
