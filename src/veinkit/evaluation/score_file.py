"""Read and write `scores.csv` in the format of bob.measure, in which a "subject id" identifies a finger."""

import math
from array import array
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from veinkit.core.csv_io import format_csv_row, read_rows
from veinkit.core.errors import DatasetError
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.datasets.comparison_plan import ComparisonPlan
from veinkit.datasets.dataset import Capture, Dataset
from veinkit.evaluation.comparisons import FAILURE_SCORE, Comparisons

COLUMNS = ("probe_template_id", "probe_subject_id", "bio_ref_template_id", "bio_ref_subject_id", "score")
OPTIONAL_COLUMNS = ("bio_ref_template_id",)
REQUIRED_COLUMNS = tuple(column for column in COLUMNS if column not in OPTIONAL_COLUMNS)
MAX_PAIR_COUNT = 200_000_000  # Entries of the score matrix, which `read_scores` holds in memory.

TemplateKey = tuple[str, str]  # The template id and the subject id.


def write_scores(
    comparisons: Comparisons, path: Path, *, progress: ProgressCallback = ignore_progress
) -> None:
    """Write one row for each genuine and each impostor pair.

    Other tools drop or reject infinite scores, so a failure to acquire gets a score below all others.

    Args:
        comparisons: The scores.
        path: The CSV file to create.
        progress: Receives progress reports.
    """
    plan = comparisons.plan
    min_score, _ = comparisons.score_range
    finite_failure_score = 0 if min_score > 0 else 2 * min_score - 1
    # There can be millions of rows, so the ids are escaped once for each capture instead of for each row.
    reference_cells = [_format_id_cells(reference[0]) for reference in plan.references]
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.write(format_csv_row(COLUMNS))
        for block in comparisons.iter_blocks():
            pair_masks = block.is_genuine | block.is_impostor
            for row, row_scores, pair_mask in zip(block.rows.tolist(), block.scores, pair_masks, strict=True):
                probe_cells = _format_id_cells(plan.probes[row])
                columns = np.flatnonzero(pair_mask).tolist()
                scores = np.maximum(row_scores[pair_mask], finite_failure_score).tolist()
                lines = [
                    f"{probe_cells},{reference_cells[column]},{score:.9g}\n"
                    for column, score in zip(columns, scores, strict=True)
                ]
                file.write("".join(lines))
                progress("Writing scores", row + 1, len(plan.probes))


def read_scores(path: Path) -> Comparisons:
    """Read the scores that another program wrote.

    Args:
        path: A CSV file with `REQUIRED_COLUMNS`. A higher score means greater similarity, and an empty or
            non-finite score is a failure to acquire. In a subject id of the form `SUBJECT/FINGER`, the
            part before the slash groups fingers for the confidence intervals.

    Returns:
        The scores, with NaN for the pairs that the file omits.

    Raises:
        DatasetError: The file is malformed, empty or too large, or lists a pair twice.
    """
    probe_indices: dict[TemplateKey, int] = {}
    reference_indices: dict[TemplateKey, int] = {}
    rows = array("i")
    columns = array("i")
    values = array("f")
    for probe_key, reference_key, score in _read_score_rows(path):
        rows.append(probe_indices.setdefault(probe_key, len(probe_indices)))
        columns.append(reference_indices.setdefault(reference_key, len(reference_indices)))
        values.append(score if math.isfinite(score) else FAILURE_SCORE)
        if len(probe_indices) * len(reference_indices) > MAX_PAIR_COUNT:
            raise DatasetError(
                f"{path}: the probe count times the reference count exceeds {MAX_PAIR_COUNT:,}. "
                "Split the file."
            )
    if not values:
        raise DatasetError(f"{path}: contains no scores.")
    scores = np.full((len(probe_indices), len(reference_indices)), np.nan, np.float32)
    scores[rows, columns] = values
    if np.count_nonzero(~np.isnan(scores)) < len(values):
        raise DatasetError(
            f"{path}: a pair of a probe and a reference is listed twice. Give each template a unique id."
        )

    probes = tuple(_build_capture(key, "test") for key in probe_indices)
    references = tuple(_build_capture(key, "enroll") for key in reference_indices)
    unique_captures = {(capture.name, capture.identity): capture for capture in probes + references}
    plan = ComparisonPlan(
        protocol="given",
        dataset=Dataset(name=path.name, layout="score file", captures=tuple(unique_captures.values())),
        probes=probes,
        references=tuple((capture,) for capture in references),
    )
    return Comparisons(
        plan=plan, scores=scores, failures={}, identical_captures=[], scored_by="another program"
    )


def _format_id_cells(capture: Capture) -> str:
    return format_csv_row([capture.name, capture.identity]).removesuffix("\n")


def _build_capture(key: TemplateKey, split: str) -> Capture:
    template_id, subject_id = key
    subject, _, finger = subject_id.partition("/")
    return Capture(path=Path(), name=template_id, subject=subject, finger=finger, split=split)


def _read_score_rows(path: Path) -> Iterator[tuple[TemplateKey, TemplateKey, float]]:
    """Yield the probe, the reference and the score of each row.

    Without reference template ids, a probe's kth row for a finger refers to that finger's kth reference.
    """
    row_counts: Counter[tuple[TemplateKey, str]] = Counter()
    for line_number, row in read_rows(path, REQUIRED_COLUMNS, OPTIONAL_COLUMNS):
        try:
            score = float(row["score"] or "nan")
        except ValueError:
            raise DatasetError(
                f"{path}, line {line_number}: the score {row['score']!r} is not a number."
            ) from None
        if not (row["probe_subject_id"] and row["bio_ref_subject_id"]):
            raise DatasetError(f"{path}, line {line_number}: a subject id is missing.")
        probe_key = (row["probe_template_id"], row["probe_subject_id"])
        reference_finger = row["bio_ref_subject_id"]
        reference_template_id = row.get("bio_ref_template_id")
        if not reference_template_id:
            row_counts[probe_key, reference_finger] += 1
            reference_template_id = f"{reference_finger} #{row_counts[probe_key, reference_finger]}"
        yield probe_key, (reference_template_id, reference_finger), score
