"""The terminal's HTTP client of the service."""

import io
import os
import ssl
from collections.abc import Callable

import httpx
import numpy as np
from PIL import Image

from veinkit.core.addresses import is_loopback
from veinkit.core.errors import VeinkitError
from veinkit.imaging.decode import decode_image

API_KEY_VARIABLE = "VEINKIT_API_KEY"
REQUEST_TIMEOUT_SECONDS = 10


class ServiceClient:
    """Identifies frames through `veinkit serve`, with the API key in `VEINKIT_API_KEY`.

    Args:
        url: The service's base URL. It must use HTTPS, unless its host is a loopback address.
        on_sensor_state: Called after each decision, with whether the sensor's glass needs cleaning.

    Raises:
        VeinkitError: `url` is invalid or insecure, or the API key is missing or malformed.
    """

    def __init__(self, url: str, on_sensor_state: Callable[[bool], None] = lambda is_dirty: None) -> None:
        self._on_sensor_state = on_sensor_state
        # Connections are not reused, so that a stale one cannot fail an attempt after a server restart.
        self._client = httpx.Client(
            base_url=_parse_service_url(url),
            headers={"Authorization": f"Bearer {_read_api_key()}", "Connection": "close"},
            timeout=REQUEST_TIMEOUT_SECONDS,
            verify=ssl.create_default_context(),
            trust_env=False,
        )

    def identify_frame(self, frame: np.ndarray) -> str | None:
        """Return the name of the subject that `frame` matches, or None if there is no match.

        Raises:
            VeinkitError: The server is unreachable, returns an error, or sends an invalid response.
        """
        files = {"image": ("frame.png", _encode_png(frame))}
        try:
            subject, is_sensor_dirty = _parse_identify_response(self._client.post("v1/identify", files=files))
        except httpx.HTTPError as error:
            raise VeinkitError(f"the server cannot be reached: {error}") from None
        except ValueError, KeyError, TypeError:
            raise VeinkitError("the server's response is not a veinkit response. Check its URL.") from None
        self._on_sensor_state(is_sensor_dirty)
        return subject


def _parse_service_url(url: str) -> httpx.URL:
    try:
        parsed_url = httpx.URL(url)
    except httpx.InvalidURL:
        parsed_url = httpx.URL()
    if parsed_url.scheme == "https" or (parsed_url.scheme == "http" and is_loopback(parsed_url.host)):
        return parsed_url
    raise VeinkitError(
        f"{url}: the server URL must start with https://, or with http:// for a loopback host."
    )


def _read_api_key() -> str:
    api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
    if not (api_key and api_key.isascii() and api_key.isprintable()):
        raise VeinkitError(f"set {API_KEY_VARIABLE} to a key from `veinkit keys add NAME --role terminal`.")
    return api_key


def _encode_png(frame: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(decode_image(frame).round().astype(np.uint8)).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _parse_identify_response(response: httpx.Response) -> tuple[str | None, bool]:
    body = response.json()
    if response.status_code != httpx.codes.OK:
        raise VeinkitError(f"the server returned HTTP {response.status_code}: {body['detail']}")
    subject = body["subject"]
    if not isinstance(subject, str | None):
        raise TypeError(f"subject must be a string or null, got {subject!r}")
    return subject, body.get("sensor_dirty") is True
