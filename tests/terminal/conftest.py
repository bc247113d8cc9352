"""Synthetic videos of fingers that are presented to a sensor."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from veinkit.synthesis import Finger, Pose, render_empty_sensor, render_finger
from veinkit.synthesis.dataset import generate_working_sensor

EMPTY_FRAME_COUNT = 3
INSERTION_OFFSETS = (45, 25, 10)  # Longitudinal distance from the resting pose, in consecutive frames.
REMOVAL_OFFSETS = (15, 40)
FRAMES_PER_SECOND = 15


@pytest.fixture(scope="session")
def sensor():
    """The sensor of all videos."""
    return generate_working_sensor(1)


@pytest.fixture(scope="session")
def render_presentations(sensor):
    """A function that returns the frames of one presentation for each of `subject_ids`.

    The sensor is empty, then the finger slides in, rests for `resting_frame_count` frames and slides out.
    The illumination and the noise level are constant during a presentation.
    """

    def render_frames(subject_ids, resting_frame_count=8):
        rng = np.random.default_rng(0)
        offsets = (*INSERTION_OFFSETS, *[0] * resting_frame_count, *REMOVAL_OFFSETS)
        frames = []
        for presentation_index, subject_id in enumerate(subject_ids):
            finger = Finger.generate(np.random.default_rng([1, subject_id, 0, 0]))
            resting_pose = Pose.generate(rng, variability=0.7)
            frames += [render_empty_sensor(rng, sensor) for _ in range(EMPTY_FRAME_COUNT)]
            for offset in offsets:
                pose = replace(resting_pose, longitudinal_shift=resting_pose.longitudinal_shift - offset)
                sample = render_finger(np.random.default_rng(presentation_index), finger, sensor, pose)
                noisy_frame = sample.frame + rng.normal(0, 1, sensor.shape)
                frames.append(noisy_frame.clip(0, 255).astype(np.uint8))
        return frames

    return render_frames


@pytest.fixture
def write_video(sensor, tmp_path):
    """A function that saves `frames` as the lossless video `file_name`, and returns its path."""

    def write_frames(frames, file_name):
        path = str(tmp_path / file_name)
        codec = cv2.VideoWriter.fourcc(*"FFV1")
        writer = cv2.VideoWriter(path, codec, FRAMES_PER_SECOND, sensor.shape[::-1], isColor=False)
        for frame in frames:
            writer.write(frame)
        writer.release()
        return path

    return write_frames
