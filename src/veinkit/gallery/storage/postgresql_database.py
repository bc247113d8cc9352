"""Transactions on PostgreSQL. Importing this module requires the `postgres` extra."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
import sqlalchemy
from sqlalchemy import Connection, exc
from sqlalchemy.engine import ExceptionContext

from veinkit.core.errors import GalleryError, GalleryUnavailable
from veinkit.gallery.storage import base_database
from veinkit.gallery.storage.location import PostgreSQLLocation, build_url_error
from veinkit.gallery.storage.postgresql_connection import MonitoredConnection

CONNECT_TIMEOUT_SECONDS = 5  # Per host.
POOL_TIMEOUT_SECONDS = 10
ADVISORY_LOCK_ID = int.from_bytes(b"veinkit")
# With these, the server releases the locks of an unreachable client after 30 seconds, instead of two hours.
KEEPALIVE_SETTINGS = (
    "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
)


class PostgreSQLDatabase(base_database.Database):
    """The existing PostgreSQL database at `location`. An unknown parameter raises `GalleryError`."""

    def __init__(self, location: PostgreSQLLocation) -> None:
        self.name = location.name
        libpq_keywords = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
        if not location.parameters.keys() <= libpq_keywords:
            raise build_url_error("its query has a parameter that libpq does not define")
        default_parameters = {"connect_timeout": str(CONNECT_TIMEOUT_SECONDS)}
        if "," in location.parameters.get("host", ""):
            default_parameters["target_session_attrs"] = "read-write"
        self._parameters = default_parameters | location.parameters
        self.engine = sqlalchemy.create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            # A writer must see what was committed while it waited for a lock, whatever the server's default.
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
            pool_timeout=POOL_TIMEOUT_SECONDS,
            hide_parameters=True,
        )
        sqlalchemy.event.listen(self.engine, "handle_error", _disconnect_if_read_only)

    def configure_storage(self) -> None:
        """Do nothing: the server's administrator configures the database."""

    def purge_deleted_pages(self) -> None:
        """Do nothing: the server vacuums old rows, and its administrator manages its logs and backups."""

    def _connect(self) -> MonitoredConnection:
        connection = MonitoredConnection.from_parameters(self._parameters)
        try:
            connection.execute(f"SET {_format_lock_timeout()}; {KEEPALIVE_SETTINGS}")
            connection.autocommit = False
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def _open_read_transaction(self) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            yield connection.execution_options(isolation_level="REPEATABLE READ")

    @contextmanager
    def _open_write_transaction(self, exclusive: bool) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            if exclusive:
                # A transaction-mode connection pooler does not preserve the session's setting.
                connection.exec_driver_sql(f"SET LOCAL {_format_lock_timeout()}")
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK_ID})")
            yield connection

    def _build_error(self, error: Exception, cause: str) -> GalleryError:
        match getattr(error, "orig", None):
            case psycopg.errors.ReadOnlySqlTransaction():
                return GalleryUnavailable(f"{self.name}: the database is read-only: {cause}.")
            case psycopg.errors.InsufficientPrivilege() | psycopg.errors.InvalidSchemaName():
                return GalleryUnavailable(f"{self.name}: the database user lacks a privilege: {cause}.")
            case psycopg.ProgrammingError(sqlstate=None):  # The driver rejected a connection parameter.
                return GalleryError(f"{self.name}: {cause}.")
        if isinstance(error, exc.DBAPIError) and error.connection_invalidated:
            return GalleryUnavailable(f"{self.name}: {cause}.")
        return super()._build_error(error, cause)


def _format_lock_timeout() -> str:
    return f"lock_timeout = '{base_database.LOCK_TIMEOUT_SECONDS}s'"


def _disconnect_if_read_only(context: ExceptionContext) -> None:
    """Discard the pooled connections to a read-only server, so that new ones find the current primary."""
    if isinstance(context.original_exception, psycopg.errors.ReadOnlySqlTransaction):
        context.is_disconnect = True
