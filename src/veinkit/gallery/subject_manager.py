"""Enroll, change and delete subjects, on behalf of the actor of a context."""

import dataclasses
from collections.abc import Sequence
from datetime import date, datetime
from types import EllipsisType
from typing import Any

from veinkit.core.errors import EnrollmentRefused, UnknownSubject, UnusableImage, VeinkitError
from veinkit.gallery import enrollment
from veinkit.gallery.acquisition import Acquisition
from veinkit.gallery.audit_log import AuditLog
from veinkit.gallery.decision_context import DecisionContext
from veinkit.gallery.name_validation import validate_name
from veinkit.gallery.results import Subject
from veinkit.gallery.search import Probe, Samples, SearchEngine, list_samples
from veinkit.gallery.storage.finger_rows import FingerRecord
from veinkit.gallery.storage.repository import Repository
from veinkit.gallery.storage.state import GalleryState
from veinkit.gallery.storage.store import GalleryStore

MAX_GROUPS_PER_SUBJECT = 100


def describe_subjects(repository: Repository, names: Sequence[str] | None) -> list[Subject]:
    """Return the subjects of `repository` with `names`, or all of them, sorted by name.

    Raises:
        UnknownSubject: One of `names` is not enrolled.
    """
    if names is None:
        records = list(repository.iter_subjects())
        subject_ids = None
    else:
        records = [repository.get_subject(validate_name(name)) for name in names]
        subject_ids = {record.id for record in records}
    descriptions = {}
    for record in records:
        profile = repository.read_profile(record)
        descriptions[record.id] = Subject(
            record.name, {}, record.suspended, profile.display_name, profile.groups, profile.valid_until
        )
    fingers = repository.iter_fingers(subject_ids=subject_ids, include_codes=False)
    entries = sorted(
        (finger.enrollment_id, finger.subject.id, finger.name, finger.enrolled_capture_count)
        for finger in fingers
    )
    for _, subject_id, finger_name, capture_count in entries:
        descriptions[subject_id].fingers[finger_name] = capture_count
    return sorted(descriptions.values(), key=lambda description: description.name)


