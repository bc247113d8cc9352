import numpy as np
import pytest

from veinkit import EnrollmentRefused, UnknownSubject, UnusableImage
from veinkit.methods.default import generation_2


@pytest.mark.parametrize(
    ("subject", "finger", "captures", "expected_reason"),
    [
        ("cy", "main", [(7, 0), (8, 0)], "captures-differ"),
        ("cy", "main", [(1, 4)], "duplicate"),
        ("ana", "thumb", [(1, 4)], "duplicate"),
        ("ana", "right", [(7, 0)], "other-finger"),
        ("ana", "right", [(1, capture) for capture in range(2, 21)], "limit"),
        ("cy", "main", [], "limit"),
    ],
)
def test_rejected_enrollment_changes_nothing(
    gallery, make_template, subject, finger, captures, expected_reason
):
    initial_subjects = gallery.describe()
    with pytest.raises(EnrollmentRefused) as error_info:
        gallery.enroll(subject, [make_template(*capture) for capture in captures], finger=finger)
    assert error_info.value.reason == expected_reason
    assert gallery.describe() == initial_subjects


def test_one_unusable_image_aborts_the_enrollment(gallery, frames):
    with pytest.raises(UnusableImage):
        gallery.enroll("cy", [frames[0], np.zeros((99, 99), np.uint8)])
    assert gallery.subjects() == ["ana", "bo"]


def test_identical_capture_is_stored_once(gallery, make_template):
    gallery.enroll("ana", [make_template(1, 1), make_template(1, 2)], finger="right")
    assert gallery.describe(["ana"])[0].fingers == {"right": 3, "left": 1}


def test_finger_can_be_replaced_and_deleted(gallery, make_template):
    gallery.enroll("ana", [make_template(7)], finger="right", replace=True)
    assert gallery.verify("ana", make_template(7, 1))
    assert not gallery.verify("ana", make_template(1))
    gallery.delete("ana", finger="right")
    assert gallery.verify("ana", make_template(2, 1))
    assert not gallery.identify(make_template(7))
    with pytest.raises(UnknownSubject, match="left"):
        gallery.delete("ana", finger="right")
    gallery.delete("ana", finger="left")
    assert gallery.subjects() == ["bo"]
    assert gallery.status().captures == 1


def test_low_quality_capture_is_rejected_for_enrollment_but_can_be_a_probe(
    empty_gallery, frames, monkeypatch
):
    empty_gallery.enroll("ana", frames[0])
    monkeypatch.setattr(generation_2, "MIN_INDEPENDENT_BITS_TO_ENROLL", 10**6)
    with pytest.raises(EnrollmentRefused, match="capture 1") as error_info:
        empty_gallery.enroll("ana", frames[1])
    assert error_info.value.reason == "low-quality"
    assert empty_gallery.verify("ana", frames[1])


@pytest.mark.parametrize("axis", [0, 1])
def test_mirror_image_is_rejected_under_any_name(backend_gallery, frames, axis):
    backend_gallery.enroll("cy", frames[0])
    mirror_image = np.flip(frames[1], axis)
    for subject, finger, expected_message in [
        ("cy", "main", "mirror image"),
        ("cy", "other", "mirror image"),
        ("dee", "main", "already enrolled"),
    ]:
        with pytest.raises(EnrollmentRefused, match=expected_message):
            backend_gallery.enroll(subject, mirror_image, finger=finger)


def test_finger_and_its_enrolled_mirror_image_fail_a_two_finger_decision(empty_gallery, frames):
    for name, frame in [("main", frames[0]), ("mirrored", frames[0][::-1]), ("other", frames[2])]:
        empty_gallery.enroll("cy", empty_gallery.recognizer.extract(frame), finger=name)
    assert empty_gallery.verify("cy", [frames[1], frames[2]])
    assert not empty_gallery.verify("cy", [frames[1], frames[1][::-1]])
    assert empty_gallery.events(limit=1)[0].reason == "mirror-image"


def test_create_only_rejects_a_namesake(backend_gallery, make_template):
    with pytest.raises(EnrollmentRefused) as error_info:
        backend_gallery.enroll("bo", make_template(7), finger="other", create_only=True)
    assert error_info.value.reason == "exists"
    backend_gallery.enroll("bo 2", make_template(7), create_only=True)
