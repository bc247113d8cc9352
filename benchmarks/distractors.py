"""Distractors: templates of distinct synthetic fingers that enlarge a benchmark's gallery."""

import math
from functools import partial
from pathlib import Path

import numpy as np

import veinkit
from veinkit.core.concurrency import map_threads
from veinkit.gallery.storage.finger_rows import CaptureSet, FingerRecord
from veinkit.synthesis import Finger, render_finger
from veinkit.synthesis.dataset import generate_working_sensor

CODES_PER_BATCH = 500
FINGERS_PER_SENSOR = 10
SUBJECTS_PER_TRANSACTION = 5000


def load_distractor_codes(cache_directory: Path, code_count: int) -> np.ndarray:
    """Return `code_count` codes of the default method, one per row, generating any not yet cached."""
    recognizer = veinkit.load(threads=1)
    code_bytes = recognizer.method.code_bytes
    batch_bytes = CODES_PER_BATCH * code_bytes
    cache_directory.mkdir(parents=True, exist_ok=True)
    cache_path = cache_directory / f"distractors-{recognizer.extractor}"
    with cache_path.open("ab") as cache_file:
        cached_batch_count = cache_file.tell() // batch_bytes
        cache_file.truncate(cached_batch_count * batch_bytes)  # Drops a partially written batch.
        batch_indices = range(cached_batch_count, math.ceil(code_count / CODES_PER_BATCH))
        cache_file.writelines(map_threads(partial(_generate_batch, recognizer), batch_indices))
    return np.memmap(cache_path, np.uint8, "r").reshape(-1, code_bytes)[:code_count]


def add_distractors(gallery: veinkit.Gallery, codes: np.ndarray, target_finger_count: int) -> None:
    """Add subjects with one capture each until `gallery` has `target_finger_count` fingers.

    The enrollment checks are skipped. If there are too few `codes`, they repeat, and the gallery is then
    valid only for measuring time and memory.
    """
    index_codes: dict[int, bytes] = {}
    while (finger_count := gallery.status().fingers) < target_finger_count:
        indices = range(finger_count, min(finger_count + SUBJECTS_PER_TRANSACTION, target_finger_count))
        rows = [index % len(codes) for index in indices]
        for row in rows:
            if row not in index_codes:
                index_codes[row] = gallery.recognizer.method.coarse(codes[row])
        with gallery.store.write_transaction() as repository:
            model_id = repository.state.current_model.id
            subjects = repository.add_subjects([f"distractor {index}" for index in indices])
            repository.add_fingers(
                FingerRecord(
                    id=0,
                    subject=subject,
                    name="main",
                    capture_sets=(
                        CaptureSet(
                            model_id=model_id,
                            capture_count=1,
                            index_codes=index_codes[row],
                            codes=codes[row].tobytes(),
                        ),
                    ),
                )
                for subject, row in zip(subjects, rows, strict=True)
            )


def _generate_batch(recognizer: veinkit.Recognizer, batch_index: int) -> bytes:
    """Return `CODES_PER_BATCH` concatenated codes. Each mirrored frame counts as another finger."""
    rng = np.random.default_rng([7, batch_index])
    codes: list[bytes] = []
    while len(codes) < CODES_PER_BATCH:
        sensor = generate_working_sensor(int(rng.integers(10**9)), pre_cropped=True)
        frames = [render_finger(rng, Finger.generate(rng), sensor).frame for _ in range(FINGERS_PER_SENSOR)]
        mirrored_frames = [frame[::-1] for frame in frames]
        results = recognizer.extract_many(frames + mirrored_frames)
        codes += [result.code for result in results if isinstance(result, veinkit.Template)]
    return b"".join(codes[:CODES_PER_BATCH])
