"""Write an evaluation's report: `report.html`, `metrics.json`, scores, splits, tables and plots."""

import json
from collections import defaultdict
from pathlib import Path

from veinkit.core.output_directory import create_unique_directory, write_utf8_text
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.datasets.manifest import format_manifest
from veinkit.evaluation.evaluating import Evaluation
from veinkit.evaluation.label_errors import find_label_errors
from veinkit.evaluation.reporting import plots
from veinkit.evaluation.reporting.html import render_html
from veinkit.evaluation.reporting.summaries import build_summary_tables
from veinkit.evaluation.reporting.tables import Table
from veinkit.evaluation.reporting.worst_pairs import draw_worst_pairs
from veinkit.evaluation.score_file import write_scores
from veinkit.evaluation.sensor_check import FIXED_PATTERN_NOTICE


def write_report(
    evaluation: Evaluation,
    output_directory: Path,
    *,
    scores: bool = True,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Write the report files of an evaluation. `report.html` contains images of the fingers.

    Args:
        evaluation: From `evaluate` or `evaluate_scores`.
        output_directory: Created if necessary. With several methods, `scores.csv` and `histogram.pdf` are
            written to a subdirectory for each method.
        scores: Whether to write `scores.csv`, which needs about 80 bytes for each pair.
        progress: Receives progress reports.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    for method_name, result in evaluation.results.items():
        method_directory = output_directory
        if len(evaluation.results) > 1:
            method_directory = create_unique_directory(output_directory, method_name)
        if scores:
            write_scores(result.comparisons, method_directory / "scores.csv", progress=progress)
        plots.plot_score_histogram(result).savefig(method_directory / "histogram.pdf")
    plots.plot_det(evaluation.results).savefig(output_directory / "det.pdf")
    plots.plot_cmc(evaluation.results).savefig(output_directory / "cmc.pdf")
    tables = build_summary_tables(evaluation)
    for file_stem, table in tables.items():
        table.write(output_directory / file_stem)
    if all(result.recognizer for result in evaluation.results.values()):  # A score file has no image paths.
        write_utf8_text(output_directory / "split.csv", format_manifest(evaluation.dataset))
    write_utf8_text(output_directory / "metrics.json", json.dumps(evaluation.to_dict(), indent=1) + "\n")
    write_utf8_text(output_directory / "report.html", _render_report_page(evaluation, tables))


def _render_report_page(evaluation: Evaluation, tables: dict[str, Table]) -> str:
    skipped_names_by_reason = defaultdict(list)
    for skipped_file in evaluation.dataset.skipped:
        skipped_names_by_reason[skipped_file.reason].append(skipped_file.name)
    return render_html(
        "evaluation/reporting/templates/report.html.jinja",
        evaluation=evaluation,
        fixed_pattern_notice=FIXED_PATTERN_NOTICE,
        tables=tables,
        skipped_names_by_reason=skipped_names_by_reason,
        plots=plots,
        find_label_errors=find_label_errors,
        draw_worst_pairs=draw_worst_pairs,
    )
