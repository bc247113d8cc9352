import shutil

import numpy as np
import pytest

from veinkit import DatasetError
from veinkit.evaluation.evaluating import Evaluation, MethodResult


@pytest.mark.parametrize(
    ("options", "genuine_pair_count", "impostor_pair_count", "threshold"),
    [
        ({}, 24 * 6, 96 * 92 // 2, 40),
        ({"protocol": "cross-session"}, 48 * 2, 48 * 46, 40),
        ({"protocol": "cross-session", "enroll": 2}, 48, 48 * 23, 43.01),
    ],
)
def test_a_protocol_compares_the_expected_pairs(
    evaluate_default, synthetic_dataset, options, genuine_pair_count, impostor_pair_count, threshold
):
    metrics = evaluate_default(synthetic_dataset, **options).metrics
    assert metrics.genuine_pair_count == genuine_pair_count
    assert metrics.impostor_pair_count == impostor_pair_count
    assert metrics.threshold == pytest.approx(threshold, abs=0.01)
    assert metrics.eer.value < 0.02
    assert metrics.rank_1.value > 0.97


def test_a_failure_to_acquire_counts_only_in_genuine_pairs(evaluate_default, mutable_dataset):
    (mutable_dataset / "001/right-index/1-01.png").write_bytes(b"")
    (mutable_dataset / "002/left-index/2-02.png").unlink()
    result = evaluate_default(mutable_dataset)
    assert result.metrics.genuine_pair_count == 144
    assert result.metrics.impostor_pair_count == 96 * 92 // 2 - 2 * 92 + 1
    assert result.metrics.failure_to_acquire.value == 2 / 96
    assert result.metrics.eer.value >= 6 / 144 - 1e-9
    assert [failure["reason"] for failure in result.to_dict()["failures"]] == ["empty", "missing"]


def test_a_reference_fails_only_if_all_its_captures_fail(evaluate_default, mutable_dataset):
    for name in ("001/right-index/1-01.png", "002/left-index/1-01.png", "002/left-index/1-02.png"):
        (mutable_dataset / name).unlink()
    result = evaluate_default(mutable_dataset, protocol="cross-session", enroll=2)
    assert np.isneginf(result.comparisons.genuine_pairs.scores).sum() == 2
    assert result.metrics.impostor_pair_count == 48 * 23 - 46


def test_identical_files_form_no_genuine_pair_and_are_reported(evaluate_default, recognizer, mutable_dataset):
    original_name = "001/right-index/1-01.png"
    copy_name = "001/right-index/2-01.png"
    shutil.copy(mutable_dataset / original_name, mutable_dataset / copy_name)
    result = evaluate_default(mutable_dataset)
    assert result.metrics.genuine_pair_count == 143
    assert result.to_dict()["identical_captures"] == [[original_name, copy_name]]
    assert evaluate_default(mutable_dataset, protocol="cross-session").metrics.genuine_pair_count == 95

    # In a reference of two captures, only the capture that differs from the probe is compared.
    fused_result = evaluate_default(mutable_dataset, protocol="cross-session", enroll=2)
    probe = recognizer.extract(mutable_dataset / copy_name)
    distinct_reference = recognizer.extract(mutable_dataset / "001/right-index/1-02.png")
    assert fused_result.comparisons.scores[0, 0] == recognizer.compare(probe, distinct_reference).score


def test_a_dataset_of_unusable_images_is_rejected_with_the_cause(evaluate_default, mutable_dataset):
    for path in mutable_dataset.rglob("*.png"):
        path.write_bytes(b"")
    with pytest.raises(DatasetError, match=r"96 images were unusable.*empty"):
        evaluate_default(mutable_dataset)


def test_a_paired_interval_detects_a_difference_within_the_separate_intervals(make_search_comparisons):
    """The subjects differ far more than the methods. The second method is slightly worse on all of them."""
    rng = np.random.default_rng(0)
    probe_subjects = np.repeat(np.arange(30), 20)
    is_genuine = probe_subjects[:, None] == np.arange(30)
    first_scores = rng.normal(np.where(is_genuine, rng.uniform(0, 5, 30), 0))
    second_scores = np.where(is_genuine, first_scores - 0.2, first_scores)
    results = {
        name: MethodResult.from_comparisons(None, make_search_comparisons(range(30), probe_subjects, scores))
        for name, scores in (("first", first_scores), ("second", second_scores))
    }
    first_eer, second_eer = (result.metrics.eer for result in results.values())
    evaluation = Evaluation(results["first"].comparisons.plan, results)
    difference = evaluation.compute_differences()["first", "second"]["EER"]
    assert first_eer.interval[1] > second_eer.value
    assert difference.value == first_eer.value - second_eer.value
    assert difference.interval[0] < difference.value < difference.interval[1] < 0
