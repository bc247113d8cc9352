import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from veinkit import Gallery, UnknownSubject, UnusableImage
from veinkit.gallery.access.rate_limits import ALLOWED_SUBJECT_FAILURES, RateLimitExceeded, RateLimits
from veinkit.gallery.decision_context import DecisionContext
from veinkit.gallery.decision_policy import DecisionReason


def test_concurrent_attempts_cannot_exceed_the_allowed_failures(location):
    def try_attempt(_):
        try:
            gallery.rate_limiter.begin_attempt("ana", "door", RateLimits(), time.time())
        except RateLimitExceeded:
            return False
        return True

    with Gallery.open(location, create=True) as gallery, ThreadPoolExecutor(12) as executor:
        assert sum(executor.map(try_attempt, range(40))) == 5


def attempt_at_door(gallery, sample, name=None, quota=300):
    context = DecisionContext(actor="door", door="door", time=time.time(), rate_limits=RateLimits(quota))
    return gallery.policy.decide_access(sample, context, claimed_name=name)


def test_lockout_is_logged_listed_and_ended(backend_gallery, make_template):
    for _ in range(ALLOWED_SUBJECT_FAILURES + 3):
        attempt_at_door(backend_gallery, make_template(9), "bo")
    [lockout] = backend_gallery.list_lockouts()
    assert (lockout.scope, lockout.name, lockout.failure_count, lockout.rejection_count) == (
        "subject",
        "bo",
        5,
        3,
    )
    with pytest.raises(UnknownSubject):
        backend_gallery.unlock(door="bo")
    backend_gallery.unlock("bo")
    assert backend_gallery.list_lockouts() == []
    assert attempt_at_door(backend_gallery, make_template(3, 1), "bo")
    events = backend_gallery.events(kind="lockout", subject="bo")
    assert [event.outcome for event in events] == ["locked", "rejected", "unlocked"]


def test_locked_door_adds_one_event_however_many_requests_it_sends(backend_gallery, make_template):
    attempt_at_door(backend_gallery, make_template(9), quota=1)
    event_count = len(backend_gallery.events())
    for sample in [b"text", make_template(3)] * 5:
        assert attempt_at_door(backend_gallery, sample, quota=1).reason is DecisionReason.DOOR_LOCKED_OUT
    assert len(backend_gallery.events()) == event_count + 1
    backend_gallery.unlock(door="door")
    assert attempt_at_door(backend_gallery, make_template(3, 1), quota=1)


def test_unusable_images_are_logged_only_up_to_the_quota(backend_gallery, make_template):
    for _ in range(10):
        with pytest.raises(UnusableImage):
            attempt_at_door(backend_gallery, b"text", quota=3)
    assert len(backend_gallery.events(outcome="refused")) == 3
    assert [event.reason for event in backend_gallery.events(kind="lockout")] == ["unusable-images"]
    assert attempt_at_door(backend_gallery, make_template(3, 1), quota=3)


@pytest.mark.parametrize("days", [0.5, 30])
def test_lockouts_from_a_wrong_clock_end_when_it_is_corrected(
    backend_gallery, make_template, set_clock_offset, days
):
    set_clock_offset(days)
    for _ in range(ALLOWED_SUBJECT_FAILURES):
        attempt_at_door(backend_gallery, make_template(9), "bo", quota=ALLOWED_SUBJECT_FAILURES)
    assert len(backend_gallery.list_lockouts()) == 2
    set_clock_offset(0)
    assert backend_gallery.list_lockouts() == []
    assert attempt_at_door(backend_gallery, make_template(3, 1), "bo", quota=ALLOWED_SUBJECT_FAILURES)
