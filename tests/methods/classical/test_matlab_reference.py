"""Comparison with the outputs of the original MATLAB code, in `matlab-reference/` under VEINKIT_DATA."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest

from veinkit.matching import miura
from veinkit.methods.classical.line_tracking import track_lines
from veinkit.methods.classical.maximum_curvature import detect_maximum_curvature
from veinkit.methods.classical.wide_line import detect_wide_lines

pytestmark = pytest.mark.skipif("VEINKIT_DATA" not in os.environ, reason="VEINKIT_DATA is not set")


def read_reference_array(name):
    [path] = (Path(os.environ["VEINKIT_DATA"]) / "matlab-reference").glob(f"*/{name}*")
    with h5py.File(path) as file:
        [array] = file.values()
        return array[()]


def compute_dice_coefficient(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def test_maximum_curvature_differs_in_fewer_than_30_pixels():
    image = read_reference_array("image").T
    mask = read_reference_array("mask").T > 0
    veins = detect_maximum_curvature(image, mask, sigma=3)
    assert (veins != read_reference_array("mc_bin").T).sum() < 30


def test_wide_line_detector_is_identical():
    image = read_reference_array("huangwl_input_img")
    mask = read_reference_array("huangwl_input_fvr") > 0
    veins = detect_wide_lines(image, mask, radius=5, threshold=1, max_similar_count=41)
    assert (veins == read_reference_array("huangwl_output")).all()


def test_repeated_line_tracking_overlaps_the_reference_nearly_as_much_as_another_seed():
    image = 255 * read_reference_array("miurarlt_input_img")
    mask = read_reference_array("miurarlt_input_fvr") > 0
    expected_veins = read_reference_array("miurarlt_output")
    veins, reseeded_veins = (
        track_lines(image, mask, track_count=3000, profile_distance=1, profile_width=21, seed=seed)
        for seed in (0, 1)
    )
    assert veins.sum() == pytest.approx(expected_veins.sum(), rel=0.1)
    seed_overlap = compute_dice_coefficient(veins, reseeded_veins)
    assert compute_dice_coefficient(veins, expected_veins > 0) > 0.8 * seed_overlap


def test_miura_matcher_gives_the_reference_similarities():
    patterns = np.stack([read_reference_array(name) > 0 for name in ("0001_2_1", "0001_2_2", "0003_2_1")])
    similarities = miura.compute_similarities(
        patterns[1:], patterns[:1], transverse_margin=18, longitudinal_margin=28
    )
    assert similarities[:, 0] == pytest.approx([0.382689335, 0.172906739], abs=1e-7)
