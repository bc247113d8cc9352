import json

import pytest

from veinkit import VeinkitError
from veinkit.core.output_directory import stage_output_directory


def write_result(directory, *names, result_type="report", text="new"):
    with stage_output_directory(directory, result_type) as staging_directory:
        for name in names:
            (staging_directory / name).write_text(text)


def read_contents(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.name != ".veinkit"}


def test_a_second_run_replaces_the_first_and_keeps_the_users_files(tmp_path):
    write_result(tmp_path, "a", "stale", text="old")
    (tmp_path / "notes").write_text("mine")
    write_result(tmp_path, "a", "b")
    assert read_contents(tmp_path) == {"a": "new", "b": "new", "notes": "mine"}
    with pytest.raises(VeinkitError, match="did not write"):
        write_result(tmp_path, "a", "notes", text="newer")
    assert read_contents(tmp_path) == {"a": "new", "b": "new", "notes": "mine"}


def test_a_foreign_directory_or_file_is_rejected(tmp_path):
    (tmp_path / "a").write_text("mine")
    for target in (tmp_path, tmp_path / "a"):
        with pytest.raises(VeinkitError, match="new or empty"):
            write_result(target, "a")
    assert read_contents(tmp_path) == {"a": "mine"}


def test_a_report_does_not_replace_a_dataset(tmp_path):
    write_result(tmp_path, "image", result_type="generated dataset")
    with pytest.raises(VeinkitError):
        write_result(tmp_path, "a")
    assert read_contents(tmp_path) == {"image": "new"}


def test_an_interrupted_run_changes_nothing(tmp_path):
    write_result(tmp_path / "used", "a", text="old")
    for name in ("used", "fresh"):
        with (
            pytest.raises(KeyboardInterrupt),
            stage_output_directory(tmp_path / name, "report") as staging_directory,
        ):
            (staging_directory / "a").write_text("half")
            raise KeyboardInterrupt
    assert read_contents(tmp_path / "used") == {"a": "old"}
    assert not (tmp_path / "fresh").exists()


def test_an_inventory_cannot_name_files_outside_its_directory(tmp_path):
    (tmp_path / "user-file").write_text("mine")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.veinkit").write_text(json.dumps({"kind": "report", "files": ["../user-file"]}))
    write_result(tmp_path / "out", "a")
    assert (tmp_path / "user-file").exists()
