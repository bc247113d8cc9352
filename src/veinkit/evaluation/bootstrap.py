"""Rates with confidence intervals from a subject-level bootstrap. Rates are fractions.

Pairs that involve the same subject are not independent, so subjects are resampled instead of pairs.
`bootstrap_weights` always has the shape (replicate_count, subject_count), and holds the number of times
that each replicate contains each subject.
"""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from veinkit.evaluation.comparisons import Comparisons
from veinkit.evaluation.det import compute_det_thresholds

REPLICATE_COUNT = 1000
CONFIDENCE_LEVEL = 0.95
BOOTSTRAP_SEED = 0  # Fixed, so that all methods get the same replicates and their differences are paired.
ZERO_TOLERANCE = 1e-12
# The order statistics of the genuine scores at which a replicate's DET curve is evaluated.
GEOMETRIC_THRESHOLD_COUNT = 400
LINEAR_THRESHOLD_COUNT = 100

Interval = tuple[float, float]


@dataclass(frozen=True)
class Rate:
    """A measured rate.

    Attributes:
        value: The point estimate, or None if the rate could not be measured.
        interval: The 95% confidence interval, if there is one.
        note: The underlying counts, or the reason for a missing value or interval.
        replicates: The rate in each bootstrap replicate.
    """

    value: float | None
    interval: Interval | None = None
    note: str | None = None
    replicates: np.ndarray | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_replicates(
        cls, value: np.ndarray | np.floating | float, replicates: np.ndarray, note: str | None = None
    ) -> Self:
        """Return the rate with the point estimate `value`, the interval of `replicates`, and `note`."""
        interval = _compute_confidence_interval(replicates)
        if note is None and interval is None:
            note = "no interval: too few subjects or errors"
        return cls(float(value), interval, note, replicates)

    @classmethod
    def from_outcomes(
        cls,
        outcomes: np.ndarray,
        subject_indices: np.ndarray,
        bootstrap_weights: np.ndarray,
        note: str | None = None,
    ) -> Self:
        """Measure the fraction of true outcomes.

        Args:
            outcomes: One boolean for each trial.
            subject_indices: The subject of each trial.
            bootstrap_weights: From `sample_bootstrap_weights`.
            note: The rate's note.

        Returns:
            The fraction, with its interval.
        """
        subject_count = bootstrap_weights.shape[1]
        true_counts = bootstrap_weights @ np.bincount(subject_indices, outcomes, subject_count)
        trial_counts = bootstrap_weights @ np.bincount(subject_indices, minlength=subject_count)
        return cls.from_replicates(outcomes.mean(), _divide_or_nan(true_counts, trial_counts), note)

    def subtract(self, other: Self) -> Rate | None:
        """Return this rate minus `other` with a paired interval, or None if either has no replicates."""
        if self.value is None or other.value is None or self.replicates is None or other.replicates is None:
            return None
        return Rate.from_replicates(self.value - other.value, self.replicates - other.replicates)

    def to_dict(self) -> dict[str, Any]:
        """Return the rate as it appears in `metrics.json`."""
        return {"value": self.value, "interval": self.interval, "note": self.note}

    def __str__(self) -> str:
        if self.value is None:
            return "not measured"
        if self.interval is None:
            return format_percent(self.value)
        lower_bound, upper_bound = map(format_percent, self.interval)
        return f"{format_percent(self.value)} ({lower_bound} to {upper_bound})"


UNCALIBRATED_RATE = Rate(None, note="the scores have no calibration")


def format_percent(rate: float) -> str:
    """Return `rate` as a percentage with at least two decimals and at least two significant digits."""
    if abs(rate) < ZERO_TOLERANCE:
        return "0.00%"
    decimal_count = max(2, 1 - math.floor(math.log10(100 * abs(rate))))
    return f"{100 * rate:.{decimal_count}f}%"


def sample_bootstrap_weights(comparisons: Comparisons) -> np.ndarray:
    """Return bootstrap weights for the subjects of `comparisons`. They depend only on the subject count."""
    subject_count = 1 + max(indices.max() for indices in comparisons.subject_indices)
    probabilities = np.full(subject_count, 1 / subject_count)
    rng = np.random.default_rng(BOOTSTRAP_SEED)
    return rng.multinomial(subject_count, probabilities, REPLICATE_COUNT).astype(float)


