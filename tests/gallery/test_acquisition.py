import sqlite3
from contextlib import closing, suppress

import cv2
import numpy as np
import pytest
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from veinkit import EnrollmentRefused, Gallery, GalleryError, UnusableImage
from veinkit.cli.app import app
from veinkit.gallery.decision_context import DecisionContext
from veinkit.gallery.storage import sensor_repository
from veinkit.service.app import create_app
from veinkit.synthesis.dataset import generate_working_sensor, render_session

SUBJECT_COUNT = 40
DOOR = DecisionContext(actor="front-door", door="front-door")


@pytest.fixture(scope="module")
def captures():
    """Two clean captures of each subject."""
    sensor = generate_working_sensor(2)
    return [
        render_session(sensor, seed=1, subject=subject, finger=0, session=1, capture_count=2)
        for subject in range(1, SUBJECT_COUNT + 1)
    ]


def add_smudge(frame):
    """Multiply `frame` by a fixed mottle with an RMS of 5%."""
    noise = np.random.default_rng(1).normal(size=frame.shape)
    mottle = cv2.GaussianBlur(noise, (0, 0), 5 * max(frame.shape) / 320)
    return np.clip(frame * (1 + 0.05 * mottle / mottle.std()), 0, 255).round().astype(np.uint8)


def present_smudged_fingers(gallery, captures, context=DOOR):
    for frame, _ in captures[-12:]:
        with suppress(UnusableImage):
            assert not gallery.policy.decide_access(add_smudge(frame), context)


def list_states(gallery):
    with gallery.store.read_transaction() as repository:
        return list(repository.sensors.iter_states())


def test_smudge_is_detected_and_removed_and_its_cleaning_is_noticed(location, captures):
    with Gallery.open(location, create=True) as gallery:
        for index in range(20):
            gallery.enroll(f"s{index}", captures[index][0])
        for index in range(20, 23):
            gallery.enroll(f"s{index}", add_smudge(captures[index][0]))
        for impostor_frame, _ in captures[23:]:
            assert not gallery.identify(add_smudge(impostor_frame))

        [event] = gallery.events(kind="sensor")
        assert (event.outcome, gallery.status().dirty_sensors) == ("dirty", ("local",))
        assert event.detail.endswith("21, 22, 23")
        names = [gallery.identify(add_smudge(probe)).subject for _, probe in captures[:20]]
        assert sum(name == f"s{index}" for index, name in enumerate(names)) >= 19

        names = [gallery.identify(probe).subject for _, probe in captures[:10]]
        assert names == [f"s{index}" for index in range(10)]
        assert [event.outcome for event in gallery.events(kind="sensor")] == ["dirty", "clean"]
        assert gallery.status().dirty_sensors == ()


def test_clean_sensor_is_not_reported(empty_gallery, captures):
    for index, (reference, probe) in enumerate(captures):
        if index % 2:
            empty_gallery.enroll(f"s{index}", reference)
        empty_gallery.identify(probe)
    assert empty_gallery.events(kind="sensor") == []


@pytest.mark.parametrize("is_enrolled", [True, False])
def test_repeated_finger_is_not_reported(empty_gallery, is_enrolled):
    sensor = generate_working_sensor(2)
    frames = render_session(sensor, seed=1, subject=1, finger=0, session=1, capture_count=20)
    if is_enrolled:
        empty_gallery.enroll("ana", frames[:3])
    for frame in [*frames, *[frames[0]] * 10]:
        assert bool(empty_gallery.identify(frame)) is is_enrolled
    assert empty_gallery.events(kind="sensor") == []


def test_dirty_door_is_named_by_status_metrics_and_responses(empty_gallery, captures):
    admin_key = empty_gallery.api_keys.add("operator", "admin")
    door_key = empty_gallery.api_keys.add("front-door", "terminal")
    present_smudged_fingers(empty_gallery, captures)
    [event] = empty_gallery.events(kind="sensor")
    assert event.detail == "front-door"
    result = CliRunner().invoke(app, ["status", "--gallery", empty_gallery.status().location])
    assert "clean the glass of: front-door" in result.stdout

    files = {"image": cv2.imencode(".png", add_smudge(captures[0][0]))[1].tobytes()}
    with TestClient(create_app(empty_gallery), headers={"Authorization": f"Bearer {admin_key}"}) as client:
        assert "sensor_dirty" not in client.post("/v1/identify", files=files).json()
        response = client.post("/v1/identify", files=files, headers={"Authorization": f"Bearer {door_key}"})
        assert response.json() == {"subject": None, "sensor_dirty": True}
        assert 'veinkit_sensor_dirty{sensor="front-door"} 1.0' in client.get("/metrics").text
        empty_gallery.api_keys.revoke("front-door")
        assert "front-door" not in client.get("/metrics").text
    assert [state.name for state in list_states(empty_gallery)] == ["operator"]


def test_state_survives_rekey_and_backup(location, captures, tmp_path):
    with Gallery.open(location, create=True, method="40859d8736df2ca4842f27df16f27c75") as gallery:
        present_smudged_fingers(gallery, captures)
        gallery.rekey()
        gallery.backup(tmp_path / "backup")
        assert gallery.status().dirty_sensors == ("front-door",)
    with Gallery.restore(tmp_path / "backup", tmp_path / "restored") as restored:
        assert restored.policy.decide_access(add_smudge(captures[0][0]), DOOR).is_sensor_dirty


def test_erasing_a_subject_drops_the_states_with_its_samples(empty_gallery, captures):
    empty_gallery.enroll("ana", captures[0][0])
    empty_gallery.policy.decide_access(captures[0][1], DOOR)
    empty_gallery.policy.decide_access(captures[1][0], DecisionContext(actor="back-door"))
    empty_gallery.delete("ana")
    assert [state.name for state in list_states(empty_gallery)] == ["back-door"]


def test_rejected_enrollment_updates_the_state_and_a_template_does_not(empty_gallery, captures):
    empty_gallery.enroll("ana", empty_gallery.recognizer.extract(captures[0][0]))
    assert list_states(empty_gallery) == []
    with pytest.raises(EnrollmentRefused):
        empty_gallery.enroll("bo", captures[0][1])
    [state] = list_states(empty_gallery)
    assert state.pattern.subject_ids == (0,)


def test_states_are_separated_by_frame_size_and_bounded(empty_gallery, captures, monkeypatch):
    frame = captures[0][0]
    for margin in range(1, 7):
        empty_gallery.identify(frame[:-margin])
    expected_sizes = [f"{frame.shape[1]}x{frame.shape[0] - margin}" for margin in range(3, 7)]
    assert [state.frame_size for state in list_states(empty_gallery)] == expected_sizes
    monkeypatch.setattr(sensor_repository, "MAX_SENSOR_STATES", 2)
    empty_gallery.policy.decide_access(frame, DOOR)
    assert [state.name for state in list_states(empty_gallery)] == ["", "front-door"]


def test_state_is_encrypted_and_bound_to_its_sensor(empty_gallery, captures):
    empty_gallery.identify(captures[0][0])
    empty_gallery.policy.decide_access(captures[1][0], DOOR)
    with closing(sqlite3.connect(empty_gallery.status().location)) as connection, connection:
        [(ciphertext,)] = connection.execute("SELECT sealed FROM veinkit_sensors WHERE revision = 2")
        connection.execute("UPDATE veinkit_sensors SET sealed = ?", [ciphertext])
    assert b"mean_response" not in ciphertext
    with pytest.raises(GalleryError, match="damaged"):
        empty_gallery.identify(captures[2][0])
