"""The rules that an enrollment must pass, and the storage of its templates."""

import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veinkit.core.decision import DEFAULT_FMR
from veinkit.core.errors import EnrollmentReason, EnrollmentRefused
from veinkit.core.template import Template
from veinkit.gallery.search import GallerySearch, Probe
from veinkit.gallery.storage.finger_rows import FingerRecord
from veinkit.gallery.storage.rows import SubjectRecord
from veinkit.gallery.threshold_adjustment import IMPOSTOR_SAMPLE_SIZE

MAX_CAPTURES_PER_FINGER = 20
MAX_FINGERS_PER_SUBJECT = 10
MAX_FULLY_CHECKED_FINGERS = 500  # In a larger gallery, only a fraction of enrollments check the calibration.
MIN_CALIBRATION_CHECK_PROBABILITY = 0.02
LOW_QUALITY_CAUSE = "shows too little of a vein pattern to be enrolled"


def group_matching_captures(search: GallerySearch, templates: Sequence[Template]) -> list[set[int]]:
    """Return the connected components of the match graph of `templates`, as index sets, largest first.

    Not every pair must match: captures rolled to the left and to the right are connected by a central one.
    """
    scores = search.recognizer.score_matrix(templates, templates)
    is_match = scores >= search.compute_threshold(DEFAULT_FMR, 1)
    groups: list[set[int]] = []
    for index, is_neighbor in enumerate(is_match & is_match.T):
        connected_groups = [group for group in groups if is_neighbor[list(group)].any()]
        groups = [group for group in groups if group not in connected_groups]
        groups.append({index}.union(*connected_groups))
    return sorted(groups, key=lambda group: (-len(group), min(group)))


def check_capture_count(capture_count: int, subject_name: str) -> None:
    """Raise `EnrollmentRefused`, naming `subject_name`, unless a finger may have `capture_count` captures."""
    if not 1 <= capture_count <= MAX_CAPTURES_PER_FINGER:
        raise EnrollmentRefused(
            "limit",
            f"{subject_name}: an enrollment takes 1 to {MAX_CAPTURES_PER_FINGER} captures, "
            f"got {capture_count}.",
        )


def check_new_subject(search: GallerySearch, subject_name: str) -> None:
    """Raise `EnrollmentRefused` if the gallery of `search` has a subject named `subject_name`."""
    if search.repository.find_subject(subject_name) is not None:
        raise EnrollmentRefused(
            "exists", f"a subject named {subject_name} already exists. Give the new one another name."
        )


def check_quality(search: GallerySearch, templates: Sequence[Template], subject_name: str) -> None:
    """Check that each of the `templates` submitted for `subject_name` is good enough to be a reference.

    Raises:
        EnrollmentRefused: One is not.
        TemplateError: One is from another extractor than that of `search`.
    """
    for capture_number, code in enumerate(search.recognizer.codes(templates), 1):
        if not search.recognizer.method.is_enrollable(code):
            raise EnrollmentRefused(
                "low-quality",
                f"{subject_name}: capture {capture_number} {LOW_QUALITY_CAUSE}. "
                "Check the lamp, the focus and the finger's position, and repeat it.",
            )


def check_same_finger(search: GallerySearch, templates: Sequence[Template], subject_name: str) -> None:
    """Raise `EnrollmentRefused`, naming `subject_name`, unless matches connect all of `templates`."""
    if len(templates) == 1:
        return
    groups = group_matching_captures(search, templates)
    if len(groups) > 1:
        raise EnrollmentRefused(
            "captures-differ",
            f"{subject_name}: capture {min(groups[-1]) + 1} does not match capture {min(groups[0]) + 1}. "
            "Provide captures of one finger, or repeat that capture.",
        )


def check_no_duplicate(
    search: GallerySearch, probes: Sequence[Probe], subject_name: str, after_id: int = 0
) -> None:
    """Raise `EnrollmentRefused` if `probes` match a finger of a subject other than `subject_name`.

    The first mirror image is searched too. Only fingers of `search` with an id above `after_id` are compared.
    """
    searched_probes = [*probes, *_list_mirrors(probes)[:1]]
    candidates = search.find_candidates(searched_probes, after_id)
    other_fingers = [finger for finger in candidates if finger.subject.name != subject_name]
    duplicate = _find_matching_finger(
        search, searched_probes, other_fingers, search.repository.state.capture_count
    )
    if duplicate is not None:
        raise EnrollmentRefused(
            "duplicate",
            f"{subject_name}: this finger is already enrolled, "
            f"as {duplicate.name} of {duplicate.subject.name}.",
        )


def store_finger(
    search: GallerySearch,
    probes: Sequence[Probe],
    subject_name: str,
    finger_name: str,
    *,
    discard_existing: bool,
) -> FingerRecord:
    """Store the current model's templates as a finger of a subject. Both are created if they do not exist.

    Args:
        search: A search in a write transaction.
        probes: The new captures.
        subject_name: The subject's validated name.
        finger_name: The finger's validated name.
        discard_existing: Whether to discard the finger's existing captures.

    Returns:
        The stored finger.

    Raises:
        EnrollmentRefused: A limit is exceeded, or the captures conflict with the subject's fingers.
    """
    repository = search.repository
    subject = repository.find_subject(subject_name) or repository.add_subjects([subject_name])[0]
    fingers = {finger.name: finger for finger in repository.get_subject_fingers(subject)}
    existing_finger = fingers.pop(finger_name, None)
    _check_distinct_finger(search, probes, subject_name, list(fingers.values()))
    if existing_finger is not None and not discard_existing:
        finger = _merge_captures(search, probes, existing_finger)
        repository.delete_fingers([existing_finger])
    else:
        if existing_finger is not None:
            subject = repository.revoke_finger(existing_finger)
        templates = list(dict.fromkeys(probe.templates[0] for probe in probes))
        captures = search.current_model.build_capture_set(templates)
        finger = FingerRecord(0, subject, finger_name, (captures,), repository.state.last_finger_id + 1)
    repository.add_fingers([finger])
    return finger


