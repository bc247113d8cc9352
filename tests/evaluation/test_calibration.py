import numpy as np
import pytest
from scipy.special import ndtr

import veinkit
from veinkit.datasets import read_dataset
from veinkit.evaluation.calibration import calibrate, fit_calibration


def test_a_score_is_a_tight_upper_bound_on_the_fmr(make_comparisons):
    calibration = fit_calibration(make_comparisons(150), "normal scores")
    similarities = np.linspace(0, 4.5, 40)
    scores = calibration(similarities)
    nominal_fmr = 10 ** (-scores / 10)
    true_fmr = ndtr(-similarities)
    assert (true_fmr <= 1.02 * nominal_fmr).all()
    is_measured = scores <= calibration.max_measured_score
    assert is_measured.sum() > 25
    assert (nominal_fmr < 2 * true_fmr)[is_measured].all()
    assert 30 < calibration.max_measured_score < 10 * np.log10(450 * 447 / 2 / 30)


@pytest.mark.parametrize(("separation", "expected_fnmr"), [(0, "100.0%"), (50, "0.0%")])
def test_a_calibration_records_its_fnmr_at_the_default_threshold(make_comparisons, separation, expected_fnmr):
    calibration = fit_calibration(make_comparisons(40, separation=separation), "normal scores")
    assert calibration.sources[0].endswith(f"default threshold: {expected_fnmr}")


def test_too_few_impostor_pairs_are_rejected(make_comparisons):
    with pytest.raises(veinkit.DatasetError, match="too small"):
        fit_calibration(make_comparisons(12), "normal scores")


def test_recalibration_keeps_existing_templates_valid(recognizer, synthetic_dataset, frames):
    recalibrated = veinkit.load(calibrate(recognizer, [read_dataset(synthetic_dataset)]))
    reference, genuine_probe, impostor_probe = (recognizer.extract(frame) for frame in frames)
    assert recalibrated.calibration.to_manifest() != recognizer.calibration.to_manifest()
    assert recalibrated.compare(genuine_probe, reference).match
    assert not recalibrated.compare(impostor_probe, reference).match
