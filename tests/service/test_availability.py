"""The service's responses while a client stalls, or while its database is replaced or silent."""

import asyncio
import threading

import httpx
import pytest

from veinkit import Gallery
from veinkit.service import middleware


def test_service_follows_a_restore_to_the_path_of_a_moved_file(
    client, served_gallery, admin, terminal, pngs, tmp_path
):
    path = served_gallery.store.database.path
    served_gallery.backup(tmp_path / "backup.db")
    assert terminal.post("identify", pngs.genuine).json() == {"subject": "ana"}
    path.rename(tmp_path / "damaged.db")
    assert client.get("/health").status_code == 503
    assert admin.post("enroll", pngs.impostor, subject="bo").status_code == 503
    with Gallery.restore(tmp_path / "backup.db", path) as restored:
        restored.delete("ana")
        restored.api_keys.revoke("door")
        assert client.get("/health").status_code == 200
        assert terminal.post("identify", pngs.genuine).status_code == 401
        assert admin.post("identify", pngs.genuine).json()["subject"] is None
        assert admin.post("enroll", pngs.impostor, subject="bo").status_code == 201
        assert restored.subjects() == ["bo"]


@pytest.mark.parametrize("path", ["/", "/v1/subjects"])
def test_unread_responses_do_not_count_as_load(client, admin, path):
    async def get_statuses():
        blocked_count = asyncio.Semaphore(0)

        async def block_forever(*_):
            blocked_count.release()
            await asyncio.Event().wait()

        scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": []}
        tasks = []
        for _ in range(middleware.MAX_REQUESTS_IN_FLIGHT + 1):
            tasks.append(asyncio.create_task(client.app(dict(scope), asyncio.Event().wait, block_forever)))
            await blocked_count.acquire()
        transport = httpx.ASGITransport(client.app)
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as other_client:
            return [
                (await other_client.get(route, headers=admin.headers)).status_code
                for route in ("/health", "/v1/subjects")
            ]

    assert asyncio.run(get_statuses()) == [200, 200]


def test_slow_public_requests_do_not_block_requests_with_a_key(client, served_gallery, admin, monkeypatch):
    monkeypatch.setattr(middleware, "MAX_REQUESTS_IN_FLIGHT", 1)
    search_engine = served_gallery.search_engine
    get_recognizer = search_engine.get_recognizer
    nested_statuses = []

    def send_nested_requests():
        monkeypatch.setattr(search_engine, "get_recognizer", get_recognizer)
        nested_statuses.extend([client.get("/").status_code, admin.get("subjects").status_code])
        return get_recognizer()

    monkeypatch.setattr(search_engine, "get_recognizer", send_nested_requests)
    assert client.get("/health").status_code == 200
    assert nested_statuses == [503, 200]


def test_blocked_key_lookup_times_out(served_gallery, admin, assert_problem, monkeypatch):
    is_released = threading.Event()
    with monkeypatch.context() as patch:
        patch.setattr(middleware, "AUTHENTICATION_TIMEOUT_SECONDS", 0.1)
        patch.setattr(served_gallery.api_keys, "find", lambda _: is_released.wait(60) and None)
        assert_problem(admin.get("subjects"), 503, "unavailable")
    is_released.set()
    assert admin.get("subjects").status_code == 200