class SubjectManager:
    """Changes the subjects of one gallery. A change commits together with its event. Threads may share it."""

    def __init__(self, store: GalleryStore, search_engine: SearchEngine, audit_log: AuditLog) -> None:
        self._store = store
        self._search_engine = search_engine
        self._audit_log = audit_log

    def enroll_finger(
        self,
        subject_name: str,
        samples: Samples,
        context: DecisionContext,
        *,
        finger_name: str,
        replace: bool,
        check_duplicates: bool = True,
        create_only: bool = False,
    ) -> None:
        """Enroll captures of one finger atomically.

        Args:
            subject_name: A new or existing subject.
            samples: The images or templates.
            context: Provides the actor of the events.
            finger_name: A new or existing finger of the subject.
            replace: Whether to discard the finger's existing captures.
            check_duplicates: Whether to search the other subjects for this finger.
            create_only: Whether to reject a `subject_name` that exists.

        Raises:
            BadName: A name is invalid.
            UnusableImage: An image yields no template.
            EnrollmentRefused: The captures violate an enrollment rule.
        """
        subject_name = validate_name(subject_name)
        finger_name = validate_name(finger_name, "finger")
        sample_list = list_samples(samples)
        acquisition = Acquisition(self._store, context.sensor_name)
        try:
            enrollment.check_capture_count(len(sample_list), subject_name)
            probes = acquisition.extract_probes(
                sample_list, self._search_engine.get_recognizers(), with_mirror=True
            )
            searched_state = self._check_captures(probes, subject_name, check_duplicates=check_duplicates)
            with self._search_engine.write_transaction() as search:
                if create_only:
                    enrollment.check_new_subject(search, subject_name)
                if check_duplicates:
                    # The full search held no lock, so the fingers enrolled since then remain to be checked.
                    is_same_generation = search.repository.state.generation == searched_state.generation
                    after_id = searched_state.last_finger_id if is_same_generation else 0
                    enrollment.check_no_duplicate(search, probes, subject_name, after_id)
                finger = enrollment.store_finger(
                    search, probes, subject_name, finger_name, discard_existing=replace
                )
                search.repository.events.add(
                    "enroll",
                    "replaced" if replace else "enrolled",
                    subject_id=finger.subject.id,
                    actor=context.actor,
                    enrollment_id=finger.enrollment_id,
                    quality=acquisition.min_quality,
                )
                templates = [probe.templates[0] for probe in probes]
                enrollment.check_calibration(search, templates, finger.subject, context.actor)
                acquisition.update_sensor(search.repository, finger.subject.id, is_enrollment=True)
        except (UnusableImage, EnrollmentRefused) as error:
            self._audit_log.record_rejection("enroll", error, subject_name, context, acquisition)
            raise
        if replace:
            self._store.database.purge_deleted_pages()

    def delete_subject(
        self, subject_name: str, context: DecisionContext, *, finger_name: str | None = None
    ) -> int:
        """Erase a subject, or one of its fingers.

        Args:
            subject_name: An enrolled subject.
            context: Provides the actor of the event.
            finger_name: The only finger to delete. Deleting the last finger also erases the subject.

        Returns:
            The number of earlier events that lose the subject's name.

        Raises:
            UnknownSubject: The subject or the finger is not enrolled.
        """
        with self._store.write_transaction() as repository:
            subject = repository.get_subject(validate_name(subject_name))
            fingers = repository.get_subject_fingers(subject)
            finger = None if finger_name is None else _get_named_finger(fingers, finger_name, subject.name)
            if finger is None or len(fingers) == 1:
                event_count = repository.events.count_subject_events(
                    subject.id, repository.state.retention_days
                )
                repository.erase_subject(subject)
                outcome = "person"  # The stored outcome for a whole subject.
            else:
                event_count = 0
                repository.revoke_finger(finger)
                outcome = "finger"
            repository.events.add("delete", outcome, subject_id=subject.id, actor=context.actor)
        self._store.database.purge_deleted_pages()
        return event_count

    def update_subject(
        self,
        subject_name: str,
        context: DecisionContext,
        *,
        display_name: str | EllipsisType | None = ...,
        groups: Sequence[str] | EllipsisType = ...,
        valid_until: date | EllipsisType | None = ...,
    ) -> None:
        """Perform `Gallery.update_subject` on `subject_name`, as the actor of `context`."""
        changes: dict[str, Any] = {}
        if display_name is not ...:
            changes["display_name"] = None if display_name is None else validate_name(display_name, "display")
        if groups is not ...:
            changes["groups"] = _validate_groups(groups)
        if valid_until is not ...:
            if not isinstance(valid_until, date | None) or isinstance(valid_until, datetime):
                raise VeinkitError(f"valid_until must be a date or None, got {type(valid_until).__name__}.")
            changes["valid_until"] = valid_until
        with self._store.write_transaction() as repository:
            subject = repository.get_subject(validate_name(subject_name))
            if changes:
                repository.write_profile(
                    subject, dataclasses.replace(repository.read_profile(subject), **changes)
                )
                repository.events.add(
                    "subject",
                    "updated",
                    subject_id=subject.id,
                    actor=context.actor,
                    detail=", ".join(changes),
                )

    def rename_subject(self, subject_name: str, new_name: str, context: DecisionContext) -> None:
        """Rename `subject_name` to `new_name` as the actor of `context`, like `Gallery.rename_subject`."""
        new_name = validate_name(new_name)
        with self._store.write_transaction() as repository:
            subject = repository.get_subject(validate_name(subject_name))
            if repository.find_subject(new_name) is not None:
                raise VeinkitError(f"a subject named {new_name} already exists.")
            profile = repository.read_profile(subject)
            profile = dataclasses.replace(profile, original_name_digest=profile.get_identity(subject))
            repository.write_profile(dataclasses.replace(subject, name=new_name), profile)
            repository.delete_subject_counter(subject.name)
            repository.events.add("subject", "renamed", subject_id=subject.id, actor=context.actor)

    def set_suspended(self, subject_name: str, context: DecisionContext, *, suspended: bool) -> None:
        """Set whether `subject_name` is `suspended`, as the actor of `context`, or raise `UnknownSubject`."""
        with self._store.write_transaction() as repository:
            subject = repository.get_subject(validate_name(subject_name))
            repository.update_subjects([dataclasses.replace(subject, suspended=suspended)])
            outcome = "suspended" if suspended else "resumed"
            repository.events.add("suspend", outcome, subject_id=subject.id, actor=context.actor)

    def _check_captures(
        self, probes: list[Probe], subject_name: str, *, check_duplicates: bool
    ) -> GalleryState:
        """Apply the rules that need no write lock, and return the state that they saw."""
        templates = [probe.templates[0] for probe in probes]
        with self._search_engine.read_transaction() as search:
            enrollment.check_quality(search, templates, subject_name)
            enrollment.check_same_finger(search, templates, subject_name)
            if check_duplicates:
                enrollment.check_no_duplicate(search, probes, subject_name)
            return search.repository.state


def _validate_groups(groups: Sequence[str]) -> tuple[str, ...]:
    if not isinstance(groups, list | tuple | set) or len(groups) > MAX_GROUPS_PER_SUBJECT:
        raise VeinkitError(f"groups must be a list of at most {MAX_GROUPS_PER_SUBJECT} names.")
    return tuple(sorted({validate_name(group, "group") for group in groups}))


def _get_named_finger(fingers: list[FingerRecord], finger_name: str, subject_name: str) -> FingerRecord:
    normalized_name = validate_name(finger_name, "finger")
    for finger in fingers:
        if finger.name == normalized_name:
            return finger
    enrolled_names = ", ".join(finger.name for finger in fingers)
    raise UnknownSubject(f"{subject_name} has no finger {finger_name!r}. Enrolled: {enrolled_names}.")
