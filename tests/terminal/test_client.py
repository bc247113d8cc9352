"""The terminal's HTTP client. test_commands.py runs it against a real server."""

from unittest.mock import Mock

import pytest

from veinkit import VeinkitError
from veinkit.terminal.client import ServiceClient


def test_plain_http_is_rejected_for_a_non_loopback_host(monkeypatch):
    monkeypatch.setenv("VEINKIT_API_KEY", "secret")
    monkeypatch.setattr("httpx.Client", Mock())
    with pytest.raises(VeinkitError, match="https"):
        ServiceClient("http://door.invalid")
