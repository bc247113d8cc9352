"""Detect suspected label errors. They are only reported, and remain in every metric."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from veinkit.evaluation.comparisons import FAILURE_SCORE, Comparisons

# The impostor range ends below the top 0.1% of impostor scores and a further 20, which may be label errors.
IMPOSTOR_PAIRS_PER_OUTLIER = 1000
EXTRA_OUTLIER_COUNT = 20
GENUINE_RANGE_QUANTILE = 0.05  # The genuine range starts at this quantile of the genuine scores.


@dataclass(frozen=True)
class SuspectedLabelError:
    """The capture `name`, which is labeled as the finger `label` but matches `matched_finger`."""

    name: str
    label: str
    matched_finger: str

    def to_dict(self) -> dict[str, str]:
        """Return the entry as it appears in `metrics.json`."""
        return {"name": self.name, "label": self.label, "looks_like": self.matched_finger}


def find_label_errors(comparisons: Comparisons) -> list[SuspectedLabelError]:
    """Find probes that score as impostors against their labeled finger, and as genuine against another.

    Args:
        comparisons: The scores. A probe's median score against a finger's references is used.

    Returns:
        The suspected errors, in the order of the probes. Empty for class scores.
    """
    plan = comparisons.plan
    genuine_scores = comparisons.genuine_pairs.scores
    genuine_scores = genuine_scores[genuine_scores > FAILURE_SCORE]
    impostor_count = comparisons.impostor_pair_count
    if comparisons.scored_by == "class scores" or len(genuine_scores) == 0 or impostor_count == 0:
        return []
    outlier_count = impostor_count // IMPOSTOR_PAIRS_PER_OUTLIER + EXTRA_OUTLIER_COUNT
    max_impostor_score = comparisons.find_highest_impostor_scores(outlier_count)[0]
    min_genuine_score = max(max_impostor_score, np.quantile(genuine_scores, GENUINE_RANGE_QUANTILE))
    columns_by_finger = defaultdict(list)
    for column, reference in enumerate(plan.references):
        columns_by_finger[reference[0].identity].append(column)

    label_errors = []
    for block in comparisons.iter_blocks():
        impostor_scores = np.where(block.is_same_finger | np.isnan(block.scores), FAILURE_SCORE, block.scores)
        for row in np.flatnonzero(impostor_scores.max(1) > min_genuine_score):
            probe = plan.probes[block.rows[row]]
            matched_finger = plan.references[impostor_scores[row].argmax()][0].identity
            labeled_score = _compute_finite_median(block.scores[row, columns_by_finger[probe.identity]])
            matched_score = _compute_finite_median(block.scores[row, columns_by_finger[matched_finger]])
            if labeled_score < max_impostor_score and matched_score > min_genuine_score:
                label_errors.append(SuspectedLabelError(probe.name, probe.identity, matched_finger))
    return label_errors


def _compute_finite_median(scores: np.ndarray) -> float:
    finite_scores = scores[np.isfinite(scores)]
    return float(np.median(finite_scores)) if len(finite_scores) else np.nan
