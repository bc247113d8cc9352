from urllib.parse import quote

SUBJECT_NAME = "李/O'Neil"


def test_admin_enrolls_and_lists_subjects(admin, pngs, assert_problem):
    assert admin.post("enroll", pngs.impostor, subject=SUBJECT_NAME, finger="left").status_code == 201
    assert_problem(admin.post("enroll", pngs.genuine, subject="bo"), 409, "duplicate")
    assert admin.post("enroll", pngs.genuine, subject="ana", replace=True).json()["fingers"] == {"main": 1}
    first_page = admin.get("subjects", limit=1).json()
    second_page = admin.get("subjects", limit=1, after=first_page["next"]).json()
    assert [page["subjects"][0]["name"] for page in (first_page, second_page)] == ["ana", SUBJECT_NAME]
    assert second_page["next"] is None
    assert admin.get("subjects", search="o'n").json()["total"] == 1


def test_admin_suspends_and_deletes_subjects(served_gallery, admin, terminal, pngs, assert_problem):
    admin.post("enroll", pngs.impostor, subject=SUBJECT_NAME)
    assert admin.post("suspend", subject=SUBJECT_NAME).json()["suspended"]
    assert terminal.post("identify", pngs.impostor).json() == {"subject": None}
    assert SUBJECT_NAME in admin.get("events", format="csv", kind="suspend").text
    assert admin.delete(f"subjects/{quote(SUBJECT_NAME, safe='')}").status_code == 204
    assert_problem(admin.delete("subjects/bo"), 404, "unknown")
    operator_events = [event for event in served_gallery.events() if event.actor == "operator"]
    assert [event.kind for event in operator_events] == ["enroll", "suspend", "delete"]


def test_metrics_count_requests_without_subject_names(client, admin, pngs):
    assert admin.post("enroll", pngs.impostor, subject=SUBJECT_NAME).status_code == 201
    admin.post("enroll", pngs.genuine, subject="bo")
    admin.delete(f"subjects/{quote(SUBJECT_NAME, safe='')}")
    metrics = client.get("/metrics", headers=admin.headers).text
    assert "veinkit_fingers 1.0" in metrics
    assert 'route="enroll",status="409"' in metrics
    assert "Neil" not in metrics


def test_failed_checks_of_an_admin_lock_nobody_out(admin, terminal, pngs):
    for _ in range(6):
        assert admin.post("verify", pngs.impostor, subject="ana").status_code == 200
    assert terminal.post("verify", pngs.genuine, subject="ana").json() == {"match": True}


def test_admin_lists_and_unlocks_a_terminal(admin, terminal, pngs, assert_problem):
    while terminal.post("identify", pngs.impostor).status_code == 200:
        pass
    [lockout] = admin.get("lockouts").json()["lockouts"]
    assert (lockout["scope"], lockout["name"], lockout["rejection_count"]) == ("door", "door", 1)
    assert_problem(terminal.get("lockouts"), 403, "forbidden")
    assert_problem(admin.post("unlock", subject="nobody"), 404, "unknown")
    assert_problem(admin.post("unlock", subject="door", scope="subject"), 404, "unknown")
    assert admin.post("unlock", subject="door").status_code == 204
    assert terminal.post("identify", pngs.genuine).json() == {"subject": "ana"}
    assert admin.get("events", outcome="unlocked").json()["events"][0]["actor"] == "operator"
