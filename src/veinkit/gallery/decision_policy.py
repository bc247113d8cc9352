"""The one path from samples to a logged access decision, for the library, the commands and the service.

check lockouts -> extract templates -> count the attempt -> search -> apply the rules -> log, update templates
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import Enum

from veinkit.core.decision import DEFAULT_FMR, Decision
from veinkit.core.errors import UnknownSubject, UnusableImage, VeinkitError
from veinkit.gallery.access.rate_limits import CountedAttempt, RateLimiter, RateLimitExceeded
from veinkit.gallery.acquisition import Acquisition
from veinkit.gallery.audit_log import REJECTED_INPUT_OUTCOME, AuditLog
from veinkit.gallery.decision_context import DecisionContext
from veinkit.gallery.events import EventKind
from veinkit.gallery.name_validation import validate_name
from veinkit.gallery.results import Candidate, Identification
from veinkit.gallery.search import (
    GallerySearch,
    Probe,
    Sample,
    Samples,
    SearchEngine,
    SubjectScore,
    list_samples,
)
from veinkit.gallery.storage.finger_rows import FingerRecord
from veinkit.gallery.storage.rows import SubjectRecord
from veinkit.gallery.storage.store import GalleryStore
from veinkit.gallery.template_update import TemplateUpdate, plan_template_updates

MAX_PROBES = 2
MAX_REPORTED_CANDIDATES = 5


class DecisionReason(Enum):
    """Why access was granted or denied. Only `MATCH` grants it. Events store the values."""

    MATCH = "match"
    NO_MATCH = "no-match"
    AMBIGUOUS = "ambiguous"  # Several subjects match, and any of the names may be wrong.
    MIRROR_IMAGE = "mirror-image"  # The two probes show one finger and its mirror image.
    SUSPENDED = "suspended"
    EXPIRED = "expired"
    UNKNOWN_SUBJECT = "unknown"
    SUBJECT_LOCKED_OUT = "subject-locked-out"
    DOOR_LOCKED_OUT = "door-locked-out"


# The stored outcomes that differ from their reason's value. Such an event has the reason as its detail.
_EVENT_OUTCOMES = {
    DecisionReason.UNKNOWN_SUBJECT: REJECTED_INPUT_OUTCOME,
    DecisionReason.MIRROR_IMAGE: "no-match",
}


@dataclass(frozen=True, kw_only=True)
class AccessDecision:
    """The full outcome of an attempt. It is truthy only if access is granted.

    It reveals scores and enrolled names, so an untrusted caller must receive only a part of it.

    Attributes:
        reason: Why access was granted or denied.
        subject_id: The id of the claimed or uniquely matched subject, if there is one.
        subject_name: The claimed name, or the name of the uniquely matched subject.
        score: The score of that subject, or else the best score. It is 0 if nothing was compared.
        threshold: The minimum score for a match. It is infinite after a lockout or for an unknown name.
        candidates: The best subjects of an identification, without suspended ones.
        fingers: The subject's finger that each probe matches. It is empty for a non-match.
        retry_after_seconds: The remaining time of a lockout.
        is_sensor_dirty: Whether the sensor's glass needs cleaning.
        search_start_time: The value of `time.monotonic` when the search began. Only the time after it
            depends on whether the claimed name is enrolled, so a caller can pad that time to a constant.
    """

    reason: DecisionReason
    subject_id: int | None = None
    subject_name: str | None = None
    score: float = 0.0
    threshold: float = math.inf
    candidates: tuple[Candidate, ...] = ()
    fingers: tuple[FingerRecord, ...] = field(default=(), repr=False)
    retry_after_seconds: int = 0
    is_sensor_dirty: bool = False
    search_start_time: float = 0.0

    @property
    def granted(self) -> bool:
        """Whether access is granted."""
        return self.reason is DecisionReason.MATCH

    def __bool__(self) -> bool:
        return self.granted

    def to_verification(self) -> Decision:
        """Return the public result of a verification.

        Raises:
            UnknownSubject: The claimed name is not enrolled.
        """
        if self.reason is DecisionReason.UNKNOWN_SUBJECT:
            raise UnknownSubject(f"{self.subject_name} is not enrolled.")
        return Decision(self.granted, self.score, self.threshold)

    def to_identification(self) -> Identification:
        """Return the public result of an identification."""
        return Identification(self.subject_name if self.granted else None, self.threshold, self.candidates)


class DecisionPolicy:
    """Makes and logs every access decision of one gallery. Threads may share it."""

    def __init__(
        self, store: GalleryStore, search_engine: SearchEngine, rate_limiter: RateLimiter, audit_log: AuditLog
    ) -> None:
        self._store = store
        self._search_engine = search_engine
        self._rate_limiter = rate_limiter
        self._audit_log = audit_log

    def decide_access(
        self,
        samples: Samples,
        context: DecisionContext,
        *,
        claimed_name: str | None = None,
        fmr: float = DEFAULT_FMR,
    ) -> AccessDecision:
        """Decide whether to grant access, and log the decision.

        Args:
            samples: An image or template of one finger, or a list of two that show different fingers.
            context: The actor, the door, the time and the rate limits.
            claimed_name: The subject to verify (1:1). None identifies among all subjects (1:N).
            fmr: The target FMR of the whole decision.

        Returns:
            The decision, with its reason.

        Raises:
            UnusableImage: A sample yields no template. This counts as no attempt.
            TemplateError: A template is from another extractor.
            GalleryError: The gallery cannot be read, or the decision cannot be logged.
            VeinkitError: `claimed_name`, `fmr` or the number of samples is invalid.
        """
        if claimed_name is not None:
            claimed_name = validate_name(claimed_name)
        sample_list = list_samples(samples)
        if not 1 <= len(sample_list) <= MAX_PROBES:
            raise VeinkitError(
                f"a decision takes one image, or two images of different fingers; got {len(sample_list)}."
            )
        acquisition = Acquisition(self._store, context.sensor_name)
        try:
            probes, attempt = self._begin_attempt(sample_list, claimed_name, context, acquisition)
        except RateLimitExceeded as lockout:
            self._rate_limiter.record_rejection(lockout, context.actor, context.door)
            return _build_lockout_decision(lockout)

        search_start_time = time.monotonic()
        with self._search_engine.read_transaction() as search:
            search.validate_probes(probes)
            if claimed_name is None:
                decision, comparison_count = _identify_subject(search, probes, context, fmr)
            else:
                decision, comparison_count = _verify_subject(search, probes, context, claimed_name, fmr)
            if decision.granted and _are_mirror_images(search, probes):
                decision = replace(decision, reason=DecisionReason.MIRROR_IMAGE)
            updates = []
            if decision.granted and not acquisition.is_sensor_dirty:
                updates = plan_template_updates(
                    search, probes, decision.fingers, decision.score, comparison_count
                )
        self._commit_decision(decision, _get_event_kind(claimed_name), context, acquisition, attempt, updates)
        return replace(
            decision, is_sensor_dirty=acquisition.is_sensor_dirty, search_start_time=search_start_time
        )

    def _begin_attempt(
        self,
        samples: list[Sample],
        claimed_name: str | None,
        context: DecisionContext,
        acquisition: Acquisition,
    ) -> tuple[list[Probe], CountedAttempt | None]:
        """Extract the probes and count the attempt, or raise `RateLimitExceeded` or `UnusableImage`."""
        limits = context.rate_limits
        if limits is not None:
            self._rate_limiter.check_lockouts(claimed_name, context.door, limits, context.time)
        try:
            recognizers = self._search_engine.get_recognizers()
            probes = acquisition.extract_probes(samples[:1], recognizers)
            probes += acquisition.extract_probes(samples[1:], recognizers, with_mirror=True)
        except UnusableImage as error:
            if (
                limits is None
                or context.door is None
                or self._rate_limiter.count_unusable_image(context.door, limits, context.time)
            ):
                self._audit_log.record_rejection(
                    _get_event_kind(claimed_name), error, claimed_name, context, acquisition
                )
            raise
        if limits is None:
            return probes, None
        return probes, self._rate_limiter.begin_attempt(claimed_name, context.door, limits, context.time)

    def _commit_decision(
        self,
        decision: AccessDecision,
        event_kind: EventKind,
        context: DecisionContext,
        acquisition: Acquisition,
        attempt: CountedAttempt | None,
        updates: list[TemplateUpdate],
    ) -> None:
        matched_id = decision.subject_id if decision.fingers else None
        was_compared = bool(decision.score or decision.candidates)
        with self._audit_log.write_transaction(
            acquisition, matched_id, exclusive=bool(updates)
        ) as repository:
            if not acquisition.is_sensor_dirty:  # These frames may have just revealed a pattern.
                for update in updates:
                    update.apply(self._search_engine.build_search(repository), context.actor, context.door)
            repository.events.add(
                event_kind,
                _EVENT_OUTCOMES.get(decision.reason, decision.reason.value),
                subject_id=decision.subject_id,
                actor=context.actor,
                detail=decision.reason.value if decision.reason in _EVENT_OUTCOMES else "",
                door=context.door,
                enrollment_id=decision.fingers[0].enrollment_id if decision.fingers else None,
                score=decision.score if was_compared else None,
                quality=acquisition.min_quality,
                reason=decision.reason.value,
            )
            if attempt is not None and decision.granted:
                attempt.mark_successful(repository)
            elif attempt is not None:
                attempt.log_new_lockouts(repository, context.actor)


def _get_event_kind(claimed_name: str | None) -> EventKind:
    return "identify" if claimed_name is None else "verify"


def _build_lockout_decision(lockout: RateLimitExceeded) -> AccessDecision:
    is_door = lockout.counter.scope == "door"
    reason = DecisionReason.DOOR_LOCKED_OUT if is_door else DecisionReason.SUBJECT_LOCKED_OUT
    return AccessDecision(reason=reason, retry_after_seconds=lockout.retry_after_seconds)


def _verify_subject(
    search: GallerySearch, probes: Sequence[Probe], context: DecisionContext, claimed_name: str, fmr: float
) -> tuple[AccessDecision, int]:
    """Return the decision, and the number of captures that its threshold allows for."""
    subject = search.repository.find_subject(claimed_name)
    if subject is None:
        return AccessDecision(reason=DecisionReason.UNKNOWN_SUBJECT, subject_name=claimed_name), 0
    fingers = search.repository.get_subject_fingers(subject)
    comparison_count = sum(finger.capture_count for finger in fingers)
    ranking = [] if _find_denial_reason(search, subject, context) else search.rank_subjects(probes, fingers)
    subject_score = ranking[0] if ranking else SubjectScore(subject, 0.0)
    threshold = search.compute_threshold(fmr, comparison_count)
    return _decide_for_subject(search, subject_score, context, threshold), comparison_count


def _identify_subject(
    search: GallerySearch, probes: Sequence[Probe], context: DecisionContext, fmr: float
) -> tuple[AccessDecision, int]:
    """Return the decision, and the number of captures that its threshold allows for."""
    comparison_count = search.repository.state.capture_count
    threshold = search.compute_threshold(fmr, comparison_count)
    ranking = search.rank_subjects(probes, search.find_candidates(probes))
    matches = [entry for entry in ranking if entry.score >= threshold]
    if len(matches) == 1:
        decision = _decide_for_subject(search, matches[0], context, threshold)
    else:
        reason = DecisionReason.AMBIGUOUS if matches else DecisionReason.NO_MATCH
        decision = AccessDecision(
            reason=reason, score=ranking[0].score if ranking else 0.0, threshold=threshold
        )
    candidates = [
        Candidate(entry.subject.name, entry.score) for entry in ranking if not entry.subject.suspended
    ]
    return replace(decision, candidates=tuple(candidates[:MAX_REPORTED_CANDIDATES])), comparison_count


def _decide_for_subject(
    search: GallerySearch, subject_score: SubjectScore, context: DecisionContext, threshold: float
) -> AccessDecision:
    """Apply the rules for one subject. No other function grants access."""
    subject, score, fingers = subject_score
    is_match = score >= threshold
    reason = _find_denial_reason(search, subject, context)
    return AccessDecision(
        reason=reason or (DecisionReason.MATCH if is_match else DecisionReason.NO_MATCH),
        subject_id=subject.id,
        subject_name=subject.name,
        score=score,
        threshold=threshold,
        fingers=fingers if is_match else (),
    )


def _find_denial_reason(
    search: GallerySearch, subject: SubjectRecord, context: DecisionContext
) -> DecisionReason | None:
    """Return why `subject` is denied whatever its score, or None."""
    if subject.suspended:
        return DecisionReason.SUSPENDED
    valid_until = search.repository.read_profile(subject).valid_until
    if valid_until is not None and date.fromtimestamp(context.time) > valid_until:
        return DecisionReason.EXPIRED
    return None


def _are_mirror_images(search: GallerySearch, probes: Sequence[Probe]) -> bool:
    """A gallery may hold a finger and its mirror image, from format 1 or from submitted templates."""
    mirror = probes[-1].mirror
    if len(probes) == 1 or mirror is None:
        return False
    for model in search.models:
        template = probes[0].find_template(model.recognizer.extractor)
        mirror_template = mirror.find_template(model.recognizer.extractor)
        if template and mirror_template:
            score = model.recognizer.score_matrix([template], [mirror_template]).item()
            return score >= search.compute_threshold(DEFAULT_FMR, 1)
    return False
