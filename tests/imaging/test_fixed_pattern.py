from dataclasses import replace

import cv2
import numpy as np
import pytest

from veinkit.imaging.fixed_pattern import FixedPattern, PatternSample
from veinkit.synthesis.dataset import generate_working_sensor, render_session

SENSOR = replace(generate_working_sensor(1), vein_contrast=0.12)
MOTTLE = cv2.GaussianBlur(np.random.default_rng(0).normal(size=SENSOR.shape), (0, 0), 5).astype(np.float32)
SMUDGE = 1 + 0.06 * MOTTLE / MOTTLE.std()


def render_frames(subject, capture_count=1):
    frames = render_session(SENSOR, seed=1, subject=subject, finger=0, session=1, capture_count=capture_count)
    return [frame.astype(np.float32) for frame in frames]


@pytest.fixture(scope="module")
def clean_frames():
    return [render_frames(subject)[0] for subject in range(22)]


@pytest.fixture
def build_sample(recognizer):
    return lambda frame: PatternSample.from_frame(frame, recognizer.method.locate(frame))


@pytest.fixture
def accumulate_states(build_sample):
    def accumulate(frames, *, subject_ids=None, pattern=None):
        states = []
        for index, frame in enumerate(frames):
            sample = build_sample(frame)
            pattern = pattern or FixedPattern.from_shape(sample.response.shape)
            pattern = pattern.add_sample(sample, subject_ids[index] if subject_ids else 0)
            states.append(pattern)
        return states

    return accumulate


def test_clean_sensor_is_never_reported(accumulate_states, clean_frames):
    assert not any(state.is_detected for state in accumulate_states(clean_frames, subject_ids=range(1, 23)))


@pytest.mark.parametrize("subject_id", [0, 5])
def test_one_repeated_finger_is_not_a_pattern(accumulate_states, subject_id):
    frames = render_frames(1, capture_count=3) * 8
    assert not any(state.is_detected for state in accumulate_states(frames, subject_ids=[subject_id] * 24))


def test_smudge_is_detected_sooner_if_the_subjects_are_known(accumulate_states, clean_frames):
    frames = [frame * SMUDGE for frame in clean_frames[:12]]
    anonymous_states = accumulate_states(frames)
    assert not anonymous_states[5].is_detected
    assert anonymous_states[-1].is_detected
    assert accumulate_states(frames[:4], subject_ids=[1, 2, 3, 4])[-1].is_detected


def test_correction_removes_the_smudge_and_adds_nothing_to_a_clean_frame(
    accumulate_states, build_sample, clean_frames
):
    pattern = accumulate_states([frame * SMUDGE for frame in clean_frames[:20]])[-1]
    pattern = FixedPattern.from_bytes(pattern.to_bytes())
    clean_frame = clean_frames[-1]
    is_finger = cv2.resize(build_sample(clean_frame).mask, clean_frame.shape[::-1]) > 0.99

    def measure_removed_fraction(frame):
        log_change = np.log1p(pattern.correct_frame(frame, build_sample(frame))) - np.log1p(frame)
        return -np.polyfit(np.log(SMUDGE)[is_finger], log_change[is_finger], 1)[0]

    assert measure_removed_fraction(clean_frame * SMUDGE) == pytest.approx(1, abs=0.25)
    assert measure_removed_fraction(clean_frame) == pytest.approx(0, abs=0.1)


def test_cleaning_is_noticed_even_from_one_recent_subject(accumulate_states, clean_frames):
    pattern = accumulate_states([frame * SMUDGE for frame in clean_frames[:12]], subject_ids=range(1, 13))[-1]
    states = accumulate_states([clean_frames[-1]] * 8, subject_ids=[12] * 8, pattern=pattern)
    assert states[0].is_detected
    assert not states[-1].is_detected
