"""The checks that precede reading a request's body: load, authentication, role and size."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import anyio
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartParser
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veinkit.core.errors import GalleryUnavailable
from veinkit.gallery.access.api_keys import ApiKeyManager
from veinkit.gallery.results import ApiKey
from veinkit.service.errors import build_error_response

MAX_BODY_BYTES = 20_000_000
MAX_REQUESTS_IN_FLIGHT = 64  # Per worker, for the public paths and for the other paths.
AUTHENTICATION_TIMEOUT_SECONDS = 15
UPLOAD_TIMEOUT_SECONDS = 30
AUTHENTICATION_THREAD_COUNT = 2  # Each thread holds a database connection and a heap.
API_KEY_SCOPE_NAME = "veinkit.key"
TERMINAL_PATHS = {"/v1/verify", "/v1/identify", "/openapi.json"}  # Other paths require the admin role.
SECURITY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
        b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        b"require-trusted-types-for 'script'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]

MultiPartParser.spool_max_size = MAX_BODY_BYTES + 1  # An uploaded image must never be spooled to disk.


class SecurityMiddleware:
    """Limits and authenticates requests, adds security headers, and converts exceptions to responses.

    A request is in flight only until its response starts, so a client that does not read blocks no other.

    Args:
        app: The wrapped application.
        api_keys: The keys that are accepted.
        public_paths: The paths that require no key.
    """

    def __init__(self, app: ASGIApp, *, api_keys: ApiKeyManager, public_paths: set[str]) -> None:
        self._app = app
        self._api_keys = api_keys
        self._public_paths = public_paths
        self._in_flight_counts: Counter[bool] = Counter()  # By whether the path is public.
        self._authentication_executor = ThreadPoolExecutor(AUTHENTICATION_THREAD_COUNT)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        is_public = scope["path"] in self._public_paths
        response_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal response_started
            if message["type"] == "http.response.start":
                response_started = True
                self._in_flight_counts[is_public] -= 1
                message["headers"] = [*message["headers"], *SECURITY_HEADERS]
            await send(message)

        self._in_flight_counts[is_public] += 1
        try:
            if self._in_flight_counts[is_public] > MAX_REQUESTS_IN_FLIGHT:
                raise HTTPException(503, "the service is overloaded. Try again.", {"Retry-After": "1"})
            if not is_public:
                await self._authorize_request(scope)
            await self._app(scope, _limit_upload(receive), send_with_headers)
        except Exception as error:
            if response_started:
                raise
            await build_error_response(error)(scope, receive, send_with_headers)
        finally:
            if not response_started:
                self._in_flight_counts[is_public] -= 1

    async def _authorize_request(self, scope: Scope) -> None:
        headers = Headers(scope=scope)
        api_key = await self._authenticate(headers)
        if api_key.role != "admin" and scope["path"] not in TERMINAL_PATHS:
            raise HTTPException(403, "this route requires a key with the admin role.")
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise _build_body_size_error()
        scope[API_KEY_SCOPE_NAME] = api_key

    async def _authenticate(self, headers: Headers) -> ApiKey:
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            future = self._authentication_executor.submit(self._api_keys.find, secret.strip())
            try:
                api_key = await asyncio.wait_for(asyncio.wrap_future(future), AUTHENTICATION_TIMEOUT_SECONDS)
            except TimeoutError:
                raise GalleryUnavailable(
                    f"the API key lookup took more than {AUTHENTICATION_TIMEOUT_SECONDS} seconds."
                ) from None
            if api_key is not None:
                return api_key
        raise HTTPException(
            401, "the bearer key is missing, wrong or revoked.", {"WWW-Authenticate": "Bearer"}
        )


def _limit_upload(receive: Receive) -> Receive:
    """Wrap `receive` to enforce the size limit on a chunked body, and the timeout on a slow one."""
    received_bytes = 0
    has_more_body = True
    deadline = anyio.current_time() + UPLOAD_TIMEOUT_SECONDS

    async def receive_with_limits() -> Message:
        nonlocal received_bytes, has_more_body
        timeout_seconds = max(0, deadline - anyio.current_time()) if has_more_body else None
        with anyio.move_on_after(timeout_seconds):
            message = await receive()
            received_bytes += len(message.get("body", b""))
            has_more_body = message.get("more_body", False)
            if received_bytes > MAX_BODY_BYTES:
                raise _build_body_size_error()
            return message
        raise HTTPException(408, f"the upload took more than {UPLOAD_TIMEOUT_SECONDS} seconds.")

    return receive_with_limits


def _build_body_size_error() -> HTTPException:
    detail = f"the request body exceeds the limit of {MAX_BODY_BYTES // 10**6} MB."
    return HTTPException(413, detail, {"Connection": "close"})
