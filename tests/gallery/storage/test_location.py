"""No message may contain any part of a password. Every URL names the test's own server."""

import contextlib
import os
import traceback
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from veinkit import Gallery, GalleryError
from veinkit.gallery.storage.database import open_database
from veinkit.gallery.storage.location import parse_location
from veinkit.service.server import AppFactory

MARKER = "zq7"  # Every segment of a generated password contains it.
PASSWORDS = st.lists(
    st.sampled_from([*"@:/?#&=%,;'\"\\[] \né", "://", "%40", "%00", "\udcff"]), max_size=4
).map(lambda separators: MARKER + "".join(separator + MARKER for separator in separators))
MALFORMED_LOCATIONS = [
    "host=127.0.0.1 port={port} user=veinkit password={password} dbname={name}",
    "password = '{password}' host=127.0.0.1 port={port}",
    "Server=127.0.0.1;Port={port};Pwd={password}",
    "postgresql:/veinkit:{password}@127.0.0.1:{port}/{name}",
    "postgres:veinkit:{password}@127.0.0.1:{port}/{name}",
    "postgresql//veinkit:{password}@127.0.0.1:{port}/{name}",
    "postgresql:///veinkit:{password}@127.0.0.1:{port}/{name}",
    "veinkit:{password}@127.0.0.1:{port}/{name}",
    " postgresql://veinkit:{password}@127.0.0.1:{port}/{name}",
    "jdbc:postgresql://127.0.0.1:{port}/{name}?password={password}",
    "mysql://veinkit:{password}@127.0.0.1:{port}/{name}",
    "sqlite://veinkit:{password}@127.0.0.1:{port}/{name}",
    "postgresql://veinkit:{password}@127.0.0.1:{port}x/{name}",
    "postgresql://veinkit@127.0.0.1:{port}/{name}?sslmode=disable;password={password}",
]
URLS = [
    "postgresql://veinkit:{password}@127.0.0.1:{port}/{name}",
    "postgresql://veinkit:{password}@127.0.0.1:{port}/absent",
    "postgresql://absent:{password}@127.0.0.1:{port},127.0.0.1:{port}/{name}",
    "postgresql://veinkit:{password}@127.0.0.1:{port}/{name}?sslmode=invalid",
    "postgresql://veinkit:{password}@127.0.0.1:{port}/{name}?connect_timeout=invalid",
    "postgresql://127.0.0.1:{port}/{name}?user=veinkit&password={password}",
    "postgresql://veinkit@127.0.0.1:{port}/absent?sslpassword={password}",
]
with_shared_fixtures = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(scope="module")
def database_name(postgres):
    return postgres.create_database().rpartition("/")[2]


@pytest.fixture
def format_location(postgres, database_name, tmp_path, monkeypatch):
    """A function that fills a location format with a password, and with an empty database of `postgres`."""
    monkeypatch.chdir(tmp_path)
    return lambda text, password: text.format(password=password, port=postgres.port, name=database_name)


def assert_fails_without_password(function, *arguments, **options):
    with pytest.raises(GalleryError) as error_info:
        function(*arguments, **options)
    assert MARKER not in "".join(traceback.format_exception(error_info.value))
    assert not list(Path().iterdir())


@pytest.mark.parametrize("location_format", MALFORMED_LOCATIONS)
@with_shared_fixtures
@given(password=PASSWORDS)
def test_malformed_location_is_neither_shown_nor_created(format_location, location_format, password):
    location = format_location(location_format, password)
    assert_fails_without_password(open_database, location, create=True)
    assert MARKER not in repr(AppFactory(location=location))


@pytest.mark.parametrize("url_format", URLS)
@with_shared_fixtures
@given(password=PASSWORDS)
def test_name_and_errors_of_a_url_omit_its_password(format_location, url_format, password):
    url = format_location(url_format, password)
    with contextlib.suppress(GalleryError):
        parsed_url = parse_location(url)
        assert MARKER not in repr(parsed_url)
        assert set(parsed_url.parameters["host"].split(",")) == {"127.0.0.1"}
    assert_fails_without_password(Gallery.open, url)
    assert_fails_without_password(Gallery.open, Path(url), create=True)
    assert_fails_without_password(Gallery.restore, url, "restored.db")


@with_shared_fixtures
@given(password=st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1))
def test_percent_encoded_password_is_decoded(format_location, password):
    url = format_location(URLS[0], quote(password, safe=""))
    assert parse_location(url).parameters["password"] == password


@pytest.mark.parametrize("password", ["a@b", "a@b@c", "a/b?c#d:e", "a/b@c"])
def test_unambiguous_password_needs_no_encoding(format_location, password):
    parsed_url = parse_location(format_location(URLS[0], password))
    assert parsed_url.parameters["password"] == password
    assert parsed_url.name == format_location(URLS[0], "***")


def test_paths_with_unusual_characters_are_accepted(tmp_path):
    (tmp_path / "a:b@c").mkdir()
    for name in ("a:b@c/gallery.db", "ana@door.db", "2027-01-01T10:00.db", "postgresql/site=1.db"):
        for location in (tmp_path / name, f"sqlite:///{tmp_path / name}"):
            with contextlib.closing(open_database(location, create=True)) as database:
                assert database.name == os.fspath(tmp_path / name)
