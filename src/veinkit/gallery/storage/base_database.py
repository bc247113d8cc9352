"""The transaction interface that the SQLite and PostgreSQL backends implement."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from sqlalchemy import Connection, Engine, exc

from veinkit.core.errors import GalleryError, GalleryUnavailable

LOCK_TIMEOUT_SECONDS = 60  # How long a transaction waits for the locks of others.


def build_missing_gallery_error(database_name: str) -> GalleryError:
    """Return the error for the location `database_name`, which holds no gallery."""
    return GalleryError(
        f"{database_name}: there is no gallery. Check the location, or create one with `veinkit enroll`."
    )


class Database(ABC):
    """A connection pool. Threads may share it.

    Its transactions raise `GalleryUnavailable` for transient failures, and `GalleryError` for others.

    Attributes:
        name: The location, for messages. It contains no password.
        engine: The SQLAlchemy engine.
        reopen_count: How often the database file was replaced and reopened, which invalidates cached rows.
    """

    name: str
    engine: Engine
    reopen_count = 0

    @contextmanager
    def read_transaction(self) -> Iterator[Connection]:
        """Yield a connection to a consistent snapshot, which blocks no writer."""
        with self._translate_errors(), self._open_read_transaction() as connection:
            yield connection

    @contextmanager
    def write_transaction(self, *, exclusive: bool = True) -> Iterator[Connection]:
        """Yield a connection whose changes commit atomically and durably when the block ends.

        Args:
            exclusive: Whether to take the gallery's write lock. SQLite always does.
        """
        with self._translate_errors(), self._open_write_transaction(exclusive) as connection:
            yield connection

    def close(self) -> None:
        """Close the pooled connections."""
        self.engine.dispose()

    @abstractmethod
    def configure_storage(self) -> None:
        """Apply the persistent settings that must precede the creation of the tables."""

    @abstractmethod
    def purge_deleted_pages(self) -> None:
        """Remove the remains of deleted rows from the disk, as far as the database system allows."""

    @abstractmethod
    def _open_read_transaction(self) -> AbstractContextManager[Connection]: ...

    @abstractmethod
    def _open_write_transaction(self, exclusive: bool) -> AbstractContextManager[Connection]: ...

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (exc.SQLAlchemyError, sqlite3.Error) as error:
            cause = str(getattr(error, "orig", None) or error).partition("\n")[0]
            raise self._build_error(error, cause) from None

    def _build_error(self, error: Exception, cause: str) -> GalleryError:
        """Return the `GalleryError` for the driver's `error`, whose first line is `cause`."""
        if isinstance(error, exc.OperationalError | exc.TimeoutError | sqlite3.OperationalError):
            return GalleryUnavailable(f"{self.name}: {cause}.")
        return GalleryError(f"{self.name}: the database is damaged, or not a gallery: {cause}.")
