"""Log decisions and rejections, which have no write transaction of their own."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from veinkit.core.errors import EnrollmentRefused, UnusableImage
from veinkit.gallery.acquisition import Acquisition
from veinkit.gallery.decision_context import DecisionContext
from veinkit.gallery.events import EventKind
from veinkit.gallery.storage.repository import Repository
from veinkit.gallery.storage.store import GalleryStore

REJECTED_INPUT_OUTCOME = "refused"  # The stored outcome of a request that could not be processed.
EXPIRY_INTERVAL_SECONDS = 3600


class AuditLog:
    """Appends events to the gallery in `store`, and deletes expired ones hourly. Threads may share it."""

    def __init__(self, store: GalleryStore) -> None:
        self._store = store
        self._last_expiry_time = 0.0

    @contextmanager
    def write_transaction(
        self, acquisition: Acquisition, matched_subject_id: int | None = None, *, exclusive: bool = False
    ) -> Iterator[Repository]:
        """Yield the transaction for a request's events, in which its sensor has been updated.

        Args:
            acquisition: The request's frames.
            matched_subject_id: The subject that the frames match, if any.
            exclusive: Whether the block needs the write lock.

        Raises:
            GalleryError: The transaction cannot be committed.
        """
        has_sensor_update = acquisition.prepare_sensor_update(matched_subject_id)
        with self._store.write_transaction(exclusive=exclusive or has_sensor_update) as repository:
            if has_sensor_update:
                acquisition.update_sensor(repository, matched_subject_id)
            yield repository
            current_time = time.time()
            if abs(current_time - self._last_expiry_time) > EXPIRY_INTERVAL_SECONDS:
                self._last_expiry_time = current_time
                repository.events.delete_expired(repository.state.retention_days)

    def record_rejection(
        self,
        kind: EventKind,
        error: UnusableImage | EnrollmentRefused,
        subject_name: str | None,
        context: DecisionContext,
        acquisition: Acquisition,
    ) -> None:
        """Log a request that could not be processed.

        Args:
            kind: The operation.
            error: The cause.
            subject_name: The validated name in the request, if any.
            context: Provides the actor and the door.
            acquisition: The request's frames.
        """
        with self.write_transaction(acquisition) as repository:
            subject = repository.find_subject(subject_name) if subject_name else None
            repository.events.add(
                kind,
                REJECTED_INPUT_OUTCOME,
                subject_id=subject.id if subject else None,
                actor=context.actor,
                door=context.door,
                detail=error.reason,
                quality=acquisition.min_quality,
                reason=error.reason,
            )
