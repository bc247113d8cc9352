import numpy as np
import pytest

from veinkit.evaluation.comparisons import FAILURE_SCORE
from veinkit.evaluation.identification import compute_ranks
from veinkit.evaluation.metrics import compute_metrics


def test_ties_and_failures_count_against_the_rank(make_comparisons):
    comparisons = make_comparisons(3, sample_count=2, separation=50)
    comparisons.scores[1, 2] = comparisons.scores[1, 0]
    comparisons.scores[5, :5] = FAILURE_SCORE
    comparisons.scores[:5, 5] = FAILURE_SCORE
    ranks, _ = compute_ranks(comparisons)
    assert ranks.tolist() == [2, 1, np.inf, 1, 1, np.inf]
    assert compute_metrics(comparisons).cmc == pytest.approx([3 / 6, 4 / 6, 4 / 6])


def test_ties_and_failures_count_as_classification_errors(make_search_comparisons):
    scores = [[9, 1, 1], [1, 9, 1], [1, 9, 1], [5, 5, 1], [1, 1, 9], [FAILURE_SCORE] * 3]
    metrics = compute_metrics(make_search_comparisons("abc", "aabbcc", scores))
    classification = metrics.classification
    assert classification.accuracy.value == metrics.rank_1.value == 0.5
    assert classification.precision.value == pytest.approx((1 / 2 + 1 / 2 + 1) / 3)
    assert classification.recall.value == 0.5
    assert classification.f1.value == pytest.approx((1 / 2 + 1 / 2 + 2 / 3) / 3)
    assert classification.most_confused == [("a", "b", 1), ("b", "a", 1)]
    assert metrics.open_set == {}


def test_open_set_identification_requires_rank_1_and_the_raised_threshold(make_search_comparisons):
    enrolled_scores = [
        [60, 1],  # Identified.
        [42, 1],  # Below 43, the threshold for two fingers.
        [60, 70],  # At rank 2.
        [FAILURE_SCORE, FAILURE_SCORE],
    ]
    non_enrolled_scores = [[index / 2, 0] for index in range(100)] + [[FAILURE_SCORE, FAILURE_SCORE]]
    probe_subjects = ["a"] * 4 + list(range(101))
    comparisons = make_search_comparisons("ab", probe_subjects, enrolled_scores + non_enrolled_scores)
    rates = compute_metrics(comparisons, threshold=40).open_set
    assert rates["FNIR at the default threshold"].value == 0.75
    assert rates["FPIR at the default threshold"].value == 0.13
    assert rates["FNIR at FPIR 10%"].value == 0.75
    assert rates["FNIR at FPIR 1%"].value is None
