import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from veinkit import Gallery, GalleryError
from veinkit.gallery.storage.repository import Repository

BACKUP_COUNT = 4
TIMEOUT_SECONDS = 60


def test_backup_is_consistent_during_concurrent_enrollments(location, tmp_path, make_template):
    enrollment_committed = threading.Event()
    backups_finished = threading.Event()

    def enroll_until_backups_finish():
        enrolled_count = 0
        while not backups_finished.is_set():
            gallery.enroll(f"s{enrolled_count}", [make_template(enrolled_count)], check_duplicates=False)
            enrolled_count += 1
            enrollment_committed.set()

    with Gallery.open(location, create=True) as gallery, ThreadPoolExecutor(1) as executor:
        writer = executor.submit(enroll_until_backups_finish)
        try:
            for index in range(BACKUP_COUNT):
                assert enrollment_committed.wait(TIMEOUT_SECONDS)
                gallery.backup(tmp_path / f"backup{index}")
                enrollment_committed.clear()
        finally:
            backups_finished.set()
            writer.result()  # Raises the writer's exception.

    finger_counts = []
    for index in range(BACKUP_COUNT):
        with Gallery.restore(tmp_path / f"backup{index}", tmp_path / f"restored{index}") as restored:
            finger_count = restored.status().fingers
            assert len(restored.subjects()) == finger_count
            assert len(restored.events(kind="enroll")) == finger_count
            finger_counts.append(finger_count)
    assert 0 < finger_counts[0] < finger_counts[-1]


def test_backup_is_one_private_file(gallery, tmp_path):
    backup_path = tmp_path / "backups/backup.db"
    backup_path.parent.mkdir()
    gallery.backup(backup_path)
    assert list(backup_path.parent.iterdir()) == [backup_path]
    assert stat.S_IMODE(backup_path.stat().st_mode) == 0o600


def test_overwriting_requires_replace_and_an_intact_backup(gallery, location, tmp_path, make_template):
    backup_path = tmp_path / "backup"
    gallery.backup(backup_path)
    with pytest.raises(GalleryError, match="already exists"):
        gallery.backup(backup_path)
    corrupt_path = shutil.copy(backup_path, tmp_path / "corrupt")
    with closing(sqlite3.connect(corrupt_path)) as connection, connection:
        connection.execute("DELETE FROM veinkit_templates WHERE id = 2")
    with Gallery.open(location, create=True) as target:
        target.enroll("cy", [make_template(9)])
        with pytest.raises(GalleryError, match="a gallery already exists"):
            Gallery.restore(backup_path, location)
        with pytest.raises(GalleryError, match="damaged"):
            Gallery.restore(corrupt_path, location, replace=True)
        assert target.identify(make_template(9, 1)).subject == "cy"
        Gallery.restore(backup_path, location, replace=True).close()
        assert target.identify(make_template(3, 1)).subject == "bo"
        assert not target.identify(make_template(9, 1))


def test_backup_deletes_the_directory_of_a_killed_backup_but_not_of_a_running_one(
    gallery, tmp_path, monkeypatch
):
    directory = tmp_path / "backups"
    directory.mkdir()
    program = (
        "import os, sys, veinkit; from veinkit.gallery.storage.repository import Repository; "
        "Repository.check_integrity = lambda self: os._exit(9); "
        "veinkit.Gallery.open(sys.argv[1]).backup(sys.argv[2])"
    )
    subprocess.run(
        [sys.executable, "-c", program, gallery.store.database.name, directory / "killed"], check=False
    )
    assert len(list(directory.iterdir())) == 1

    check_integrity = Repository.check_integrity

    def run_concurrent_backup(_):
        monkeypatch.setattr(Repository, "check_integrity", check_integrity)
        gallery.backup(directory / "second")

    monkeypatch.setattr(Repository, "check_integrity", run_concurrent_backup)
    gallery.backup(directory / "first")
    assert sorted(path.name for path in directory.iterdir()) == ["first", "second"]
