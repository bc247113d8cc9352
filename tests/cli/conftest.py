"""Fixtures that run the command line in the test's process."""

import json

import pytest
from PIL import Image
from typer.testing import CliRunner

from veinkit.cli.app import app


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, frames):
    """Change to `tmp_path`, which holds reference.png, genuine.png and impostor.png."""
    monkeypatch.chdir(tmp_path)
    for name, frame in zip(("reference", "genuine", "impostor"), frames, strict=True):
        Image.fromarray(frame).save(f"{name}.png")


@pytest.fixture
def run_command():
    """A function that runs `veinkit *arguments`, and returns Typer's result."""
    return lambda *arguments: CliRunner().invoke(app, [str(argument) for argument in arguments])


@pytest.fixture
def run_json(run_command):
    """A function that runs `veinkit *arguments --json`, asserts its `exit_code` and parses its output."""

    def run_and_parse(*arguments, exit_code=0):
        result = run_command(*arguments, "--json")
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout)

    return run_and_parse


@pytest.fixture
def run_failing(run_json):
    """A function that runs `veinkit *arguments --json`, asserts exit code 2 and returns the error message."""
    return lambda *arguments: run_json(*arguments, exit_code=2)["error"]