def select_bootstrap_thresholds(genuine_scores: np.ndarray) -> np.ndarray:
    """Return DET thresholds at a few hundred of `genuine_scores`, mostly low ones, where the errors occur."""
    score_count = len(genuine_scores)
    geometric_ranks = np.geomspace(1, score_count, GEOMETRIC_THRESHOLD_COUNT)
    linear_ranks = np.linspace(1, score_count, LINEAR_THRESHOLD_COUNT)
    indices = np.concatenate([geometric_ranks, linear_ranks]).round().astype(int) - 1
    return compute_det_thresholds(np.sort(genuine_scores)[indices])


def bootstrap_pair_accept_rates(
    comparisons: Comparisons, thresholds: np.ndarray, bootstrap_weights: np.ndarray, *, genuine: bool
) -> np.ndarray:
    """Compute the fraction of pairs that each threshold accepts in each replicate.

    The weight of a pair of two subjects is the product of their weights. The weight of a pair within one
    subject is that subject's weight.

    Args:
        comparisons: The scores.
        thresholds: Ascending thresholds.
        bootstrap_weights: From `sample_bootstrap_weights`.
        genuine: True for the genuine pairs, False for the impostor pairs.

    Returns:
        Shape (replicate_count, threshold_count). NaN for a replicate that contains no such pair.
    """
    replicate_count, subject_count = bootstrap_weights.shape
    probe_subjects, reference_subjects = comparisons.subject_indices
    subject_weights = np.ascontiguousarray(bootstrap_weights.T)
    # An extra row of ones is the reference's weight where the reference belongs to the probe's subject.
    same_subject_index = subject_count
    reference_weights = np.vstack([subject_weights, np.ones(replicate_count)])
    histograms = np.zeros((len(thresholds) + 1, replicate_count))
    for block in comparisons.iter_blocks():
        pair_mask = block.is_genuine if genuine else block.is_impostor
        block_subjects = probe_subjects[block.rows]
        for subject in np.unique(block_subjects):
            subject_rows = block_subjects == subject
            subject_pair_mask = pair_mask[subject_rows]
            bins = np.searchsorted(thresholds, block.scores[subject_rows][subject_pair_mask], "right")
            column_subjects = np.where(reference_subjects == subject, same_subject_index, reference_subjects)
            pair_subjects = column_subjects[subject_pair_mask.nonzero()[1]]
            pair_counts = csr_array(
                (np.ones(len(bins)), (bins, pair_subjects)), (len(histograms), len(reference_weights))
            )
            used_bins = np.flatnonzero(np.diff(pair_counts.indptr))
            histograms[used_bins] += pair_counts[used_bins] @ reference_weights * subject_weights[subject]
    return _compute_accept_rates(histograms)


def bootstrap_search_accept_rates(
    scores: np.ndarray, subject_indices: np.ndarray, thresholds: np.ndarray, bootstrap_weights: np.ndarray
) -> np.ndarray:
    """Compute the fraction of identification searches that each threshold accepts in each replicate.

    Args:
        scores: One score for each search.
        subject_indices: The subject of each search's probe.
        thresholds: Ascending thresholds.
        bootstrap_weights: From `sample_bootstrap_weights`.

    Returns:
        Shape (replicate_count, threshold_count). NaN for a replicate that contains no search.
    """
    bins = np.searchsorted(thresholds, scores, "right")
    shape = (len(thresholds) + 1, bootstrap_weights.shape[1])
    search_counts = csr_array((np.ones(len(scores)), (bins, subject_indices)), shape)
    return _compute_accept_rates(search_counts @ bootstrap_weights.T)


def _compute_accept_rates(histograms: np.ndarray) -> np.ndarray:
    """Convert `histograms`, with a row for each bin between thresholds, to a row of rates per replicate."""
    cumulative_counts = np.cumsum(histograms[::-1], 0)[::-1].T
    return _divide_or_nan(cumulative_counts[:, 1:], cumulative_counts[:, :1])


def _divide_or_nan(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _compute_confidence_interval(replicates: np.ndarray) -> Interval | None:
    """Return the percentile interval, or None if `replicates` are constant.

    They are constant with no errors or with one subject, where a zero width would falsely imply certainty.
    """
    replicates = replicates[~np.isnan(replicates)]
    if len(replicates) == 0:
        return None
    quantiles = [(1 - CONFIDENCE_LEVEL) / 2, (1 + CONFIDENCE_LEVEL) / 2]
    lower_bound, upper_bound = np.quantile(replicates, quantiles)
    if upper_bound - lower_bound > ZERO_TOLERANCE:
        return float(lower_bound), float(upper_bound)
    return None
