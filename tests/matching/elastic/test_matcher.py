"""Tests of the cascade. `np.flip(bits)` reverses all three axes, which is the 180-degree rotation."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import maximum_filter

from veinkit.matching.elastic.code_layout import CODE_COLUMNS, CODE_ROWS
from veinkit.matching.elastic.config import ElasticMatcherConfig
from veinkit.matching.elastic.matcher import ElasticMatcher

FULL_MASK = np.ones((CODE_ROWS, CODE_COLUMNS), bool)
MAX_LONGITUDINAL_SHIFT = 19
LONGITUDINAL_SHIFT_COUNT = 2 * MAX_LONGITUDINAL_SHIFT + 1


def make_matcher(**settings):
    return ElasticMatcher(ElasticMatcherConfig(**settings))


@pytest.fixture
def compare_bits(pack_codes):
    """A function from two bit arrays with one mask, and matcher settings, to their similarity."""

    def compare_pair(probe_bits, reference_bits, mask=FULL_MASK, **settings):
        probes = pack_codes(probe_bits, masks=[mask])
        references = pack_codes(reference_bits, masks=[mask])
        return make_matcher(**settings).compute_similarities(probes, references)[0, 0]

    return compare_pair


def compute_naive_similarity(probe, reference, config):
    """Define the full comparison in floating point. Codes hold 1 or -1 for each bit, and 0 where invalid."""
    unrotated_similarity = score_naive_path(probe, reference, config)
    rotated_similarity = score_naive_path(probe, np.flip(reference), config)
    similarity = max(unrotated_similarity, rotated_similarity)
    if similarity < config.symmetric_comparison_threshold:
        return similarity
    oriented_probe = np.flip(probe) if rotated_similarity > unrotated_similarity else probe
    return (similarity + score_naive_path(reference, oriented_probe, config)) / 2


def compute_naive_block_scores(fixed, moving, radius, config):
    """Return the block scores as (band, strip, y shift, x shift), and the overlap fraction of each shift."""
    padded = np.pad(fixed, ((0, 0), (radius, radius), (MAX_LONGITUDINAL_SHIFT, MAX_LONGITUDINAL_SHIFT)))
    windows = sliding_window_view(padded, (2 * radius + 1, LONGITUDINAL_SHIFT_COUNT), (1, 2))[:, ::2, ::2]
    samples = moving[:, ::2, ::2]
    sample_agreements = np.einsum("cyx,cyxab->yxab", samples, windows) / 8 / 16
    agreements = sample_agreements.reshape(4, 4, 10, 4, -1, LONGITUDINAL_SHIFT_COUNT).sum((1, 3))
    overlaps = np.einsum("yx,yxab->yxab", abs(samples[0]), abs(windows[0]))

    effective_shift_counts = overlaps.reshape(4, 4, 10, 4, -1).sum((1, 3, 4)) / 16
    variances = (2 * (np.minimum(6.4 * agreements, 0) ** 2).sum((2, 3)) + 60) / (effective_shift_counts + 60)
    weights = np.round(64 * np.clip(variances ** (-config.normalization_exponent / 2), 0.5, 1.5))
    weighted = np.minimum(np.floor(agreements * weights[..., None, None] + 0.5) / 64, 1)
    scores = (1 - config.quadratic_weight) * weighted + config.quadratic_weight * np.maximum(weighted, 0) ** 2
    if config.block_offset_penalty is not None:
        footprint = [[[[0, 1, 0], [1, 0, 1], [0, 1, 0]]]]
        adjacent_scores = maximum_filter(scores, footprint=footprint, mode="constant")
        scores = np.maximum(scores, adjacent_scores - config.block_offset_penalty)
    return scores, overlaps.sum((0, 1)) / 640


def score_naive_path(fixed, moving, config):
    padding = round(12 * max(config.transverse_scales))
    row_count = 2 * config.max_transverse_shift + 1
    block_scores, overlap_fractions = compute_naive_block_scores(
        fixed, moving, config.max_transverse_shift + padding, config
    )
    overlap_fractions = np.maximum(overlap_fractions[padding:-padding], config.min_overlap_fraction)
    best_score = -np.inf
    for scale in config.transverse_scales:
        starts = [padding + round(scale * band_center) for band_center in (-12, -4, 4, 12)]
        bands = [band[:, start : start + row_count] for band, start in zip(block_scores, starts, strict=True)]
        strip_scores = sum(bands) / 40 / overlap_fractions**config.overlap_exponent
        path_scores = strip_scores[0]
        for scores in strip_scores[1:]:
            padded = np.pad(path_scores, 1, constant_values=-np.inf)
            predecessor_scores = [
                padded[y : y + row_count, x : x + LONGITUDINAL_SHIFT_COUNT]
                - abs(y - 1) * config.transverse_step_penalty
                - abs(x - 1) * config.longitudinal_step_penalty
                for y, x in np.ndindex(3, 3)
            ]
            path_scores = scores + np.max(predecessor_scores, axis=0)
        best_score = max(best_score, path_scores.max())
    return best_score


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({}, id="default"),
        pytest.param(
            {
                "transverse_step_penalty": 0,
                "longitudinal_step_penalty": 0.01,
                "min_overlap_fraction": 0.6,
                "transverse_scales": [0.3],
                "symmetric_comparison_threshold": 0.0,
            },
            id="modified",
        ),
        pytest.param(
            {
                "prefilter_radius": 14,
                "symmetric_prefilter_threshold": None,
                "prefilter_score_weight": 0.75,
                "quadratic_weight": 0.0,
                "normalization_exponent": 0.0,
                "block_offset_penalty": None,
                "max_transverse_shift": 15,
            },
            id="legacy-defaults",
        ),
    ],
)
def test_kernel_agrees_with_naive_implementation(make_random_bits, pack_codes, settings):
    matcher = make_matcher(prefilter_threshold=None, longitudinal_scales=[0], **settings)
    bits = make_random_bits(1)
    variants = [bits, np.roll(bits, (15, -19), (1, 2)), np.flip(np.roll(bits, -15, 1)), make_random_bits(2)]
    rng = np.random.default_rng(0)
    masks = [rng.random(FULL_MASK.shape) < valid_fraction for valid_fraction in (1, 0.9, 0.6, 0.2)]
    signed_codes = [(2.0 * variant - 1) * mask for variant, mask in zip(variants, masks, strict=True)]
    expected = [
        [compute_naive_similarity(probe, reference, matcher.config) for reference in signed_codes]
        for probe in signed_codes
    ]
    codes = pack_codes(*variants, masks=masks)
    # The kernel rounds each strip's score down to a multiple of 1 / 4096.
    np.testing.assert_allclose(matcher.compute_similarities(codes, codes), expected, atol=3e-3)


def test_code_matches_itself_and_its_rotation_but_not_its_reflection(make_random_bits, compare_bits):
    bits = make_random_bits(0)
    assert compare_bits(bits, bits) == pytest.approx(1, abs=3e-3)
    assert compare_bits(bits, np.flip(bits)) == pytest.approx(1, abs=3e-3)
    assert compare_bits(bits, bits[:, ::-1]) < 0.08


def test_tilted_code_matches(make_random_bits, compare_bits):
    bits = make_random_bits(0)
    strips = np.split(bits, 10, axis=2)
    tilted = np.concatenate([np.roll(strip, index - 5, 1) for index, strip in enumerate(strips)], axis=2)
    assert compare_bits(bits, tilted) > 0.8


def test_concentrated_agreement_scores_higher_than_equal_scattered_agreement(make_random_bits, compare_bits):
    bits = make_random_bits(0)
    unrelated = make_random_bits(1)
    # Both copy a quarter of the bits.
    concentrated = np.where(np.arange(CODE_ROWS)[:, None] < 8, bits, unrelated)
    scattered = np.where(make_random_bits(2) & make_random_bits(3), bits, unrelated)
    assert compare_bits(bits, concentrated) > 2 * compare_bits(bits, scattered)


def test_code_rolled_by_more_than_half_its_height_matches(make_smooth_bits, compare_bits):
    bits = make_smooth_bits(0)
    rolled = np.concatenate([make_smooth_bits(1)[:, :17], bits[:, :-17]], axis=1)
    assert compare_bits(bits, rolled) > 0.5


def test_uniform_pattern_scores_lower_than_detailed_pattern(make_random_bits, compare_bits):
    bits = make_random_bits(0)
    stripes = np.broadcast_to(np.arange(CODE_ROWS)[:, None] % 8 < 4, bits.shape)
    assert compare_bits(stripes, stripes) < 0.8 * compare_bits(bits, bits)


def test_invalid_cells_do_not_contribute_to_the_similarity(make_random_bits, compare_bits):
    bits = make_random_bits(0)
    mask = np.zeros_like(FULL_MASK)
    assert compare_bits(bits, bits, mask) == 0
    mask[:8, :8] = True
    assert compare_bits(bits, bits, mask) < 0.1


def test_transverse_scales_raise_the_similarity_of_a_taller_code(make_random_bits, compare_bits):
    bits = make_random_bits(0)[:, ::4].repeat(4, axis=1)
    taller = bits[:, (16 + (np.arange(CODE_ROWS) - 15.5) / 1.25).astype(int)]
    assert compare_bits(bits, taller) > compare_bits(bits, taller, transverse_scales=[0]) + 0.15


def test_longitudinal_scales_raise_the_similarity_of_a_longer_code(make_smooth_bits, compare_bits):
    bits = make_smooth_bits(0)
    longer = bits[..., (40 + (np.arange(CODE_COLUMNS) - 39.5) / 1.35).astype(int)]
    assert compare_bits(longer, bits) > compare_bits(longer, bits, longitudinal_scales=[0]) + 0.1


def test_symmetric_comparison_makes_a_match_nearly_independent_of_order(
    make_random_bits, make_smooth_bits, pack_codes
):
    bits = make_smooth_bits(0)
    noisy = np.roll(bits, (5, -7), (1, 2)) ^ (make_random_bits(2) & make_random_bits(3))
    codes = pack_codes(bits, noisy, masks=[make_random_bits(1)[:3].any(axis=0), FULL_MASK])
    symmetric = make_matcher().compute_similarities(codes, codes)
    asymmetric = make_matcher(symmetric_comparison_threshold=2.0).compute_similarities(codes, codes)
    assert symmetric[0, 1] > 0.2
    assert abs(symmetric[0, 1] - symmetric[1, 0]) < 0.005
    assert abs(asymmetric[0, 1] - asymmetric[1, 0]) > 0.01


def test_alignment_returns_the_shift_of_each_block(make_random_bits, pack_codes):
    bits = make_random_bits(0)
    probe, reference = pack_codes(np.roll(bits, (3, -5), (1, 2)), bits)
    assert (make_matcher().align_blocks(probe, reference) == [-5, 3]).all()


def test_alignment_of_a_rotated_code_is_none(make_random_bits, pack_codes):
    bits = make_random_bits(0)
    probe, reference = pack_codes(np.flip(bits), bits)
    assert make_matcher().align_blocks(probe, reference) is None


@pytest.mark.parametrize("is_rotated", [False, True])
def test_cascade_finds_the_same_match_as_an_exhaustive_search(
    make_random_bits, make_smooth_bits, pack_codes, is_rotated
):
    bits = make_smooth_bits(0)
    noise = make_random_bits(1) & make_random_bits(2) & make_random_bits(3)
    shifts = [(0, 0), (14, -18), (-13, 17), (7, 4), (-9, -11)]
    variants = [np.roll(bits, shift, (1, 2)) ^ noise for shift in shifts]
    if is_rotated:
        variants = [np.flip(variant) for variant in variants]
    probes = pack_codes(bits)
    references = pack_codes(*variants)
    # Normalization is disabled, because a block's weight depends on the shifts that are searched.
    cascade_matcher = make_matcher(normalization_exponent=0)
    exhaustive_matcher = make_matcher(normalization_exponent=0, prefilter_threshold=None)
    expected = exhaustive_matcher.compute_similarities(probes, references)
    assert expected.min() > 0.4
    np.testing.assert_array_equal(cascade_matcher.compute_similarities(probes, references), expected)


@pytest.mark.parametrize("search_radius", [2, 3])
def test_band_outside_the_code_at_all_searched_shifts_does_not_change_the_similarity(
    max_roll_codes, search_radius
):
    settings = {"normalization_exponent": 0, "transverse_scales": [0], "block_offset_penalty": None}
    wide_matcher = make_matcher(search_radius=5, **settings)
    narrow_matcher = make_matcher(search_radius=search_radius, **settings)
    expected = wide_matcher.compute_similarities(max_roll_codes, max_roll_codes)
    actual = narrow_matcher.compute_similarities(max_roll_codes, max_roll_codes)
    assert expected.min() > 0.4
    np.testing.assert_array_equal(actual, expected)


def test_prefilter_assigns_low_similarities_to_impostors(make_smooth_bits, pack_codes):
    probes, references = np.split(pack_codes(*map(make_smooth_bits, range(12))), [4])
    similarities = make_matcher().compute_similarities(probes, references)
    exhaustive_similarities = make_matcher(prefilter_threshold=None).compute_similarities(probes, references)
    assert (similarities != exhaustive_similarities).any()
    assert similarities.max() < 0.09


def test_similarity_is_independent_of_the_other_codes_in_the_batch(make_smooth_bits, pack_codes):
    probes, references = np.split(pack_codes(*map(make_smooth_bits, range(12))), [4])
    matcher = make_matcher()
    expected = [
        [matcher.compute_similarities(probe[None], reference[None])[0, 0] for reference in references]
        for probe in probes
    ]
    np.testing.assert_array_equal(matcher.compute_similarities(probes, references), expected)
