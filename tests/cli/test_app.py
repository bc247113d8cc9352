"""Error reporting, help and start-up, which all commands have in common."""

import subprocess
import sys

from PIL import Image

import veinkit
from veinkit.cli.app import API_KEY_COMMANDS, COMMANDS


def test_unusable_image_exits_with_2_and_names_the_file_and_the_cause(run_json):
    Image.new("L", (320, 240), 255).save("[white].png")
    command = [sys.executable, "-m", "veinkit", "compare", "reference.png", "[white].png"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (2, "")
    assert process.stderr.startswith("error: [white].png: the image is saturated")
    assert run_json("compare", "missing.png", "reference.png", exit_code=2)["reason"] == "missing"


def test_internal_error_does_not_exit_like_a_non_match(run_failing, monkeypatch):
    monkeypatch.setattr(veinkit.Recognizer, "compare", lambda *_, **__: 1 / 0)
    assert "ZeroDivisionError" in run_failing("compare", "reference.png", "genuine.png")


def test_help_does_not_import_numpy():
    program = "import sys; sys.modules['numpy'] = None; from veinkit.cli.main import main; main()"
    process = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert "Finger-vein recognition" in process.stdout


def test_each_command_has_help_without_docstring_sections(run_command):
    command_paths = [[name] for name in COMMANDS] + [["keys", name] for name in API_KEY_COMMANDS]
    for command_path in command_paths:
        result = run_command(*command_path, "--help")
        assert result.exit_code == 0, result.output
        assert not any(section in result.stdout for section in ("Args:", "Returns:", "Raises:"))
