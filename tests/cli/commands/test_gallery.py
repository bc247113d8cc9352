"""The commands that maintain a gallery."""

import pytest


@pytest.mark.parametrize(
    "command_line",
    [
        "verify ana reference.png",
        "identify reference.png",
        "list",
        "delete ana",
        "backup backup.db",
        "rekey",
        "keys list",
    ],
)
def test_command_does_not_create_a_missing_gallery(run_failing, tmp_path, command_line):
    initial_paths = set(tmp_path.iterdir())
    assert "no gallery" in run_failing(*command_line.split(), "--gallery", "missing.db")
    assert set(tmp_path.iterdir()) == initial_paths


def test_gallery_is_imported_backed_up_rekeyed_and_restored(run_json, run_failing, synthetic_dataset):
    gallery_option = ("--gallery", "original.db")
    import_result = run_json(
        "import", synthetic_dataset, "--subjects", "odd", "--sessions", 1, *gallery_option
    )
    assert import_result["enrolled"] == 12
    run_json("backup", "backup.db", *gallery_option)
    run_json("rekey", *gallery_option)
    assert run_json("status", "--keep-days", 30, *gallery_option)["keep_days"] == 30
    assert "a gallery already exists" in run_failing("restore", "backup.db", *gallery_option)
    assert run_json("restore", "backup.db", "--gallery", "restored.db")["fingers"] == 12
    probe_paths = [synthetic_dataset / f"003/{finger}/2-01.png" for finger in ("left-index", "right-index")]
    assert run_json("identify", *probe_paths, "--gallery", "restored.db")["subject"] == "003"


def test_status_shows_an_upgrade_and_restore_lists_what_it_kept(run_command, run_json):
    run_json("enroll", "ana", "reference.png", "--method", "40859d8736df2ca4842f27df16f27c75")
    run_json("enroll", "bo", "impostor.png")
    assert run_json("upgrade")["pending_fingers"] == 2
    assert not run_json("upgrade")["upgraded"]
    run_json("identify", "reference.png")
    status_text = run_command("status").stdout
    assert "1 of 2 fingers have moved; waiting for bo" in status_text
    assert "threshold 44.8 at this size" in status_text

    run_json("keys", "add", "door", "--role", "terminal")
    run_json("backup", "backup.db")
    run_json("delete", "bo")
    assert "Still deleted: bo" in run_command("restore", "backup.db", "--replace").stdout
    report = run_json("restore", "backup.db", "--replace", "--exact")
    assert (report["fingers"], report["restored_keys"]) == (2, ["door"])
