"""The second step of the full comparison: the search for the alignment path with the maximum score.

The search is dynamic programming over the strips, as in the Viterbi algorithm. The best score of a path that
ends with a strip at some shift is the strip's score at that shift, plus the best score of a path that ends
with the previous strip at the same or an adjacent shift, minus the penalty for that step.

It is repeated for each scale hypothesis, which is a pair of a transverse and a longitudinal scale. A
hypothesis only adds a constant offset to each block's shift, so all hypotheses read the same block scores.
"""

from typing import NamedTuple

import numpy as np

from veinkit.core.jit import kernel
from veinkit.matching.elastic.block_scores import (
    BAND_COUNT,
    BLOCK_SIZE_CELLS,
    LOOP_LENGTH_MULTIPLE,
    MAX_BLOCK_SCORE,
    MAX_LONGITUDINAL_SHIFT_CELLS,
    SAMPLES_PER_BLOCK,
    SCORE_PADDING,
    SHIFT_STRIDE,
    STRIP_COUNT,
    BlockScoreParameters,
    compute_block_scores,
)
from veinkit.matching.elastic.code_layout import CODE_COLUMNS, CODE_ROWS
from veinkit.matching.elastic.config import ElasticMatcherConfig

SIMILARITY_SCALE = 2**12  # A similarity of 1 in the 16-bit path scores.
INVALID_SCORE = -(2**14)  # Below every valid path score, and far enough from the int16 limit to add to.
OVERLAP_WEIGHT_BITS = 16  # The fractional bits of an overlap weight.
PROHIBITIVE_OFFSET_PENALTY = 2  # In maximum block scores. No offset can recover it.
# In cells, relative to the center of the code.
STRIP_CENTERS = BLOCK_SIZE_CELLS * (np.arange(STRIP_COUNT) + 0.5) - CODE_COLUMNS / 2
BAND_CENTERS = BLOCK_SIZE_CELLS * (np.arange(BAND_COUNT) + 0.5) - CODE_ROWS / 2


class PathSearchParameters(NamedTuple):
    """The settings of the full comparison in the kernels' units. Penalties use `SIMILARITY_SCALE`."""

    # (hypothesis count, STRIP_COUNT, BAND_COUNT): added to a strip's shift to index each block's scores.
    block_offsets: np.ndarray
    hypothesis_penalties: np.ndarray
    shift_padding: int  # The additional shifts at which blocks are scored, for the transverse scales.
    overlap_weights: np.ndarray  # Indexed by the number of samples that are valid in both codes.
    block_score_parameters: BlockScoreParameters
    transverse_step_penalty: np.int16
    longitudinal_step_penalty: np.int16


class PathSearchWorkspace(NamedTuple):
    """Arrays that consecutive searches reuse. The last axis of each is the flat shift index."""

    block_scores: np.ndarray
    overlap_counts: np.ndarray
    shift_weights: np.ndarray  # The overlap weight of each shift.
    # Element [n, shift + 1] is the best score of the first n strips. Each row has one invalid element of
    # padding at each end.
    path_scores: np.ndarray
    stepped_scores: np.ndarray  # A row of path scores after the longitudinal step, padded by SHIFT_STRIDE.
    upper_bounds: np.ndarray  # INVALID_SCORE for separators and padding, so that no path passes through them.


