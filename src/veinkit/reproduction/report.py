"""Run a paper's experiments, and write its report."""

import json
import re
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from veinkit.core.output_directory import create_unique_directory, write_utf8_text
from veinkit.evaluation.reporting.html import render_html
from veinkit.evaluation.reporting.tables import Table
from veinkit.methods.registry import requires_training
from veinkit.reproduction.cnn_cbam import CnnCbamPaper
from veinkit.reproduction.experiments import ExperimentRunner
from veinkit.reproduction.paper import Paper, ReportSection, format_schedule
from veinkit.reproduction.veinatnnet import VeinAtnNetPaper

PAPERS: dict[str, type[Paper]] = {"cnn-cbam": CnnCbamPaper, "veinatnnet": VeinAtnNetPaper}


def run_experiments(paper: Paper, runner: ExperimentRunner) -> list[ReportSection]:
    """Run every experiment of `paper` with `runner`, and return the paper's tables and figures."""
    for completed_count, experiment in enumerate(paper.experiments.values(), 1):
        runner.get_result(experiment)
        runner.run.progress("Experiments", completed_count, len(paper.experiments))
    return list(paper.iter_sections(runner))


def write_reproduction(
    paper: Paper, runner: ExperimentRunner, sections: list[ReportSection], output_directory: Path
) -> dict[str, Any]:
    """Write `report.html`, `metrics.json`, each table and figure, and each trained bundle.

    Args:
        paper: The paper.
        runner: The runner that has run the paper's experiments.
        sections: The result of `run_experiments`.
        output_directory: An existing directory.

    Returns:
        The content of `metrics.json`.
    """
    for number, section in enumerate(sections, 1):
        _write_section(section, output_directory / f"{number:02}-{_build_slug(section.title)}")
    experiment_summaries = []
    for (dataset_label, name), experiment in paper.experiments.items():
        result = runner.get_result(experiment)
        bundle_path = None
        if requires_training(experiment.method) and not experiment.stream:
            bundle_directory = create_unique_directory(
                output_directory / "bundles", f"{dataset_label}-{name}"
            )
            runner.get_bundle(experiment).write(bundle_directory)
            bundle_path = bundle_directory.relative_to(output_directory).as_posix()
        experiment_summaries.append(
            {
                "dataset": dataset_label,
                "name": name,
                "protocol": experiment.protocol,
                "bundle": bundle_path,
                "schedule": format_schedule(result),
                **result.to_dict(),
            }
        )
    summary = {"paper": paper.title, "seed": runner.run.seed, "experiments": experiment_summaries}
    write_utf8_text(output_directory / "metrics.json", json.dumps(summary, indent=1) + "\n")
    html = render_html("reproduction/report.html.jinja", paper=paper, sections=sections)
    write_utf8_text(output_directory / "report.html", html)
    return summary


def _build_slug(title: str) -> str:
    """Use only the text before the first colon or comma, so that no dataset's name enters a file name."""
    prefix = re.split("[:,]", title.lower())[0]
    return re.sub(r"[^a-z0-9]+", "-", prefix)


def _write_section(section: ReportSection, stem: Path) -> None:
    if isinstance(section, Table):
        section.write(stem)
    elif isinstance(section.image, Figure):
        section.image.savefig(stem.with_suffix(".pdf"))
    else:
        section.image.save(stem.with_suffix(".png"))
