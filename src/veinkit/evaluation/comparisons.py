"""The scores of a comparison plan, read in blocks of rows so that memory use is bounded."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from veinkit.core.errors import UnusableImage
from veinkit.datasets.comparison_plan import ComparisonPlan
from veinkit.datasets.dataset import Capture
from veinkit.evaluation.det import DetCurve, compute_det_thresholds
from veinkit.evaluation.score_store import ScoreMatrix

FAILURE_SCORE = -np.inf  # The score of a pair with a failure to acquire.
MAX_BLOCK_SCORE_COUNT = 2**21

ScoreSource = Literal["templates", "class scores", "another program"]
"""The origin of an evaluation's scores. These values appear in `metrics.json`."""


class LabelIndices(NamedTuple):
    """An int32 index for the label of each probe and each reference. Equal labels have equal indices."""

    probes: np.ndarray
    references: np.ndarray


class ScoredPairs(NamedTuple):
    """Entries of a score matrix, as parallel arrays of probe indices, reference indices and scores."""

    rows: np.ndarray
    columns: np.ndarray
    scores: np.ndarray

    @classmethod
    def concatenate(cls, batches: Iterable[Self]) -> Self:
        """Return the pairs of all `batches`, in order."""
        return cls(*map(np.concatenate, zip(*batches, strict=True)))


@dataclass(frozen=True, eq=False)
class ScoreMatrixBlock:
    """Consecutive rows of a score matrix.

    Attributes:
        rows: The probe index of each row.
        scores: The scores of these probes against all references.
        is_same_finger: Whether the probe and the reference of each pair have the same identity.
        is_counted: Whether each pair enters the error rates. In a symmetric plan, one of two mirrored
            pairs does.
    """

    rows: np.ndarray
    scores: np.ndarray
    is_same_finger: np.ndarray
    is_counted: np.ndarray | bool

    @property
    def is_genuine(self) -> np.ndarray:
        """The mask of genuine pairs. It includes failures to acquire, which count as rejections."""
        return self.is_same_finger & self.is_counted & ~np.isnan(self.scores)

    @property
    def is_impostor(self) -> np.ndarray:
        """The mask of impostor pairs. It excludes failures to acquire, which would lower the FMR."""
        return ~self.is_same_finger & self.is_counted & np.isfinite(self.scores)


@dataclass(frozen=True, eq=False, kw_only=True)
class Comparisons:
    """One method's scores for a comparison plan.

    Attributes:
        plan: The probes and the references.
        scores: A row for each probe and a column for each reference. NaN marks an excluded pair, such as
            an image and itself. `FAILURE_SCORE` marks a failure to acquire.
        failures: The error of each capture from which no template was extracted.
        identical_captures: Groups of captures whose files are byte-identical.
        scored_by: The origin of the scores.
    """

    plan: ComparisonPlan
    scores: ScoreMatrix
    failures: dict[Capture, UnusableImage]
    identical_captures: list[list[Capture]]
    scored_by: ScoreSource = "templates"

    @cached_property
    def subject_indices(self) -> LabelIndices:
        """The subject of each probe and each reference, numbered from 0."""
        return encode_labels(
            (probe.subject for probe in self.plan.probes),
            (reference[0].subject for reference in self.plan.references),
        )

    @cached_property
    def finger_indices(self) -> LabelIndices:
        """The finger of each probe and each reference, numbered from 0."""
        return encode_labels(
            (probe.identity for probe in self.plan.probes),
            (reference[0].identity for reference in self.plan.references),
        )

    @cached_property
    def impostor_pair_count(self) -> int:
        """The number of impostor pairs."""
        return sum(int(np.count_nonzero(block.is_impostor)) for block in self.iter_blocks())

    @cached_property
    def genuine_pairs(self) -> ScoredPairs:
        """All genuine pairs, including failures to acquire."""
        batches = []
        for block in self.iter_blocks():
            rows, columns = block.is_genuine.nonzero()
            batches.append(ScoredPairs(block.rows[rows], columns, block.scores[rows, columns]))
        return ScoredPairs.concatenate(batches)

    @cached_property
    def best_impostor_pairs(self) -> ScoredPairs:
        """The highest-scoring impostor pair of each probe. Its score is `FAILURE_SCORE` if there is none."""
        batches = []
        for block in self.iter_blocks():
            scores = np.where(block.is_impostor, block.scores, FAILURE_SCORE)
            batches.append(ScoredPairs(block.rows, scores.argmax(1), scores.max(1)))
        return ScoredPairs.concatenate(batches)

    @cached_property
    def score_range(self) -> tuple[float, float]:
        """The minimum and the maximum finite score, or zeros if there is none."""
        extremes = []
        for block in self.iter_blocks():
            finite_scores = block.scores[np.isfinite(block.scores)]
            if len(finite_scores):
                extremes += [float(finite_scores.min()), float(finite_scores.max())]
        return min(extremes, default=0.0), max(extremes, default=0.0)

    @cached_property
    def det_curve(self) -> DetCurve:
        """The exact DET curve."""
        return self.compute_det_curve(compute_det_thresholds(self.genuine_pairs.scores))

    def compute_det_curve(self, thresholds: np.ndarray) -> DetCurve:
        """Return the error rates at the ascending `thresholds`."""
        return DetCurve.from_batches(self.genuine_pairs.scores, self.iter_impostor_scores(), thresholds)

    def iter_blocks(self) -> Iterator[ScoreMatrixBlock]:
        """Yield the score matrix in blocks of whole rows, of about `MAX_BLOCK_SCORE_COUNT` scores at most."""
        row_count, column_count = self.scores.shape
        block_row_count = max(MAX_BLOCK_SCORE_COUNT // column_count, 1)
        for start in range(0, row_count, block_row_count):
            stop = min(start + block_row_count, row_count)
            rows = np.arange(start, stop)
            is_same_finger = self.finger_indices.probes[rows, None] == self.finger_indices.references
            is_counted = np.arange(column_count) < rows[:, None] if self.plan.is_symmetric else True
            yield ScoreMatrixBlock(rows, self.scores[start:stop], is_same_finger, is_counted)

    def iter_impostor_scores(self) -> Iterator[np.ndarray]:
        """Yield the scores of all impostor pairs, in one array for each block."""
        return (block.scores[block.is_impostor] for block in self.iter_blocks())

    def find_highest_impostor_scores(self, count: int) -> np.ndarray:
        """Return the `count` highest impostor scores, in ascending order."""
        highest_scores = np.empty(0, np.float32)
        for scores in self.iter_impostor_scores():
            if len(highest_scores) == count:
                scores = scores[scores > highest_scores[0]]
            highest_scores = np.sort(np.concatenate([highest_scores, scores]))[-count:]
        return highest_scores


def encode_labels(probe_labels: Iterable[Hashable], reference_labels: Iterable[Hashable]) -> LabelIndices:
    """Return the index of each of `probe_labels` and `reference_labels`, in order of first occurrence."""
    indices: dict[Hashable, int] = {}

    def encode(labels: Iterable[Hashable]) -> np.ndarray:
        return np.array([indices.setdefault(label, len(indices)) for label in labels], np.int32)

    return LabelIndices(encode(probe_labels), encode(reference_labels))
