"""The entries of the audit log, their filter, and their CSV form."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

from veinkit.core.csv_io import format_csv_row
from veinkit.core.errors import VeinkitError

# These strings are stored.
EventKind = Literal[
    "enroll",
    "verify",
    "identify",
    "delete",
    "suspend",
    "duplicate",
    "threshold",
    "key",
    "gallery",
    "sensor",
    "lockout",
    "subject",
    "template",
]
EVENT_KINDS = get_args(EventKind)
_DECISION_OUTCOMES = ("match", "no-match", "suspended", "expired", "refused")
EVENT_OUTCOMES: dict[str, tuple[str, ...]] = {
    "enroll": ("enrolled", "replaced", "refused"),
    "verify": _DECISION_OUTCOMES,
    "identify": (*_DECISION_OUTCOMES, "ambiguous"),
    "delete": ("person", "finger"),
    "suspend": ("suspended", "resumed"),
    "duplicate": ("suspected",),
    "threshold": ("tightened", "reset", "recalibrated"),
    "key": ("added", "revoked"),
    "gallery": ("retention", "restored", "rekeyed", "upgraded"),
    "sensor": ("dirty", "clean"),
    "lockout": ("locked", "rejected", "unlocked"),
    "subject": ("updated", "renamed", "exported", "imported"),
    "template": ("upgraded", "refreshed"),
}
CSV_COLUMNS = ("id", "time", "kind", "outcome", "person", "subject", "actor", "detail")
OPTIONAL_CSV_COLUMNS = ("door", "finger", "score", "quality", "reason")
BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class Event:
    """A logged decision or change.

    Attributes:
        id: Increases with each event.
        time: When it was logged, in UTC.
        kind: The operation, such as "verify".
        outcome: A stable identifier of its result, such as "match".
        person: The opaque id of the subject that it concerns, if any.
        subject: That subject's name, until the subject is deleted.
        actor: The name of the API key that requested it, or empty for a local call.
        detail: Additional text, such as the reason for a rejection.
        door: The terminal that it concerns, if any.
        finger: The name of the enrolled or matched finger, until that finger is deleted or replaced.
        score: The best score of a decision.
        quality: The lowest quality of the request's images, from 0 to 1.
        reason: A stable identifier of the cause, such as "no-finger". For a lockout, what was locked out.
    """

    id: int
    time: datetime
    kind: str
    outcome: str
    person: int | None
    subject: str | None
    actor: str
    detail: str
    door: str | None = None
    finger: str | None = None
    score: float | None = None
    quality: float | None = None
    reason: str | None = None

    def __str__(self) -> str:
        parts = [f"{self.time.astimezone():%Y-%m-%d %H:%M:%S}", self.kind, self.outcome]
        if self.subject:
            parts.append(self.subject)
        elif self.person:
            parts.append(f"deleted subject {self.person}")
        elif self.kind == "lockout":
            parts.append(f"{self.reason} {self.door}" if self.reason != "subject" else "unknown name")
        if self.finger:
            parts.append(self.finger)
        if self.score is not None:
            parts.append(f"score {self.score:.1f}")
        if self.quality is not None:
            parts.append(f"quality {self.quality:.2f}")
        if self.detail:
            parts.append(self.detail)
        if self.actor:
            parts.append(f"by {self.actor}")
        return "  ".join(parts)

    def to_dict(self) -> dict[str, str | float | None]:
        """Return the JSON form, whose keys are `CSV_COLUMNS` and `OPTIONAL_CSV_COLUMNS`."""
        return {
            "id": self.id,
            "time": self.time.isoformat(timespec="seconds"),
            "kind": self.kind,
            "outcome": self.outcome,
            "person": self.person,
            "subject": self.subject,
            "actor": self.actor,
            "detail": self.detail,
            "door": self.door,
            "finger": self.finger,
            "score": self.score,
            "quality": self.quality,
            "reason": self.reason,
        }


@dataclass(frozen=True, kw_only=True)
class EventFilter:
    """The conditions of an event query. None imposes no condition.

    Attributes:
        subject_id: Only events of this subject.
        kind: Only events of this kind. One that is not in `EVENT_KINDS` raises `VeinkitError`.
        outcome: Only events with this outcome. One that is not in `EVENT_OUTCOMES` raises `VeinkitError`.
        since: The earliest time, inclusive.
        until: The latest time, exclusive.
        before_id: Only events with a lower id.
        limit: The maximum number of events. The latest are returned.
    """

    subject_id: int | None = None
    kind: str | None = None
    outcome: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    before_id: int | None = None
    limit: int | None = None

    def __post_init__(self) -> None:
        if self.kind is not None and self.kind not in EVENT_KINDS:
            raise VeinkitError(f"kind must be one of {', '.join(EVENT_KINDS)}; got {self.kind!r}.")
        kinds = [self.kind] if self.kind else EVENT_KINDS
        outcomes = sorted({outcome for kind in kinds for outcome in EVENT_OUTCOMES[kind]})
        if self.outcome is not None and self.outcome not in outcomes:
            raise VeinkitError(f"outcome must be one of {', '.join(outcomes)}; got {self.outcome!r}.")
        if self.limit is not None and not 0 <= self.limit < 2**63:
            raise VeinkitError(f"limit must be between 0 and 2**63 - 1, got {self.limit}.")


def format_csv_lines(events: Iterable[Event], *, all_columns: bool = False) -> Iterator[str]:
    """Yield a header and a line for each of `events`, with times in UTC.

    The header starts with a byte order mark, from which spreadsheet programs detect UTF-8.
    `all_columns` appends `OPTIONAL_CSV_COLUMNS`.
    """
    columns = CSV_COLUMNS + OPTIONAL_CSV_COLUMNS if all_columns else CSV_COLUMNS
    yield BYTE_ORDER_MARK + format_csv_row(columns)
    for event in events:
        values = event.to_dict()
        yield format_csv_row("" if values[column] is None else str(values[column]) for column in columns)
