"""A labeled dataset of synthetic subjects, captured in two sessions on one synthetic sensor."""

import itertools
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from veinkit.core.concurrency import map_threads
from veinkit.core.csv_io import ManifestRow, format_manifest_rows
from veinkit.core.errors import VeinkitError
from veinkit.core.output_directory import stage_output_directory, write_utf8_text
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.synthesis.finger import Finger
from veinkit.synthesis.pose import Pose
from veinkit.synthesis.random_fields import sample_log_uniform
from veinkit.synthesis.render import render_finger
from veinkit.synthesis.sensor import Sensor

FINGER_NAMES = ("right-index", "left-index", "right-middle", "left-middle", "right-ring", "left-ring")
SESSIONS = (1, 2)
POSE_VARIABILITY = 0.7  # Between the poses of sessions, and again between the captures of one session.
RESULT_TYPE = "generated dataset"  # Stored in the inventory of the output directory.


def generate_working_sensor(seed: int, *, pre_cropped: bool = False) -> Sensor:
    """Sample a correctly adjusted sensor, with a good exposure and visible veins.

    Training uses `Sensor.generate`, whose wider range includes sensors that are barely usable.

    Args:
        seed: Determines the sensor.
        pre_cropped: Whether the sensor's frames are pre-cropped ROIs.

    Returns:
        The sensor.
    """
    rng = np.random.default_rng([seed, 0])
    sensor = Sensor.generate(rng, pre_cropped=pre_cropped)
    return replace(
        sensor,
        exposure=rng.uniform(70, 120),
        vein_contrast=sample_log_uniform(rng, 0.2, 0.45),
        noise_sigma=min(sensor.noise_sigma, 1.5),
    )


def render_session(
    sensor: Sensor, *, seed: int, subject: int, finger: int, session: int, capture_count: int
) -> list[np.ndarray]:
    """Render one session of one finger. The poses of its captures vary around a common session pose.

    Args:
        sensor: The sensor that captures the finger.
        seed: The dataset's seed. With `subject` and `finger`, it determines the anatomy.
        subject: The subject's number.
        finger: The finger's index.
        session: The session's number, from 1.
        capture_count: The number of frames to render.

    Returns:
        The uint8 frames.
    """
    anatomy = _generate_anatomy(seed, subject, finger)
    rng = np.random.default_rng([seed, subject, finger, session])
    session_pose = Pose.generate(rng, variability=POSE_VARIABILITY)
    return [
        render_finger(rng, anatomy, sensor, session_pose.perturb(rng, variability=POSE_VARIABILITY)).frame
        for _ in range(capture_count)
    ]


@lru_cache(16)  # A finger's sessions are rendered consecutively, and its anatomy takes longer than a frame.
def _generate_anatomy(seed: int, subject: int, finger: int) -> Finger:
    return Finger.generate(np.random.default_rng([seed, subject, finger, 0]))


def write_dataset(
    output_directory: Path,
    *,
    subject_count: int = 20,
    finger_count: int = 2,
    capture_count: int = 3,
    seed: int = 0,
    pre_cropped: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> int:
    """Write the images `SUBJECT/FINGER/SESSION-CAPTURE.png` and their `manifest.csv`.

    Args:
        output_directory: A new or empty directory, or one with an earlier synthetic dataset.
        subject_count: The number of subjects.
        finger_count: The number of fingers per subject.
        capture_count: The number of captures per finger and session.
        seed: Determines the sensor and the subjects.
        pre_cropped: Whether the images are pre-cropped ROIs.
        progress: Receives the number of images written.

    Returns:
        The number of images.

    Raises:
        VeinkitError: A count or `seed` is out of range, or `output_directory` contains something else.
    """
    if min(subject_count, capture_count) < 1:
        raise VeinkitError(
            f"the subject and capture counts must be at least 1, got {subject_count} and {capture_count}."
        )
    if not 1 <= finger_count <= len(FINGER_NAMES):
        raise VeinkitError(f"the finger count must be between 1 and {len(FINGER_NAMES)}, got {finger_count}.")
    if seed < 0:
        raise VeinkitError(f"seed must be at least 0, got {seed}.")
    sensor = generate_working_sensor(seed, pre_cropped=pre_cropped)
    session_keys = list(itertools.product(range(1, subject_count + 1), range(finger_count), SESSIONS))
    image_count = len(session_keys) * capture_count

    def write_session(session_key: tuple[int, int, int]) -> list[ManifestRow]:
        subject, finger, session = session_key
        frames = render_session(
            sensor, seed=seed, subject=subject, finger=finger, session=session, capture_count=capture_count
        )
        rows = []
        for capture_number, frame in enumerate(frames, 1):
            path = f"{subject:03}/{FINGER_NAMES[finger]}/{session}-{capture_number:02}.png"
            (staging_directory / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(frame).save(staging_directory / path, compress_level=1)
            rows.append(ManifestRow(path, f"{subject:03}", FINGER_NAMES[finger], str(session)))
        return rows

    with (
        stage_output_directory(output_directory, RESULT_TYPE) as staging_directory,
        closing(map_threads(write_session, session_keys)) as rows_by_session,
    ):
        manifest_rows: list[ManifestRow] = []
        for session_rows in rows_by_session:
            manifest_rows += session_rows
            progress("Generating", len(manifest_rows), image_count)
        write_utf8_text(staging_directory / "manifest.csv", format_manifest_rows(manifest_rows))
    return image_count
