"""A small seeded run of `benchmarks/kills.py`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT_PATH = Path(__file__).parents[2] / "benchmarks/kills.py"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the script forks")
def test_killed_migration_upgrade_restore_and_rekey_lose_nothing(location):
    options = ["--postgresql", location] if location.startswith("postgresql") else []
    command = [sys.executable, SCRIPT_PATH, "--kills", "8", "--seed", "1", *options]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert output.count("nothing lost in 2 kills") == 4
