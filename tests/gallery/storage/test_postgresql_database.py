"""PostgreSQL servers that stop responding, fail over, or have unusual settings."""

import contextlib
import select
import socket
import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from veinkit import Gallery, GalleryUnavailable
from veinkit.gallery.storage import postgresql_connection, schema
from veinkit.gallery.storage.database import open_database

PROXY_LIFETIME_SECONDS = 60  # Then the proxy forwards again, so that a missing timeout fails the test.


class ForwardingHandler(socketserver.BaseRequestHandler):
    def handle(self):
        upstream = socket.create_connection(("127.0.0.1", self.server.upstream_port))
        with upstream, contextlib.suppress(OSError):
            while True:
                source = select.select([self.request, upstream], [], [])[0][0]
                data = source.recv(65536)
                if not data:
                    return
                self.server.is_forwarding.wait(PROXY_LIFETIME_SECONDS)
                (upstream if source is self.request else self.request).sendall(data)


@pytest.fixture
def proxy(postgres):
    """A loopback proxy to `postgres`, which withholds all data while `is_forwarding` is cleared."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), ForwardingHandler) as server:
        server.daemon_threads = True
        server.upstream_port = postgres.port
        server.is_forwarding = threading.Event()
        server.is_forwarding.set()
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.is_forwarding.set()
        server.shutdown()


@pytest.fixture
def url(postgres):
    return postgres.create_database()


@pytest.fixture
def short_timeout(monkeypatch):
    """Shortens the response timeout. It must still exceed a round trip on a loaded machine."""
    monkeypatch.setattr(postgresql_connection, "RESPONSE_TIMEOUT_SECONDS", 1)


def execute_statement(url, statement):
    with psycopg.connect(url, autocommit=True, options="-c default_transaction_read_only=off") as connection:
        connection.execute(statement.format(database=connection.info.dbname))


@pytest.mark.parametrize("stalled_step", ["checkout", "statement", "commit"])
def test_silent_server_times_out_and_recovers(url, postgres, proxy, short_timeout, stalled_step):
    proxy_url = url.replace(f":{postgres.port}/", f":{proxy.server_address[1]}/")

    def run_transaction(stalled_step=None):
        def enter_step(step):
            if step == stalled_step:
                proxy.is_forwarding.clear()

        enter_step("checkout")
        with database.write_transaction() as connection:
            enter_step("statement")
            connection.exec_driver_sql("SELECT 1")
            enter_step("commit")

    with contextlib.closing(open_database(f"{proxy_url}?connect_timeout=2")) as database:
        run_transaction()
        with pytest.raises(GalleryUnavailable, match=r"did not respond|timeout expired"):
            run_transaction(stalled_step)
        proxy.is_forwarding.set()
        run_transaction()


def test_slow_statement_runs_until_the_statement_timeout(url, short_timeout, monkeypatch):
    with contextlib.closing(open_database(url)) as database:
        with database.write_transaction() as connection:
            assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(2.5)").scalar() == 1
        monkeypatch.setattr(postgresql_connection, "STATEMENT_TIMEOUT_SECONDS", 0)
        with (
            pytest.raises(GalleryUnavailable, match="did not respond"),
            database.read_transaction() as reader,
        ):
            reader.exec_driver_sql("SELECT pg_sleep(20)")


def test_reader_waits_for_a_table_lock_until_the_lock_timeout(url, monkeypatch):
    monkeypatch.setattr("veinkit.gallery.storage.base_database.LOCK_TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(postgresql_connection, "STATEMENT_TIMEOUT_SECONDS", 0)
    with Gallery.open(url, create=True) as gallery, psycopg.connect(url) as other_connection:
        other_connection.execute(f"LOCK TABLE {schema.subjects.name}")
        with pytest.raises(GalleryUnavailable, match="lock timeout"):
            gallery.subjects()


@pytest.mark.parametrize("isolation_level", ["repeatable read", "serializable"])
def test_concurrent_writes_succeed_under_any_default_isolation_level(url, isolation_level):
    execute_statement(
        url, f"ALTER DATABASE {{database}} SET default_transaction_isolation = '{isolation_level}'"
    )
    with Gallery.open(url, create=True) as gallery, ThreadPoolExecutor(6) as executor:
        list(executor.map(lambda index: gallery.api_keys.add(f"key-{index}", "admin"), range(24)))
        assert len(gallery.api_keys.list_all()) == 24


def test_read_only_database_is_unavailable_until_it_accepts_writes(url):
    Gallery.open(url, create=True).close()
    execute_statement(url, "ALTER DATABASE {database} SET default_transaction_read_only = on")
    with Gallery.open(url) as gallery:
        with pytest.raises(GalleryUnavailable, match="the database is read-only"):
            gallery.api_keys.add("door", "terminal")
        execute_statement(url, "ALTER DATABASE {database} RESET default_transaction_read_only")
        assert gallery.api_keys.add("door", "terminal")


@pytest.mark.parametrize("has_gallery", [False, True])
def test_missing_privilege_is_not_reported_as_damage(url, has_gallery):
    if has_gallery:
        Gallery.open(url, create=True).close()
    role_name = url.rpartition("/")[2]
    execute_statement(url, f"REVOKE CREATE ON SCHEMA public FROM PUBLIC; CREATE ROLE {role_name} LOGIN")
    with pytest.raises(GalleryUnavailable, match="lacks a privilege"):
        Gallery.open(url.replace("veinkit@", f"{role_name}@"), create=True)


@pytest.mark.parametrize(
    "url_format",
    [
        "postgresql://veinkit@127.0.0.1:{first},127.0.0.1:{second}/{name}",
        "postgresql://veinkit@/{name}?host=127.0.0.1:{first}&host=127.0.0.1:{second}",
    ],
)
def test_multi_host_url_selects_a_writable_server(url, postgres, url_format):
    with socket.socket() as refusing_socket:
        refusing_socket.bind(("127.0.0.1", 0))
        multi_host_url = url_format.format(
            first=refusing_socket.getsockname()[1], second=postgres.port, name=url.rpartition("/")[2]
        )
        with Gallery.open(multi_host_url, create=True) as gallery:
            assert gallery.api_keys.add("door", "terminal")
        execute_statement(url, "ALTER DATABASE {database} SET default_transaction_read_only = on")
        with pytest.raises(GalleryUnavailable, match="read-only"):
            Gallery.open(multi_host_url)
