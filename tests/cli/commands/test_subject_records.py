"""The `veinkit subjects` commands."""

import stat


def test_subject_is_updated_renamed_and_moved(run_command, run_json, run_failing, tmp_path):
    run_json("enroll", "ana", "reference.png", "--create-only")
    assert "already exists" in run_failing("enroll", "ana", "impostor.png", "--finger", "x", "--create-only")
    options = [
        "--display-name",
        "Ana Silva",
        "--group",
        "staff",
        "--group",
        "lab",
        "--valid-until",
        "2999-01-31",
    ]
    run_json("subjects", "update", "ana", *options)
    assert "such as" in run_failing("subjects", "update", "ana", "--valid-until", "tomorrow")
    expected_line = "e1042 (Ana Silva): main (1); groups: lab, staff; valid until 2999-01-31\n"
    assert run_command("subjects", "rename", "ana", "e1042").stdout == expected_line

    run_json("subjects", "export", "e1042", "--out", "ana.json")
    assert stat.S_IMODE((tmp_path / "ana.json").stat().st_mode) == 0o600
    assert run_command("subjects", "import", "ana.json", "--gallery", "b.db").stdout.endswith(expected_line)
    assert run_json("identify", "genuine.png", "--gallery", "b.db")["subject"] == "e1042"
    assert "not a result" in run_failing("subjects", "import", "genuine.png")

    result = run_json("subjects", "update", "e1042", "--group", "", "--valid-until", "")
    assert (result["display_name"], result["groups"], result["valid_until"]) == ("Ana Silva", [], None)
