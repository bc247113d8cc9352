"""The SQL of the event table. An event row contains no image, template, subject name or finger name."""

import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import batched
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select, text

from veinkit.gallery.events import EventFilter, EventKind
from veinkit.gallery.storage.schema import events
from veinkit.gallery.storage.subject_repository import BATCH_ROWS, stream_rows

SECONDS_PER_DAY = 86_400
# A longer gap in the log may be a wrong clock. It counts toward the retention period only after the log has
# continued on `GAP_CONFIRMATION_DAYS` days.
MAX_TRUSTED_GAP_DAYS = 5
GAP_CONFIRMATION_DAYS = 14

_INSERT_EVENT = events.insert()
# It must never move back, because a rollback does not undo the change of a sequence.
_ADVANCE_POSTGRESQL_SEQUENCE = text(
    "SELECT setval(sequence_name, greatest(nextval(sequence_name), (SELECT max(id) FROM veinkit_events))) "
    "FROM pg_get_serial_sequence('veinkit_events', 'id') AS sequence_name"
)
_LOCK_POSTGRESQL_TABLE = text("LOCK TABLE veinkit_events IN EXCLUSIVE MODE")


class EventRepository:
    """The events, within the transaction of `connection`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(
        self,
        kind: EventKind,
        outcome: str,
        *,
        subject_id: int | None = None,
        actor: str = "",
        detail: str = "",
        door: str | None = None,
        enrollment_id: int | None = None,
        score: float | None = None,
        quality: float | None = None,
        reason: str | None = None,
    ) -> None:
        """Append an event at the current time.

        Args:
            kind: The operation.
            outcome: A stable identifier of its result, from `EVENT_OUTCOMES`.
            subject_id: The subject that it concerns, if any.
            actor: The name of the API key that requested it, or empty for a local call.
            detail: Additional text, which must not contain a subject's name.
            door: The terminal that it concerns, if any.
            enrollment_id: That of the finger that it concerns, if any.
            score: The best score of a decision.
            quality: The lowest quality of the request's images.
            reason: A stable identifier of the cause of the outcome.
        """
        row = {
            "time": time.time(),
            "kind": kind,
            "outcome": outcome,
            "subject_id": subject_id,
            "actor": actor,
            "detail": detail,
            "door": door,
            "enrollment_id": enrollment_id,
            "score": score,
            "quality": quality,
            "reason": reason,
        }
        self._connection.execute(_INSERT_EVENT, row)

    def find_rows(self, event_filter: EventFilter, retention_days: int) -> Sequence[Any]:
        """Return the rows that pass `event_filter` and are within `retention_days`, newest first."""
        query = select(events).where(~self._build_expiry_condition(retention_days, time.time()))
        if event_filter.subject_id is not None:
            query = query.where(events.c.subject_id == event_filter.subject_id)
        if event_filter.kind is not None:
            query = query.where(events.c.kind == event_filter.kind)
        if event_filter.outcome is not None:
            query = query.where(events.c.outcome == event_filter.outcome)
        if event_filter.since is not None:
            query = query.where(events.c.time >= _to_unix_time(event_filter.since))
        if event_filter.until is not None:
            query = query.where(events.c.time < _to_unix_time(event_filter.until))
        if event_filter.before_id is not None:
            query = query.where(events.c.id < event_filter.before_id)
        query = query.order_by(events.c.id.desc()).limit(event_filter.limit)
        return self._connection.execute(query).all()

    def count_subject_events(self, subject_id: int, retention_days: int) -> int:
        """Return the number of events of the subject `subject_id` within `retention_days`."""
        is_retained = ~self._build_expiry_condition(retention_days, time.time())
        query = select(func.count()).where(events.c.subject_id == subject_id, is_retained)
        return self._connection.scalar(query) or 0

    def get_recent_scores(self, event_count: int) -> Sequence[float]:
        """Return the scores of the matches and non-matches among the last `event_count` events."""
        latest = (
            select(events.c.score, events.c.outcome)
            .order_by(events.c.id.desc())
            .limit(event_count)
            .subquery()
        )
        query = select(latest.c.score).where(
            latest.c.outcome.in_(("match", "no-match")), latest.c.score.is_not(None)
        )
        return self._connection.scalars(query).all()

    def block_other_writers(self) -> None:
        """Make the decisions that take no write lock wait with their events until this transaction ends."""
        if self._connection.dialect.name == "postgresql":
            self._connection.execute(_LOCK_POSTGRESQL_TABLE)

    def iter_stored_rows(self) -> Iterator[dict[str, Any]]:
        """Yield every row, including expired ones, in id order."""
        column_keys = events.columns.keys()
        for row in stream_rows(self._connection, select(events).order_by(events.c.id)):
            yield dict(zip(column_keys, row, strict=True))

    def append_stored_rows(self, rows: Iterable[dict[str, Any]]) -> None:
        """Append `rows`, results of `iter_stored_rows`. Each keeps its id unless that is not the highest."""
        last_id = self._connection.scalar(select(func.max(events.c.id))) or 0
        for batch in batched(rows, BATCH_ROWS, strict=False):
            new_rows = []
            for row in batch:
                last_id = max(row["id"], last_id + 1)
                new_rows.append(row | {"id": last_id})
            self._connection.execute(_INSERT_EVENT, new_rows)
        if self._connection.dialect.name == "postgresql":
            self._connection.execute(_ADVANCE_POSTGRESQL_SEQUENCE)

    def delete_expired(self, retention_days: int, *, trust_clock: bool = False) -> None:
        """Delete the events that are older than `retention_days`.

        Unless `trust_clock` is set, their age is measured from before any unconfirmed gap in the log.
        """
        reference_time = time.time() if trust_clock else self._find_trusted_time()
        self._connection.execute(
            events.delete().where(self._build_expiry_condition(retention_days, reference_time))
        )

    def _find_trusted_time(self) -> float:
        """Return the current time, or the time before the earliest gap that is not confirmed yet."""
        trusted_time = time.time()
        later_time = trusted_time
        for _ in range(GAP_CONFIRMATION_DAYS):
            query = select(func.max(events.c.time)).where(events.c.time <= later_time - SECONDS_PER_DAY)
            earlier_time = self._connection.scalar(query)
            if earlier_time is None:
                break
            if later_time - earlier_time > MAX_TRUSTED_GAP_DAYS * SECONDS_PER_DAY:
                trusted_time = earlier_time
            later_time = earlier_time
        return trusted_time

    def _build_expiry_condition(self, retention_days: int, reference_time: float) -> ColumnElement[bool]:
        """An event that follows a retained one has not expired, even if its clock was in the past."""
        cutoff_time = reference_time - retention_days * SECONDS_PER_DAY
        query = select(events.c.id).where(events.c.time >= cutoff_time).order_by(events.c.time).limit(1)
        first_retained_id = self._connection.scalar(query)
        is_old = events.c.time < cutoff_time
        return is_old if first_retained_id is None else is_old & (events.c.id < first_retained_id)


def _to_unix_time(moment: datetime) -> float:
    try:
        return moment.timestamp()
    except OverflowError, OSError, ValueError:  # The platform has no local time for so distant a year.
        return moment.replace(tzinfo=UTC).timestamp()
