"""Run the service under uvicorn, and reject insecure network configurations."""

import socket
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from veinkit.core.addresses import is_loopback
from veinkit.core.concurrency import get_cpu_count
from veinkit.core.errors import VeinkitError
from veinkit.gallery.access.rate_limits import DEFAULT_MAX_FAILURES_PER_HOUR
from veinkit.gallery.gallery import Gallery
from veinkit.service.app import create_app
from veinkit.service.http_protocol import StallTimeoutProtocol
from veinkit.service.supervisor import STARTUP_TIMEOUT_SECONDS, WorkerSupervisor

SHUTDOWN_TIMEOUT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class AppFactory:
    """Opens the gallery and creates the application. Each worker process calls it once.

    Attributes:
        location: The gallery's path or URL, as for `Gallery.open`.
        worker_count: The number of worker processes, among which the CPUs are divided.
        max_failures_per_hour: The quota of failed decisions of each terminal.
        samples: The page's sample images, as for `create_app`.
    """

    location: str | None = field(repr=False)  # It may contain a password.
    worker_count: int = 1
    max_failures_per_hour: int = DEFAULT_MAX_FAILURES_PER_HOUR
    samples: Mapping[str, str] | None = None

    def __call__(self) -> FastAPI:
        gallery = Gallery.open(self.location, threads=max(1, get_cpu_count() // self.worker_count))
        gallery.warm_up()
        return create_app(gallery, max_failures_per_hour=self.max_failures_per_hour, samples=self.samples)


@dataclass(frozen=True)
class Listener:
    """A listening socket, its base URL, and its TLS files if it has any."""

    socket: socket.socket
    url: str
    certificate: Path | None
    private_key: Path | None


def create_listener(
    host: str,
    port: int,
    *,
    certificate: Path | None = None,
    private_key: Path | None = None,
    behind_proxy: bool = False,
) -> Listener:
    """Validate the network configuration, and bind a socket.

    Args:
        host: The address to bind. Any but a loopback address requires TLS or `behind_proxy`.
        port: The TCP port. 0 selects a free one.
        certificate: A PEM certificate chain for TLS.
        private_key: The certificate's unencrypted PEM key.
        behind_proxy: Whether a reverse proxy terminates TLS.

    Returns:
        The listener for `run_server`.

    Raises:
        VeinkitError: Traffic would be unencrypted, the TLS files are invalid, or binding fails.
    """
    if (certificate is None) != (private_key is None):
        raise VeinkitError("TLS requires both --certificate and --private-key.")
    if not (certificate or behind_proxy or is_loopback(host)):
        raise VeinkitError(
            f"on {host}, API keys and finger images would cross the network unencrypted. "
            "Pass --certificate and --private-key, or --behind-proxy if a proxy terminates TLS."
        )
    if certificate:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, private_key, password="")
        except OSError as error:
            raise VeinkitError(
                f"{certificate} and {private_key}: not a PEM certificate and its key: {error}"
            ) from None
    is_ipv6 = ":" in host
    try:
        server_socket = socket.create_server(
            (host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET
        )
    except OSError as error:
        raise VeinkitError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Accepted connections inherit it.
    scheme = "https" if certificate else "http"
    url_host = f"[{host}]" if is_ipv6 else host
    url = f"{scheme}://{url_host}:{server_socket.getsockname()[1]}"
    return Listener(server_socket, url, certificate, private_key)


def run_server(listener: Listener, app_factory: AppFactory) -> None:
    """Serve the application of `app_factory` on `listener` until the process is interrupted.

    Raises:
        VeinkitError: No worker can start.
    """
    config = uvicorn.Config(
        app_factory,
        factory=True,
        workers=app_factory.worker_count,
        ssl_certfile=listener.certificate,
        ssl_keyfile=listener.private_key,
        log_level="warning",
        access_log=False,  # Paths and queries contain subjects' names.
        server_header=False,
        http=StallTimeoutProtocol,
        ws="none",
        timeout_worker_healthcheck=STARTUP_TIMEOUT_SECONDS,  # Limits the restart that SIGHUP requests.
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    if app_factory.worker_count == 1:
        uvicorn.Server(config).run([listener.socket])
    else:
        WorkerSupervisor(config, sockets=[listener.socket]).run()
