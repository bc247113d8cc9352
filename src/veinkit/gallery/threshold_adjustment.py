"""Check the calibration on enrolled subjects, and raise the threshold if their sensor requires it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from veinkit.core.decision import DEFAULT_FMR, compute_threshold

DEFAULT_THRESHOLD = compute_threshold(DEFAULT_FMR)
IMPOSTOR_SAMPLE_SIZE = 48  # Fingers of other subjects with which a new finger is compared.
CERTAIN_DUPLICATE_SCORE = 100  # Also the length of the score histogram.
MIN_DUPLICATE_MARGIN = 20  # Score points above the third best impostor.
MAX_FMR_RATIO = 2.0  # The tolerated ratio of the observed FMR to the target FMR.
MIN_EXCESS_DEVIATIONS = 4.0  # Standard deviations. Pairs that have a finger in common are not independent.
MIN_PAIR_COUNT = 15  # The evidence that any adjustment requires.
MAX_TAIL_PAIR_COUNT = 1000  # The pairs to which the tail is fitted.
MIN_OFFSET_INCREASE = 1.0
MIN_SLOPE_INCREASE = 0.05


@dataclass(frozen=True, kw_only=True)
class ThresholdAdjustment:
    """A gallery's correction of its thresholds.

    Attributes:
        offset: Added to every threshold.
        slope: Also added, for each score point by which a threshold exceeds `DEFAULT_THRESHOLD`.
        score_histogram: The number of observed impostor pairs for each integer score.
    """

    offset: float = 0.0
    slope: float = 0.0
    score_histogram: tuple[int, ...] = ()

    def adjust_threshold(self, threshold: float) -> float:
        """Return the nominal `threshold` with this correction applied."""
        return float(self.from_nominal_scores(np.array(threshold)))

    def to_nominal_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the nominal thresholds that `scores` just reach. This inverts `adjust_threshold`."""
        shifted_scores = scores - self.offset
        excess = np.maximum(shifted_scores - DEFAULT_THRESHOLD, 0)
        return shifted_scores - excess * self.slope / (1 + self.slope)

    def from_nominal_scores(self, scores: np.ndarray) -> np.ndarray:
        """Return the nominal `scores` with this correction applied."""
        return scores + self.offset + self.slope * np.maximum(scores - DEFAULT_THRESHOLD, 0)

    def is_suspected_duplicate(self, scores: np.ndarray) -> bool:
        """Return whether a finger with these `scores` against other subjects appears to belong to one."""
        best_score, _, third_score = np.sort([0, 0, *scores])[::-1][:3]
        if best_score >= CERTAIN_DUPLICATE_SCORE:
            return True
        threshold = self.adjust_threshold(
            compute_threshold(DEFAULT_FMR, comparison_count=IMPOSTOR_SAMPLE_SIZE)
        )
        return bool(best_score >= threshold and best_score - third_score >= MIN_DUPLICATE_MARGIN)

    def with_impostor_scores(self, scores: np.ndarray) -> Self:
        """Return a copy that counts `scores`, which are all below `CERTAIN_DUPLICATE_SCORE`.

        Its thresholds are higher if the observed FMR significantly exceeds the target, and never lower.
        """
        histogram = np.bincount(np.clip(scores, 0, None).astype(int), minlength=CERTAIN_DUPLICATE_SCORE)
        histogram[: len(self.score_histogram)] += np.array(self.score_histogram, int)
        updated = replace(self, score_histogram=tuple(histogram.tolist()))
        tail_counts = np.cumsum(histogram[::-1])[::-1]  # The pairs at or above each score.
        if not _exceeds_target_fmr(tail_counts):
            return updated
        offset, slope = _fit_exponential_tail(histogram, tail_counts)
        if offset < self.offset + MIN_OFFSET_INCREASE and slope < self.slope + MIN_SLOPE_INCREASE:
            return updated
        return replace(updated, offset=max(self.offset, offset), slope=max(self.slope, slope))


def _exceeds_target_fmr(tail_counts: np.ndarray) -> bool:
    tolerated_counts = MAX_FMR_RATIO * tail_counts[0] * 10 ** (-np.arange(CERTAIN_DUPLICATE_SCORE) / 10)
    significant_counts = tolerated_counts + MIN_EXCESS_DEVIATIONS * np.sqrt(tolerated_counts)
    return bool((tail_counts > np.maximum(significant_counts, MIN_PAIR_COUNT)).any())


def _fit_exponential_tail(histogram: np.ndarray, tail_counts: np.ndarray) -> tuple[float, float]:
    """Return the offset and slope of an exponential tail through the highest scores."""
    pair_count = tail_counts[0]
    tail_size = min(max(pair_count / 4, MIN_PAIR_COUNT), MAX_TAIL_PAIR_COUNT)
    start_score = int(np.flatnonzero(tail_counts >= tail_size)[-1])
    bin_centers = np.arange(start_score, CERTAIN_DUPLICATE_SCORE) + 0.5
    # The scale is 1 for calibrated scores.
    scale = np.average(bin_centers - start_score, weights=histogram[start_score:]) * np.log(10) / 10
    # The slope is underestimated by two standard errors, because later updates can only increase it.
    slope = max(scale * (1 - 2 / np.sqrt(tail_counts[start_score])) - 1, 0)
    empirical_score = 10 * np.log10(pair_count / tail_counts[start_score])
    offset = start_score - empirical_score + slope * (DEFAULT_THRESHOLD - empirical_score)
    return float(offset), float(slope)
