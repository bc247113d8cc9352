"""The options of the command `serve`. tests/service covers the running service."""

from unittest.mock import Mock


def test_non_loopback_host_requires_valid_tls_or_a_proxy(run_failing, tmp_path, monkeypatch):
    create_server = Mock(side_effect=OSError("this test must not open a socket"))
    monkeypatch.setattr("socket.create_server", create_server)
    assert "--behind-proxy" in run_failing("serve", "--host", "0.0.0.0", "--gallery", "gallery.db")
    tls_options = ("--certificate", "reference.png", "--private-key", "genuine.png")
    assert "not a PEM" in run_failing("serve", *tls_options)
    create_server.assert_not_called()
    assert not (tmp_path / "gallery.db").exists()
