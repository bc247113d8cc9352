import csv
from datetime import UTC, datetime, timedelta

import pytest

from veinkit import UnknownSubject, VeinkitError
from veinkit.gallery.decision_context import DecisionContext
from veinkit.gallery.events import format_csv_lines
from veinkit.gallery.storage.event_repository import GAP_CONFIRMATION_DAYS


def test_every_decision_and_change_is_logged(gallery, make_template):
    gallery.policy.decide_access(make_template(1, 5), DecisionContext(actor="door"), claimed_name="ana")
    gallery.verify("ana", make_template(9))
    gallery.identify(make_template(3, 5))
    with pytest.raises(UnknownSubject):
        gallery.verify("cy", make_template(1))
    assert [(event.kind, event.outcome, event.subject, event.actor) for event in gallery.events()[2:]] == [
        ("enroll", "enrolled", "bo", ""),
        ("verify", "match", "ana", "door"),
        ("verify", "no-match", "ana", ""),
        ("identify", "match", "bo", ""),
        ("verify", "refused", None, ""),
    ]
    assert len(gallery.events(subject="ana", kind="verify", outcome="match")) == 1


def test_events_are_filtered_by_time_and_id(gallery):
    future_time = datetime.now(UTC) + timedelta(minutes=1)
    latest_events = gallery.events(limit=2)
    assert gallery.events(since=future_time) == []
    assert gallery.events(until=future_time)[-2:] == latest_events
    assert gallery.events(before=latest_events[1].id, limit=1) == latest_events[:1]


def test_events_of_a_deleted_subject_stay_anonymous_after_reenrollment(gallery, make_template):
    subject_id = gallery.events(subject="bo")[0].person
    gallery.delete("bo")
    gallery.enroll("bo", [make_template(3)])
    old_events = [event for event in gallery.events() if event.person == subject_id]
    assert [(event.kind, event.subject) for event in old_events] == [("enroll", None), ("delete", None)]
    assert len(gallery.events(subject="bo")) == 1


def test_expired_events_are_deleted(backend_gallery, make_template, set_clock_offset):
    backend_gallery.keep_events(3)
    for day in (2, 4):
        set_clock_offset(day)
        backend_gallery.verify("bo", make_template(3))
    set_clock_offset(0)
    assert [event.kind for event in backend_gallery.events()] == ["verify"] * 2


def test_decisions_under_a_wrong_clock_erase_no_event(backend_gallery, make_template, set_clock_offset):
    initial_events = backend_gallery.events()
    offsets = (400, 400.1, 401, 402, -20_000, 0)
    for day in offsets:
        set_clock_offset(day)
        backend_gallery.verify("bo", make_template(3))
    events = backend_gallery.events()
    assert events[: len(initial_events)] == initial_events
    assert len(events) == len(initial_events) + len(offsets)


def test_events_before_a_long_pause_are_hidden_and_later_deleted(gallery, make_template, set_clock_offset):
    set_clock_offset(400)
    assert gallery.events() == []
    for day in range(GAP_CONFIRMATION_DAYS + 1):
        set_clock_offset(400 + day)
        gallery.verify("bo", make_template(3))
    set_clock_offset(0)
    assert gallery.events(kind="enroll") == []


def test_filters_accept_any_date_and_reject_an_unknown_outcome(backend_gallery):
    assert backend_gallery.events(since=datetime.min, until=datetime.max) == backend_gallery.events()
    with pytest.raises(VeinkitError, match=r"outcome must be one of .*no-match"):
        backend_gallery.events(outcome="matched")
    with pytest.raises(VeinkitError, match="outcome must be one of"):
        backend_gallery.events(kind="enroll", outcome="match")


def test_event_records_door_finger_score_quality_and_reason(backend_gallery, frames):
    backend_gallery.enroll("cy", frames[0], finger="thumb")
    decision = backend_gallery.policy.decide_access(frames[1], DecisionContext(door="front-door"))
    backend_gallery.enroll("cy", frames[1], finger="thumb")  # Gives the finger a new row, as does the rekey.
    backend_gallery.rekey()
    [event] = backend_gallery.events(kind="identify")
    assert (event.door, event.finger, event.score, event.reason) == (
        "front-door",
        "thumb",
        decision.score,
        "match",
    )
    assert event.quality == pytest.approx(backend_gallery.recognizer.quality(frames[1]).value)
    [row] = csv.DictReader(format_csv_lines([event], all_columns=True))
    assert row["finger"] == "thumb"
    assert backend_gallery.delete("cy") == 3
    assert backend_gallery.events(kind="identify")[0].finger is None


def test_csv_escapes_names_that_look_like_formulas(gallery, make_template):
    gallery.enroll('=cmd|"x",y', [make_template(9)])
    rows = list(csv.DictReader(format_csv_lines(gallery.events())))
    assert rows[-1]["subject"] == '\'=cmd|"x",y'
