from pathlib import Path

import cv2
import numpy as np
import pytest

from veinkit import Template, UnusableImage, load
from veinkit.matching.elastic.code_layout import unpack_code
from veinkit.synthesis import Finger, Pose, render_empty_sensor, render_finger
from veinkit.synthesis.clutter import render_clutter
from veinkit.synthesis.dataset import generate_working_sensor, render_session

GOLDEN_DIRECTORY = Path(__file__).parent / "golden"


def is_match(recognizer, probe_frame, reference_frame):
    return recognizer.compare(recognizer.extract(probe_frame), recognizer.extract(reference_frame)).match


def extract_usable_templates(recognizer, frames):
    return [result for result in recognizer.extract_many(frames) if isinstance(result, Template)]


@pytest.mark.parametrize("rotation_count", range(4))
@pytest.mark.parametrize("scale", [0.5, 1, 3])
@pytest.mark.parametrize("pre_cropped", [False, True])
def test_rotation_and_scale_do_not_change_the_decision(recognizer, pre_cropped, scale, rotation_count):
    def transform_frame(frame):
        return np.rot90(cv2.resize(frame, None, fx=scale, fy=scale), rotation_count)

    sensor = generate_working_sensor(2, pre_cropped=pre_cropped)
    reference, genuine = render_session(sensor, seed=2, subject=1, finger=0, session=1, capture_count=2)
    [impostor] = render_session(sensor, seed=2, subject=2, finger=0, session=1, capture_count=1)
    assert is_match(recognizer, transform_frame(genuine), reference)
    assert not is_match(recognizer, transform_frame(impostor), reference)


def test_mirrored_finger_does_not_match(recognizer, frames):
    assert not is_match(recognizer, frames[0][::-1], frames[0])
    assert not is_match(recognizer, frames[0][:, ::-1], frames[0])


@pytest.mark.parametrize(
    "pose",
    [
        Pose(roll=0.5),
        Pose(longitudinal_shift=6),
        Pose(transverse_shift=3),
        Pose(tilt=0.12),
        Pose(bend=0.002),
        Pose(scale=1.06),
    ],
)
def test_finger_matches_in_a_different_pose(recognizer, pose):
    rng = np.random.default_rng(0)
    sensor = generate_working_sensor(1)
    finger = Finger.generate(rng)
    probe = render_finger(rng, finger, sensor, pose)
    reference = render_finger(rng, finger, sensor, Pose())
    assert is_match(recognizer, probe.frame, reference.frame)


def test_contour_matches_the_ground_truth_mask_on_30_sensors(recognizer):
    iou_values = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        sample = render_finger(rng, Finger.generate(rng), generate_working_sensor(seed))
        vertices = recognizer.inspect(sample.frame).contour.to_polygon(sample.frame.shape).round().astype(int)
        predicted_mask = cv2.fillPoly(np.zeros_like(sample.frame), [vertices], 1) > 0
        expected_mask = sample.mask > 0.5
        iou_values.append((predicted_mask & expected_mask).sum() / (predicted_mask | expected_mask).sum())
    assert np.median(iou_values) > 0.95
    assert min(iou_values) > 0.8


@pytest.mark.parametrize(
    ("intensity", "expected_reason"), [(0, "blank"), (3, "blank"), (128, "blank"), (255, "saturated")]
)
def test_uniform_frame_is_rejected(recognizer, intensity, expected_reason):
    frame = np.random.default_rng(0).normal(intensity, 1, (240, 320)).clip(0, 255).astype(np.uint8)
    with pytest.raises(UnusableImage) as error_info:
        recognizer.extract(frame)
    assert error_info.value.reason == expected_reason


def test_saturated_finger_on_a_dark_background_is_rejected(recognizer):
    frame = np.full((240, 320), 10, np.uint8)
    frame[60:180] = 255
    with pytest.raises(UnusableImage, match="saturated"):
        recognizer.extract(frame)


def test_frames_without_a_finger_yield_no_template(recognizer):
    rng = np.random.default_rng(0)
    sensor_seeds = [*range(400), *[2166] * 10]
    frames = [render_empty_sensor(rng, generate_working_sensor(seed)) for seed in sensor_seeds]
    frames += [render_clutter(rng, (240, 320)) for _ in range(100)]
    frames += [rng.integers(0, 256, (240, 320), np.uint8), np.tile(np.linspace(20, 230, 320), (240, 1))]
    assert extract_usable_templates(recognizer, frames) == []


def test_at_least_97_percent_of_veinless_phantoms_are_rejected(recognizer):
    rng = np.random.default_rng(0)
    frames = [
        render_finger(rng, Finger.generate(rng).to_veinless_phantom(), generate_working_sensor(seed)).frame
        for seed in range(100)
    ]
    assert len(extract_usable_templates(recognizer, frames)) <= 3


def test_golden_images_keep_their_template_and_scores():
    """A change to the results of an existing bundle fails this test, and needs a new pipeline version."""
    stored = Template.from_bytes((GOLDEN_DIRECTORY / "reference.template").read_bytes())
    recognizer = load(stored.extractor)
    extracted, *probes = (
        recognizer.extract(GOLDEN_DIRECTORY / f"{name}.png") for name in ("reference", "genuine", "impostor")
    )
    changed_bits = np.frombuffer(stored.code, np.uint8) ^ np.frombuffer(extracted.code, np.uint8)
    assert np.unpackbits(changed_bits).mean() < 0.01  # 8-bit rounding differs between processors.
    assert recognizer.score_matrix(probes, [stored])[:, 0] == pytest.approx([80.2, 6.2], abs=3)


def test_code_bits_are_unbiased_across_fingers(recognizer):
    """Bits that depend on their cell's position would make all impostors similar."""
    rng = np.random.default_rng(0)
    frames = [
        render_finger(rng, Finger.generate(rng), generate_working_sensor(seed)).frame for seed in range(100)
    ]
    codes = [unpack_code(template.code) for template in extract_usable_templates(recognizer, frames)]
    assert len(codes) >= 97
    bit_biases = np.abs(np.mean([(2.0 * bits - 1) * mask for bits, mask in codes], 0))
    assert bit_biases.mean() < 0.14  # Random bits give 0.08, and the signs of the raw features 0.22.
