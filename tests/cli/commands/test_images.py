"""The commands `compare`, `inspect` and `explain`."""

import numpy as np
import pytest
from PIL import Image


def test_compare_exit_code_follows_the_decision(run_json):
    assert run_json("compare", "reference.png", "genuine.png")["match"] is True
    assert run_json("compare", "reference.png", "impostor.png", exit_code=1)["match"] is False
    strict_decision = run_json("compare", "reference.png", "genuine.png", "--fmr", "1e-90", exit_code=1)
    assert strict_decision["threshold"] == pytest.approx(900)


def test_inspect_overwrites_its_own_output_but_never_a_capture(run_json, run_failing, tmp_path):
    for image_name in ("reference.png", "genuine.png"):
        assert run_json("inspect", image_name, "--out", "output/steps.png")["picture"] == "output/steps.png"
    with Image.open("output/steps.png") as visualization:
        assert visualization.width > 4 * visualization.height
    original_bytes = (tmp_path / "genuine.png").read_bytes()
    assert "not written by veinkit" in run_failing("inspect", "reference.png", "--out", "genuine.png")
    assert (tmp_path / "genuine.png").read_bytes() == original_bytes


def test_explain_draws_a_heatmap_for_both_images_of_a_pair(run_json, run_failing):
    assert list(run_json("explain", "reference.png", "genuine.png", "--samples", 100)["maps"]) == ["A", "B"]
    assert "two images" in run_failing("explain", "reference.png")


def test_explain_draws_the_prediction_of_a_classifier_in_color(
    run_json, cbam_bundle, small_dataset, tmp_path
):
    cbam_bundle.write(tmp_path / "bundle")
    image_path = small_dataset / "003/right-index/1-01.png"
    assert (
        run_json("explain", image_path, "--method", "bundle", "--samples", 100)["finger"] == "003/right-index"
    )
    with Image.open("explain.png") as visualization:
        assert np.asarray(visualization).std(axis=2).max() > 30
