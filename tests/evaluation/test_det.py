import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from veinkit.evaluation.det import DetCurve

SCORE_LISTS = st.lists(st.integers(0, 8), min_size=1, max_size=25)


def make_curve(genuine_scores, impostor_scores):
    return DetCurve.from_scores(np.float32(genuine_scores), np.float32(impostor_scores))


@pytest.mark.parametrize(
    ("genuine_scores", "impostor_scores", "expected_eer"),
    [
        ([2, 3], [0, 1], 0),
        ([1], [0], 0),
        ([0], [1], 1),
        ([5, 5, 5], [5, 5], 0.5),
        ([1, 3], [0, 2], 0.5),
        ([1, 3, 4, 5], [0, 0, 0, 2], 0.25),
        ([1, 2, 2, 2], [0, 0, 0, 1], 0.125),
        ([1, 5, 6, 7], [0] * 9 + [2], 0.1),
        ([-np.inf, 5, 5, 5], [0, 1], 0.25),
        ([-np.inf], [0, 1], 1),
    ],
)
def test_the_eer_matches_manually_computed_values(genuine_scores, impostor_scores, expected_eer):
    assert make_curve(genuine_scores, impostor_scores).compute_eer() == pytest.approx(expected_eer)


@given(SCORE_LISTS, SCORE_LISTS, st.sampled_from([0.01, 0.1, 0.5]))
def test_the_rates_match_an_exhaustive_threshold_search(genuine_scores, impostor_scores, target_fmr):
    fmr = np.array([np.mean(np.array(impostor_scores) >= threshold) for threshold in range(10)])
    fnmr = np.array([np.mean(np.array(genuine_scores) < threshold) for threshold in range(10)])
    curve = make_curve(genuine_scores, impostor_scores)
    assert curve.compute_eer() == pytest.approx(np.interp(0, fnmr - fmr, fnmr))
    assert curve.compute_fnmr_at_fmr(target_fmr) == pytest.approx(fnmr[fmr <= target_fmr].min())


@given(SCORE_LISTS, SCORE_LISTS)
def test_the_eer_is_invariant_under_a_monotonic_transform(genuine_scores, impostor_scores):
    transformed_curve = make_curve(np.exp(genuine_scores), np.exp(impostor_scores))
    assert transformed_curve.compute_eer() == make_curve(genuine_scores, impostor_scores).compute_eer()
