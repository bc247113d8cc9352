"""Read what has changed in a gallery since a backup, and apply it to the restored backup."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from veinkit.core.bundle import Bundle
from veinkit.core.errors import GalleryError
from veinkit.gallery.results import RestoreReport
from veinkit.gallery.storage.finger_rows import FingerRecord
from veinkit.gallery.storage.profile_rows import SubjectProfile
from veinkit.gallery.storage.repository import Repository
from veinkit.gallery.storage.rows import ID_RESERVATION, SubjectRecord, compute_name_digest

_FINGER_DELETION_EVENTS = {("delete", "finger"), ("enroll", "replaced")}


@dataclass(frozen=True)
class _LaterSubject:
    """A subject of the replaced gallery. `fingers` is None unless one may have been deleted or replaced."""

    record: SubjectRecord
    profile: SubjectProfile
    fingers: dict[str, FingerRecord] | None

    @property
    def identity(self) -> bytes:
        return self.profile.get_identity(self.record)


@dataclass
class _AppliedChanges:
    """The lists of a `RestoreReport`, and the restored subject id for each id of the replaced gallery."""

    subject_ids: dict[int, int] = field(default_factory=dict)
    deleted_subjects: list[str] = field(default_factory=list)
    deleted_fingers: list[str] = field(default_factory=list)
    suspended_subjects: list[str] = field(default_factory=list)
    updated_subjects: list[str] = field(default_factory=list)
    unchecked_subjects: list[str] = field(default_factory=list)


class LaterChanges:
    """The changes in the gallery `current` since `backup` that a restore must not undo.

    They are held in memory, so that `current` may then be overwritten. Its damaged rows are skipped. It may
    be another gallery than the backup's, whose subjects are then recognized by name.
    """

    def __init__(self, current: Repository, backup: Repository) -> None:
        self._state = current.state
        self._is_same_gallery = current.cipher.gallery_id == backup.cipher.gallery_id
        self._last_subject_id = current.get_last_subject_id()
        self._erasures = current.read_erasures(skip_damaged=True)
        self._extractors = _read_extractors(current)
        backup_events = set(map(_hash_event, backup.events.iter_stored_rows()))
        self._events = [
            row for row in current.events.iter_stored_rows() if _hash_event(row) not in backup_events
        ]
        # In format 1, only its event records the deletion of a finger.
        self._finger_deletion_subject_ids = {
            row["subject_id"]
            for row in self._events
            if (row["kind"], row["outcome"]) in _FINGER_DELETION_EVENTS
        }
        self._subjects: dict[int, _LaterSubject] = {}
        for subject in current.iter_readable_subjects():
            with suppress(GalleryError):
                self._subjects[subject.id] = self._read_subject(current, subject)

    def apply_to(self, restored: Repository) -> RestoreReport:
        """Apply the changes to the copy of the backup in `restored`, and return what was kept."""
        # Events refer to fingers by id, so the later ids must not be assigned again.
        restored.update_state(
            last_finger_id=max(restored.state.last_finger_id, self._state.last_finger_id),
            retention_days=self._state.retention_days
            if self._is_same_gallery
            else restored.state.retention_days,
        )
        applied = self._apply_subject_changes(restored)
        lost_subjects = [
            later.record.name
            for later in self._subjects.values()
            if later.record.id not in applied.subject_ids
        ]
        self._reserve_subject_ids(restored, applied.subject_ids)
        restored.events.append_stored_rows(
            row
            | {
                "subject_id": applied.subject_ids.get(row["subject_id"]),
                "enrollment_id": row["enrollment_id"] if self._is_same_gallery else None,
            }
            for row in self._events
        )
        backup_keys = restored.state.api_keys
        if self._is_same_gallery:
            restored.update_state(api_keys=self._state.api_keys)
        revoked_keys = [
            key.name for digest, key in backup_keys.items() if digest not in restored.state.api_keys
        ]
        for name in revoked_keys:
            restored.sensors.delete_sensor(name)
        return RestoreReport(
            deleted_subjects=tuple(applied.deleted_subjects),
            deleted_fingers=tuple(applied.deleted_fingers),
            suspended_subjects=tuple(applied.suspended_subjects),
            updated_subjects=tuple(applied.updated_subjects),
            revoked_keys=tuple(revoked_keys),
            kept_event_count=len(self._events),
            lost_subjects=tuple(lost_subjects),
            unchecked_subjects=tuple(applied.unchecked_subjects),
            restored_keys=() if self._is_same_gallery else tuple(key.name for key in backup_keys.values()),
        )

    def _read_subject(self, current: Repository, subject: SubjectRecord) -> _LaterSubject:
        profile = current.read_profile(subject)
        fingers = None
        if profile.deleted_finger_names or subject.id in self._finger_deletion_subject_ids:
            fingers = {}
            with suppress(GalleryError):  # A damaged finger then counts as deleted.
                fingers = {finger.name: finger for finger in current.get_subject_fingers(subject)}
        return _LaterSubject(subject, profile, fingers)

    def _apply_subject_changes(self, restored: Repository) -> _AppliedChanges:
        applied = _AppliedChanges()
        erased_ids = {}  # By name digest.
        backup_erasures = restored.read_erasures()
        for subject_id, erasure in self._erasures.items():
            is_in_backup = subject_id in backup_erasures and erasure in (
                backup_erasures[subject_id],
                None,
                ID_RESERVATION,
            )
            if self._is_same_gallery and is_in_backup:
                applied.subject_ids[subject_id] = subject_id
            elif erasure not in (None, ID_RESERVATION):
                erased_ids[erasure.name_digest] = subject_id
                erased_ids[erasure.original_name_digest] = subject_id
        subjects_by_identity = {later.identity: later for later in self._subjects.values()}
        model_ids = {extractor: model_id for model_id, extractor in _read_extractors(restored).items()}

        for subject in list(restored.iter_subjects()):
            profile = restored.read_profile(subject)
            identity = profile.get_identity(subject)
            later = self._subjects.get(subject.id) if self._is_same_gallery else None
            if later is None or later.identity != identity:
                erased_id = erased_ids.get(identity) or erased_ids.get(compute_name_digest(subject.name))
                if self._is_same_gallery and self._erasures.get(subject.id, ID_RESERVATION) is None:
                    erased_id = subject.id
                if erased_id is not None:
                    self._erase_subject(restored, subject, erased_id, applied)
                    continue
                later = subjects_by_identity.get(identity)
            if later is not None:
                applied.subject_ids[later.record.id] = subject.id
                subject = _keep_attributes(restored, subject, profile, later, applied)
                self._keep_finger_deletions(restored, subject, later, model_ids, applied)
            elif (
                self._is_same_gallery
                and subject.id <= self._last_subject_id
                and subject.id not in self._subjects
            ):
                applied.subject_ids.setdefault(subject.id, subject.id)
                if subject.id not in self._erasures:
                    applied.unchecked_subjects.append(subject.name)
        return applied

    def _erase_subject(
        self, restored: Repository, subject: SubjectRecord, erased_id: int, applied: _AppliedChanges
    ) -> None:
        restored.erase_subject(subject)
        erasure = self._erasures[erased_id]
        if erasure is not None:
            restored.write_erasure(subject.id, erasure)  # It also has the name after a later rename.
        applied.subject_ids[erased_id] = subject.id
        applied.deleted_subjects.append(subject.name)

    def _keep_finger_deletions(
        self,
        restored: Repository,
        subject: SubjectRecord,
        later: _LaterSubject,
        model_ids: dict[str, int],
        applied: _AppliedChanges,
    ) -> None:
        if later.fingers is None:
            return
        may_be_any_finger = later.record.id in self._finger_deletion_subject_ids
        for finger in restored.get_subject_fingers(subject):
            later_finger = later.fingers.get(finger.name)
            if later_finger is not None and later_finger.enrollment_id == finger.enrollment_id:
                continue
            if may_be_any_finger or finger.name in later.profile.deleted_finger_names:
                restored.delete_fingers([finger])
                applied.deleted_fingers.append(f"{subject.name}: {finger.name}")
        # A subject that lost a finger keeps its later ones, as far as the backup has their models.
        remaining_names = {finger.name for finger in restored.get_subject_fingers(subject)}
        for name in later.fingers.keys() - remaining_names:
            capture_sets = tuple(
                replace(captures, model_id=model_ids[self._extractors[captures.model_id]])
                for captures in later.fingers[name].capture_sets
                if self._extractors.get(captures.model_id) in model_ids
            )
            if capture_sets:
                restored.add_fingers(
                    [replace(later.fingers[name], subject=subject, capture_sets=capture_sets)]
                )

    def _reserve_subject_ids(self, restored: Repository, subject_ids: dict[int, int]) -> None:
        """Add an erased row to `restored` and to `subject_ids` for each id that the mapping lacks."""
        last_id = restored.get_last_subject_id()
        for subject_id in range(1, self._last_subject_id + 1):
            if subject_id not in subject_ids:
                last_id += 1
                restored.write_erasure(last_id, self._erasures.get(subject_id) or ID_RESERVATION)
                subject_ids[subject_id] = last_id


def _keep_attributes(
    restored: Repository,
    subject: SubjectRecord,
    profile: SubjectProfile,
    later: _LaterSubject,
    applied: _AppliedChanges,
) -> SubjectRecord:
    """Give `subject`, which has `profile`, the suspension and the attributes of `later`, and return it."""
    new_profile = replace(
        profile,
        display_name=later.profile.display_name,
        groups=later.profile.groups,
        valid_until=later.profile.valid_until,
    )
    if new_profile != profile:
        applied.updated_subjects.append(subject.name)
    new_profile = replace(
        new_profile, deleted_finger_names=profile.deleted_finger_names | later.profile.deleted_finger_names
    )
    is_newly_suspended = later.record.suspended and not subject.suspended
    if is_newly_suspended:
        applied.suspended_subjects.append(subject.name)
        subject = replace(subject, suspended=True)
    if is_newly_suspended or new_profile != profile:
        return restored.write_profile(subject, new_profile)
    return subject


def _read_extractors(repository: Repository) -> dict[int, str]:
    """Return the extractor id of each model in `repository` whose bundle is not damaged."""
    extractors = {}
    for model in repository.state.models:
        with suppress(GalleryError):
            extractors[model.id] = Bundle.unpack(repository.read_bundle(model.id), "gallery").extractor
    return extractors


def _hash_event(row: dict[str, Any]) -> int:
    """The ids are not compared, because a backup of format 1 has renumbered its events."""
    return hash((row["time"], row["kind"], row["outcome"], row["actor"]))
