import numpy as np
import pytest

import veinkit
from veinkit.datasets import read_dataset
from veinkit.evaluation.calibration import calibrate
from veinkit.evaluation.evaluating import evaluate
from veinkit.methods.classical import lbp

VEIN_PATTERN_METHODS = ["maximum-curvature", "repeated-line-tracking", "wide-line", "gabor"]
CLASSICAL_METHODS = [*VEIN_PATTERN_METHODS, "lbp"]


@pytest.mark.parametrize("name", VEIN_PATTERN_METHODS)
def test_dark_line_is_detected_only_inside_the_mask(name):
    y, x = np.indices((64, 160))
    line_distance = np.abs(y - 20 - 0.15 * x)
    noise = np.random.default_rng(0).normal(0, 0.3, y.shape)
    image = 120 - 25 * np.exp(-0.5 * (line_distance / 2) ** 2) + noise
    veins = veinkit.load(name).method.detect_veins(np.float32(image), x < 120)
    detection_rate = veins[(line_distance < 0.6) & (x > 10) & (x < 110)].mean()
    background_rate = veins[(line_distance > 8) & (x < 120)].mean()
    assert detection_rate > 0.7
    assert detection_rate > 2 * background_rate
    assert not veins[:, 122:].any()


def test_intensity_ramp_has_one_dominant_local_binary_pattern():
    ramp = np.tile(np.arange(64, dtype=np.float32), (32, 1))
    mask = np.pad(np.ones((32, 40), bool), ((0, 0), (12, 12)))
    counts = lbp.compute_histograms(ramp, mask, sigma=1, radius=2, block_size=16)
    assert counts.shape == (8, 59)
    assert counts.sum() == 32 * 40
    assert counts.sum(0).argmax() == lbp.BIN_BY_PATTERN[0b11000111] != 0


@pytest.mark.parametrize("name", CLASSICAL_METHODS)
def test_method_distinguishes_fingers_and_decides_after_calibration(
    name, synthetic_dataset, frames, tmp_path
):
    recognizer = veinkit.load(name)
    dataset = read_dataset(synthetic_dataset)
    max_eer = 0.3 if name == "lbp" else 0.2
    assert evaluate(dataset, {name: recognizer}).results[name].metrics.eer.value < max_eer

    reference, _, impostor = (recognizer.extract(frame) for frame in frames)
    assert recognizer.extract(frames[0]) == reference
    with pytest.raises(veinkit.NotCalibrated):
        recognizer.compare(reference, reference)

    calibrate(recognizer, [dataset]).write(tmp_path)
    calibrated = veinkit.load(tmp_path)
    assert calibrated.compare(reference, reference).match
    assert not calibrated.compare(impostor, reference).match
    assert calibrated.inspect(frames[0]).steps["code"].any()


def test_methods_have_distinct_extractor_ids():
    assert len({veinkit.load(name).extractor for name in ("default", *CLASSICAL_METHODS)}) == 6
