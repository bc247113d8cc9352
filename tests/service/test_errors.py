import io
from unittest.mock import Mock

from PIL import Image

from veinkit.gallery.audit_log import AuditLog


def create_uniform_png(mode, size, intensity):
    buffer = io.BytesIO()
    Image.new(mode, size, intensity).save(buffer, "PNG")
    return buffer.getvalue()


def test_invalid_input_returns_a_problem_with_its_reason(
    served_gallery, admin, terminal, pngs, assert_problem
):
    assert_problem(terminal.post("identify", create_uniform_png("L", (320, 240), 255)), 422, "saturated")
    assert_problem(terminal.post("identify", create_uniform_png("1", (6000, 5000), 1)), 413, "too-large")
    assert_problem(terminal.post("identify", b"text"), 422, "not-an-image")
    assert_problem(terminal.post("identify", image=served_gallery.status().location), 422, "invalid")
    assert_problem(terminal.post("verify", pngs.reference), 422, "invalid")
    assert_problem(terminal.post("verify", pngs.reference, subject="a\nb"), 422, "invalid")
    assert_problem(admin.post("verify", pngs.reference, subject="ana", fmr="nan"), 422, "invalid")
    assert_problem(admin.get("events", kind="x"), 422, "invalid")
    assert_problem(admin.get("events", outcome="matched"), 422, "invalid")
    assert len(admin.get("events", since="0001-01-01", kind="enroll").json()["events"]) == 1
    assert_problem(
        admin.post("enroll", pngs.impostor, subject="ana", finger="left", create_only=True), 409, "exists"
    )


def test_internal_error_reveals_no_details(terminal, pngs, assert_problem, monkeypatch):
    monkeypatch.setattr(AuditLog, "write_transaction", Mock(side_effect=KeyError("secret")))
    response = terminal.post("verify", pngs.genuine, subject="ana")
    assert_problem(response, 500, "failed")
    assert "secret" not in response.text
