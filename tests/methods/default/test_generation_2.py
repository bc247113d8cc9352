from dataclasses import replace

import cv2
import numpy as np
import pytest

import veinkit
from veinkit.matching.elastic.capture_metadata import get_metadata
from veinkit.matching.elastic.code_layout import CODE_BYTES
from veinkit.methods.default.generation_2 import count_independent_bits
from veinkit.synthesis.dataset import generate_working_sensor, render_session

SUBJECT_COUNT = 14


@pytest.fixture(scope="module")
def sessions():
    """Two lists with one frame of each subject, on a sensor with the low vein contrast of real ones."""
    sensor = replace(generate_working_sensor(1), vein_contrast=0.12)
    return [
        [
            render_session(sensor, seed=1, subject=subject, finger=0, session=session, capture_count=1)[0]
            for subject in range(SUBJECT_COUNT)
        ]
        for session in (1, 2)
    ]


def add_smudge(frame, rms_gain=0.06):
    mottle = cv2.GaussianBlur(np.random.default_rng(0).normal(size=frame.shape), (0, 0), 5)
    return np.clip(frame * (1 + rms_gain * mottle / mottle.std()), 0, 255).round().astype(np.uint8)


def count_bits(recognizer, frame):
    return count_independent_bits(recognizer.codes([recognizer.extract(frame)])[0])


def test_smudge_does_not_make_impostors_match(recognizer, sessions):
    results = [recognizer.extract_many(map(add_smudge, frames)) for frames in sessions]
    pairs = [
        pair
        for pair in zip(*results, strict=True)
        if all(isinstance(item, veinkit.Template) for item in pair)
    ]
    assert len(pairs) >= 8
    probes, references = zip(*pairs, strict=True)
    is_impostor = ~np.eye(len(pairs), dtype=bool)
    assert recognizer.score_matrix(probes, references)[is_impostor].max() < 40

    codes = (recognizer.codes(templates)[:, :CODE_BYTES] for templates in (probes, references))
    uncorrected_scores = recognizer.calibration(recognizer.method.matcher.compute_similarities(*codes))
    assert np.mean(uncorrected_scores[is_impostor] >= 40) > 0.5


def test_finger_that_has_not_moved_is_not_taken_for_a_smudge(recognizer, sessions):
    rng = np.random.default_rng(0)
    for frame in sessions[0]:
        relit_frame = np.clip(0.85 * frame + rng.normal(0, 2, frame.shape), 0, 255).astype(np.uint8)
        assert recognizer.compare(recognizer.extract(relit_frame), recognizer.extract(frame)).score > 100


def test_blur_and_saturation_reduce_the_independent_bits(recognizer, frames):
    half_saturated = frames[0].copy()
    half_saturated[:, :120] = 255
    bit_count = count_bits(recognizer, frames[0])
    assert count_bits(recognizer, cv2.GaussianBlur(frames[0], (0, 0), 4)) < 0.8 * bit_count
    assert count_bits(recognizer, half_saturated) < 0.7 * bit_count


def test_redundant_code_scores_lower_and_cannot_be_enrolled(recognizer, frames):
    codes = recognizer.codes([recognizer.extract(frame) for frame in frames[:2]])
    metadata = get_metadata(codes[:1])
    metadata["redundancy"] *= 4
    redundant_code = np.concatenate([codes[0, :CODE_BYTES], metadata.view(np.uint8)])
    [[similarity, redundant_similarity]] = recognizer.method.compare(
        codes[1:], np.stack([codes[0], redundant_code])
    )
    assert redundant_similarity < 0.8 * similarity
    assert recognizer.method.is_enrollable(codes[0])
    assert not recognizer.method.is_enrollable(redundant_code)


def test_capture_with_too_few_independent_bits_is_rejected(recognizer, frames, monkeypatch):
    bit_count = count_bits(recognizer, frames[0])
    monkeypatch.setattr("veinkit.methods.default.generation_2.MIN_INDEPENDENT_BITS", bit_count + 1)
    with pytest.raises(veinkit.UnusableImage, match="too little of a vein pattern"):
        recognizer.extract(frames[0])


def test_arbitrary_geometry_in_a_code_causes_no_crash_and_no_false_match(recognizer, frames):
    """The kernels do not check bounds, and index by coordinates that they read from the metadata."""
    rng = np.random.default_rng(0)
    template = recognizer.extract(frames[0])
    size = recognizer.method.code_bytes - CODE_BYTES
    corrupted = []
    for _ in range(300):
        metadata = np.frombuffer(rng.bytes(size), get_metadata(recognizer.codes([template])).dtype).copy()
        metadata["is_vertical"] = 0
        metadata["redundancy"] = 13
        metadata["sparsity"] = 0
        corrupted.append(replace(template, code=template.code[:CODE_BYTES] + metadata.tobytes()))
    impostor = recognizer.extract(frames[2])
    assert not (recognizer.score_matrix([template, impostor, *corrupted[:5]], corrupted)[1] >= 40).any()
