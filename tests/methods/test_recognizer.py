import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import veinkit
from veinkit import NotCalibrated, Template, TemplateError, UnusableImage, VeinkitError


@pytest.fixture(scope="module")
def templates(recognizer, frames):
    """A reference, a genuine probe and an impostor probe."""
    return [recognizer.extract(frame) for frame in frames]


def encode_png(image):
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return buffer.getvalue()


def test_genuine_probe_matches_and_impostor_probe_does_not(recognizer, templates):
    reference, genuine, impostor = templates
    genuine_decision = recognizer.compare(genuine, reference)
    assert genuine_decision.match is True
    assert genuine_decision.score > genuine_decision.threshold == 40
    assert genuine_decision

    impostor_decision = recognizer.compare(impostor, reference)
    assert impostor_decision.match is False
    assert impostor_decision.score < 40
    assert not impostor_decision


def test_path_bytes_and_array_give_the_same_template(recognizer, frames, templates, tmp_path):
    path = tmp_path / "手指 é.png"
    Image.fromarray(frames[0]).save(path)
    assert {recognizer.extract(image) for image in (path, str(path), path.read_bytes())} == {templates[0]}


def test_threshold_increases_with_a_lower_fmr_and_with_more_captures(recognizer, templates):
    reference, genuine, impostor = templates
    assert recognizer.compare(genuine, reference, fmr=1e-6).threshold == pytest.approx(60)
    decision = recognizer.compare(genuine, [impostor] * 9 + [reference])
    assert decision.threshold == pytest.approx(50)
    assert decision.score == recognizer.compare(genuine, reference).score


@pytest.mark.parametrize("fmr", [0, 1, 40, -1e-4, float("nan")])
def test_out_of_range_fmr_is_rejected(recognizer, templates, fmr):
    with pytest.raises(VeinkitError, match="between 0 and 1"):
        recognizer.compare(templates[0], templates[2], fmr=fmr)


def test_tiled_score_matrix_equals_the_pairwise_scores(recognizer, templates):
    pairwise_scores = np.float32(
        [[recognizer.compare(probe, reference).score for reference in templates] for probe in templates]
    )
    matrix = recognizer.score_matrix(templates * 12, templates * 350)
    assert matrix.dtype == np.float32
    np.testing.assert_array_equal(matrix, np.tile(pairwise_scores, (12, 350)))
    assert recognizer.score_matrix([], templates).shape == (0, 3)
    assert recognizer.score_matrix(templates, []).shape == (3, 0)


def test_recognizer_is_thread_safe(recognizer, frames, templates):
    def score_frame(frame):
        return recognizer.compare(recognizer.extract(frame), templates[0]).score

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(score_frame, frames * 10)) == [score_frame(frame) for frame in frames] * 10


def test_extract_many_preserves_order_and_names_each_failure(recognizer, frames, templates, tmp_path):
    contents_by_reason = {
        "empty": b"",
        "damaged": encode_png(Image.fromarray(frames[0]))[:900],
        "not-an-image": b"plain text",
        "blank": encode_png(Image.new("L", (320, 240), 90)),
    }
    for reason, contents in contents_by_reason.items():
        (tmp_path / reason).write_bytes(contents)
    (tmp_path / "unreadable").mkdir()
    expected_reasons = [*contents_by_reason, "missing", "unreadable"]
    paths = [tmp_path / reason for reason in expected_reasons]

    first, *errors, last = recognizer.extract_many([frames[0], *paths, frames[2]])

    assert (first, last) == (templates[0], templates[2])
    for expected_reason, path, error in zip(expected_reasons, paths, errors, strict=True):
        assert isinstance(error, UnusableImage)
        assert error.reason == expected_reason
        assert str(error).startswith(f"{path}: ")


def test_compare_accepts_only_templates_of_its_extractor(recognizer, frames, templates):
    valid = templates[0]
    for invalid in (
        Template("00" * 16, valid.code),
        replace(valid, code=valid.code[:-1]),
        frames[0],
        None,
        [],
    ):
        with pytest.raises(TemplateError):
            recognizer.compare(valid, invalid)
        with pytest.raises(TemplateError):
            recognizer.compare(invalid, valid)


def test_uncalibrated_recognizer_computes_similarities_but_no_decisions(recognizer, templates, tmp_path):
    replace(recognizer.bundle, calibration=None).write(tmp_path)
    uncalibrated = veinkit.load(tmp_path)
    assert 0.5 < uncalibrated.score_matrix(templates[:1], templates[:1])[0, 0] <= 1.001
    with pytest.raises(NotCalibrated):
        uncalibrated.compare(templates[0], templates[0])
