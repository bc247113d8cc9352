"""Detect a database's schema version, and migrate it to the current one."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import cast

import sqlalchemy
from sqlalchemy import Connection

from veinkit.core.errors import GalleryError
from veinkit.gallery.storage.schema import VERSION, VERSION_TABLE

MIGRATION_DIRECTORY = Path(__file__).parent / "migrations"
_ALEMBIC_LOCK = threading.Lock()  # Alembic keeps its context in globals.


def read_schema_version(connection: Connection, database_name: str) -> str | None:
    """Read the schema version of a database.

    Args:
        connection: A connection with an open transaction.
        database_name: The database's name for error messages.

    Returns:
        The version, or None if the database has no gallery and one may be created in it.

    Raises:
        GalleryError: The database is not a gallery, or has a newer format.
    """
    table_names = sqlalchemy.inspect(connection).get_table_names()
    if VERSION_TABLE not in table_names:
        if connection.dialect.name != "sqlite":  # A server's database may hold other applications' tables.
            table_names = [name for name in table_names if name.startswith("veinkit_")]
        if table_names:
            raise GalleryError(f"{database_name}: the database has tables, but is not a gallery.")
        return None
    version = connection.scalar(sqlalchemy.text(f"SELECT version_num FROM {VERSION_TABLE}"))
    if version not in map(str, range(1, int(VERSION) + 1)):
        raise GalleryError(
            f"{database_name}: the gallery has format {version}, and this veinkit reads up to {VERSION}. "
            "Upgrade veinkit."
        )
    return str(version)


def migrate_schema(connection: Connection, version: str = VERSION) -> None:
    """Create or upgrade the tables to `version`, inside the open write transaction of `connection`."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATION_DIRECTORY).replace("%", "%%"))
    with _ALEMBIC_LOCK:
        command.upgrade(config, version)


@contextmanager
def open_migrated_copy(source: Connection) -> Iterator[Connection]:
    """Yield a connection to a temporary copy of the SQLite database `source`, in the current schema."""
    # An empty name selects a temporary file that SQLite unlinks at once, so that a kill leaves nothing.
    with closing(sqlite3.connect("")) as copy:
        cast(sqlite3.Connection, source.connection.driver_connection).backup(copy)
        engine = sqlalchemy.create_engine(
            "sqlite://", creator=lambda: copy, poolclass=sqlalchemy.StaticPool, hide_parameters=True
        )
        with engine.connect() as connection:
            migrate_schema(connection)
            yield connection
