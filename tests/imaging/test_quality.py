import cv2
import numpy as np
import pytest

from veinkit.synthesis import Finger, Pose, render_finger
from veinkit.synthesis.dataset import generate_working_sensor

NOISE = np.random.default_rng(0).normal(0, 1, (400, 400))


@pytest.mark.parametrize(
    ("expected_reason", "degrade_frame"),
    [
        ("too-dark", lambda frame: frame / 5),
        ("saturated", lambda frame: frame * 2.3),
        ("blurred", lambda frame: cv2.GaussianBlur(frame, (0, 0), 3)),
        ("noisy", lambda frame: frame + 14 * NOISE[: len(frame), : frame.shape[1]]),
    ],
)
def test_degraded_capture_reports_its_defect(recognizer, frames, expected_reason, degrade_frame):
    degraded_frame = degrade_frame(frames[0].astype(np.float32)).clip(0, 255).round().astype(np.uint8)
    original_quality = recognizer.quality(frames[0])
    degraded_quality = recognizer.quality(degraded_frame)
    assert original_quality.reasons == ()
    assert expected_reason in degraded_quality.reasons
    assert degraded_quality.advice
    assert degraded_quality.value < original_quality.value


def test_finger_at_the_frame_border_is_out_of_view(recognizer):
    finger = Finger.generate(np.random.default_rng(1))
    pose = Pose(transverse_shift=7)
    sample = render_finger(np.random.default_rng(0), finger, generate_working_sensor(1), pose)
    assert recognizer.quality(sample.frame).reasons == ("out-of-view",)
