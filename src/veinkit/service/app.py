"""Assemble the routes, the operator's page and the middleware.

A route's `name` is its Prometheus label and the prefix of its OpenAPI operation id, and a response model's
`title` is its OpenAPI schema name. Both are external, and are therefore declared explicitly.
"""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

import veinkit
from veinkit.gallery.access.rate_limits import DEFAULT_MAX_FAILURES_PER_HOUR, RateLimits
from veinkit.gallery.gallery import Gallery
from veinkit.service.errors import PROBLEM_MEDIA_TYPE, build_error_response
from veinkit.service.metrics import ServiceMetrics
from veinkit.service.middleware import SecurityMiddleware
from veinkit.service.routes import admin, recognition

STATIC_DIRECTORY = Path(__file__).parent / "static"
STATIC_MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "An RFC 9457 problem document, with a stable `reason` for programs.",
        "content": {PROBLEM_MEDIA_TYPE: {}},
    }
}


def create_app(
    gallery: Gallery,
    *,
    max_failures_per_hour: int = DEFAULT_MAX_FAILURES_PER_HOUR,
    samples: Mapping[str, str] | None = None,
) -> FastAPI:
    """Create the ASGI application.

    Args:
        gallery: The gallery to serve. The caller closes it.
        max_failures_per_hour: The quota of failed decisions of each terminal.
        samples: The data URLs of images that the page offers as samples, by caption.

    Returns:
        The application.
    """
    app = FastAPI(
        title="veinkit", version=veinkit.__version__, docs_url=None, redoc_url=None, responses=ERROR_RESPONSES
    )
    app.state.gallery = gallery
    app.state.rate_limits = RateLimits(max_failures_per_hour)
    # The additional thread keeps the CPUs busy while another waits for the disk.
    app.state.compute_executor = ThreadPoolExecutor(gallery.recognizer.threads + 1)
    app.include_router(recognition.router)
    app.include_router(admin.router)
    metrics = ServiceMetrics()

    @app.get("/health", name="health", tags=["anyone"], openapi_extra={"security": []})
    def check_health() -> dict[str, str]:
        """Return 200, or 503 while the gallery is unavailable."""
        gallery.search_engine.get_recognizer()  # Reads and decrypts the gallery's state.
        return {"status": "ok"}

    @app.get("/metrics", name="prometheus", tags=["admin"], response_class=Response)
    def get_metrics() -> Response:
        """Return this worker's metrics in Prometheus's text format."""
        return Response(metrics.render_text(gallery.status()), media_type=CONTENT_TYPE_LATEST)

    @app.get("/v1/samples", name="demo_samples", include_in_schema=False)
    async def get_samples() -> Mapping[str, str]:
        return samples or {}

    static_paths = _add_static_routes(app)
    for error_class in (HTTPException, RequestValidationError):
        app.add_exception_handler(error_class, lambda request, error: build_error_response(error))
    app.add_middleware(SecurityMiddleware, api_keys=gallery.api_keys, public_paths={"/health", *static_paths})
    app.add_middleware(metrics.instrument_app)
    _complete_openapi_document(app.openapi())
    return app


def _add_static_routes(app: FastAPI) -> list[str]:
    """Add a route for each file of the page, and return the URL paths."""
    files = {}
    for file_path in STATIC_DIRECTORY.iterdir():
        url_path = "/" if file_path.stem == "index" else f"/page/{file_path.name}"
        files[url_path] = file_path

    def get_static_file(request: Request) -> Response:
        file_path = files[request.scope["path"]]
        return Response(file_path.read_bytes(), media_type=STATIC_MEDIA_TYPES[file_path.suffix])

    for url_path in files:
        app.add_api_route(url_path, get_static_file, name="page", include_in_schema=False)
    return list(files)


def _complete_openapi_document(document: dict[str, Any]) -> None:
    """Name the schemas of FastAPI's cached `document` by their titles, and declare bearer authentication."""
    schemas = document["components"]["schemas"]
    document["components"]["schemas"] = {schema["title"]: schema for schema in schemas.values()}
    text = json.dumps(document)
    for class_name, schema in schemas.items():
        text = text.replace(f'/schemas/{class_name}"', f'/schemas/{schema["title"]}"')
    document.update(json.loads(text))
    document["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    document["security"] = [{"key": []}]
