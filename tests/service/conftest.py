import io
from typing import NamedTuple

import pytest
from PIL import Image
from starlette.testclient import TestClient

from veinkit import Gallery
from veinkit.service.app import create_app


class EncodedFrames(NamedTuple):
    reference: bytes
    genuine: bytes
    impostor: bytes


class AuthenticatedClient:
    """Calls the routes under /v1 with one API key."""

    def __init__(self, client, secret):
        self._client = client
        self.headers = {"Authorization": f"Bearer {secret}"}

    def post(self, route, *images, **fields):
        field_name = "images" if route == "enroll" else "image"
        files = [(field_name, ("finger.png", image)) for image in images]
        return self._client.post(f"/v1/{route}", headers=self.headers, data=fields, files=files)

    def get(self, route, **parameters):
        return self._client.get(f"/v1/{route}", headers=self.headers, params=parameters)

    def delete(self, route):
        return self._client.delete(f"/v1/{route}", headers=self.headers)


def encode_png(frame):
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.fixture(scope="session")
def pngs(frames):
    return EncodedFrames(*map(encode_png, frames))


@pytest.fixture
def served_gallery(tmp_path, pngs):
    """A gallery in which ana is enrolled with the reference image."""
    with Gallery.open(tmp_path / "served.db", create=True) as gallery:
        gallery.enroll("ana", [pngs.reference])
        yield gallery


@pytest.fixture
def client(served_gallery):
    with TestClient(create_app(served_gallery, max_failures_per_hour=12)) as client:
        yield client


@pytest.fixture
def create_client(client, served_gallery):
    """Return a function that adds an API key with a name and a role, and returns a client that uses it."""
    return lambda name, role: AuthenticatedClient(client, served_gallery.api_keys.add(name, role))


@pytest.fixture
def admin(create_client):
    return create_client("operator", "admin")


@pytest.fixture
def terminal(create_client):
    return create_client("door", "terminal")


@pytest.fixture
def assert_problem():
    """Return a function that checks that a response is an RFC 9457 document with a status and a reason."""

    def check_response(response, expected_status, expected_reason):
        assert response.status_code == expected_status
        assert response.headers["content-type"] == "application/problem+json"
        assert response.json()["status"] == expected_status
        assert response.json()["reason"] == expected_reason

    return check_response
