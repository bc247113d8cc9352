"""Transactions on an SQLite file, which may be moved or replaced while it is open."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import cast

import sqlalchemy
from sqlalchemy import Connection

from veinkit.core.errors import GalleryError, GalleryUnavailable
from veinkit.gallery.storage import base_database
from veinkit.gallery.storage.location import validate_file_path
from veinkit.gallery.storage.schema import BLIND_INDEX_NAME
from veinkit.gallery.storage.sqlite_locks import (
    MAX_POLL_INTERVAL_SECONDS,
    acquire_write_lock,
    hold_lock_file,
    is_busy_error,
)

PRAGMA_BUSY_TIMEOUT_SECONDS = 0.1
WAL_SUFFIX = "-wal"
WAL_INDEX_SUFFIX = "-shm"
ORPHANED_WAL_SUFFIX = ".orphaned"
# In older releases, a checkpoint that overlaps another connection's write can lose committed pages.
WAL_RESET_FIX_VERSION = (3, 51, 3)

_SELECT_JOURNAL_MODE = sqlalchemy.text("PRAGMA journal_mode")


class SQLiteDatabase(base_database.Database):
    """The SQLite file at `path`. With `create`, a missing file is created with mode 0600.

    Each transaction uses the file that is at `path` when it begins, or raises `GalleryUnavailable`.
    """

    def __init__(self, path: Path, *, create: bool) -> None:
        validate_file_path(path)
        self.path = path.expanduser().absolute()
        self.name = str(self.path)
        self._write_lock = threading.Lock()  # Only one thread of a process polls for SQLite's write lock.
        self._reopen_lock = threading.Lock()
        if create:
            self._create_missing_file()
        if not self.path.is_file():
            raise base_database.build_missing_gallery_error(self.name)
        self._resolved_path = self.path.resolve()
        self._file_status = self._read_file_status()
        self._wal_index_status: os.stat_result | None = None
        self.engine = sqlalchemy.create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=sqlalchemy.QueuePool,
            max_overflow=-1,
            hide_parameters=True,
        )

    def close(self) -> None:
        """Close the pooled connections."""
        super().close()
        self._wal_index_status = None  # The last connection deletes the file, and its inode may be reused.

    def configure_storage(self) -> None:
        """Enable write-ahead logging, or raise `GalleryUnavailable`."""
        if not self._retry_pragma("PRAGMA journal_mode = WAL", "wal"):
            raise GalleryUnavailable(f"{self.name}: the database is locked, or is not on a local disk.")

    def purge_deleted_pages(self) -> None:
        """Rebuild the blind index and truncate the write-ahead log, or raise `GalleryUnavailable`."""
        with self.write_transaction() as connection:
            # An index retains stale entries in the unused space of its pages.
            connection.exec_driver_sql(f"REINDEX {BLIND_INDEX_NAME}")
        if not self._retry_pragma("PRAGMA wal_checkpoint(TRUNCATE)", 0):
            raise GalleryUnavailable(
                f"{self.name}: the change is committed, but a long-running reader, such as a backup, keeps "
                "the old rows in the write-ahead log. They are purged by the next deletion, or when the last "
                "process closes the gallery."
            )

    @contextmanager
    def _open_read_transaction(self) -> Iterator[Connection]:
        self._reopen_if_replaced()
        with self.engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection
            self._record_wal_index(connection)

    @contextmanager
    def _open_write_transaction(self, exclusive: bool) -> Iterator[Connection]:
        with self._write_lock:
            self._reopen_if_replaced()
            with self._serialize_checkpoints(), self.engine.begin() as connection:
                acquire_write_lock(cast(sqlite3.Connection, connection.connection.driver_connection))
                self._record_wal_index(connection)
                yield connection

    def _serialize_checkpoints(self) -> AbstractContextManager[None]:
        """Return a lock for writes and checkpoints, if SQLite needs one.

        SQLite's write lock is insufficient: an automatic checkpoint runs after the commit has released it,
        and a TRUNCATE checkpoint that cannot acquire it continues without it.
        """
        if sqlite3.sqlite_version_info >= WAL_RESET_FIX_VERSION:
            return nullcontext()
        return hold_lock_file(self._resolved_path, self._file_status)

    def _create_missing_file(self) -> None:
        try:
            if not self.path.exists():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with self._translate_errors():
                    _detach_orphaned_wal(self.path.resolve(), None)
                # Closing a file releases this process's locks on it, so an existing file is never opened.
                with suppress(FileExistsError):
                    self.path.touch(0o600, exist_ok=False)
        except OSError as error:
            raise GalleryError(f"{self.path}: the gallery cannot be created: {error.strerror}.") from None

    def _read_file_status(self) -> os.stat_result:
        try:
            return self.path.stat()
        except OSError as error:
            raise GalleryUnavailable(
                f"{self.name}: the gallery's file was moved, deleted or made inaccessible: {error.strerror}."
            ) from None

    def _reopen_if_replaced(self) -> None:
        """Discard the connections to a file that is no longer at `path`. Otherwise, this is one stat call."""
        if os.path.samestat(self._read_file_status(), self._file_status):
            return
        with self._reopen_lock:
            file_status = self._read_file_status()
            if os.path.samestat(file_status, self._file_status):  # Another thread has reopened it.
                return
            self._resolved_path = self.path.resolve()
            try:
                _detach_orphaned_wal(self._resolved_path, self._wal_index_status)
            except OSError as error:
                raise GalleryUnavailable(
                    f"{self.name}: the replaced file's write-ahead log cannot be renamed: {error.strerror}."
                ) from None
            self.close()
            self.reopen_count += 1
            self._file_status = file_status

    def _record_wal_index(self, connection: Connection) -> None:
        """Remember which WAL index belongs to the open file, unless that is known already."""
        if self._wal_index_status is None and connection.scalar(_SELECT_JOURNAL_MODE) == "wal":
            with self._reopen_lock, suppress(OSError):
                wal_index_status = Path(f"{self._resolved_path}{WAL_INDEX_SUFFIX}").stat()
                if os.path.samestat(self.path.stat(), self._file_status):
                    self._wal_index_status = wal_index_status

    def _connect(self, timeout_seconds: float | None = None) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",
            timeout=timeout_seconds or base_database.LOCK_TIMEOUT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            uri=True,
        )
        try:
            # The first statement opens the write-ahead log, which must not be that of a replaced file.
            if not os.path.samestat(self._read_file_status(), self._file_status):
                raise GalleryUnavailable(f"{self.name}: the gallery's file was just replaced. Try again.")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")
        except BaseException:
            connection.close()
            raise
        return connection

    def _retry_pragma(self, pragma: str, expected_result: object) -> bool:
        """Execute `pragma` until it returns `expected_result`. Return False after `LOCK_TIMEOUT_SECONDS`.

        These pragmas fail while another connection is busy. Short attempts let writers proceed meanwhile.
        """
        deadline = time.monotonic() + base_database.LOCK_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with self._translate_errors():
                try:
                    self._reopen_if_replaced()
                    with (
                        self._serialize_checkpoints(),
                        closing(self._connect(PRAGMA_BUSY_TIMEOUT_SECONDS)) as connection,
                    ):
                        if connection.execute(pragma).fetchone()[0] == expected_result:
                            return True
                except sqlite3.OperationalError as error:
                    if not is_busy_error(error):
                        raise
            time.sleep(MAX_POLL_INTERVAL_SECONDS)
        return False


def _detach_orphaned_wal(database_path: Path, old_index_status: os.stat_result | None) -> None:
    """Rename the write-ahead log that a moved database left behind. SQLite would apply it to the next one.

    The log is kept, because it holds the moved database's latest commits.

    Args:
        database_path: The resolved path that the moved database had.
        old_index_status: The status of its WAL index. Without it, only a missing database's log is renamed.
    """
    wal_path = Path(f"{database_path}{WAL_SUFFIX}")
    index_path = Path(f"{database_path}{WAL_INDEX_SUFFIX}")

    def is_orphaned() -> bool:
        if old_index_status is None:
            return not database_path.exists()
        return os.path.samestat(index_path.stat(), old_index_status)

    with suppress(FileNotFoundError):  # There is no log, or another process has renamed it.
        if is_orphaned():
            with hold_lock_file(database_path, index_path.stat()):
                if is_orphaned():  # Again, since another process may have started a new log.
                    with suppress(FileNotFoundError):
                        wal_path.replace(f"{wal_path}{ORPHANED_WAL_SUFFIX}")
                    index_path.unlink()
