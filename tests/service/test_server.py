"""Real server processes, on the loopback interface."""

import socket
import ssl
import subprocess
import time

import httpx

from veinkit import Gallery
from veinkit.gallery.access.rate_limits import MIN_LOCKOUT_SECONDS


def create_http_client(server, secret, **options):
    headers = {"Authorization": f"Bearer {secret}"}
    return httpx.Client(base_url=server["url"], headers=headers, timeout=120, trust_env=False, **options)


def post_verification(client, name, png):
    return client.post("/v1/verify", data={"subject": name}, files={"image": png})


def test_two_servers_share_postgresql_and_survive_its_restart(start_server, postgres, pngs):
    url = postgres.create_database()
    _, first_server = start_server("serve", "--gallery", url, "--port", 0, "--workers", 1)
    _, second_server = start_server("serve", "--gallery", url, "--port", 0, "--workers", 2)
    assert first_server["key"]
    assert not second_server["key"]
    with Gallery.open(url) as gallery:
        secret = gallery.api_keys.add("door", "terminal")
    admin = create_http_client(first_server, first_server["key"])
    terminals = [
        create_http_client(server, secret, limits=httpx.Limits(max_keepalive_connections=0))
        for server in (first_server, second_server)
    ]

    assert terminals[1].post("/v1/identify", files={"image": pngs.genuine}).json() == {"subject": None}
    admin.post("/v1/enroll", data={"subject": "ana"}, files={"images": pngs.reference})
    assert terminals[1].post("/v1/identify", files={"image": pngs.genuine}).json() == {"subject": "ana"}

    start_time = time.monotonic()
    statuses = [
        post_verification(terminals[index % 2], "bo", pngs.impostor).status_code for index in range(7)
    ]
    assert statuses == [200] * 5 + [429] * 2

    postgres.stop()
    try:
        for terminal in terminals:
            assert post_verification(terminal, "ana", pngs.genuine).status_code == 503
        assert terminals[0].get("/health").status_code == 503
    finally:
        postgres.start()
    for terminal in terminals:
        assert post_verification(terminal, "ana", pngs.genuine).json() == {"match": True}
        # The lockout expires only during a slow restart, and one failure then renews it.
        status = post_verification(terminal, "bo", pngs.impostor).status_code
        assert status == 429 or time.monotonic() - start_time > MIN_LOCKOUT_SECONDS
        assert post_verification(terminal, "bo", pngs.impostor).status_code == 429


def test_tls_server_rejects_a_request_before_reading_its_body(start_server, tmp_path):
    certificate = tmp_path / "certificate.pem"
    private_key = tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*command.split(), "-keyout", private_key, "-out", certificate], check=True, capture_output=True
    )
    _, server = start_server("serve", "--port", 0, "--certificate", certificate, "--private-key", private_key)
    ssl_context = ssl.create_default_context(cafile=certificate)
    admin = create_http_client(server, server["key"], verify=ssl_context)
    assert admin.get("/v1/subjects").json()["total"] == 0
    for secret, content_length, expected_status in (
        ("wrong", 1000, b"401"),
        (server["key"], 30_000_000, b"413"),
    ):
        tcp_socket = socket.create_connection(("127.0.0.1", httpx.URL(server["url"]).port), timeout=10)
        with ssl_context.wrap_socket(tcp_socket, server_hostname="127.0.0.1") as connection:
            headers = f"Host: test\r\nAuthorization: Bearer {secret}\r\nContent-Length: {content_length}"
            connection.sendall(f"POST /v1/identify HTTP/1.1\r\n{headers}\r\n\r\n".encode())
            assert connection.recv(100).split()[1] == expected_status
