"""The command that runs the HTTP service."""

from pathlib import Path
from typing import Annotated

import typer

import veinkit
from veinkit.cli.options import GalleryOption, JsonOption, NewGalleryMethodOption
from veinkit.cli.output import print_notice, print_result
from veinkit.cli.resources import open_gallery
from veinkit.core.concurrency import get_cpu_count
from veinkit.core.imports import require_extra

MAX_DEFAULT_WORKER_COUNT = 4  # Each worker process holds its own copy of the networks and the index codes.


def serve_gallery(
    gallery_location: GalleryOption = None,
    host: Annotated[
        str, typer.Option("--host", help="An address other than loopback requires TLS or --behind-proxy.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option("--port", min=0, max=65535, help="0 selects a free port.")] = 8000,
    certificate_path: Annotated[
        Path | None, typer.Option("--certificate", metavar="PEM", help="The TLS certificate.")
    ] = None,
    private_key_path: Annotated[
        Path | None, typer.Option("--private-key", metavar="PEM", help="The certificate's private key.")
    ] = None,
    is_behind_proxy: Annotated[
        bool, typer.Option("--behind-proxy", help="A reverse proxy terminates TLS.")
    ] = False,
    worker_count: Annotated[
        int | None,
        typer.Option(
            "--workers",
            min=1,
            help=f"The number of processes. Defaults to one per core, up to {MAX_DEFAULT_WORKER_COUNT}.",
        ),
    ] = None,
    max_failures_per_hour: Annotated[
        int, typer.Option("--failures-an-hour", min=1, help="Each terminal's quota of failed attempts.")
    ] = 300,
    method: NewGalleryMethodOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve a gallery over HTTP, with a web page for its operator."""
    require_extra("serve", "the service")
    from veinkit.service import server

    listener = server.create_listener(
        host, port, certificate=certificate_path, private_key=private_key_path, behind_proxy=is_behind_proxy
    )
    with open_gallery(gallery_location, create=True, method=method) as gallery:
        admin_key = _create_initial_admin_key(gallery)
        if not any(api_key.role == "admin" for api_key in gallery.api_keys.list_all()):
            print_notice("There is no admin key. Create one with `veinkit keys add NAME --role admin`.")
    text = f"Serving {listener.url}"
    if admin_key is not None:
        text = f"Created an admin key, which is shown only once: {admin_key}\n{text}"
    print_result(text, {"url": listener.url, "key": admin_key}, as_json)
    app_factory = server.AppFactory(
        location=gallery_location,
        worker_count=worker_count or min(get_cpu_count(), MAX_DEFAULT_WORKER_COUNT),
        max_failures_per_hour=max_failures_per_hour,
    )
    server.run_server(listener, app_factory)


def _create_initial_admin_key(gallery: veinkit.Gallery) -> str | None:
    """Create and return an admin key, unless `gallery` has an API key or has logged one."""
    if gallery.api_keys.list_all() or gallery.events(kind="key", limit=1):
        return None
    return gallery.api_keys.add("admin", "admin")
