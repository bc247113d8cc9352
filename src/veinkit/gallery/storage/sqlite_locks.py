"""Locks between the processes that share an SQLite file."""

import os
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from veinkit.gallery.storage import base_database

MIN_POLL_INTERVAL_SECONDS = 0.0002
MAX_POLL_INTERVAL_SECONDS = 0.05
LOCK_FILE_SUFFIX = "-lock"


def acquire_write_lock(connection: sqlite3.Connection) -> None:
    """Begin a write transaction on `connection`, or raise `sqlite3.OperationalError` after the lock timeout.

    This polls, because SQLite's busy handler sleeps far longer than a write takes.
    """
    timeout_seconds = base_database.LOCK_TIMEOUT_SECONDS
    start_time = time.monotonic()
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        while True:
            try:
                connection.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                elapsed_seconds = time.monotonic() - start_time
                if not is_busy_error(error) or elapsed_seconds > timeout_seconds:
                    raise
            time.sleep(min(MIN_POLL_INTERVAL_SECONDS + elapsed_seconds / 20, MAX_POLL_INTERVAL_SECONDS))
    finally:
        connection.execute(f"PRAGMA busy_timeout = {round(1000 * timeout_seconds)}")


def is_busy_error(error: sqlite3.OperationalError) -> bool:
    """Return whether `error` reports a lock that another connection holds."""
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


@contextmanager
def hold_lock_file(database_path: Path, reference_status: os.stat_result) -> Iterator[None]:
    """Exclude other threads and processes until the block ends, without opening the database itself.

    The lock file is an empty SQLite database, so the lock is portable, and a killed process releases it.

    Args:
        database_path: The resolved path of the database. The lock file is beside it.
        reference_status: A new lock file gets this owner and mode, so that every writer can open it.

    Raises:
        sqlite3.OperationalError: The lock file cannot be opened, or the lock timeout has expired.
    """
    lock_path = Path(f"{database_path}{LOCK_FILE_SUFFIX}")
    with suppress(OSError):  # Usually, the file exists. SQLite reports any other cause below.
        lock_path.touch(0o600, exist_ok=False)
        lock_path.chmod(stat.S_IMODE(reference_status.st_mode))
        if os.name == "posix":
            os.chown(lock_path, reference_status.st_uid, reference_status.st_gid)
    with closing(sqlite3.connect(f"{lock_path.as_uri()}?mode=rw", isolation_level=None, uri=True)) as lock:
        lock.execute("PRAGMA journal_mode = OFF")
        acquire_write_lock(lock)
        yield
