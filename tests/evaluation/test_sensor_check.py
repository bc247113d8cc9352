import cv2
import numpy as np
from PIL import Image
from typer.testing import CliRunner

from veinkit.cli.app import app
from veinkit.datasets import read_dataset
from veinkit.evaluation.sensor_check import has_fixed_pattern


def test_smudge_in_one_session_is_reported(recognizer, mutable_dataset, tmp_path):
    dataset = read_dataset(mutable_dataset)
    assert not has_fixed_pattern(recognizer, dataset)
    for capture in dataset.captures:
        if capture.session == "2":
            frame = np.asarray(Image.open(capture.path))
            mottle = cv2.GaussianBlur(np.random.default_rng(0).normal(size=frame.shape), (0, 0), 4)
            smudged = np.clip(frame * (1 + 0.08 * mottle / mottle.std()), 0, 255)
            Image.fromarray(smudged.astype(np.uint8)).save(capture.path)

    for command in ("evaluate", "calibrate"):
        result = CliRunner().invoke(app, [command, str(mutable_dataset), "--out", str(tmp_path / command)])
        assert "share a fixed pattern" in result.stderr
    assert "share a fixed pattern" in (tmp_path / "evaluate/report.html").read_text(encoding="utf-8")
    assert '"fixed_pattern": true' in (tmp_path / "evaluate/metrics.json").read_text(encoding="utf-8")
