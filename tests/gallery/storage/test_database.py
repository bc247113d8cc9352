"""Transactions under failures and across real processes. VEINKIT_KILLS sets the number of kills."""

import contextlib
import multiprocessing
import os
import random
import signal
import sqlite3
import threading
import time

import pytest
import sqlalchemy

from veinkit import EnrollmentRefused, Gallery, GalleryUnavailable
from veinkit.gallery.storage import base_database

KILL_COUNT = int(os.environ.get("VEINKIT_KILLS", 20))
FORK_CONTEXT = multiprocessing.get_context("fork")


def run_enrollments(location, enrollments, sender, barrier):
    """Send None when the gallery is ready, and then each name whose enrollment has committed."""
    with Gallery.open(location, create=True) as gallery:
        gallery.warm_up()
        sender.send(None)
        for name, templates in enrollments.items():
            if barrier:
                barrier.wait(60)
            with contextlib.suppress(EnrollmentRefused):
                gallery.enroll(name, templates, check_duplicates=barrier is not None)
                sender.send(name)


def start_enrollment_process(location, enrollments, barrier=None):
    receiver, sender = FORK_CONTEXT.Pipe(duplex=False)
    process = FORK_CONTEXT.Process(target=run_enrollments, args=(location, enrollments, sender, barrier))
    process.start()
    sender.close()
    return process, receiver


def collect_committed_names(process, receiver):
    names = set()
    with contextlib.suppress(EOFError, OSError):
        while True:
            names.add(receiver.recv())
    process.join()
    return names - {None}


def run_concurrent_enrollments(location, enrollments_per_process, barrier=None):
    workers = [
        start_enrollment_process(location, enrollments, barrier) for enrollments in enrollments_per_process
    ]
    return set().union(*(collect_committed_names(process, receiver) for process, receiver in workers))


def check_gallery_consistency(location, committed_names, capture_count, backup_path):
    """Check that every enrollment is complete and logged, and return the number of subjects."""
    with Gallery.open(location) as gallery:
        subjects = gallery.describe()
        assert committed_names <= {subject.name for subject in subjects}
        assert all(subject.fingers == {"main": capture_count} for subject in subjects)
        assert len(gallery.events(kind="enroll", outcome="enrolled")) == len(subjects)
        assert gallery.status().fingers == len(subjects)
        gallery.backup(backup_path)  # Decrypts every row.
        return len(subjects)


def test_killed_process_leaves_only_complete_enrollments(location, make_template, tmp_path):
    rng = random.Random(0)
    fingers = [[make_template(finger, capture) for capture in range(2)] for finger in range(40)]
    Gallery.open(location, create=True).close()
    with Gallery.open(tmp_path / "warm-up.db", create=True) as gallery:
        gallery.enroll("ana", fingers[0])  # Compiles the kernels before the processes fork.
    committed_names = set()
    for kill_index in range(KILL_COUNT):
        enrollments = {f"{kill_index}-{index}": templates for index, templates in enumerate(fingers)}
        process, receiver = start_enrollment_process(location, enrollments)
        receiver.recv()
        if kill_index % 2 == 0:  # On a loaded machine, the delay alone may end before any commit.
            committed_names.add(receiver.recv())
        time.sleep(rng.uniform(0, 0.08))
        process.kill()
        committed_names |= collect_committed_names(process, receiver)
        assert process.exitcode == -signal.SIGKILL
    assert committed_names
    check_gallery_consistency(location, committed_names, 2, tmp_path / "backup.db")


def test_eight_processes_create_and_fill_one_gallery(location, make_template, tmp_path):
    enrollments_per_process = [
        {
            f"s{finger}": [make_template(finger, capture) for capture in range(2)]
            for finger in range(10 * process_index, 10 * process_index + 5)
        }
        for process_index in range(8)
    ]
    committed_names = run_concurrent_enrollments(location, enrollments_per_process)
    assert len(committed_names) == 40
    assert check_gallery_consistency(location, committed_names, 2, tmp_path / "backup.db") == 40


def test_exactly_one_of_two_concurrent_enrollments_of_a_finger_succeeds(location, make_template, tmp_path):
    enrollments_per_process = [
        {f"{finger}-{process_index}": [make_template(finger, process_index)] for finger in range(12)}
        for process_index in range(2)
    ]
    committed_names = run_concurrent_enrollments(location, enrollments_per_process, FORK_CONTEXT.Barrier(2))
    assert sorted(int(name.split("-")[0]) for name in committed_names) == list(range(12))
    assert check_gallery_consistency(location, committed_names, 1, tmp_path / "backup.db") == 12


def test_decision_waits_for_the_write_lock_until_the_timeout(gallery, make_template, monkeypatch):
    with contextlib.closing(sqlite3.connect(gallery.status().location, check_same_thread=False)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        with monkeypatch.context() as patch, pytest.raises(GalleryUnavailable, match="locked"):
            patch.setattr(base_database, "LOCK_TIMEOUT_SECONDS", 0)
            gallery.verify("bo", make_template(3, 1))
        rollback_timer = threading.Timer(0.2, writer.rollback)
        rollback_timer.start()
        assert gallery.verify("bo", make_template(3, 1))
        rollback_timer.join()
    assert len(gallery.events(kind="verify")) == 1


def test_enrollment_on_a_full_disk_changes_nothing(gallery, make_template):
    def limit_to_current_size(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the current page count.

    sqlalchemy.event.listen(gallery.store.database.engine, "checkout", limit_to_current_size)
    with pytest.raises(GalleryUnavailable, match="disk is full"):
        gallery.enroll("cy", [make_template(9, capture) for capture in range(10)])
    assert gallery.subjects() == ["ana", "bo"]
    assert gallery.identify(make_template(3, 1)).subject == "bo"


def test_connection_error_omits_the_password(postgres):
    with pytest.raises(GalleryUnavailable) as error_info:
        Gallery.open(f"postgresql://veinkit:hunter2@127.0.0.1:{postgres.port}/absent")
    assert "hunter2" not in str(error_info.value)
