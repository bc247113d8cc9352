"""Stalled clients of a real server, on the loopback interface."""

import asyncio
import socket
import threading
import time

import pytest
import uvicorn

from veinkit.service import http_protocol
from veinkit.service.server import AppFactory, create_listener, run_server

CHECK_INTERVAL_SECONDS = 0.5
LARGE_BODY_BYTES = 2**25  # More than the kernel's socket buffers hold.


def build_request(path):
    return f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode()


async def handle_request(scope, receive, send):
    if scope["type"] != "http":
        return
    if scope["path"] == "/slow":
        await asyncio.sleep(3 * CHECK_INTERVAL_SECONDS)
    body = bytes(LARGE_BODY_BYTES if scope["path"] == "/large" else 1)
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def server(monkeypatch):
    """The uvicorn server that `run_server` starts for `handle_request`."""
    servers = []
    original_run = uvicorn.Server.run

    def record_and_run(server, sockets):
        servers.append(server)
        original_run(server, sockets)

    monkeypatch.setattr(http_protocol, "STALL_CHECK_INTERVAL_SECONDS", CHECK_INTERVAL_SECONDS)
    monkeypatch.setattr(AppFactory, "__call__", lambda _: handle_request)
    monkeypatch.setattr(uvicorn.Server, "run", record_and_run)
    listener = create_listener("127.0.0.1", 0)
    thread = threading.Thread(target=run_server, args=(listener, AppFactory(location=None)))
    thread.start()
    wait_until(lambda: servers and servers[0].started)
    yield servers[0]
    servers[0].should_exit = True
    thread.join()


@pytest.fixture
def connection(server):
    with socket.create_connection(server.servers[0].sockets[0].getsockname(), timeout=20) as connection:
        wait_until(lambda: server.server_state.connections)
        yield connection


def read_until_closed(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


@pytest.mark.parametrize(
    "sent_data",
    [b"", build_request("/")[:-2], build_request("/large"), build_request("/large") * 2],
    ids=["no request", "incomplete headers", "unread response", "unread pipelined responses"],
)
def test_stalled_client_is_disconnected(server, connection, sent_data):
    connection.sendall(sent_data)
    wait_until(lambda: not server.server_state.connections and not server.server_state.tasks)


def test_slow_handler_is_not_interrupted(connection):
    connection.sendall(build_request("/slow"))
    assert connection.recv(100).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize(("request_count", "expected_count"), [(10, 10), (100, 1)])
def test_pipeline_depth_is_limited(connection, request_count, expected_count):
    connection.sendall(build_request("/") * request_count)
    assert read_until_closed(connection).count(b"HTTP/1.1 200") == expected_count
