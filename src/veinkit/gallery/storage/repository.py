"""A gallery's tables within one transaction, and the SQL of its metadata, bundles and fingers."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import batched
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from veinkit.gallery.events import Event, EventFilter
from veinkit.gallery.storage import finger_rows, rows, schema
from veinkit.gallery.storage.encryption import build_integrity_error
from veinkit.gallery.storage.event_repository import EventRepository
from veinkit.gallery.storage.finger_rows import FingerRecord
from veinkit.gallery.storage.rate_limit_repository import RateLimitRepository
from veinkit.gallery.storage.rows import RowCipher, SubjectRecord
from veinkit.gallery.storage.schema import bundles, fingers, gallery_metadata, subjects, templates, tombstones
from veinkit.gallery.storage.sensor_repository import SensorRepository
from veinkit.gallery.storage.state import GalleryState
from veinkit.gallery.storage.subject_repository import BATCH_ROWS, SubjectRepository, stream_rows
from veinkit.gallery.threshold_adjustment import ThresholdAdjustment

_SELECT_METADATA = select(
    gallery_metadata.c.gallery_id, gallery_metadata.c.key_id, gallery_metadata.c.ciphertext
)
# With outer joins, a missing subject or template row fails decryption and does not hide the finger.
_SELECT_FINGERS = (
    select(fingers.c.id, fingers.c.subject_id, fingers.c.ciphertext, subjects.c.ciphertext.label("subject"))
    .outerjoin(subjects, subjects.c.id == fingers.c.subject_id)
    .order_by(fingers.c.id)
)
_SELECT_FINGERS_WITH_CODES = _SELECT_FINGERS.add_columns(templates.c.ciphertext.label("codes")).outerjoin(
    templates, templates.c.id == fingers.c.id
)
_SELECT_SUBJECT_FINGERS = _SELECT_FINGERS_WITH_CODES.where(fingers.c.subject_id == bindparam("subject_id"))


def read_metadata_row(connection: Connection) -> tuple[str, str, bytes]:
    """Return the gallery id, the key id and the encrypted state that `connection` sees.

    Raises:
        GalleryError: The row is missing.
    """
    row = connection.execute(_SELECT_METADATA).first()
    if row is None:
        raise build_integrity_error("the metadata row is missing")
    gallery_id, key_id, ciphertext = row
    return gallery_id, key_id, ciphertext


def check_capture_count(loaded_count: int, expected_count: int) -> None:
    """Raise `GalleryError` unless `loaded_count` equals the `expected_count` of the authenticated state."""
    if loaded_count != expected_count:
        raise build_integrity_error(f"it contains {loaded_count} captures, expected {expected_count}")


class Repository(SubjectRepository):
    """A gallery's decrypted contents, within one transaction. Reading a damaged row raises `GalleryError`.

    Attributes:
        cipher: Encrypts and decrypts the rows.
        state: The gallery's state, including this transaction's changes.
        events: The event table.
        rate_limits: The rate limit table.
    """

    def __init__(self, connection: Connection, cipher: RowCipher, state: GalleryState) -> None:
        super().__init__(connection, cipher)
        self.state = state
        self.events = EventRepository(connection)
        self.rate_limits = RateLimitRepository(connection)

    @property
    def sensors(self) -> SensorRepository:
        """The sensor table, under the current `cipher`."""
        return SensorRepository(self._connection, self.cipher)

    def with_cipher(self, cipher: RowCipher) -> Repository:
        """Return a repository in the same transaction that uses `cipher`, for a key rotation."""
        return Repository(self._connection, cipher, self.state)

    def update_state(self, **changes: Any) -> None:
        """Replace the fields of `state` that `changes` names. The write transaction stores the result."""
        self.state = replace(self.state, **changes)

    def set_threshold_adjustment(self, adjustment: ThresholdAdjustment) -> None:
        """Make `adjustment` that of the current model."""
        current_model, *earlier_models = self.state.models
        self.update_state(models=(replace(current_model, threshold_adjustment=adjustment), *earlier_models))

    def insert_metadata_row(self) -> None:
        """Store `state` in a new gallery."""
        self._connection.execute(gallery_metadata.insert(), self._build_metadata_row())

    def update_metadata_row(self) -> None:
        """Store `state` in an existing gallery."""
        self._connection.execute(gallery_metadata.update(), self._build_metadata_row())

    def read_bundle(self, model_id: int) -> bytes:
        """Return the packed bundle of the model `model_id`."""
        ciphertext = self._connection.scalar(select(bundles.c.ciphertext).where(bundles.c.id == model_id))
        return self.cipher.decrypt_bundle(ciphertext or b"", model_id)

    def write_bundle(self, packed_bundle: bytes, model_id: int) -> None:
        """Store `packed_bundle` as the model `model_id`, and invalidate the caches of every process.

        This also deletes the bundles of the models that `state` no longer lists.
        """
        other_ids = [model.id for model in self.state.models if model.id != model_id]
        self._connection.execute(bundles.delete().where(bundles.c.id.not_in(other_ids)))
        row = {"id": model_id, "ciphertext": self.cipher.encrypt_bundle(packed_bundle, model_id)}
        self._connection.execute(bundles.insert(), row)
        self.state = self.state.with_new_generation()

    def erase_subject(self, subject: SubjectRecord) -> None:
        """Delete all data that derive from `subject`, and overwrite its name and key."""
        self.sensors.delete_states_of_subject(subject.id)
        self.delete_fingers(self.get_subject_fingers(subject))
        self.delete_subject_counter(subject.name)
        self.write_erasure(subject.id, self.read_profile(subject).build_erasure_record(subject))

    def delete_subject_counter(self, subject_name: str) -> None:
        """Delete the rate limit counter of `subject_name`, which holds that name."""
        self.rate_limits.delete_counter(
            self.cipher.compute_blind_index(rows.SUBJECT_COUNTER_PREFIX + subject_name)
        )

    def get_subject_fingers(self, subject: SubjectRecord) -> list[FingerRecord]:
        """Return the fingers of `subject`, with their codes."""
        result = self._connection.execute(_SELECT_SUBJECT_FINGERS, {"subject_id": subject.id})
        return [self._decrypt_finger(row, include_codes=True) for row in result]

    def iter_fingers(
        self,
        *,
        include_codes: bool,
        finger_ids: Collection[int] | None = None,
        subject_ids: Collection[int] | None = None,
        min_id: int | None = None,
        max_id: int | None = None,
    ) -> Iterator[FingerRecord]:
        """Yield the fingers that pass every given filter, in id order.

        Args:
            include_codes: Whether to read the template codes in addition to the index codes.
            finger_ids: Only fingers with these ids.
            subject_ids: Only fingers of these subjects.
            min_id: The lowest finger id, inclusive.
            max_id: The highest finger id, inclusive.
        """
        conditions: list[ColumnElement[bool]] = []
        if finger_ids is not None:
            conditions.append(fingers.c.id.in_(finger_ids))
        if subject_ids is not None:
            conditions.append(fingers.c.subject_id.in_(subject_ids))
        if min_id is not None:
            conditions.append(fingers.c.id >= min_id)
        if max_id is not None:
            conditions.append(fingers.c.id <= max_id)
        query = _SELECT_FINGERS_WITH_CODES if include_codes else _SELECT_FINGERS
        for row in stream_rows(self._connection, query.where(*conditions)):
            yield self._decrypt_finger(row, include_codes=include_codes)

    def sample_fingers(self, max_count: int, excluded_subject: SubjectRecord) -> list[FingerRecord]:
        """Return up to `max_count` random fingers, with their codes, of all but `excluded_subject`."""
        query = select(fingers.c.id).where(fingers.c.subject_id != excluded_subject.id)
        finger_ids = self._connection.scalars(query.order_by(func.random()).limit(max_count)).all()
        return list(self.iter_fingers(finger_ids=finger_ids, include_codes=True))

    def get_latest_fingers(self, max_count: int) -> list[FingerRecord]:
        """Return up to `max_count` fingers with the highest ids, with their codes."""
        query = select(fingers.c.id).order_by(fingers.c.id.desc()).limit(max_count)
        return list(self.iter_fingers(finger_ids=self._connection.scalars(query).all(), include_codes=True))

    def add_fingers(self, new_fingers: Iterable[FingerRecord]) -> None:
        """Insert `new_fingers` under the next free ids, whatever their `id` fields hold."""
        added_fingers = list(new_fingers)
        if not added_fingers:
            return
        new_finger_rows = []
        new_template_rows = []
        for finger_id, finger in enumerate(added_fingers, self.state.last_finger_id + 1):
            finger_ciphertext, template_ciphertext = finger_rows.encrypt_finger(finger_id, finger)
            new_finger_rows.append(
                {"id": finger_id, "subject_id": finger.subject.id, "ciphertext": finger_ciphertext}
            )
            new_template_rows.append({"id": finger_id, "ciphertext": template_ciphertext})
        self._connection.execute(fingers.insert(), new_finger_rows)
        self._connection.execute(templates.insert(), new_template_rows)
        self.update_state(last_finger_id=self.state.last_finger_id + len(added_fingers))
        self._update_counts(added_fingers, sign=1)

    def delete_fingers(self, old_fingers: Sequence[FingerRecord]) -> None:
        """Delete `old_fingers`, and add the tombstones from which every process updates its index."""
        if not old_fingers:
            return
        finger_ids = [finger.id for finger in old_fingers]
        for table in (fingers, templates):
            self._connection.execute(table.delete().where(table.c.id.in_(finger_ids)))
        tombstone_rows = [
            {"id": tombstone_id, "finger_id": finger_id}
            for tombstone_id, finger_id in enumerate(finger_ids, self.state.last_tombstone_id + 1)
        ]
        self._connection.execute(tombstones.insert(), tombstone_rows)
        self.update_state(last_tombstone_id=self.state.last_tombstone_id + len(old_fingers))
        self._update_counts(old_fingers, sign=-1)

    def revoke_finger(self, finger: FingerRecord) -> SubjectRecord:
        """Delete `finger` so that no import or restore brings it back, and return its updated subject."""
        self.delete_fingers([finger])
        profile = self.read_profile(finger.subject)
        deleted_names = profile.deleted_finger_names | {finger.name}
        return self.write_profile(finger.subject, replace(profile, deleted_finger_names=deleted_names))

    def get_deleted_finger_ids(self, after_tombstone_id: int) -> Sequence[int]:
        """Return the ids of the fingers that were deleted after the tombstone `after_tombstone_id`."""
        query = select(tombstones.c.finger_id).where(tombstones.c.id > after_tombstone_id)
        return self._connection.scalars(query).all()

    def delete_tombstones(self) -> None:
        """Delete all tombstones. The same transaction must start a new generation."""
        self._connection.execute(tombstones.delete())

    def find_events(self, event_filter: EventFilter) -> list[Event]:
        """Return the retained events that pass `event_filter`, oldest first, with their subjects' names."""
        event_rows = self.events.find_rows(event_filter, self.state.retention_days)
        subject_names: dict[int, str] = {}
        for batch in batched({row.subject_id for row in event_rows} - {None}, BATCH_ROWS, strict=False):
            subject_names |= {subject.id: subject.name for subject in self.iter_subjects(batch)}
        finger_names = {}
        for batch in batched(
            {row.subject_id for row in event_rows if row.enrollment_id}, BATCH_ROWS, strict=False
        ):
            for finger in self.iter_fingers(subject_ids=batch, include_codes=False):
                finger_names[finger.subject.id, finger.enrollment_id] = finger.name
        return [
            Event(
                id=row.id,
                time=datetime.fromtimestamp(row.time, UTC),
                kind=row.kind,
                outcome=row.outcome,
                person=row.subject_id,
                subject=subject_names.get(row.subject_id),
                actor=row.actor,
                detail=row.detail,
                door=row.door,
                finger=finger_names.get((row.subject_id, row.enrollment_id)),
                score=row.score,
                quality=row.quality,
                reason=row.reason,
            )
            for row in reversed(event_rows)
        ]

    def check_integrity(self) -> None:
        """Decrypt every row, and raise `GalleryError` if any is damaged or a finger is missing."""
        for model in self.state.models:
            self.read_bundle(model.id)
        for subject in self.iter_subjects():
            self.read_profile(subject)
        self.read_erasures()
        for _ in self.sensors.iter_states():
            pass
        capture_count = sum(finger.capture_count for finger in self.iter_fingers(include_codes=True))
        check_capture_count(capture_count, self.state.capture_count)

    def copy_to(self, target: Connection) -> Repository:
        """Replace all rows of the migrated database `target` by this gallery's, and return the copy."""
        for table in schema.metadata.sorted_tables:
            target.execute(table.delete())
            if table is schema.events:
                EventRepository(target).append_stored_rows(self.events.iter_stored_rows())
                continue
            column_keys = table.columns.keys()
            source_rows = stream_rows(self._connection, select(table).order_by(*table.primary_key))
            for batch in batched(source_rows, BATCH_ROWS, strict=False):
                target.execute(table.insert(), [dict(zip(column_keys, row, strict=True)) for row in batch])
        copy = Repository(target, self.cipher, self.state.with_new_generation())
        copy.update_metadata_row()
        return copy

    def _update_counts(self, changed_fingers: Sequence[FingerRecord], *, sign: int) -> None:
        models = []
        for model in self.state.models:
            capture_sets = [finger.get_capture_sets(model.id) for finger in changed_fingers]
            finger_count = sum(map(bool, capture_sets))
            capture_count = sum(captures.capture_count for sets in capture_sets for captures in sets)
            models.append(
                replace(
                    model,
                    finger_count=model.finger_count + sign * finger_count,
                    capture_count=model.capture_count + sign * capture_count,
                )
            )
        self.update_state(
            finger_count=self.state.finger_count + sign * len(changed_fingers), models=tuple(models)
        )

    def _build_metadata_row(self) -> dict[str, Any]:
        return {
            "id": 1,
            "gallery_id": self.cipher.gallery_id,
            "key_id": self.cipher.key_id,
            "ciphertext": self.cipher.encrypt_state(self.state),
        }

    def _decrypt_finger(self, row: Any, *, include_codes: bool) -> FingerRecord:
        finger_id, subject_id, finger_ciphertext, subject_ciphertext = row[:4]
        subject = self.cipher.decrypt_subject(subject_id, subject_ciphertext)
        template_ciphertext = None
        if include_codes:
            template_ciphertext = row.codes or b""  # A missing row is NULL, and must fail decryption.
        return finger_rows.decrypt_finger(finger_id, subject, finger_ciphertext, template_ciphertext)
