"""Identification (1:N) metrics: ranks, closed-set classification, and open-set FPIR and FNIR."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from veinkit.evaluation.bootstrap import (
    UNCALIBRATED_RATE,
    Rate,
    bootstrap_search_accept_rates,
    select_bootstrap_thresholds,
)
from veinkit.evaluation.comparisons import FAILURE_SCORE, Comparisons
from veinkit.evaluation.det import MIN_FALSE_MATCH_COUNT, DetCurve

FPIR_TARGETS = (0.1, 0.01)
MAX_CONFUSED_PAIR_COUNT = 10
NO_PREDICTION = -1  # The predicted class of a failure to acquire.


@dataclass(frozen=True, kw_only=True)
class ClassificationMetrics:
    """The result of assigning each probe to its highest-scoring finger.

    Attributes:
        accuracy: The fraction of correctly assigned probes.
        precision: The macro average over the tested fingers.
        recall: The macro average over the tested fingers.
        f1: The macro average over the tested fingers.
        most_confused: The most frequent errors, as (true finger, predicted finger, count).
    """

    accuracy: Rate
    precision: Rate
    recall: Rate
    f1: Rate
    most_confused: list[tuple[str, str, int]]

    def get_rates(self) -> dict[str, Rate]:
        """Return the rates by caption."""
        return {"Accuracy": self.accuracy, "Precision": self.precision, "Recall": self.recall, "F1": self.f1}

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics as they appear in `metrics.json`."""
        return {
            "accuracy": self.accuracy.to_dict(),
            "precision": self.precision.to_dict(),
            "recall": self.recall.to_dict(),
            "f1": self.f1.to_dict(),
            "most_confused": list(self.most_confused),
        }


def compute_ranks(comparisons: Comparisons) -> tuple[np.ndarray, np.ndarray]:
    """Rank the genuine reference in each search. A probe searches every gallery that contains its finger.

    Args:
        comparisons: A complete score matrix.

    Returns:
        The 1-based rank, and the probe's subject index, of each search. A tie counts against the genuine
        reference, and a failure to acquire has an infinite rank.
    """
    gallery_indices = np.array(comparisons.plan.gallery_indices)
    ranks = []
    subject_indices = []
    for block in comparisons.iter_blocks():
        for gallery_index in np.unique(gallery_indices):
            gallery_columns = gallery_indices == gallery_index
            scores = block.scores[:, gallery_columns]
            rows, columns = np.nonzero(block.is_same_finger[:, gallery_columns] & ~np.isnan(scores))
            genuine_scores = scores[rows, columns]
            finite_ranks = (scores[rows] >= genuine_scores[:, None]).sum(1)
            ranks.append(np.where(genuine_scores == FAILURE_SCORE, np.inf, finite_ranks))
            subject_indices.append(comparisons.subject_indices.probes[block.rows[rows]])
    return np.concatenate(ranks), np.concatenate(subject_indices)


def compute_cmc(ranks: np.ndarray, max_rank: int) -> list[float]:
    """Return the cumulative match characteristic: the fraction of `ranks` up to 1, 2, ... `max_rank`."""
    return (np.searchsorted(np.sort(ranks), np.arange(1, max_rank + 1), "right") / len(ranks)).tolist()


def compute_classification_metrics(
    comparisons: Comparisons, bootstrap_weights: np.ndarray
) -> ClassificationMetrics:
    """Evaluate closed-set classification. A tie counts as an error.

    Args:
        comparisons: A complete score matrix with one reference for each finger.
        bootstrap_weights: From `sample_bootstrap_weights`.

    Returns:
        The metrics of the probes whose fingers are enrolled.
    """
    from sklearn.metrics import precision_recall_fscore_support

    rows, true_classes, genuine_scores = comparisons.genuine_pairs
    impostor_classes = comparisons.best_impostor_pairs.columns[rows]
    impostor_scores = comparisons.best_impostor_pairs.scores[rows]
    is_correct = genuine_scores > impostor_scores
    incorrect_classes = np.where(impostor_scores == FAILURE_SCORE, NO_PREDICTION, impostor_classes)
    predicted_classes = np.where(is_correct, true_classes, incorrect_classes)
    precision, recall, f1, _ = precision_recall_fscore_support(
        true_classes, predicted_classes, labels=np.unique(true_classes), average="macro", zero_division=0
    )
    class_names = [reference[0].identity for reference in comparisons.plan.references]
    confusion_counts = Counter(
        (class_names[true_class], class_names[predicted_class])
        for true_class, predicted_class in zip(true_classes, predicted_classes, strict=True)
        if predicted_class not in (true_class, NO_PREDICTION)
    )
    subject_indices = comparisons.subject_indices.probes[rows]
    note = f"{is_correct.sum():,} of {len(is_correct):,}"
    return ClassificationMetrics(
        accuracy=Rate.from_outcomes(is_correct, subject_indices, bootstrap_weights, note),
        precision=Rate(float(precision)),
        recall=Rate(float(recall)),
        f1=Rate(float(f1)),
        most_confused=[
            (*fingers, count) for fingers, count in confusion_counts.most_common(MAX_CONFUSED_PAIR_COUNT)
        ],
    )


