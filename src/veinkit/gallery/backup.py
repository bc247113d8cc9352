"""Back up a gallery to an SQLite file, and restore it from one."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from shutil import rmtree

from sqlalchemy import Connection

from veinkit.core.atomic_io import STAGING_PREFIX, write_atomically
from veinkit.core.errors import GalleryError
from veinkit.gallery.later_changes import LaterChanges
from veinkit.gallery.results import RestoreReport
from veinkit.gallery.storage import schema
from veinkit.gallery.storage.database import (
    Database,
    Location,
    SQLiteDatabase,
    build_missing_gallery_error,
    open_database,
)
from veinkit.gallery.storage.encryption_keys import load_or_create_key
from veinkit.gallery.storage.event_repository import EventRepository
from veinkit.gallery.storage.location import validate_file_path
from veinkit.gallery.storage.reencryption import reencrypt_gallery
from veinkit.gallery.storage.repository import Repository
from veinkit.gallery.storage.schema_version import migrate_schema, open_migrated_copy, read_schema_version
from veinkit.gallery.storage.store import GalleryStore

# A running backup holds a lock on this file in its staging directory. It is an SQLite database, because
# SQLite's locks work on every platform and between threads.
STAGING_LOCK_NAME = "backup.lock"


def create_backup(store: GalleryStore, path: Path) -> None:
    """Atomically write a verified snapshot of the gallery in `store` to the new file `path`.

    This also deletes the staging directories that killed backups have left beside `path`.

    Raises:
        GalleryError: `path` exists or cannot be written, or the gallery is damaged.
    """
    validate_file_path(path)
    if path.exists():
        raise GalleryError(f"{path}: the file already exists. A backup never overwrites: choose a new name.")
    try:
        _delete_abandoned_backups(path.parent)
        with ExitStack() as staging_lock, write_atomically(path) as staging_path:
            staging_lock.enter_context(closing(_lock_staging_directory(staging_path.parent)))
            with closing(GalleryStore(SQLiteDatabase(staging_path, create=True))) as backup_store:
                with (
                    backup_store.database.write_transaction() as connection,
                    store.read_transaction() as source,
                ):
                    migrate_schema(connection)
                    source.copy_to(connection)
                with backup_store.read_transaction() as repository:
                    repository.check_integrity()
    except sqlite3.Error as error:
        raise GalleryError(f"{path}: the backup cannot be written: {error}.") from None
    except OSError as error:
        raise GalleryError(f"{path}: the backup cannot be written: {error.strerror}.") from None


def restore_backup(backup_path: Path, location: Location, *, replace: bool, exact: bool) -> RestoreReport:
    """Restore a gallery from a backup.

    Args:
        backup_path: The backup. It is only read, and is fully verified before anything is replaced.
        location: The path or URL of the restored gallery.
        replace: Whether to overwrite an existing gallery at `location`.
        exact: Whether to discard all later changes, and to keep the backup's encryption key.

    Returns:
        What was kept of the overwritten gallery.

    Raises:
        GalleryError: The backup is missing or damaged, or `location` has a gallery and `replace` is False.
    """
    with _open_backup(backup_path) as source:
        source.check_integrity()
        with closing(open_database(location, create=True)) as target:
            if isinstance(target, SQLiteDatabase) and target.path.samefile(backup_path):
                raise GalleryError(f"{target.name}: this is the backup itself. Restore to another location.")
            return _overwrite_database(source, target, replace=replace, exact=exact)


def _lock_staging_directory(directory: Path) -> sqlite3.Connection:
    """Return a connection that locks `directory` until it is closed, or raise `sqlite3.Error`."""
    with ExitStack() as cleanup:
        connection = sqlite3.connect(directory / STAGING_LOCK_NAME, timeout=0, isolation_level=None)
        cleanup.callback(connection.close)
        connection.executescript(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = OFF; PRAGMA user_version = 1"
        )
        cleanup.pop_all()
    return connection


def _delete_abandoned_backups(parent_directory: Path) -> None:
    for lock_path in parent_directory.glob(f"{STAGING_PREFIX}*/{STAGING_LOCK_NAME}"):
        with suppress(OSError, sqlite3.Error):
            if lock_path.stat().st_size > 0:  # An empty file is about to be locked.
                _lock_staging_directory(lock_path.parent).close()
                rmtree(lock_path.parent)


@contextmanager
def _open_backup(path: Path) -> Iterator[Repository]:
    """Yield the contents of the backup at `path` in the current format, without modifying the file."""
    with (
        closing(GalleryStore(SQLiteDatabase(path, create=False))) as store,
        store.database.read_transaction() as connection,
    ):
        version = read_schema_version(connection, store.database.name)
        if version is None:
            raise build_missing_gallery_error(store.database.name)
        if version == schema.VERSION:
            yield store.open_repository(connection)
        else:
            with open_migrated_copy(connection) as migrated_connection:
                yield store.open_repository(migrated_connection)


def _overwrite_database(source: Repository, target: Database, *, replace: bool, exact: bool) -> RestoreReport:
    with target.read_transaction() as connection:
        _check_restore_target(connection, target.name, replace=replace)
    target.configure_storage()
    with target.write_transaction() as connection:
        _check_restore_target(connection, target.name, replace=replace)  # Again, under the write lock.
        migrate_schema(connection)
        EventRepository(connection).block_other_writers()
        current = None
        if not exact:
            with suppress(GalleryError):  # There is no gallery, its state is damaged, or its key is lost.
                current = GalleryStore(target).open_repository(connection)
        later_changes = None if current is None else LaterChanges(current, source)
        restored = source.copy_to(connection)
        if later_changes is None:
            report = RestoreReport(restored_keys=tuple(key.name for key in restored.state.api_keys.values()))
        else:
            report = later_changes.apply_to(restored)
        if not exact:
            current_key = load_or_create_key() if current is None else current.cipher.master_key
            if current_key.id != restored.cipher.key_id:
                reencrypt_gallery(restored, current_key)
        restored.events.add("gallery", "restored", detail="exact" if exact else "")
        restored.update_metadata_row()
    target.purge_deleted_pages()
    return report


def _check_restore_target(connection: Connection, database_name: str, *, replace: bool) -> None:
    if read_schema_version(connection, database_name) is not None and not replace:
        raise GalleryError(
            f"{database_name}: a gallery already exists. Restore to another location, "
            "or overwrite it with --replace (replace=True)."
        )
