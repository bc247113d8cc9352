import os
import stat

import pytest

from veinkit import VeinkitError
from veinkit.datasets import read_dataset
from veinkit.datasets.capture_collection import CaptureCollection


def test_a_reopened_collection_appends_to_its_manifest(tmp_path, frames):
    directory = tmp_path / "captures"
    CaptureCollection(directory).add_capture(frames[0], subject="=ana", finger="left", session="1")
    CaptureCollection(directory).add_capture(frames[2], subject="Doe, Jo", finger="", session="2")
    captures = read_dataset(directory).captures
    assert [(capture.name, capture.identity, capture.session) for capture in captures] == [
        ("000001.png", "=ana/left", "1"),
        ("000002.png", "Doe, Jo", "2"),
    ]


def test_a_directory_with_other_contents_is_rejected(tmp_path, create_files):
    with pytest.raises(VeinkitError, match="is not a capture directory"):
        CaptureCollection(create_files(tmp_path, "notes.txt"))


def test_files_in_an_existing_public_directory_are_private(tmp_path, frames):
    tmp_path.chmod(0o755)
    previous_umask = os.umask(0o022)
    try:
        CaptureCollection(tmp_path).add_capture(frames[0], subject="ana", finger="left", session="1")
    finally:
        os.umask(previous_umask)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {"000001.png": 0o600, "manifest.csv": 0o600}
