import numpy as np
import pytest

from veinkit.matching.elastic.config import ElasticMatcherConfig
from veinkit.matching.elastic.path_search import build_search_parameters
from veinkit.matching.elastic.prefilter import TRANSVERSE_STEP_CELLS, compute_prefilter_scores

DEFAULT_CONFIG = ElasticMatcherConfig()


def run_prefilter(probes, references, radius=DEFAULT_CONFIG.prefilter_radius, symmetric_threshold=np.inf):
    overlap_weights = build_search_parameters(DEFAULT_CONFIG).overlap_weights
    return compute_prefilter_scores(probes, references, overlap_weights, radius, symmetric_threshold)


@pytest.mark.parametrize("orientation", [0, 1])
def test_symmetric_prefilter_is_independent_of_order_and_preserves_the_sign_of_the_shift(
    make_random_bits, make_smooth_bits, pack_codes, orientation
):
    bits = make_smooth_bits(0)
    variants = [
        np.roll(bits, 12, 1) ^ (make_random_bits(seed) & make_random_bits(seed + 10)) for seed in range(1, 9)
    ]
    if orientation == 1:
        variants = [np.flip(variant) for variant in variants]
    probes = pack_codes(bits)
    references = pack_codes(*variants)
    forward_scores, forward_shifts = run_prefilter(probes, references)
    swapped_scores, swapped_shifts = run_prefilter(references, probes)
    expected_scores = (forward_scores + swapped_scores.transpose(0, 2, 1)) / 2
    assert (forward_scores != expected_scores).any()

    scores, shifts = run_prefilter(probes, references, symmetric_threshold=0.0)
    np.testing.assert_array_equal(scores, expected_scores)
    np.testing.assert_allclose(shifts[orientation], forward_shifts[orientation], atol=TRANSVERSE_STEP_CELLS)

    scores, shifts = run_prefilter(references, probes, symmetric_threshold=0.0)
    np.testing.assert_array_equal(scores.transpose(0, 2, 1), expected_scores)
    np.testing.assert_allclose(shifts[orientation], swapped_shifts[orientation], atol=TRANSVERSE_STEP_CELLS)


def test_default_radius_covers_the_maximum_transverse_shift(max_roll_codes):
    probes, references = np.split(max_roll_codes, 2)
    scores, shifts = run_prefilter(probes, references)
    small_radius_scores, _ = run_prefilter(probes, references, radius=14)
    assert shifts[0, 0, 0] == DEFAULT_CONFIG.max_transverse_shift
    assert scores.max() > small_radius_scores.max() + 0.1
