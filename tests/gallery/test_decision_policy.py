import numpy as np
import pytest

from veinkit import (
    BadName,
    EnrollmentRefused,
    Template,
    TemplateError,
    UnknownSubject,
    UnusableImage,
    VeinkitError,
)
from veinkit.gallery.access.rate_limits import ALLOWED_SUBJECT_FAILURES, MIN_LOCKOUT_SECONDS, RateLimits
from veinkit.gallery.decision_context import DecisionContext
from veinkit.gallery.decision_policy import DecisionReason


def test_threshold_accounts_for_every_compared_capture(gallery, make_template):
    probe = make_template(1, 5)
    assert gallery.verify("bo", make_template(3, 5)).threshold == pytest.approx(40)
    assert gallery.verify("ana", probe, fmr=1e-6).threshold == pytest.approx(60 + 10 * np.log10(3))
    assert gallery.identify(probe).threshold == pytest.approx(40 + 10 * np.log10(4))


@pytest.mark.parametrize(
    ("fingers", "expected_match"), [((1, 2), True), ((2, 1), True), ((1, 1), False), ((1, 3), False)]
)
def test_two_probes_must_match_two_fingers_of_one_subject(gallery, make_template, fingers, expected_match):
    probes = [make_template(finger, capture) for capture, finger in enumerate(fingers, 5)]
    assert gallery.verify("ana", probes).match is expected_match
    assert gallery.identify(probes).subject == ("ana" if expected_match else None)
    assert not gallery.verify("bo", probes)


def test_suspended_subject_never_matches(gallery, make_template):
    gallery.suspend("bo")
    assert not gallery.verify("bo", make_template(3))
    assert not gallery.identify(make_template(3))
    with pytest.raises(EnrollmentRefused):
        gallery.enroll("cy", [make_template(3, 1)])
    gallery.suspend("bo", False)
    assert gallery.verify("bo", make_template(3))


def test_finger_enrolled_under_two_names_is_ambiguous(gallery, make_template):
    gallery.enroll("cy", [make_template(3, 1)], check_duplicates=False)
    assert gallery.identify(make_template(3, 2)).subject is None
    assert gallery.events(limit=1)[0].outcome == "ambiguous"


def test_invalid_request_raises_an_error(gallery, make_template):
    with pytest.raises(UnknownSubject):
        gallery.verify("cy", make_template(1))
    with pytest.raises(BadName):
        gallery.verify(None, make_template(1))
    with pytest.raises(UnusableImage):
        gallery.identify(np.zeros((100, 100), np.uint8))
    with pytest.raises(TemplateError):
        gallery.verify("ana", Template("0" * 32, make_template(1).code))
    for probes in ([], [make_template(1)] * 3):
        with pytest.raises(VeinkitError, match="one image"):
            gallery.verify("ana", probes)


@pytest.mark.parametrize(
    ("claimed_name", "finger", "expected_reason", "expected_event"),
    [
        ("ana", 1, DecisionReason.MATCH, ("verify", "match", "ana", "")),
        ("ana", 9, DecisionReason.NO_MATCH, ("verify", "no-match", "ana", "")),
        ("bo", 3, DecisionReason.SUSPENDED, ("verify", "suspended", "bo", "")),
        ("cy", 1, DecisionReason.UNKNOWN_SUBJECT, ("verify", "refused", None, "unknown")),
        (None, 1, DecisionReason.MATCH, ("identify", "match", "ana", "")),
        (None, 9, DecisionReason.NO_MATCH, ("identify", "no-match", None, "")),
        (None, 3, DecisionReason.SUSPENDED, ("identify", "suspended", "bo", "")),
    ],
)
def test_decision_has_a_reason_and_is_logged_with_its_actor(
    gallery, make_template, claimed_name, finger, expected_reason, expected_event
):
    gallery.suspend("bo")
    context = DecisionContext(actor="front-door")
    decision = gallery.policy.decide_access(make_template(finger, 5), context, claimed_name=claimed_name)
    [event] = gallery.events(limit=1)
    assert decision.reason is expected_reason
    assert bool(decision) is (expected_reason is DecisionReason.MATCH)
    assert (event.kind, event.outcome, event.subject, event.detail) == expected_event
    assert event.actor == "front-door"


def test_library_calls_cause_no_lockout(gallery, make_template):
    for _ in range(2 * ALLOWED_SUBJECT_FAILURES):
        assert not gallery.verify("bo", make_template(9))
    context = DecisionContext(rate_limits=RateLimits())
    assert gallery.policy.decide_access(make_template(3, 1), context, claimed_name="bo")


def test_lockout_applies_to_rate_limited_contexts_until_it_expires(gallery, make_template):
    def verify_at(attempt_time, finger):
        context = DecisionContext(time=attempt_time, rate_limits=RateLimits())
        return gallery.policy.decide_access(make_template(finger, 1), context, claimed_name="bo")

    for _ in range(ALLOWED_SUBJECT_FAILURES):
        assert verify_at(1000, finger=9).reason is DecisionReason.NO_MATCH
    decision = verify_at(1010, finger=3)
    assert decision.reason is DecisionReason.SUBJECT_LOCKED_OUT
    assert decision.retry_after_seconds == MIN_LOCKOUT_SECONDS - 10
    assert gallery.verify("bo", make_template(3, 1))
    assert verify_at(1000 + MIN_LOCKOUT_SECONDS, finger=3).granted


def test_unusable_image_does_not_count_against_a_door(gallery, make_template):
    context = DecisionContext(door="front-door", rate_limits=RateLimits(max_failures_per_hour=1))
    with pytest.raises(UnusableImage):
        gallery.policy.decide_access(b"text", context)
    assert gallery.policy.decide_access(make_template(9), context).reason is DecisionReason.NO_MATCH
    assert gallery.policy.decide_access(make_template(3), context).reason is DecisionReason.DOOR_LOCKED_OUT