def compute_open_set_rates(
    comparisons: Comparisons, bootstrap_weights: np.ndarray, threshold: float | None
) -> dict[str, Rate]:
    """Evaluate open-set identification.

    A search for an enrolled finger is a false negative unless that finger has rank 1 and reaches the
    threshold. A failure to acquire of a non-enrolled finger is excluded.

    Args:
        comparisons: A complete score matrix with one reference for each finger.
        bootstrap_weights: From `sample_bootstrap_weights`.
        threshold: The default verification threshold, or None for uncalibrated scores. It is raised
            according to the number of enrolled fingers.

    Returns:
        FPIR and FNIR by caption. Empty if every probe's finger is enrolled.
    """
    impostor_scores = comparisons.best_impostor_pairs.scores
    is_enrolled = np.isin(comparisons.finger_indices.probes, comparisons.finger_indices.references)
    non_enrolled_rows = np.flatnonzero(~is_enrolled & (impostor_scores > FAILURE_SCORE))
    if len(non_enrolled_rows) == 0:
        return {}
    non_enrolled_scores = impostor_scores[non_enrolled_rows]
    non_enrolled_subjects = comparisons.subject_indices.probes[non_enrolled_rows]
    enrolled_rows, _, genuine_scores = comparisons.genuine_pairs
    enrolled_scores = np.where(genuine_scores > impostor_scores[enrolled_rows], genuine_scores, FAILURE_SCORE)
    enrolled_subjects = comparisons.subject_indices.probes[enrolled_rows]

    # In these curves, `fmr` is the FPIR and `fnmr` is the FNIR.
    curve = DetCurve.from_scores(enrolled_scores, non_enrolled_scores)
    thresholds = select_bootstrap_thresholds(enrolled_scores)
    replicate_curves = DetCurve(
        bootstrap_search_accept_rates(
            non_enrolled_scores, non_enrolled_subjects, thresholds, bootstrap_weights
        ),
        1 - bootstrap_search_accept_rates(enrolled_scores, enrolled_subjects, thresholds, bootstrap_weights),
    )
    rates = {
        f"FNIR at FPIR {100 * target:g}%": _compute_fnir_at_fpir(
            curve, replicate_curves, target, len(non_enrolled_scores)
        )
        for target in FPIR_TARGETS
    }

    fpir = UNCALIBRATED_RATE
    fnir = UNCALIBRATED_RATE
    if threshold is not None:
        search_threshold = threshold + 10 * np.log10(len(comparisons.plan.references))
        is_false_positive = non_enrolled_scores >= search_threshold
        note = f"{is_false_positive.sum():,} of {len(is_false_positive):,} non-enrolled searches"
        fpir = Rate.from_outcomes(is_false_positive, non_enrolled_subjects, bootstrap_weights, note)
        fnir = Rate.from_outcomes(enrolled_scores < search_threshold, enrolled_subjects, bootstrap_weights)
    return rates | {"FPIR at the default threshold": fpir, "FNIR at the default threshold": fnir}


def _compute_fnir_at_fpir(
    curve: DetCurve, replicate_curves: DetCurve, target_fpir: float, non_enrolled_count: int
) -> Rate:
    required_count = round(MIN_FALSE_MATCH_COUNT / target_fpir)
    if non_enrolled_count < required_count:
        return Rate(None, note=f"too few non-enrolled searches: {non_enrolled_count:,} of {required_count:,}")
    return Rate.from_replicates(
        curve.compute_fnmr_at_fmr(target_fpir), replicate_curves.compute_fnmr_at_fmr(target_fpir)
    )
