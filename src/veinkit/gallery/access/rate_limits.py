"""Limit failed attempts per subject name and per door. The counters are shared through the database."""

import json
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from veinkit.core.errors import UnknownSubject, VeinkitError
from veinkit.gallery.results import Lockout, LockoutScope
from veinkit.gallery.storage import rows
from veinkit.gallery.storage.event_repository import SECONDS_PER_DAY
from veinkit.gallery.storage.repository import Repository
from veinkit.gallery.storage.store import GalleryStore

ALLOWED_SUBJECT_FAILURES = 5
MIN_LOCKOUT_SECONDS = 30  # Each further failure doubles the lockout.
MAX_LOCKOUT_SECONDS = 3600
MAX_LOCKOUT_DOUBLINGS = 20  # Bounds the exponent.
DOOR_WINDOW_SECONDS = 3600
MAX_CLOCK_SKEW_SECONDS = 300  # Between the machines that share a gallery.
DEFAULT_MAX_FAILURES_PER_HOUR = 300
CLEANUP_INTERVAL_SECONDS = 3600
COUNTER_RETENTION_SECONDS = SECONDS_PER_DAY  # After a counter's expiry time.

CounterScope = LockoutScope | Literal["unusable-images"]
_COUNTER_PREFIXES: dict[CounterScope, str] = {
    "subject": rows.SUBJECT_COUNTER_PREFIX,
    "door": rows.DOOR_COUNTER_PREFIX,
    "unusable-images": rows.UNUSABLE_IMAGE_COUNTER_PREFIX,
}


@dataclass(frozen=True)
class RateLimits:
    """The configurable limits. `max_failures_per_hour` is the quota of each door."""

    max_failures_per_hour: int = DEFAULT_MAX_FAILURES_PER_HOUR


@dataclass(frozen=True)
class FailureCounter:
    """Counts the failures of `name` in `scope`. A lockout begins when they reach `limit`."""

    scope: CounterScope
    name: str
    limit: int = ALLOWED_SUBJECT_FAILURES

    def compute_blind_index(self, repository: Repository) -> bytes:
        """Return the key of the counter's row in `repository`."""
        return repository.cipher.compute_blind_index(_COUNTER_PREFIXES[self.scope] + self.name)

    def count_failure(self, repository: Repository, attempt_time: float) -> tuple[int, float]:
        """Count a failure at `attempt_time` in `repository`. Return the failure count and the expiry time.

        Raises:
            RateLimitExceeded: A lockout has already begun. The transaction must be rolled back.
        """
        blind_index = self.compute_blind_index(repository)
        description = json.dumps([self.scope, self.name, self.limit]).encode()
        failure_count, expiry_time = repository.rate_limits.increment_counter(
            blind_index, attempt_time, repository.cipher.encrypt_counter(description, blind_index)
        )
        if failure_count > self.limit and _is_in_effect(expiry_time, attempt_time):
            raise RateLimitExceeded(self, expiry_time - attempt_time)
        if self.scope == "subject" and failure_count >= self.limit:
            doubling_count = min(failure_count - self.limit, MAX_LOCKOUT_DOUBLINGS)
            expiry_time = attempt_time + min(MIN_LOCKOUT_SECONDS * 2**doubling_count, MAX_LOCKOUT_SECONDS)
            repository.rate_limits.set_counter(blind_index, failure_count, expiry_time)
        elif self.scope != "subject" and not _is_in_effect(expiry_time, attempt_time):
            failure_count = 1
            expiry_time = attempt_time + DOOR_WINDOW_SECONDS
            repository.rate_limits.set_counter(blind_index, failure_count, expiry_time)
        return failure_count, expiry_time

    def log_event(
        self, repository: Repository, outcome: str, actor: str, *, door: str | None = None, detail: str = ""
    ) -> None:
        """Add a lockout event to `repository`, with `outcome`, `actor`, `door` and `detail`."""
        subject = repository.find_subject(self.name) if self.scope == "subject" else None
        is_door = self.scope != "subject"
        repository.events.add(
            "lockout",
            outcome,
            subject_id=subject.id if subject else None,
            actor=actor,
            door=self.name if is_door else door,
            detail=detail,
            reason=self.scope,
        )


class RateLimitExceeded(VeinkitError):
    """An attempt during a lockout.

    Attributes:
        counter: The counter of the subject name or the door that is locked out.
        retry_after_seconds: The remaining time, rounded up.
    """

    def __init__(self, counter: FailureCounter, remaining_seconds: float) -> None:
        self.counter = counter
        self.retry_after_seconds = max(1, math.ceil(remaining_seconds))
        super().__init__(f"the {counter.scope} is locked out for {self.retry_after_seconds} seconds.")


@dataclass(frozen=True)
class CountedAttempt:
    """An attempt that counts as a failure until it is marked as successful.

    Attributes:
        time: The Unix time of the attempt.
        door: The door at which it was made, if any.
        counts: The failure count and the expiry time of each counter, including this attempt.
    """

    time: float
    door: str | None
    counts: dict[FailureCounter, tuple[int, float]]

    def mark_successful(self, repository: Repository) -> None:
        """In `repository`, reset the subject's counter, and subtract only this attempt from the door's."""
        for counter, (_, expiry_time) in self.counts.items():
            if counter.scope == "subject":
                repository.rate_limits.delete_counter(counter.compute_blind_index(repository))
            else:
                repository.rate_limits.decrement_counter(counter.compute_blind_index(repository), expiry_time)

    def log_new_lockouts(self, repository: Repository, actor: str) -> None:
        """Add an event by `actor` to `repository` for each lockout that this failed attempt begins."""
        for counter, (failure_count, expiry_time) in self.counts.items():
            if failure_count >= counter.limit:
                detail = f"for {expiry_time - self.time:.0f} seconds, after {failure_count} failures"
                counter.log_event(repository, "locked", actor, door=self.door, detail=detail)


