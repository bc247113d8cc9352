"""The values that a gallery returns. Their field names are public, in the library and the HTTP API."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

Role = Literal["admin", "terminal"]
LockoutScope = Literal["subject", "door"]
LOCAL_SENSOR_LABEL = "local"  # Names the sensor of calls that have no door and no actor.


@dataclass(frozen=True)
class Candidate:
    """An enrolled subject's name, and its score against a probe."""

    subject: str
    score: float

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {"subject": self.subject, "score": self.score}


@dataclass(frozen=True)
class Identification:
    """The result of a 1:N search. It is truthy only if a subject was identified.

    Attributes:
        subject: The identified subject's name, or None.
        threshold: The minimum score for a match in this search.
        candidates: The highest-scoring subjects, best first. They are informational, not a decision.
    """

    subject: str | None
    threshold: float
    candidates: tuple[Candidate, ...]

    def __bool__(self) -> bool:
        return self.subject is not None

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        candidates = [candidate.to_dict() for candidate in self.candidates]
        return {"subject": self.subject, "threshold": self.threshold, "candidates": candidates}


@dataclass(frozen=True)
class Subject:
    """An enrolled subject.

    Attributes:
        name: The unique id under which it is enrolled.
        fingers: The number of enrolled captures of each finger, by finger name.
        suspended: Whether it is suspended.
        display_name: A name for people to read, if it has one.
        groups: The names of its groups.
        valid_until: The last day on which it may match, if there is one.
    """

    name: str
    fingers: dict[str, int]
    suspended: bool
    display_name: str | None = None
    groups: tuple[str, ...] = ()
    valid_until: date | None = None

    def __str__(self) -> str:
        label = f"{self.name} ({self.display_name})" if self.display_name else self.name
        parts = [", ".join(f"{name} ({capture_count})" for name, capture_count in self.fingers.items())]
        if self.groups:
            parts.append(f"groups: {', '.join(self.groups)}")
        if self.valid_until:
            parts.append(f"valid until {self.valid_until}")
        if self.suspended:
            parts.append("suspended")
        return f"{label}: {'; '.join(parts)}"

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {
            "name": self.name,
            "fingers": dict(self.fingers),
            "suspended": self.suspended,
            "display_name": self.display_name,
            "groups": list(self.groups),
            "valid_until": self.valid_until.isoformat() if self.valid_until else None,
        }


@dataclass(frozen=True)
class Lockout:
    """A subject name or a door whose attempts are rejected.

    Attributes:
        scope: "subject" or "door".
        name: The claimed name, which need not be enrolled, or the door's name.
        until: When the lockout ends, in UTC.
        failure_count: The number of failed attempts that caused it.
        rejection_count: The number of attempts that it has rejected.
    """

    scope: LockoutScope
    name: str
    until: datetime
    failure_count: int
    rejection_count: int

    def __str__(self) -> str:
        return (
            f"{self.scope} {self.name} until {self.until.astimezone():%H:%M:%S}; "
            f"failures: {self.failure_count:,}; attempts rejected since: {self.rejection_count:,}"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {
            "scope": self.scope,
            "name": self.name,
            "until": self.until.isoformat(timespec="seconds"),
            "failure_count": self.failure_count,
            "rejection_count": self.rejection_count,
        }


@dataclass(frozen=True, kw_only=True)
class RestoreReport:
    """How a restored gallery differs from its backup and from the gallery that it replaced.

    Attributes:
        deleted_subjects: The subjects of the backup that stay erased.
        deleted_fingers: The fingers of the backup that stay deleted or replaced, as "subject: finger".
        suspended_subjects: The subjects that stay suspended.
        updated_subjects: The subjects that keep a later display name, groups or end date.
        revoked_keys: The API keys of the backup that stay revoked.
        kept_event_count: The number of later events that were kept.
        lost_subjects: The subjects that were enrolled after the backup, and must enroll again.
        unchecked_subjects: The restored subjects whose later state is damaged.
        restored_keys: The API keys that are valid again without a check for a later revocation.
    """

    deleted_subjects: tuple[str, ...] = ()
    deleted_fingers: tuple[str, ...] = ()
    suspended_subjects: tuple[str, ...] = ()
    updated_subjects: tuple[str, ...] = ()
    revoked_keys: tuple[str, ...] = ()
    kept_event_count: int = 0
    lost_subjects: tuple[str, ...] = ()
    unchecked_subjects: tuple[str, ...] = ()
    restored_keys: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {
            "deleted_subjects": list(self.deleted_subjects),
            "deleted_fingers": list(self.deleted_fingers),
            "suspended_subjects": list(self.suspended_subjects),
            "updated_subjects": list(self.updated_subjects),
            "revoked_keys": list(self.revoked_keys),
            "kept_event_count": self.kept_event_count,
            "lost_subjects": list(self.lost_subjects),
            "unchecked_subjects": list(self.unchecked_subjects),
            "restored_keys": list(self.restored_keys),
        }


@dataclass(frozen=True)
class Status:
    """A gallery's size and settings.

    Attributes:
        location: The database's path or URL, without a password.
        key: The environment variable or the file that holds the encryption key.
        method: The name of the gallery's method.
        fingers: The number of enrolled fingers.
        captures: The number of stored captures, including those of template updates.
        threshold: The threshold for one comparison at the default FMR.
        checked_pairs: The number of impostor pairs on which the calibration has been checked.
        keep_days: The retention period of events.
        dirty_sensors: The doors or API keys whose sensors need cleaning, or "local".
        identify_threshold: The threshold of `identify` at the default FMR and the gallery's current size.
        identify_rejection_rate: The estimated fraction of genuine attempts below that threshold, or None.
        rejection_rate_source: What that estimate is based on: "attempts", "enrollments" or None.
        pending_fingers: The number of fingers that have no capture of the current model yet.
    """

    location: str
    key: str
    method: str
    fingers: int
    captures: int
    threshold: float
    checked_pairs: int
    keep_days: int
    dirty_sensors: tuple[str, ...]
    identify_threshold: float
    identify_rejection_rate: float | None
    rejection_rate_source: str | None
    pending_fingers: int

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {
            "location": self.location,
            "key": self.key,
            "method": self.method,
            "fingers": self.fingers,
            "captures": self.captures,
            "threshold": self.threshold,
            "checked_pairs": self.checked_pairs,
            "keep_days": self.keep_days,
            "dirty_sensors": list(self.dirty_sensors),
            "identify_threshold": self.identify_threshold,
            "identify_rejection_rate": self.identify_rejection_rate,
            "rejection_rate_source": self.rejection_rate_source,
            "pending_fingers": self.pending_fingers,
        }


@dataclass(frozen=True)
class ApiKey:
    """An API key of the service, without its secret. `created` is a time in ISO 8601."""

    name: str
    role: Role
    created: str

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {"name": self.name, "role": self.role, "created": self.created}