def check_calibration(
    search: GallerySearch, templates: Sequence[Template], subject: SubjectRecord, actor: str
) -> None:
    """Score a new finger against other subjects, and raise the threshold if impostor scores are too high.

    Args:
        search: A search in the write transaction that stored the finger.
        templates: The finger's new captures.
        subject: The finger's owner.
        actor: The actor of the event for a suspected duplicate or a threshold adjustment.
    """
    repository = search.repository
    check_probability = MAX_FULLY_CHECKED_FINGERS / repository.state.finger_count
    if random.random() > max(check_probability, MIN_CALIBRATION_CHECK_PROBABILITY):
        return
    impostor_fingers = repository.sample_fingers(IMPOSTOR_SAMPLE_SIZE, excluded_subject=subject)
    model = search.current_model
    impostor_fingers = [finger for finger in impostor_fingers if finger.get_capture_sets(model.id)]
    if not impostor_fingers:
        return
    references = [random.choice(model.get_templates(finger)) for finger in impostor_fingers]
    [scores] = search.recognizer.score_matrix([random.choice(templates)], references)
    old_adjustment = repository.state.current_model.threshold_adjustment
    if old_adjustment.is_suspected_duplicate(scores):
        other_subject = impostor_fingers[scores.argmax()].subject
        detail = f"like person {other_subject.id}"  # Stored text, which refers to the field `Event.person`.
        repository.events.add("duplicate", "suspected", subject_id=subject.id, actor=actor, detail=detail)
        return
    new_adjustment = old_adjustment.with_impostor_scores(scores)
    repository.set_threshold_adjustment(new_adjustment)
    if (new_adjustment.offset, new_adjustment.slope) != (old_adjustment.offset, old_adjustment.slope):
        threshold = search.compute_threshold(DEFAULT_FMR, 1)
        repository.events.add("threshold", "tightened", actor=actor, detail=f"to {threshold:.1f}")


def _check_distinct_finger(
    search: GallerySearch, probes: Sequence[Probe], subject_name: str, other_fingers: list[FingerRecord]
) -> None:
    if len(other_fingers) >= MAX_FINGERS_PER_SUBJECT:
        raise EnrollmentRefused(
            "limit", f"{subject_name} already has {MAX_FINGERS_PER_SUBJECT} fingers. Delete one first."
        )
    # A finger that is enrolled under two finger names would pass a two-finger decision by itself.
    capture_count = sum(finger.capture_count for finger in other_fingers)
    duplicate = _find_matching_finger(search, probes, other_fingers, capture_count)
    if duplicate is not None:
        raise EnrollmentRefused(
            "duplicate", f"{subject_name}: this finger is already enrolled, as {duplicate.name}."
        )
    _check_not_mirrored(search, probes, other_fingers, "duplicate")


def _check_not_mirrored(
    search: GallerySearch, probes: Sequence[Probe], fingers: list[FingerRecord], reason: EnrollmentReason
) -> None:
    capture_count = sum(finger.capture_count for finger in fingers)
    original = _find_matching_finger(search, _list_mirrors(probes), fingers, capture_count)
    if original is not None:
        raise EnrollmentRefused(
            reason,
            f"{original.subject.name}: the captures are a mirror image of the enrolled finger "
            f"{original.name}. Turn off the camera's mirroring.",
        )


def _merge_captures(search: GallerySearch, probes: Sequence[Probe], finger: FingerRecord) -> FingerRecord:
    if _find_matching_finger(search, probes, [finger], finger.capture_count) is None:
        _check_not_mirrored(search, probes, [finger], "other-finger")
        raise EnrollmentRefused(
            "other-finger",
            f"{finger.subject.name}: the captures do not match the enrolled finger {finger.name}. "
            "Enroll a different finger under its own name, or replace this one.",
        )
    model = search.current_model
    enrolled_sets = [captures for captures in finger.get_capture_sets(model.id) if not captures.is_adaptive]
    enrolled_codes = {code for captures in enrolled_sets for code in captures.iter_codes()}
    templates = dict.fromkeys(probe.templates[0] for probe in probes)
    new_templates = [template for template in templates if template.code not in enrolled_codes]
    capture_count = len(enrolled_codes) + len(new_templates)
    if capture_count > MAX_CAPTURES_PER_FINGER:
        raise EnrollmentRefused(
            "limit",
            f"{finger.subject.name}: a finger can have at most {MAX_CAPTURES_PER_FINGER} captures, "
            f"and {finger.name} would have {capture_count}. Replace it.",
        )
    if not new_templates:
        return finger
    return replace(finger, capture_sets=(*finger.capture_sets, model.build_capture_set(new_templates)))


def _list_mirrors(probes: Sequence[Probe]) -> list[Probe]:
    return [probe.mirror for probe in probes if probe.mirror is not None]


def _find_matching_finger(
    search: GallerySearch, probes: Sequence[Probe], fingers: list[FingerRecord], reference_count: int
) -> FingerRecord | None:
    """Return the best of `fingers` if it reaches the threshold of a search of `reference_count` captures."""
    if not fingers or not probes:
        return None
    scores = search.score_fingers(probes, fingers).max(axis=0)
    if scores.max() >= search.compute_threshold(DEFAULT_FMR, reference_count * len(probes)):
        return fingers[int(np.argmax(scores))]
    return None
