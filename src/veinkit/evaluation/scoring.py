"""Run a comparison plan: extract a template from every capture, and score every pair tile by tile."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from veinkit.core.errors import UnusableImage
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.core.template import Template
from veinkit.datasets.comparison_plan import ComparisonPlan
from veinkit.datasets.dataset import Capture, find_identical_files
from veinkit.datasets.provenance import Provenance
from veinkit.evaluation.comparisons import FAILURE_SCORE, Comparisons, LabelIndices, encode_labels
from veinkit.evaluation.score_store import ScoreMatrix, allocate_score_matrix
from veinkit.evaluation.template_cache import extract_with_cache
from veinkit.methods.executor import LOCAL_EXECUTOR, JobExecutor
from veinkit.methods.recognizer import Recognizer

TILE_SIZE = 256  # Probes, and reference captures, in one job.
DIAGONAL_STEP_ROW_COUNT = 64  # The lower triangle of a diagonal tile is scored in bands of this many rows.


class ComparisonTile(NamedTuple):
    """A rectangle of the score matrix that one job computes.

    Attributes:
        rows: The probes.
        columns: The references.
        captures: The captures of these references, within `ComparisonPlan.reference_captures`.
        is_diagonal: Whether the tile lies on the diagonal of a symmetric plan.
    """

    rows: slice
    columns: slice
    captures: slice
    is_diagonal: bool


def run_plan(
    recognizer: Recognizer,
    plan: ComparisonPlan,
    *,
    executor: JobExecutor = LOCAL_EXECUTOR,
    cache_directory: Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Comparisons:
    """Score every pair of a plan with one method.

    Args:
        recognizer: The method.
        plan: The probes and the references.
        executor: Runs extraction and comparison.
        cache_directory: Caches templates between runs. None disables the cache.
        progress: Receives progress reports.

    Returns:
        The scores: class scores if `uses_class_scores` is true, and otherwise template comparison scores.
    """
    captures = list(dict.fromkeys([*plan.probes, *plan.reference_captures]))
    templates: dict[Capture, Template] = {}
    failures: dict[Capture, UnusableImage] = {}
    image_paths = [capture.path for capture in captures]
    results = extract_with_cache(recognizer, image_paths, executor, cache_directory)
    for capture, result in zip(captures, results, strict=True):
        if isinstance(result, Template):
            templates[capture] = result
        else:
            failures[capture] = result
        progress("Extracting", len(templates) + len(failures), len(captures))

    identical_captures = find_identical_files(templates)
    image_ids = _assign_image_ids(plan, identical_captures)
    is_classification = uses_class_scores(recognizer, plan)
    if is_classification:
        scores = _compute_class_scores(recognizer, plan, templates, image_ids)
    else:
        scores = _compute_template_scores(recognizer, plan, templates, image_ids, executor, progress)
    return Comparisons(
        plan=plan,
        scores=scores,
        failures=failures,
        identical_captures=identical_captures,
        scored_by="class scores" if is_classification else "templates",
    )


def uses_class_scores(recognizer: Recognizer, plan: ComparisonPlan) -> bool:
    """Return whether `recognizer` is a classifier that was trained on the references of `plan`."""
    if not recognizer.method.classes:
        return False
    return Provenance.from_trained_on(recognizer.bundle.trained_on).is_trained_on_references(plan)


def score_tile(
    recognizer: Recognizer,
    probes: Sequence[Template | None],
    references: Sequence[Template | None],
    is_diagonal: bool,
) -> np.ndarray:
    """Score one tile. This is the job that an executor runs.

    Args:
        recognizer: The method.
        probes: A template for each row, or None for a failure to acquire.
        references: A template for each column, or None for a failure to acquire.
        is_diagonal: Whether only the lower triangle is required.

    Returns:
        A float32 matrix, with `FAILURE_SCORE` where a template is missing or a pair was not required.
    """
    scores = np.full((len(probes), len(references)), FAILURE_SCORE, np.float32)
    band_row_count = DIAGONAL_STEP_ROW_COUNT if is_diagonal else len(probes)
    for start in range(0, len(probes), band_row_count):
        stop = start + band_row_count
        probes_by_row = _index_templates(probes[start:stop], start)
        references_by_column = _index_templates(references[:stop] if is_diagonal else references)
        scores[np.ix_(list(probes_by_row), list(references_by_column))] = recognizer.score_matrix(
            list(probes_by_row.values()), list(references_by_column.values())
        )
    return scores


def _index_templates(templates: Sequence[Template | None], start: int = 0) -> dict[int, Template]:
    """Return the `templates` that are not None, by index counted from `start`."""
    return {index: template for index, template in enumerate(templates, start) if template is not None}


def _assign_image_ids(plan: ComparisonPlan, identical_captures: list[list[Capture]]) -> LabelIndices:
    """Return an id for each probe and each reference capture. Identical files of one finger get equal ids."""
    canonical_captures = {capture: group[0] for group in identical_captures for capture in group}

    def get_image_key(capture: Capture) -> tuple[Capture, str]:
        return canonical_captures.get(capture, capture), capture.identity

    return encode_labels(map(get_image_key, plan.probes), map(get_image_key, plan.reference_captures))


def _compute_class_scores(
    recognizer: Recognizer, plan: ComparisonPlan, templates: dict[Capture, Template], image_ids: LabelIndices
) -> ScoreMatrix:
    scores = allocate_score_matrix((len(plan.probes), len(plan.references)))
    reference_fingers = (reference[0].identity for reference in plan.references)
    _, class_indices = encode_labels(recognizer.method.classes, reference_fingers)
    usable_columns = np.flatnonzero(
        [any(capture in templates for capture in reference) for reference in plan.references]
    )
    # A probe that is identical to any training capture of its finger is excluded from all comparisons.
    is_training_image = np.isin(image_ids.probes, image_ids.references)
    for start in range(0, len(plan.probes), TILE_SIZE):
        rows = slice(start, start + TILE_SIZE)
        probes = [templates.get(capture) for capture in plan.probes[rows]]
        probes_by_row = _index_templates(probes)
        class_scores = recognizer.class_scores(list(probes_by_row.values()))
        usable_rows = np.fromiter(probes_by_row, int)
        tile_scores = np.full((len(probes), len(plan.references)), FAILURE_SCORE, np.float32)
        tile_scores[np.ix_(usable_rows, usable_columns)] = class_scores[:, class_indices[usable_columns]]
        tile_scores[is_training_image[rows]] = np.nan
        scores[rows] = tile_scores
    return scores


def _compute_template_scores(
    recognizer: Recognizer,
    plan: ComparisonPlan,
    templates: dict[Capture, Template],
    image_ids: LabelIndices,
    executor: JobExecutor,
    progress: ProgressCallback,
) -> ScoreMatrix:
    """For a symmetric plan, only the lower triangle is computed, and then mirrored."""
    scores = allocate_score_matrix((len(plan.probes), len(plan.references)))
    probes = [templates.get(capture) for capture in plan.probes]
    references = [templates.get(capture) for capture in plan.reference_captures]
    reference_sizes = [len(reference) for reference in plan.references]
    total_count = sum(
        len(image_ids.probes[tile.rows]) * len(image_ids.references[tile.captures])
        for tile in _iter_tiles(plan)
    )
    completed_count = 0
    jobs = (
        (tile, (probes[tile.rows], references[tile.captures], tile.is_diagonal)) for tile in _iter_tiles(plan)
    )
    for tile, tile_scores in executor.map_with_context(score_tile, recognizer, jobs):
        completed_count += tile_scores.size
        progress("Comparing", completed_count, total_count)
        if tile.is_diagonal:
            tile_scores = np.where(np.tri(len(tile_scores), dtype=bool), tile_scores, tile_scores.T)
        tile_scores[image_ids.probes[tile.rows, None] == image_ids.references[tile.captures]] = np.nan
        if plan.enrollment_size > 1:
            tile_scores = recognizer.fuse(tile_scores, reference_sizes[tile.columns])
        scores[tile.rows, tile.columns] = tile_scores
        if plan.is_symmetric:
            scores[tile.columns, tile.rows] = tile_scores.T
    return scores


def _iter_tiles(plan: ComparisonPlan) -> Iterator[ComparisonTile]:
    """Yield tiles that cover the score matrix, or its lower triangle if `plan` is symmetric."""
    capture_offsets = np.cumsum([0, *map(len, plan.references)])
    tile_column_count = max(TILE_SIZE // plan.enrollment_size, 1)
    for top in range(0, len(plan.probes), TILE_SIZE):
        column_limit = top + 1 if plan.is_symmetric else len(plan.references)
        for left in range(0, column_limit, tile_column_count):
            right = min(left + tile_column_count, len(plan.references))
            yield ComparisonTile(
                rows=slice(top, top + TILE_SIZE),
                columns=slice(left, right),
                captures=slice(capture_offsets[left], capture_offsets[right]),
                is_diagonal=plan.is_symmetric and left == top,
            )
