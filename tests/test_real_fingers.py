"""Accuracy on real fingers. Skipped unless VEINKIT_DATA names the directory of the datasets."""

import os
from pathlib import Path

import pytest

from veinkit.datasets import read_dataset
from veinkit.evaluation.evaluating import evaluate

pytestmark = pytest.mark.skipif("VEINKIT_DATA" not in os.environ, reason="VEINKIT_DATA is not set")


@pytest.mark.parametrize(
    ("dataset_name", "options", "max_eer"),
    [
        ("sdumla", {}, 0.006),
        ("fv-usm", {"protocol": "cross-session"}, 0.006),
        ("fv-usm-recropped", {"protocol": "cross-session", "enroll": 6}, 0.015),
    ],
)
def test_error_rates_on_even_subjects_meet_their_targets(recognizer, dataset_name, options, max_eer):
    dataset = read_dataset(Path(os.environ["VEINKIT_DATA"]) / dataset_name).select("even")
    metrics = evaluate(dataset, {"default": recognizer}, **options).results["default"].metrics
    assert metrics.eer.value <= max_eer
    assert metrics.fmr_at_threshold.value <= 1e-4
    assert metrics.failure_to_acquire.value <= 0.005
