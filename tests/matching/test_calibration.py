import numpy as np
import pytest

from veinkit.core.errors import BundleError
from veinkit.matching.calibration import Calibration


def make_calibration(similarities=(0.1, 0.2, 0.3), scores=(1, 20, 40), tail_slope=100):
    return Calibration(
        similarities=similarities, scores=scores, tail_slope=tail_slope, max_measured_score=40, sources=[]
    )


def test_scores_interpolate_the_knots_and_follow_the_tail():
    scores = make_calibration()(np.array([0.1, 0.15, 0.3, 1.3]))
    np.testing.assert_allclose(scores, [1, 10.5, 40, 140])


def test_shipped_calibration_is_strictly_increasing_and_positive(recognizer):
    scores = recognizer.calibration(np.linspace(-1, 1.5, 5000)).astype(np.float32)
    assert (np.diff(scores) > 0).all()
    assert scores[0] > 0


def test_shipped_calibration_is_serialized_as_stored(recognizer):
    assert recognizer.calibration.to_manifest() == recognizer.bundle.calibration


def test_lower_envelope_exceeds_neither_of_two_crossing_calibrations():
    calibrations = [make_calibration(), make_calibration((0.12, 0.18, 0.35), (3, 22, 38), 300)]
    similarities = np.linspace(0.12, 1, 500)  # Both are measured from 0.12.
    min_scores = np.min([calibration(similarities) for calibration in calibrations], axis=0)
    assert (Calibration.from_lower_envelope(calibrations)(similarities) <= min_scores + 1e-9).all()


def test_equal_calibrations_compare_equal_after_use():
    first = make_calibration()
    second = make_calibration()
    first(np.zeros(1))
    second(np.zeros(1))
    assert first == second


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"scores": [1, 20, 20]}, "calibration.scores .*must increase strictly, but 20.0 at index 2"),
        ({"similarities": [0.1, 0.3, 0.2]}, "calibration.similarities .*must increase strictly"),
        ({"scores": [0, 20, 40]}, "calibration.scores.0 = 0"),
        ({"scores": [1, 20]}, "same length, got 3 and 2"),
        ({"similarities": [0.1], "scores": [1]}, r"calibration.similarities = \[0.1\]"),
        ({"tail_slope": 0}, "calibration.tail_slope = 0"),
        ({"supported": -1}, "calibration.supported = -1"),
    ],
)
def test_invalid_calibration_is_rejected(overrides, expected_message):
    with pytest.raises(BundleError, match=expected_message):
        Calibration.from_manifest(make_calibration().to_manifest() | overrides, "calibration")
