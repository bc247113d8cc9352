"""The SQL of the subject and profile tables."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from veinkit.core.errors import GalleryError, UnknownSubject
from veinkit.gallery.storage import rows
from veinkit.gallery.storage.encryption import KEY_BYTES, build_integrity_error
from veinkit.gallery.storage.profile_rows import (
    EMPTY_PROFILE,
    SubjectProfile,
    decrypt_profile,
    encrypt_profile,
)
from veinkit.gallery.storage.rows import ErasureRecord, RowCipher, SubjectRecord
from veinkit.gallery.storage.schema import profiles, subjects

BATCH_ROWS = 2000

_SELECT_SUBJECTS = select(subjects.c.id, subjects.c.ciphertext)
_SELECT_SUBJECT_BY_NAME = _SELECT_SUBJECTS.where(subjects.c.blind_index == bindparam("blind_index"))
_SELECT_PROFILE = select(profiles.c.ciphertext).where(profiles.c.id == bindparam("subject_id"))


def stream_rows(connection: Connection, query: Any) -> Iterator[Any]:
    """Yield the rows of `query` on `connection`, with at most `BATCH_ROWS` in memory."""
    with connection.execute(query.execution_options(yield_per=BATCH_ROWS)) as result:
        yield from result


class SubjectRepository:
    """The subjects that `cipher` encrypts, in the transaction of `connection`.

    Reading a damaged row raises `GalleryError`.
    """

    def __init__(self, connection: Connection, cipher: RowCipher) -> None:
        self._connection = connection
        self.cipher = cipher

    def find_subject(self, name: str) -> SubjectRecord | None:
        """Return the subject with the validated `name`, or None."""
        parameters = {"blind_index": self.cipher.compute_blind_index(name)}
        row = self._connection.execute(_SELECT_SUBJECT_BY_NAME, parameters).first()
        if row is None:
            return None
        subject = self.cipher.decrypt_subject(*row)
        if subject.name != name:
            raise build_integrity_error(f"subject {subject.id} has the blind index of another name")
        return subject

    def get_subject(self, name: str) -> SubjectRecord:
        """Return the subject with the validated `name`, or raise `UnknownSubject`."""
        subject = self.find_subject(name)
        if subject is None:
            raise UnknownSubject(f"{name} is not enrolled.")
        return subject

    def iter_subjects(self, subject_ids: Collection[int] | None = None) -> Iterator[SubjectRecord]:
        """Yield the subjects with `subject_ids`, or all subjects, in id order. Erased ones are omitted."""
        query = _SELECT_SUBJECTS.where(~subjects.c.deleted).order_by(subjects.c.id)
        if subject_ids is not None:
            query = query.where(subjects.c.id.in_(subject_ids))
        return (self.cipher.decrypt_subject(*row) for row in stream_rows(self._connection, query))

    def iter_readable_subjects(self) -> Iterator[SubjectRecord]:
        """Yield the subjects whose rows are not damaged, in id order."""
        query = _SELECT_SUBJECTS.where(~subjects.c.deleted).order_by(subjects.c.id)
        for row in stream_rows(self._connection, query):
            try:
                yield self.cipher.decrypt_subject(*row)
            except GalleryError:
                continue

    def get_last_subject_id(self) -> int:
        """Return the highest subject id that has been assigned, or 0."""
        return self._connection.scalar(select(func.max(subjects.c.id))) or 0

    def add_subjects(self, names: Sequence[str]) -> list[SubjectRecord]:
        """Insert and return a subject with a new random key for each of `names`."""
        new_subjects = [
            SubjectRecord(subject_id, name, suspended=False, key=os.urandom(KEY_BYTES))
            for subject_id, name in enumerate(names, self.get_last_subject_id() + 1)
        ]
        new_rows = [{"id": subject.id, **self._build_subject_values(subject)} for subject in new_subjects]
        self._connection.execute(subjects.insert(), new_rows)
        return new_subjects

    def update_subjects(self, changed_subjects: Iterable[SubjectRecord]) -> None:
        """Overwrite the rows of `changed_subjects`."""
        parameters = [
            {"subject_id": subject.id, **self._build_subject_values(subject)} for subject in changed_subjects
        ]
        if parameters:
            statement = subjects.update().where(subjects.c.id == bindparam("subject_id"))
            self._connection.execute(statement, parameters)

    def read_profile(self, subject: SubjectRecord) -> SubjectProfile:
        """Return the profile of `subject`."""
        if not subject.has_profile:
            return EMPTY_PROFILE
        ciphertext = self._connection.scalar(_SELECT_PROFILE, {"subject_id": subject.id})
        return decrypt_profile(subject, ciphertext or b"")  # A missing row must fail decryption.

    def write_profile(self, subject: SubjectRecord, profile: SubjectProfile) -> SubjectRecord:
        """Store `subject` with `profile`, and return the updated subject."""
        subject = replace(subject, has_profile=profile != EMPTY_PROFILE)
        self.update_subjects([subject])
        self._connection.execute(profiles.delete().where(profiles.c.id == subject.id))
        if subject.has_profile:
            row = {"id": subject.id, "ciphertext": encrypt_profile(subject, profile)}
            self._connection.execute(profiles.insert(), row)
        return subject

    def read_erasures(self, *, skip_damaged: bool = False) -> dict[int, ErasureRecord | None]:
        """Return the record of each erased subject by id, or None for an erasure in format 1.

        With `skip_damaged`, a damaged row is omitted.
        """
        erasures = {}
        for subject_id, ciphertext in stream_rows(
            self._connection, _SELECT_SUBJECTS.where(subjects.c.deleted)
        ):
            try:
                erasures[subject_id] = self.cipher.decrypt_erasure(subject_id, ciphertext)
            except GalleryError:
                if not skip_damaged:
                    raise
        return erasures

    def write_erasure(self, subject_id: int, erasure: ErasureRecord) -> None:
        """Delete the profile of `subject_id`, and overwrite or create its row with `erasure`."""
        self._connection.execute(profiles.delete().where(profiles.c.id == subject_id))
        values = {
            "blind_index": os.urandom(rows.BLIND_INDEX_BYTES),
            "deleted": True,
            "ciphertext": self.cipher.encrypt_erasure(subject_id, erasure),
        }
        if (
            self._connection.execute(subjects.update().where(subjects.c.id == subject_id), values).rowcount
            == 0
        ):
            self._connection.execute(subjects.insert(), {"id": subject_id, **values})

    def _build_subject_values(self, subject: SubjectRecord) -> dict[str, Any]:
        return {
            "blind_index": self.cipher.compute_blind_index(subject.name),
            "deleted": False,
            "ciphertext": self.cipher.encrypt_subject(subject),
        }
