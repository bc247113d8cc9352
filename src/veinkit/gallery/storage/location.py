"""Parse a gallery's location. No error message repeats a malformed location, which may contain a password."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import sqlalchemy

from veinkit.core.errors import GalleryError

URL_ADVICE = "Use the form postgresql://user:password@host:port/database, and percent-encode each part."
PASSWORD_PARAMETERS = ("password", "sslpassword")

_SCHEME = re.compile(r"([a-z][a-z0-9]*)(?:\+\w+)?://", re.IGNORECASE)
_HOST_AND_PORT = re.compile(r"(?:\[([\w:.%]+)\]|([^:\[\]]*))(?::([0-9]*))?")
_PASSWORD_ASSIGNMENT = re.compile(r"(password|pwd)\s*=", re.IGNORECASE)
# An "@" in the query or in the database name cannot be distinguished from one in the password.
_AMBIGUOUS_CREDENTIALS = re.compile(r"\?\w+=|@.*/", re.DOTALL)
_POSTGRESQL_SCHEME = re.compile(r"\bpostgres(ql)?(\+\w+)?:", re.IGNORECASE)
_CREDENTIALS_OR_KEYWORD = re.compile(r":.*@|(^|\s)(host|hostaddr|dbname|service|user)\s*=", re.DOTALL)


@dataclass(frozen=True)
class PostgreSQLLocation:
    """A parsed PostgreSQL URL.

    Attributes:
        name: The URL without its password and query.
        parameters: The connection parameters, by libpq keyword.
    """

    name: str
    parameters: dict[str, str] = field(repr=False)


def parse_location(location: str) -> Path | PostgreSQLLocation:
    """Return the SQLite path or the PostgreSQL database that `location` names.

    Raises:
        GalleryError: `location` is a malformed or unsupported URL.
    """
    if "://" not in location:
        return Path(location)
    scheme_match = _SCHEME.match(location)
    if scheme_match is None:
        raise build_url_error("it has no valid scheme")
    scheme = scheme_match[1].lower()
    if scheme in ("postgresql", "postgres"):
        return _parse_postgresql_url(scheme, location[scheme_match.end() :])
    if scheme == "sqlite":
        try:
            file_name = sqlalchemy.make_url(location).database
        except ValueError:
            raise build_url_error("its port is invalid") from None
        if location.startswith("/", scheme_match.end()) and file_name and file_name != ":memory:":
            return Path(file_name)
    raise GalleryError(f"a gallery must be an SQLite file or a PostgreSQL database, got {scheme}://.")


def validate_file_path(path: Path) -> None:
    """Raise `GalleryError` if `path` is a mistyped URL or a libpq keyword string, and not a file name."""
    # An existing directory or file may contain ":" and "@" in its name.
    existing_path = next(filter(os.path.exists, (path, *path.parents)), Path(path.anchor))
    if (
        _POSTGRESQL_SCHEME.search(str(path))
        or _PASSWORD_ASSIGNMENT.search(str(path))
        or _CREDENTIALS_OR_KEYWORD.search(str(path.relative_to(existing_path)))
    ):
        raise GalleryError(
            "expected a file path, got a malformed URL or a connection string. It is not shown, because it "
            f"may contain a password. For a PostgreSQL gallery: {URL_ADVICE}"
        )


def build_url_error(cause: str) -> GalleryError:
    """Return the error for a malformed URL. `cause` must not quote any part of the URL."""
    return GalleryError(f"the gallery's URL cannot be parsed: {cause}. {URL_ADVICE}")


def _parse_postgresql_url(scheme: str, url_body: str) -> PostgreSQLLocation:
    """Parse the text after "://". Unlike in libpq, the credentials end at the last "@"."""
    credentials, _, address_and_query = url_body.rpartition("@")
    user, _, password = credentials.partition(":")
    address, _, query = address_and_query.partition("?")
    host_list, _, database_name = address.partition("/")
    if _AMBIGUOUS_CREDENTIALS.search(credentials) or "/" in user:
        raise build_url_error('the end of its password is ambiguous. Write "@" as %40 and "?" as %3F')
    try:
        query_items = parse_qsl(query, keep_blank_values=True, strict_parsing=True)
    except ValueError:
        raise build_url_error("its query is not a list of name=value pairs") from None
    url_parameters = {
        "user": unquote(user),
        "password": unquote(password),
        "dbname": unquote(database_name),
        **_parse_hosts(host_list.split(",")),
    }
    parameters = _drop_empty_values(url_parameters) | _drop_empty_values(dict(query_items))
    query_hosts = [value for name, value in query_items if name == "host"]
    # SQLAlchemy's syntax is ?host=first:5432&host=second:5432. A bare IPv6 address has several colons.
    if len(query_hosts) > 1 or any(host.count(":") == 1 for host in query_hosts):
        parameters |= _drop_empty_values(_parse_hosts(",".join(query_hosts).split(",")))
    public_values = [value for name, value in parameters.items() if name not in PASSWORD_PARAMETERS]
    if any(_PASSWORD_ASSIGNMENT.search(text) for text in (user, address, *public_values)):
        raise build_url_error("it has a password parameter inside another value")
    if any("\0" in value or not _is_valid_unicode(value) for value in parameters.values()):
        raise build_url_error("it contains a null character or invalid UTF-8")
    masked_credentials = f"{user}:***" if password else user
    name_prefix = f"{masked_credentials}@" if masked_credentials else ""
    return PostgreSQLLocation(f"{scheme}://{name_prefix}{address}", parameters)


def _parse_hosts(addresses: list[str]) -> dict[str, str]:
    """Return libpq's comma-separated `host` and `port` parameters for `addresses` of the form host:port."""
    hosts = []
    ports = []
    for address in addresses:
        address_match = _HOST_AND_PORT.fullmatch(address)
        if address_match is None:
            raise build_url_error("a host or port is invalid")
        hosts.append(unquote(address_match[1] or address_match[2]))
        ports.append(address_match[3] or "")
    return {"host": ",".join(hosts), "port": ",".join(ports) if any(ports) else ""}


def _drop_empty_values(parameters: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in parameters.items() if value}


def _is_valid_unicode(text: str) -> bool:
    return text.encode(errors="replace").decode() == text