def build_search_parameters(config: ElasticMatcherConfig) -> PathSearchParameters:
    """Return the settings of `config` for the full comparison, as offset tables and fixed-point numbers."""
    band_shifts = np.outer(config.transverse_scales, BAND_CENTERS).round().astype(int)
    strip_shifts = np.outer(config.longitudinal_scales, STRIP_CENTERS).round().astype(int)
    max_band_shift = int(band_shifts.max())
    # These broadcast to (transverse scale, longitudinal scale, strip, band).
    band_offsets = SHIFT_STRIDE * (band_shifts + max_band_shift)[:, None, None]
    block_offsets = SCORE_PADDING + band_offsets + strip_shifts[..., None]
    scale_penalties = np.where(strip_shifts.any(axis=1), config.longitudinal_scale_penalty, 0)

    # With full overlap, the weight maps the maximum score of all blocks to SIMILARITY_SCALE.
    block_count = STRIP_COUNT * BAND_COUNT
    full_overlap_weight = 2**OVERLAP_WEIGHT_BITS * SIMILARITY_SCALE / (block_count * MAX_BLOCK_SCORE)
    overlap_fractions = np.linspace(0, 1, block_count * SAMPLES_PER_BLOCK + 1)
    overlap_fractions = np.maximum(overlap_fractions, config.min_overlap_fraction)
    overlap_weights = full_overlap_weight * overlap_fractions**-config.overlap_exponent

    block_offset_penalty = config.block_offset_penalty
    if block_offset_penalty is None:
        block_offset_penalty = PROHIBITIVE_OFFSET_PENALTY
    return PathSearchParameters(
        block_offsets=block_offsets.reshape(-1, STRIP_COUNT, BAND_COUNT),
        hypothesis_penalties=np.tile(scale_penalties * SIMILARITY_SCALE, len(band_shifts)).astype(np.int16),
        shift_padding=2 * SHIFT_STRIDE * max_band_shift,
        overlap_weights=overlap_weights.round().astype(np.int16),
        block_score_parameters=BlockScoreParameters(
            normalization_exponent=config.normalization_exponent,
            quadratic_weight=np.int16(round(16 * config.quadratic_weight)),
            block_offset_penalty=np.int16(block_offset_penalty * MAX_BLOCK_SCORE),
        ),
        transverse_step_penalty=np.int16(config.transverse_step_penalty * SIMILARITY_SCALE),
        longitudinal_step_penalty=np.int16(config.longitudinal_step_penalty * SIMILARITY_SCALE),
    )


