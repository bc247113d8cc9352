"""Files that are replaced while they are open, and checkpoints that overlap writes."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
import sqlalchemy

from veinkit import Gallery, GalleryUnavailable
from veinkit.gallery.storage import base_database
from veinkit.gallery.storage.database import SQLiteDatabase


def list_key_names(gallery):
    return [api_key.name for api_key in gallery.api_keys.list_all()]


def move_database(path, suffixes):
    for suffix in suffixes:
        Path(f"{path}{suffix}").rename(path.with_name(f"moved.db{suffix}"))


@pytest.fixture
def path(empty_gallery):
    """The path of `empty_gallery`, which has the key "early" in backup.db, and "late" only in its log."""
    path = empty_gallery.store.database.path
    empty_gallery.api_keys.add("early", "admin")
    empty_gallery.backup(path.with_name("backup.db"))
    empty_gallery.api_keys.add("late", "admin")
    return path


@pytest.mark.parametrize("suffixes", [[""], ["", "-wal", "-shm"]])
def test_open_gallery_follows_a_restore_by_another_process(empty_gallery, path, suffixes):
    move_database(path, suffixes)
    with pytest.raises(GalleryUnavailable, match="moved"):
        list_key_names(empty_gallery)
    with pytest.raises(GalleryUnavailable, match="moved"):
        empty_gallery.api_keys.add("lost", "admin")
    program = "import sys, veinkit; veinkit.Gallery.restore(*sys.argv[1:]).api_keys.revoke('early')"
    subprocess.run([sys.executable, "-c", program, path.with_name("backup.db"), path], check=True)
    assert list_key_names(empty_gallery) == []
    empty_gallery.api_keys.add("new", "admin")
    with Gallery.open(path) as reopened:
        assert list_key_names(reopened) == ["new"]
    if suffixes == [""]:
        Path(f"{path}-wal.orphaned").rename(path.with_name("moved.db-wal"))
    with Gallery.open(path.with_name("moved.db")) as moved:
        assert list_key_names(moved) == ["early", "late"]


@pytest.mark.parametrize("replace_file", [os.replace, shutil.copy])
def test_replacement_file_does_not_get_the_old_write_ahead_log(empty_gallery, path, replace_file):
    with Gallery.open(path) as second_gallery:
        path.unlink()
        replace_file(path.with_name("backup.db"), path)
        assert list_key_names(empty_gallery) == ["early"]
        empty_gallery.store.database.configure_storage()
        empty_gallery.api_keys.add("new", "admin")
        assert list_key_names(second_gallery) == ["early", "new"]
        assert second_gallery.store.database.reopen_count == 1
    with contextlib.closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_file_that_is_moved_back_keeps_every_commit(empty_gallery, path):
    move_database(path, [""])
    with pytest.raises(GalleryUnavailable):
        list_key_names(empty_gallery)
    path.with_name("moved.db").rename(path)
    assert list_key_names(empty_gallery) == ["early", "late"]


def test_retargeted_symbolic_link_leaves_the_old_target_intact(empty_gallery, path):
    link_path = path.with_name("link.db")
    link_path.symlink_to(path)
    with Gallery.open(link_path) as linked:
        link_path.unlink()
        link_path.symlink_to(path.with_name("backup.db"))
        assert list_key_names(linked) == ["early"]
    assert Path(f"{path}-wal").exists()
    assert list_key_names(empty_gallery) == ["early", "late"]


def test_each_transaction_makes_one_stat_call(empty_gallery, path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 51, 3))
    stat_paths = []
    original_stat = os.stat

    def record_stat(stat_path, **options):
        stat_paths.append(stat_path)
        return original_stat(stat_path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", record_stat)
        list_key_names(empty_gallery)
        empty_gallery.api_keys.revoke("late")
    assert stat_paths == [path, path]


def test_old_sqlite_never_overlaps_a_write_and_a_checkpoint(empty_gallery, path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 51, 2))
    monkeypatch.setattr(base_database, "LOCK_TIMEOUT_SECONDS", 0.5)
    database = empty_gallery.store.database
    blocked_writes = []

    def try_other_write(step):
        try:
            with contextlib.closing(SQLiteDatabase(path, create=False)) as other, other.write_transaction():
                pass
        except GalleryUnavailable:
            blocked_writes.append(step)

    def trace_statement(statement):
        if "wal_checkpoint" in statement:
            try_other_write("explicit checkpoint")

    def connect_with_trace(*arguments):
        connection = SQLiteDatabase._connect(database, *arguments)
        connection.set_trace_callback(trace_statement)
        return connection

    # An automatic checkpoint runs between the release of SQLite's write lock and the checkin.
    sqlalchemy.event.listen(database.engine, "checkin", lambda *_: try_other_write("automatic checkpoint"))
    monkeypatch.setattr(database, "_connect", connect_with_trace)
    database.purge_deleted_pages()
    try_other_write("idle")
    assert blocked_writes == ["automatic checkpoint", "explicit checkpoint"]
    assert Path(f"{path}-lock").stat().st_mode == path.stat().st_mode
