"""The part of a gallery's public interface that audits and maintains it."""

import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from veinkit.core.bundle import Bundle
from veinkit.core.decision import DEFAULT_FMR
from veinkit.core.errors import BundleError, GalleryError, VeinkitError
from veinkit.gallery.access.api_keys import ApiKeyManager
from veinkit.gallery.access.rate_limits import RateLimiter
from veinkit.gallery.backup import create_backup
from veinkit.gallery.capacity import estimate_rejection_rate
from veinkit.gallery.events import Event, EventFilter
from veinkit.gallery.key_rotation import rotate_key
from veinkit.gallery.name_validation import validate_name
from veinkit.gallery.results import LOCAL_SENSOR_LABEL, Lockout, Status
from veinkit.gallery.search import SearchEngine
from veinkit.gallery.storage.state import ModelState
from veinkit.gallery.storage.store import GalleryStore
from veinkit.gallery.threshold_adjustment import ThresholdAdjustment
from veinkit.methods import registry
from veinkit.methods.loader import load

MethodSource = str | os.PathLike[str] | Bundle

MAX_RETENTION_DAYS = 36_500


class GalleryAdministration:
    """The base class of `Gallery`, with the operations on the gallery in `store` as a whole.

    Attributes:
        api_keys: The service's API keys.
        rate_limiter: Counts the failed attempts of contexts that have rate limits.
        search_engine: Scores probes against the enrolled fingers.
        store: Opens transactions on the database.
    """

    def __init__(self, store: GalleryStore) -> None:
        self.store = store
        self.api_keys = ApiKeyManager(store)
        self.search_engine = SearchEngine(store)
        self.rate_limiter = RateLimiter(store)

    def events(
        self,
        *,
        subject: str | None = None,
        kind: str | None = None,
        outcome: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        before: int | None = None,
        limit: int | None = None,
    ) -> list[Event]:
        """Query the audit log.

        Args:
            subject: Only events of the subject with this name.
            kind: Only events of this kind, such as "verify".
            outcome: Only events with this outcome, such as "match".
            since: The earliest time, inclusive.
            until: The latest time, exclusive.
            before: Only events with a lower id.
            limit: The maximum number of events. The latest are returned.

        Returns:
            The events, oldest first.

        Raises:
            UnknownSubject: `subject` is not enrolled.
            VeinkitError: `kind` or `outcome` is not one that events have.
        """
        with self.store.read_transaction() as repository:
            subject_id = None if subject is None else repository.get_subject(validate_name(subject)).id
            event_filter = EventFilter(
                subject_id=subject_id,
                kind=kind,
                outcome=outcome,
                since=since,
                until=until,
                before_id=before,
                limit=limit,
            )
            return repository.find_events(event_filter)

    def status(self) -> Status:
        """Return the gallery's size and settings."""
        with self.search_engine.read_transaction() as search:
            state = search.repository.state
            dirty_states = search.repository.sensors.iter_states(dirty_only=True)
            identify_threshold = search.compute_threshold(DEFAULT_FMR, state.capture_count)
            rejection_estimate = estimate_rejection_rate(search, identify_threshold)
            return Status(
                location=self.store.database.name,
                key=search.repository.cipher.master_key.source,
                method=search.recognizer.bundle.method,
                fingers=state.finger_count,
                captures=state.capture_count,
                threshold=search.compute_threshold(DEFAULT_FMR, 1),
                checked_pairs=sum(state.current_model.threshold_adjustment.score_histogram),
                keep_days=state.retention_days,
                dirty_sensors=tuple(sorted({sensor.name or LOCAL_SENSOR_LABEL for sensor in dirty_states})),
                identify_threshold=identify_threshold,
                identify_rejection_rate=rejection_estimate.rate,
                rejection_rate_source=rejection_estimate.source,
                pending_fingers=state.finger_count - state.current_model.finger_count,
            )

    def list_lockouts(self) -> list[Lockout]:
        """Return the subject names and doors whose attempts the service rejects at present."""
        return self.rate_limiter.list_lockouts()

    def unlock(self, subject: str | None = None, *, door: str | None = None) -> None:
        """Reset the failure count of either `subject` or `door`, which ends its lockout.

        Raises:
            UnknownSubject: There is no such subject or door.
            VeinkitError: Both or neither are given.
        """
        if subject is not None and door is None:
            self.rate_limiter.unlock(validate_name(subject), "subject")
        elif door is not None and subject is None:
            self.rate_limiter.unlock(validate_name(door, "door"), "door")
        else:
            raise VeinkitError("pass either a subject or a door.")

    def keep_events(self, days: int) -> None:
        """Set the retention period of events to `days`, and delete older events immediately.

        Raises:
            VeinkitError: `days` is not between 1 and 36,500.
        """
        if not 1 <= days <= MAX_RETENTION_DAYS:
            raise VeinkitError(f"days must be between 1 and {MAX_RETENTION_DAYS:,}, got {days}.")
        with self.store.write_transaction() as repository:
            repository.update_state(retention_days=days)
            repository.events.delete_expired(days, trust_clock=True)
            repository.events.add("gallery", "retention", detail=f"{days} days")

    def recalibrate(self, method: MethodSource | None = None) -> None:
        """Reset the current model's threshold adjustment, and adopt the calibration of `method` if given.

        Raises:
            GalleryError: `method` has another extractor than the current model.
            NotCalibrated: `method` has no calibration.
        """
        bundle = None if method is None else self._load_own_bundle(method)
        with self.search_engine.write_transaction() as search:
            if bundle is not None:
                if bundle.extractor != search.recognizer.extractor:
                    raise _build_method_mismatch_error(self.store.database.name)
                search.repository.write_bundle(bundle.pack(), search.current_model.id)
            search.repository.set_threshold_adjustment(ThresholdAdjustment())
            search.repository.events.add("threshold", "reset" if bundle is None else "recalibrated")

    def upgrade(self, method: MethodSource = "default") -> bool:
        """Make `method` the current model. Each finger moves to it at its next confident match.

        Returns:
            False if it is the current model already, and nothing has changed.

        Raises:
            BundleError: `method` cannot be loaded.
            NotCalibrated: `method` has no calibration.
        """
        bundle = load_calibrated_bundle(method)
        with self.search_engine.write_transaction() as search:
            if bundle.extractor == search.recognizer.extractor:
                return False
            repository = search.repository
            model_ids = {model.recognizer.extractor: model.id for model in search.models}
            model_id = model_ids.get(bundle.extractor, max(model.id for model in repository.state.models) + 1)
            earlier_models = {model.id: model for model in repository.state.models if model.capture_count}
            current_model = earlier_models.pop(model_id, ModelState(id=model_id))
            repository.update_state(models=(current_model, *earlier_models.values()))
            repository.write_bundle(bundle.pack(), model_id)
            repository.events.add("gallery", "upgraded", detail=f"to extractor {bundle.extractor}")
        return True

    def list_pending_fingers(self) -> dict[str, list[str]]:
        """Return the names of the fingers that have not moved to the current model, by subject name."""
        pending_fingers: dict[str, list[str]] = {}
        with self.store.read_transaction() as repository:
            model = repository.state.current_model
            if model.finger_count < repository.state.finger_count:
                for finger in repository.iter_fingers(include_codes=False):
                    if not finger.get_capture_sets(model.id):
                        pending_fingers.setdefault(finger.subject.name, []).append(finger.name)
        return dict(sorted(pending_fingers.items()))

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Write a consistent snapshot to the new file `path`, encrypted under the same key.

        Raises:
            GalleryError: `path` exists or cannot be written.
        """
        create_backup(self.store, Path(path))

    def rekey(self) -> None:
        """Re-encrypt the gallery under a new key. The old key file remains, for backups and other galleries.

        Raises:
            GalleryKeyError: `VEINKIT_KEY` still holds the old key, or the new key cannot be written.
        """
        rotate_key(self.store)

    def _load_own_bundle(self, method: MethodSource) -> Bundle:
        """Return the bundle of `method` that has the gallery's extractor, or raise `GalleryError`."""
        own_bundle = self.search_engine.get_recognizer().bundle
        if method == own_bundle.method and own_bundle.method in registry.REGISTRY:
            with suppress(BundleError):  # A name selects the gallery's generation, if that is built in.
                return load_calibrated_bundle(own_bundle.extractor)
        bundle = load_calibrated_bundle(method)
        if bundle.extractor != own_bundle.extractor:
            raise _build_method_mismatch_error(self.store.database.name)
        return bundle


def load_calibrated_bundle(method: MethodSource) -> Bundle:
    """Return the bundle of `method`, or raise `BundleError` or `NotCalibrated`."""
    recognizer = load(method)
    recognizer.require_calibration()
    return recognizer.bundle


def _build_method_mismatch_error(database_name: str) -> GalleryError:
    return GalleryError(
        f"{database_name}: the gallery has another method or other weights. "
        "`veinkit upgrade --method` changes them."
    )
