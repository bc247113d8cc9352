import numpy as np
import pytest

from veinkit.evaluation.bootstrap import bootstrap_pair_accept_rates, format_percent
from veinkit.evaluation.metrics import compute_metrics


def test_a_rate_without_errors_has_no_interval(make_comparisons):
    eer = compute_metrics(make_comparisons(20, separation=50)).eer
    assert eer.value == 0
    assert eer.interval is None
    assert "no interval" in eer.note


def test_errors_of_a_single_subject_widen_the_interval(make_comparisons):
    """A third of the replicates omit any one of 20 subjects. A bootstrap over pairs would miss this."""
    comparisons = make_comparisons(20, sample_count=10, separation=50)
    comparisons.scores[:10, :10] -= 50
    fnmr = compute_metrics(comparisons, threshold=25).fnmr_at_threshold
    assert fnmr.value == pytest.approx(0.05)
    assert fnmr.interval[0] == pytest.approx(0)
    assert fnmr.interval[1] >= 0.15 - 1e-9


def test_a_replicate_weights_a_pair_by_its_subjects(make_comparisons):
    comparisons = make_comparisons(4, finger_count=2, sample_count=3)
    bootstrap_weights = np.array([[2.0, 0, 1, 1], [0, 3, 0, 1]])
    thresholds = np.array([-0.5, 0.7])
    rows, columns = next(comparisons.iter_blocks()).is_impostor.nonzero()
    scores = comparisons.scores[rows, columns]
    probe_subjects = rows // 6
    reference_subjects = columns // 6
    expected_rates = []
    for subject_weights in bootstrap_weights:
        is_same_subject = probe_subjects == reference_subjects
        reference_weights = np.where(is_same_subject, 1, subject_weights[reference_subjects])
        weights = subject_weights[probe_subjects] * reference_weights
        expected_rates.append([np.average(scores >= threshold, weights=weights) for threshold in thresholds])

    rates = bootstrap_pair_accept_rates(comparisons, thresholds, bootstrap_weights, genuine=False)
    np.testing.assert_allclose(rates, expected_rates)


@pytest.mark.parametrize(
    ("rate", "expected_text"), [(0, "0.00%"), (0.0123, "1.23%"), (0.000032, "0.0032%"), (1, "100.00%")]
)
def test_a_percentage_keeps_two_significant_digits(rate, expected_text):
    assert format_percent(rate) == expected_text
