import time

import pytest

from veinkit.gallery.decision_context import DecisionContext
from veinkit.service import dependencies
from veinkit.service.routes import recognition


@pytest.fixture
def advance_clock(monkeypatch):
    """Return a function that adds a number of seconds to the time of all later decisions."""
    offsets = []

    def build_context(**fields):
        return DecisionContext(time=time.time() + sum(offsets), **fields)

    monkeypatch.setattr(dependencies, "DecisionContext", build_context)
    return offsets.append


def test_terminal_receives_only_the_decision(served_gallery, admin, terminal, pngs, assert_problem):
    assert terminal.post("verify", pngs.genuine, subject="ana").json() == {"match": True}
    assert terminal.post("identify", pngs.genuine).json() == {"subject": "ana"}
    assert terminal.post("identify", pngs.impostor).json() == {"subject": None}
    assert terminal.post("verify", pngs.reference, pngs.genuine, subject="ana").json() == {"match": False}
    assert_problem(terminal.post("verify", pngs.impostor, subject="ana", fmr=0.9), 403, "forbidden")
    assert admin.post("verify", pngs.genuine, subject="ana", fmr=1e-5).json()["threshold"] == pytest.approx(
        50
    )
    assert {event.actor for event in served_gallery.events(kind="verify")} == {"door", "operator"}


def test_only_an_admin_can_distinguish_an_unknown_name_from_a_non_match(
    admin, terminal, pngs, assert_problem
):
    non_match = terminal.post("verify", pngs.impostor, subject="ana")
    unknown_name = terminal.post("verify", pngs.impostor, subject="nobody")
    assert (non_match.status_code, non_match.json()) == (200, {"match": False})
    assert (unknown_name.status_code, unknown_name.content) == (200, non_match.content)
    assert unknown_name.headers == non_match.headers
    assert_problem(admin.post("verify", pngs.impostor, subject="nobody"), 404, "unknown")


@pytest.mark.parametrize("name", ["ana", "nobody"])
def test_rejection_takes_the_minimum_time(terminal, pngs, monkeypatch, name):
    monkeypatch.setattr(recognition, "MIN_REJECTION_SECONDS", 1)
    start_time = time.monotonic()
    assert terminal.post("verify", pngs.impostor, subject=name).json() == {"match": False}
    assert time.monotonic() - start_time >= 1


def test_rejection_that_exceeds_the_minimum_time_is_still_a_rejection(terminal, pngs, monkeypatch):
    monkeypatch.setattr(recognition, "MIN_REJECTION_SECONDS", 0)
    assert terminal.post("verify", pngs.impostor, subject="ana").json() == {"match": False}


@pytest.mark.parametrize("name", ["ana", "nobody"])
def test_five_failures_start_a_lockout_that_doubles(
    admin, terminal, pngs, advance_clock, assert_problem, name
):
    for _ in range(5):
        assert terminal.post("verify", pngs.impostor, subject=name).status_code == 200
    response = terminal.post("verify", pngs.genuine, subject=f" {name}")
    assert_problem(response, 429, "locked")
    assert 20 < int(response.headers["Retry-After"]) <= 30
    advance_clock(31)
    assert terminal.post("verify", pngs.impostor, subject=name).status_code == 200
    assert 50 < int(terminal.post("verify", pngs.genuine, subject=name).headers["Retry-After"]) <= 60
    admin.post("unlock", subject=name)
    assert terminal.post("verify", pngs.genuine, subject=name).json() == {"match": name == "ana"}


def test_successes_do_not_refill_the_quota_of_a_terminal(
    terminal, create_client, pngs, advance_clock, assert_problem
):
    for _ in range(12):
        assert terminal.post("verify", pngs.genuine, subject="ana").json() == {"match": True}
        assert terminal.post("verify", pngs.impostor, subject="ana").json() == {"match": False}
    assert_problem(terminal.post("identify", pngs.genuine), 429, "locked")
    assert create_client("other", "terminal").post("identify", pngs.genuine).json() == {"subject": "ana"}
    advance_clock(3601)
    assert terminal.post("identify", pngs.genuine).json() == {"subject": "ana"}
