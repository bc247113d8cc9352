"""The commands that enroll, recognize and manage subjects."""


def test_subject_is_enrolled_recognized_suspended_and_deleted(run_command, run_json, user_home):
    enroll_result = run_command("enroll", "ana", "reference.png", "--finger", "right-index")
    assert enroll_result.stdout == "Enrolled ana: right-index (1)\n"
    assert "gallery.key" in enroll_result.stderr
    assert (user_home / "data/veinkit/gallery.db").exists()

    assert run_json("verify", "ana", "genuine.png")["match"]
    assert not run_json("verify", "ana", "impostor.png", exit_code=1)["match"]
    assert run_command("identify", "genuine.png").stdout == "ana\n"
    non_enrolled_result = run_command("identify", "impostor.png")
    assert (non_enrolled_result.exit_code, non_enrolled_result.stdout) == (1, "")
    assert run_json("enroll", "bo", "genuine.png", exit_code=2)["reason"] == "duplicate"
    assert run_json("verify", "bo", "genuine.png", exit_code=2)["reason"] == "unknown"

    assert run_json("suspend", "ana")["suspended"]
    assert run_command("verify", "ana", "genuine.png").exit_code == 1
    profile = {"display_name": None, "groups": [], "valid_until": None}
    assert run_json("list") == [{"name": "ana", "fingers": {"right-index": 1}, "suspended": True, **profile}]

    csv_lines = run_command(
        "events", "--csv", "--outcome", "match", "--since", "2020-01-01"
    ).stdout.splitlines()
    rows = [line.split(",") for line in csv_lines[1:]]
    assert [(row[2], row[5]) for row in rows] == [("verify", "ana"), ("identify", "ana")]

    assert run_json("unlock", "ana")["subject"] == "ana"
    assert run_json("unlock", "--door", "ana", exit_code=2)["reason"] == "unknown"
    assert "no longer show the name: 6" in run_command("delete", "ana").stdout
    assert run_json("list") == []
    events_result = run_command("events")
    assert events_result.exit_code == 0
    assert "ana" not in events_result.stdout
