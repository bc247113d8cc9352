"""SIGINT, sent to a real process after its work has started."""

import os
import signal
import subprocess
import sys

import pytest

import veinkit
from veinkit.core.atomic_io import defer_interrupts

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")


def interrupt_command(progress_marker, *arguments):
    """Send SIGINT to `veinkit *arguments` after it prints `progress_marker`, and assert a clean exit."""
    with subprocess.Popen(
        [sys.executable, "-m", "veinkit", *map(str, arguments)],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert any(progress_marker in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        remaining_stderr = process.stderr.read()
    assert process.returncode == 130, remaining_stderr
    assert "Traceback" not in remaining_stderr


@pytest.mark.parametrize(
    ("progress_marker", "command_line"),
    [
        ("Generating", "synth out --subjects 50"),
        ("Extracting", "evaluate DATASET --out out --no-cache"),
        ("Extracting", "calibrate DATASET --out out"),
        (" of 600", "explain reference.png genuine.png --out out.png"),
    ],
)
def test_interrupted_command_leaves_no_files(synthetic_dataset, tmp_path, progress_marker, command_line):
    initial_paths = set(tmp_path.iterdir())
    arguments = [synthetic_dataset if word == "DATASET" else word for word in command_line.split()]
    interrupt_command(progress_marker, *arguments)
    assert set(tmp_path.iterdir()) == initial_paths


def test_interrupted_import_keeps_complete_fingers_and_resumes(synthetic_dataset, run_json):
    arguments = ("import", synthetic_dataset, "--gallery", "gallery.db")
    interrupt_command("Enrolling", *arguments)
    with veinkit.Gallery.open("gallery.db") as gallery:
        status = gallery.status()
    assert 0 < status.fingers < 24
    assert status.captures == 4 * status.fingers
    assert run_json(*arguments)["enrolled"] == 24 - status.fingers


def test_deferred_interrupt_is_raised_after_the_block_completes():
    has_completed = False
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), defer_interrupts():
            os.kill(os.getpid(), signal.SIGINT)
            has_completed = True
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert has_completed