@kernel
def allocate_workspace(radius: int, shift_padding: int) -> PathSearchWorkspace:
    """Return the arrays for searches with a transverse `radius` in cells and the given `shift_padding`."""
    shift_count = (2 * radius + 1) * SHIFT_STRIDE
    padded_shift_count = -(-shift_count // LOOP_LENGTH_MULTIPLE) * LOOP_LENGTH_MULTIPLE
    upper_bounds = np.full(padded_shift_count, INVALID_SCORE, np.int16)
    for shift in range(shift_count):
        is_separator = shift % SHIFT_STRIDE == SHIFT_STRIDE - 1
        upper_bounds[shift] = INVALID_SCORE if is_separator else -INVALID_SCORE
    path_scores = np.full((STRIP_COUNT + 1, padded_shift_count + 2), INVALID_SCORE, np.int16)
    for shift in range(shift_count):
        path_scores[0, shift + 1] = min(upper_bounds[shift], 0)  # A path can start at every valid shift.
    block_score_count = padded_shift_count + shift_padding + 2 * SCORE_PADDING
    return PathSearchWorkspace(
        block_scores=np.zeros((STRIP_COUNT, BAND_COUNT, block_score_count), np.int16),
        overlap_counts=np.zeros(shift_count + shift_padding, np.uint16),
        shift_weights=np.zeros(padded_shift_count, np.int16),
        path_scores=path_scores,
        stepped_scores=np.full(padded_shift_count + 2 * SHIFT_STRIDE, INVALID_SCORE, np.int16),
        upper_bounds=upper_bounds,
    )


@kernel
def score_best_path(
    shift_table: np.ndarray,
    moving_cells: np.ndarray,
    center_shift: int,
    parameters: PathSearchParameters,
    workspace: PathSearchWorkspace,
) -> float:
    """Run the full comparison of two codes in one orientation.

    Args:
        shift_table: The fixed code, from `build_shift_table`.
        moving_cells: The moving code, from `unpack_cells`.
        center_shift: The center of the transverse search range, in cells.
        parameters: From `build_search_parameters`.
        workspace: From `allocate_workspace`. It retains the path scores of the last hypothesis.

    Returns:
        The similarity of the best alignment path over all scale hypotheses.
    """
    block_scores, overlap_counts, shift_weights, path_scores, stepped_scores, upper_bounds = workspace
    block_offsets = parameters.block_offsets
    compute_block_scores(
        shift_table,
        moving_cells,
        center_shift,
        parameters.block_score_parameters,
        block_scores,
        overlap_counts,
    )
    for shift in range(len(overlap_counts) - parameters.shift_padding):
        overlap_count = overlap_counts[np.uint64(shift + parameters.shift_padding // 2)]
        shift_weights[shift] = parameters.overlap_weights[overlap_count]

    best_score = np.int16(INVALID_SCORE)
    for hypothesis in range(len(parameters.hypothesis_penalties)):
        for strip in range(STRIP_COUNT):
            # The maximum over the 3 x 3 preceding shifts is separable. The longitudinal step comes first.
            for shift in range(len(shift_weights)):
                adjacent = max(path_scores[strip, shift], path_scores[strip, shift + 2])
                penalized = np.int16(adjacent - parameters.longitudinal_step_penalty)
                stepped_scores[shift + SHIFT_STRIDE] = max(path_scores[strip, shift + 1], penalized)

            # One loop then sums the strip's four blocks and takes the transverse step.
            offset_0 = block_offsets[hypothesis, strip, 0]
            offset_1 = block_offsets[hypothesis, strip, 1]
            offset_2 = block_offsets[hypothesis, strip, 2]
            offset_3 = block_offsets[hypothesis, strip, 3]
            for shift in range(len(shift_weights)):
                block_sum = np.int16(
                    block_scores[strip, 0, np.uint64(offset_0 + shift)]
                    + block_scores[strip, 1, np.uint64(offset_1 + shift)]
                    + block_scores[strip, 2, np.uint64(offset_2 + shift)]
                    + block_scores[strip, 3, np.uint64(offset_3 + shift)]
                )
                strip_score = (np.int32(block_sum) * np.int32(shift_weights[shift])) >> OVERLAP_WEIGHT_BITS
                adjacent = max(stepped_scores[shift], stepped_scores[shift + 2 * SHIFT_STRIDE])
                penalized = np.int16(adjacent - parameters.transverse_step_penalty)
                path_score = np.int16(max(stepped_scores[shift + SHIFT_STRIDE], penalized) + strip_score)
                path_scores[strip + 1, shift + 1] = min(path_score, upper_bounds[shift])

        hypothesis_score = np.int16(INVALID_SCORE)
        for shift in range(len(shift_weights)):
            hypothesis_score = max(hypothesis_score, path_scores[STRIP_COUNT, shift + 1])
        best_score = max(best_score, np.int16(hypothesis_score - parameters.hypothesis_penalties[hypothesis]))
    return float(best_score) / SIMILARITY_SCALE


def backtrack_block_shifts(
    path_scores: np.ndarray, hypothesis: int, radius: int, parameters: PathSearchParameters
) -> np.ndarray:
    """Recover the best alignment path of one scale hypothesis, from the last strip to the first.

    Args:
        path_scores: The workspace's path scores after a search of this hypothesis with a center shift of 0.
        hypothesis: The index of the hypothesis in `parameters`.
        radius: The transverse radius of that search, in cells.
        parameters: From `build_search_parameters`.

    Returns:
        The longitudinal and the transverse shift of each block in cells, (BAND_COUNT, STRIP_COUNT, 2).
    """
    steps = np.array([(y, x) for y in (0, -1, 1) for x in (0, -1, 1)])  # Ties resolve to no step.
    step_offsets = steps @ [SHIFT_STRIDE, 1]
    step_penalties = abs(steps) @ [parameters.transverse_step_penalty, parameters.longitudinal_step_penalty]
    path = [int(path_scores[-1].argmax())]
    for previous_scores in path_scores[-2:0:-1]:
        predecessors = np.clip(path[0] + step_offsets, 0, len(previous_scores) - 2)
        path.insert(0, predecessors[np.argmax(previous_scores[predecessors] - step_penalties)])

    strip_shifts = np.array(path) - 1  # Rows of path scores start with one element of padding.
    block_shifts = strip_shifts + parameters.block_offsets[hypothesis].T - SCORE_PADDING
    transverse_indices, longitudinal_indices = np.divmod(block_shifts, SHIFT_STRIDE)
    block_radius = radius + parameters.shift_padding // SHIFT_STRIDE // 2
    return np.dstack([longitudinal_indices - MAX_LONGITUDINAL_SHIFT_CELLS, transverse_indices - block_radius])
