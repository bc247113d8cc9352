from dataclasses import replace

import numpy as np
import pytest

from veinkit.gallery.threshold_adjustment import IMPOSTOR_SAMPLE_SIZE, ThresholdAdjustment


def simulate_enrollments(seed, offset=0.0, scale=1.0, duplicate_fraction=0.0):
    """Return the adjustment after 300 enrollments with impostor scores of `offset + scale * calibrated`."""
    rng = np.random.default_rng(seed)
    adjustment = ThresholdAdjustment()
    thresholds = []
    for enrolled_count in range(1, 300):
        scores = offset + scale * -10 * np.log10(rng.random(min(enrolled_count, IMPOSTOR_SAMPLE_SIZE)))
        if rng.random() < duplicate_fraction:
            scores[0] = rng.uniform(55, 250)
        if not adjustment.is_suspected_duplicate(scores):
            adjustment = adjustment.with_impostor_scores(scores)
        thresholds.append(adjustment.adjust_threshold(40))
    assert thresholds == sorted(thresholds)
    return adjustment


@pytest.mark.parametrize("seed", range(10))
def test_calibrated_sensor_is_not_adjusted_despite_duplicates(seed):
    assert simulate_enrollments(seed, duplicate_fraction=0.1).adjust_threshold(70) == 70


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("offset", "scale"), [(8, 1), (25, 1), (0, 1.5), (10, 1.8)])
def test_miscalibrated_sensor_gets_approximately_the_required_threshold(seed, offset, scale):
    adjustment = simulate_enrollments(seed, offset, scale)
    for threshold in (40, 60):
        effective_threshold = (adjustment.adjust_threshold(threshold) - offset) / scale
        assert 0.9 * threshold < effective_threshold < 1.3 * threshold


def test_gallery_raises_its_threshold_automatically_and_resets_it_on_request(empty_gallery, make_template):
    # The prefilter would split these random-bit impostors into two groups, unlike those of real fingers.
    bundle = empty_gallery.recognizer.bundle
    empty_gallery.recalibrate(replace(bundle, matching={**bundle.matching, "least_likeness": None}))

    def make_correlated_template(finger, capture=0):
        return make_template(finger, capture, shared_fraction=0.39)

    for finger in range(20):
        empty_gallery.enroll(f"s{finger}", [make_correlated_template(finger)], check_duplicates=False)
    assert empty_gallery.events(kind="threshold", outcome="tightened")
    impostor_decisions = [
        empty_gallery.verify("s0", make_correlated_template(finger)) for finger in range(100, 150)
    ]
    assert max(decision.score for decision in impostor_decisions) > 40
    assert not any(impostor_decisions)
    assert empty_gallery.verify("s0", make_correlated_template(0, 1))
    empty_gallery.recalibrate()
    assert empty_gallery.status().threshold == pytest.approx(40)


def test_one_finger_under_many_names_does_not_raise_the_threshold(empty_gallery, make_template):
    for capture in range(20):
        empty_gallery.enroll(f"s{capture}", [make_template(1, capture)], check_duplicates=False)
    assert empty_gallery.status().threshold == pytest.approx(40)
    assert len(empty_gallery.events(kind="duplicate")) == 19
