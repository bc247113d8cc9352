import pytest
from scipy.special import ndtr

from veinkit.evaluation.metrics import compute_metrics


def test_normally_distributed_scores_give_the_analytic_rates(make_comparisons):
    metrics = compute_metrics(make_comparisons(80, sample_count=16), threshold=2)
    assert metrics.genuine_pair_count == 80 * 120
    assert metrics.impostor_pair_count == 1280 * 1264 // 2
    for rate, expected_value in [
        (metrics.eer, ndtr(-1.5)),
        (metrics.fnmr_at_fmr["0.01"], ndtr(2.326 - 3)),
        (metrics.fmr_at_threshold, ndtr(-2)),
        (metrics.fnmr_at_threshold, ndtr(-1)),
    ]:
        lower_bound, upper_bound = rate.interval
        assert rate.value == pytest.approx(expected_value, rel=0.1)
        assert lower_bound < rate.value < upper_bound < 1.5 * lower_bound


def test_a_target_fmr_with_too_few_impostor_pairs_is_not_measured(make_comparisons):
    rates = compute_metrics(make_comparisons(20)).fnmr_at_fmr
    assert rates["0.01"].value is not None
    assert rates["0.001"].value is None
    assert "too few impostor pairs" in rates["0.001"].note
