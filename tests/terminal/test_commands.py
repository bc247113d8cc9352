"""The terminal from end to end, through the commands that read a camera."""

import json
import subprocess
import sys
from dataclasses import replace

import cv2
import pytest
from typer.testing import CliRunner

from veinkit import Gallery
from veinkit.cli.app import app
from veinkit.datasets import read_dataset
from veinkit.gallery.decision_context import DecisionContext
from veinkit.synthesis.dataset import render_session
from veinkit.terminal.camera import read_frames
from veinkit.terminal.client import ServiceClient

ENROLLED_NAMES = {1: "subject-1", 2: "subject-2", 3: "subject-3"}
PRESENTED_SUBJECT_IDS = [1, 7, 2, 2, 8, 3, 9, 1, 7, 3]
EXPECTED_SUBJECTS = [ENROLLED_NAMES.get(subject_id) for subject_id in PRESENTED_SUBJECT_IDS]


@pytest.fixture(scope="module")
def video_frames(render_presentations):
    return render_presentations(PRESENTED_SUBJECT_IDS)


@pytest.fixture
def gallery(sensor):
    with Gallery.open(create=True) as gallery:
        for subject_id, name in ENROLLED_NAMES.items():
            frames = render_session(sensor, seed=1, subject=subject_id, finger=0, session=1, capture_count=3)
            gallery.enroll(name, frames)
        yield gallery


def encode_mjpeg(frames):
    return b"".join(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, 92])[1] for frame in frames)


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_watch_identifies_each_piped_presentation_and_runs_the_program_without_keys(
    video_frames, gallery, tmp_path, monkeypatch
):
    program_path = tmp_path / "open door"
    log_path = tmp_path / "program.log"
    program_path.write_text(
        f'#!/bin/sh\necho "$VEINKIT_SUBJECT$VEINKIT_API_KEY" | tee -a "{log_path}"; exit 1\n'
    )
    program_path.chmod(0o700)
    monkeypatch.setenv("VEINKIT_API_KEY", "secret")
    command = [sys.executable, "-m", "veinkit", "watch", "--camera", "-", "--on-match", program_path]
    process = subprocess.run(command, input=encode_mjpeg(video_frames), capture_output=True, check=True)
    results = parse_json_lines(process.stdout)
    assert [result["subject"] for result in results] == EXPECTED_SUBJECTS
    assert all(list(result) == ["time", "match", "subject"] for result in results)
    assert [event.subject for event in gallery.events(kind="identify")] == EXPECTED_SUBJECTS
    assert log_path.read_text().split() == [name for name in EXPECTED_SUBJECTS if name]


def test_watch_uses_a_server_and_rejects_presentations_while_it_is_down(
    video_frames, gallery, write_video, start_server, monkeypatch
):
    monkeypatch.setenv("VEINKIT_API_KEY", gallery.api_keys.add("door", "terminal"))
    monkeypatch.setattr("veinkit.terminal.client.REQUEST_TIMEOUT_SECONDS", 120)
    server_process, server_info = start_server("serve", "--port", 0)
    url = server_info["url"]
    output = run_command("watch", "--camera", write_video(video_frames, "ten.mkv"), "--server", url).stdout
    assert [result["subject"] for result in parse_json_lines(output)] == EXPECTED_SUBJECTS
    assert [event.actor for event in gallery.events(kind="identify")] == ["door"] * 10

    client = ServiceClient(url)
    server_process.terminate()
    server_process.wait()
    output = run_command(
        "watch", "--camera", write_video(video_frames[:34], "two.mkv"), "--server", url
    ).stdout
    results = parse_json_lines(output)
    assert [result["match"] for result in results] == [False, False]
    assert all("cannot be reached" in result["error"] for result in results)

    start_server("serve", "--port", url.split(":")[-1])
    resting_frame = video_frames[8]
    assert client.identify_frame(resting_frame) == "subject-1"


def test_enroll_verify_and_identify_acquire_captures_from_a_camera(
    render_presentations, write_video, tmp_path
):
    camera_option = ("--camera", write_video(render_presentations([1, 1, 1]), "three.mkv"))
    incomplete_result = run_command("enroll", "ana", *camera_option, "--captures", 4)
    assert incomplete_result.exit_code == 2
    assert "after 3 of 4" in incomplete_result.stderr
    enroll_result = run_command("enroll", "ana", *camera_option)
    assert enroll_result.stdout == "Enrolled ana: main (3)\n"
    assert "Lift the finger" in enroll_result.stderr
    assert run_command("verify", "ana", *camera_option).exit_code == 0
    assert run_command("verify", "ana", *camera_option, "--fingers", 2).exit_code == 1
    assert run_command("identify", *camera_option).stdout == "ana\n"
    assert (
        "cannot be opened as a camera" in run_command("identify", "--camera", tmp_path / "missing.mkv").stderr
    )


def test_capture_builds_a_dataset_and_rejects_an_unrelated_directory(
    render_presentations, write_video, tmp_path
):
    camera_option = ("--camera", write_video(render_presentations([1, 1, 1]), "three.mkv"))
    dataset_directory = tmp_path / "dataset"
    for name in ("=ana", "../bo"):
        result = run_command("capture", dataset_directory, *camera_option, "--subject", name, "--captures", 2)
        assert result.exit_code == 0, result.output
    subjects = [capture.subject for capture in read_dataset(dataset_directory).captures]
    assert subjects == ["=ana", "=ana", "../bo", "../bo"]
    result = run_command("capture", tmp_path, *camera_option, "--subject", "cy")
    assert result.exit_code == 2
    assert "is not a capture directory" in result.stderr


def test_watch_imports_no_plotting_or_statistics_library(video_frames, gallery):
    program = (
        "import sys; sys.modules.update(matplotlib=None, scipy=None, sklearn=None); "
        "import veinkit.terminal.client; from veinkit.cli.main import main; main()"
    )
    command = [sys.executable, "-c", program, "watch", "--camera", "-"]
    process = subprocess.run(command, input=encode_mjpeg(video_frames[:16]), capture_output=True)
    assert process.returncode == 0, process.stderr
    assert [result["subject"] for result in parse_json_lines(process.stdout)] == ["subject-1"]


@pytest.mark.parametrize("use_server", [False, True])
def test_watch_reports_a_dirty_sensor_once(
    render_presentations, write_video, start_server, monkeypatch, use_server
):
    video_path = write_video(render_presentations([1, 2]), "two.mkv")
    frames = list(read_frames(video_path))
    with Gallery.open(create=True) as gallery:
        monkeypatch.setenv("VEINKIT_API_KEY", gallery.api_keys.add("door", "terminal"))
        gallery.policy.decide_access(frames[-4], DecisionContext(door="door" if use_server else None))
        with gallery.store.write_transaction() as repository:
            [state] = repository.sensors.iter_states()
            pattern = replace(state.pattern, is_detected=True, strengths=(1.0,) * 8)
            repository.sensors.write_state(replace(state, pattern=pattern))
    options = ["--server", start_server("serve", "--port", 0, "--workers", 1)[1]["url"]] if use_server else []
    result = run_command("watch", "--camera", video_path, *options)
    assert len(parse_json_lines(result.stdout)) == 2
    assert result.stderr.count("needs cleaning") == 1
