"""Convert exceptions to RFC 9457 problem documents."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from veinkit.core import errors

PROBLEM_MEDIA_TYPE = "application/problem+json"
# The stable reasons that are not derived from the name of the status code.
_STATUS_REASONS = {413: "too-large", 429: "locked"}

_logger = logging.getLogger("uvicorn.error")


def build_error_response(error: Exception) -> JSONResponse:
    """Return the problem document for `error`.

    Internal failures are only logged, so that a caller learns nothing about the gallery's location or state.
    """
    match error:
        case errors.UnusableImage():
            status = 413 if error.reason == "too-large" else 422
            return _build_problem(status, error.cause, error.reason)
        case errors.EnrollmentRefused():
            status = 409 if error.reason in ("duplicate", "other-finger", "exists") else 422
            return _build_problem(status, error.cause, error.reason)
        case errors.UnknownSubject():
            return _build_problem(404, str(error), error.reason)
        case errors.GalleryUnavailable():
            _logger.error("%s", error)
            detail = "the gallery is unavailable. Try again."
            return _build_problem(503, detail, "unavailable", {"Retry-After": "2"})
        case HTTPException():
            default_reason = HTTPStatus(error.status_code).name.lower().replace("_", "-")
            reason = _STATUS_REASONS.get(error.status_code, default_reason)
            return _build_problem(error.status_code, error.detail, reason, error.headers)
        case RequestValidationError():
            return _build_problem(422, "; ".join(map(_format_field_error, error.errors())), "invalid")
        case errors.VeinkitError() if not isinstance(error, errors.GalleryError | errors.BundleError):
            return _build_problem(422, str(error), "invalid")
    _logger.error("%s", error, exc_info=not isinstance(error, errors.VeinkitError))
    return _build_problem(500, "internal error. The service's log has the cause.", "failed")


def _build_problem(
    status: int, detail: str, reason: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    document = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        "reason": reason,  # A stable identifier for programs.
    }
    return JSONResponse(document, status, headers, PROBLEM_MEDIA_TYPE)


def _format_field_error(field_error: Mapping[str, Any]) -> str:
    location = field_error["loc"]  # Such as ("body", "subject"), or only ("body",).
    field_name = location[1] if len(location) > 1 else location[0]
    return f"{field_name}: {field_error['msg']}"
