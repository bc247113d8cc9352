"""Select the database backend for a gallery's location."""

import os
from pathlib import Path

from platformdirs import user_data_path

from veinkit.core.errors import GalleryError
from veinkit.core.imports import require_extra
from veinkit.gallery.storage.base_database import Database, build_missing_gallery_error
from veinkit.gallery.storage.location import parse_location
from veinkit.gallery.storage.sqlite_database import SQLiteDatabase

__all__ = ["Database", "Location", "SQLiteDatabase", "build_missing_gallery_error", "open_database"]

LOCATION_VARIABLE = "VEINKIT_GALLERY"

Location = str | os.PathLike[str] | None


def open_database(location: Location, *, create: bool = False) -> Database:
    """Open the database at a location.

    Args:
        location: A path or a URL. None selects `VEINKIT_GALLERY`, or else the user's data directory.
        create: Whether to create a missing SQLite file.

    Returns:
        The database. The caller closes it.

    Raises:
        GalleryError: The URL is invalid or unsupported, or the file is missing or cannot be created.
    """
    if location is None:
        default_path = user_data_path("veinkit", appauthor=False) / "gallery.db"
        location = os.environ.get(LOCATION_VARIABLE) or default_path
    parsed_location = parse_location(os.fspath(location))
    if isinstance(parsed_location, Path):
        return SQLiteDatabase(parsed_location, create=create)
    require_extra("postgres", "PostgreSQL", GalleryError)
    from veinkit.gallery.storage.postgresql_database import PostgreSQLDatabase

    return PostgreSQLDatabase(parsed_location)