class RateLimiter:
    """Counts the attempts on the gallery in `store`. Threads may share it. Times are Unix times."""

    def __init__(self, store: GalleryStore) -> None:
        self._store = store
        self._last_cleanup_time = 0.0

    def check_lockouts(
        self, subject_name: str | None, door: str | None, limits: RateLimits, attempt_time: float
    ) -> None:
        """Raise `RateLimitExceeded` if `begin_attempt` would raise it for these arguments. Count nothing."""
        with self._store.read_transaction() as repository:
            for counter in _list_counters(subject_name, door, limits):
                row = repository.rate_limits.find_counter(counter.compute_blind_index(repository))
                if (
                    row
                    and row.failure_count >= counter.limit
                    and _is_in_effect(row.expiry_time, attempt_time)
                ):
                    raise RateLimitExceeded(counter, row.expiry_time - attempt_time)

    def begin_attempt(
        self, subject_name: str | None, door: str | None, limits: RateLimits, attempt_time: float
    ) -> CountedAttempt:
        """Count an attempt as a failure before it is decided, so that concurrent attempts gain nothing.

        Args:
            subject_name: The claimed name, whether or not it is enrolled. None for an identification.
            door: The door at which the attempt is made, if any.
            limits: The door's quota.
            attempt_time: The time of the attempt.

        Returns:
            The attempt, which the caller marks as successful if it matches.

        Raises:
            RateLimitExceeded: The name or the door is locked out. Nothing is counted.
        """
        with self._store.write_transaction(exclusive=False) as repository:
            counters = _list_counters(subject_name, door, limits)
            counts = {counter: counter.count_failure(repository, attempt_time) for counter in counters}
        self._delete_expired_counters(attempt_time)
        return CountedAttempt(attempt_time, door, counts)

    def record_rejection(self, lockout: RateLimitExceeded, actor: str, door: str | None) -> None:
        """Count an attempt of `actor` at `door` during `lockout`. Only a lockout's first one is logged."""
        with self._store.write_transaction(exclusive=False) as repository:
            if repository.rate_limits.count_rejection(lockout.counter.compute_blind_index(repository)) == 1:
                lockout.counter.log_event(repository, "rejected", actor, door=door)

    def count_unusable_image(self, door: str, limits: RateLimits, attempt_time: float) -> bool:
        """Count an unusable image from `door` at `attempt_time`. Return whether `limits` allow logging it."""
        counter = FailureCounter("unusable-images", door, limits.max_failures_per_hour)
        try:
            with self._store.write_transaction(exclusive=False) as repository:
                counter.count_failure(repository, attempt_time)
        except RateLimitExceeded as lockout:
            self.record_rejection(lockout, door, door)
            return False
        return True

    def list_lockouts(self) -> list[Lockout]:
        """Return the lockouts that are in effect, ordered by their end."""
        current_time = time.time()
        lockouts = []
        with self._store.read_transaction() as repository:
            for row in repository.rate_limits.list_counters(current_time):
                if row.ciphertext is None or not _is_in_effect(row.expiry_time, current_time):
                    continue
                scope, name, limit = json.loads(
                    repository.cipher.decrypt_counter(row.ciphertext, row.blind_index)
                )
                if scope != "unusable-images" and row.failure_count >= limit:
                    end_time = datetime.fromtimestamp(row.expiry_time, UTC)
                    lockouts.append(
                        Lockout(scope, name, end_time, row.failure_count, row.rejection_count or 0)
                    )
        return lockouts

    def unlock(self, name: str, scope: LockoutScope | None, actor: str = "") -> None:
        """Reset a failure count, which ends its lockout, and log it.

        Args:
            name: The validated name of a subject or a door.
            scope: Which of them it is. None resets each of them that has this name.
            actor: Who requests it.

        Raises:
            UnknownSubject: `name` has no failure count, and is neither enrolled nor a terminal's key.
        """
        scopes: list[LockoutScope] = [scope] if scope else ["subject", "door"]
        with self._store.write_transaction() as repository:
            doors = {key.name for key in repository.state.api_keys.values() if key.role == "terminal"}
            is_known = ("door" in scopes and name in doors) or (
                "subject" in scopes and repository.find_subject(name) is not None
            )
            for counter in (FailureCounter(counter_scope, name) for counter_scope in scopes):
                if repository.rate_limits.delete_counter(counter.compute_blind_index(repository)):
                    counter.log_event(repository, "unlocked", actor)
                    is_known = True
            if not is_known:
                raise UnknownSubject(f"there is no {' or '.join(scopes)} named {name}.")

    def _delete_expired_counters(self, current_time: float) -> None:
        if abs(current_time - self._last_cleanup_time) > CLEANUP_INTERVAL_SECONDS:
            self._last_cleanup_time = current_time
            with self._store.write_transaction(exclusive=False) as repository:
                repository.rate_limits.delete_expired(
                    current_time - COUNTER_RETENTION_SECONDS, current_time + COUNTER_RETENTION_SECONDS
                )


def _list_counters(subject_name: str | None, door: str | None, limits: RateLimits) -> list[FailureCounter]:
    counters = [FailureCounter("subject", subject_name)] if subject_name else []
    if door:
        counters.append(FailureCounter("door", door, limits.max_failures_per_hour))
    return counters


def _is_in_effect(expiry_time: float, current_time: float) -> bool:
    """An expiry time beyond the longest lockout was set under a wrong clock, and counts as passed."""
    max_seconds = max(MAX_LOCKOUT_SECONDS, DOOR_WINDOW_SECONDS) + MAX_CLOCK_SKEW_SECONDS
    return 0 < expiry_time - current_time <= max_seconds
