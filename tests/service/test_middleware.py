import re
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from veinkit.service import middleware
from veinkit.service.app import STATIC_DIRECTORY


def list_routes(app):
    routes = {
        (method.upper(), path) for path, methods in app.openapi()["paths"].items() for method in methods
    }
    for route in app.routes:
        routes |= {(method, route.path) for method in getattr(route, "methods", ()) if method != "HEAD"}
    return routes


def test_every_route_requires_a_key_of_its_role(client, served_gallery, create_client, admin, terminal):
    revoked_headers = create_client("revoked", "admin").headers
    served_gallery.api_keys.revoke("revoked")
    invalid_headers = [{}, revoked_headers, {"Authorization": "Bearer "}]
    routes = list_routes(client.app)
    assert len(routes) > 12 + len(list(STATIC_DIRECTORY.iterdir()))
    routes |= {("GET", "/absent"), ("POST", "/v1/verify/"), ("GET", "/page/%2e%2e/app.py")}
    for method, path in routes:
        *unauthenticated_statuses, terminal_status, admin_status = (
            client.request(method, path, headers=headers).status_code
            for headers in [*invalid_headers, terminal.headers, admin.headers]
        )
        if path in ("/", "/health") or re.fullmatch(r"/page/\w+\.\w+", path):
            assert unauthenticated_statuses == [200] * 3, path
        else:
            assert unauthenticated_statuses == [401] * 3, path
            assert admin_status not in (401, 403), path
            is_admin_only = path not in ("/v1/verify", "/v1/identify", "/openapi.json")
            assert (terminal_status == 403) == is_admin_only, path


def test_uploads_are_limited_and_never_spooled_to_disk(client, terminal, assert_problem, monkeypatch):
    monkeypatch.setattr(tempfile.SpooledTemporaryFile, "rollover", lambda _: pytest.fail("spooled to disk"))
    assert_problem(terminal.post("identify", bytes(19_000_000)), 422, "not-an-image")
    assert_problem(terminal.post("identify", bytes(20_000_001)), 413, "too-large")
    part_header = b'--b\r\nContent-Disposition: form-data; name="image"; filename="f"\r\n\r\n'
    headers = {**terminal.headers, "Content-Type": "multipart/form-data; boundary=b"}
    chunks = iter([part_header, bytes(21_000_000)])
    assert_problem(client.post("/v1/identify", headers=headers, content=chunks), 413, "too-large")


def test_requests_above_the_concurrency_limit_get_503(admin, pngs, monkeypatch):
    monkeypatch.setattr(middleware, "MAX_REQUESTS_IN_FLIGHT", 2)
    with ThreadPoolExecutor(10) as executor:
        responses = list(executor.map(lambda _: admin.post("identify", pngs.genuine), range(20)))
    assert {response.status_code for response in responses} == {200, 503}
    assert admin.post("identify", pngs.genuine).status_code == 200
