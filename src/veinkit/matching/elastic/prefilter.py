"""The first stage of the matcher: a fast estimate of a pair's similarity, orientation and transverse shift.

It is a coarse version of the full comparison. Both codes are blurred, the moving code is subsampled to every
fourth row and column, and blocks are scored by their agreement alone. The alignment path is searched from
both ends of the code towards its center, so that the best shift at the center is known without backtracking.

Arrays over shifts are flat, and indexed by transverse index * SHIFT_STRIDE + longitudinal index. All sizes
were tuned on the odd subjects of SDUMLA-HMT and FV-USM.
"""

from typing import NamedTuple

import numpy as np

from veinkit.core.jit import allocation_free_kernel, kernel
from veinkit.matching.elastic.bit_counting import compute_block_agreement, split_nibbles, write_sample
from veinkit.matching.elastic.block_scores import unpack_cells
from veinkit.matching.elastic.code_layout import CODE_COLUMNS, CODE_ROWS
from veinkit.matching.elastic.majority_filter import apply_majority_filter
from veinkit.matching.simd import NULL_INDEX, VECTOR_BYTES

# The sample grid of the moving code, and its division into blocks.
SAMPLE_STEP_CELLS = 4
FIRST_SAMPLE_ROW = 2
FIRST_SAMPLE_COLUMN = 6
BAND_COUNT = 2
STRIP_COUNT = 6
BLOCK_HEIGHT_SAMPLES = 4
BLOCK_WIDTH_SAMPLES = 3
SAMPLE_ROW_COUNT = BAND_COUNT * BLOCK_HEIGHT_SAMPLES
SAMPLE_COLUMN_COUNT = STRIP_COUNT * BLOCK_WIDTH_SAMPLES
SAMPLE_COUNT = SAMPLE_ROW_COUNT * SAMPLE_COLUMN_COUNT
MAX_AGREEMENT = 4.0 * SAMPLE_COUNT

# The grid of shifts. Its last column and its last row are separators, which no path may enter.
TRANSVERSE_STEP_CELLS = 2
LONGITUDINAL_STEP_CELLS = 3
MAX_TRANSVERSE_STEPS = 9  # In each direction.
MAX_LONGITUDINAL_STEPS = 7
MAX_RADIUS_CELLS = MAX_TRANSVERSE_STEPS * TRANSVERSE_STEP_CELLS
SHIFT_STRIDE = 2 * MAX_LONGITUDINAL_STEPS + 2
STRIP_SHIFT_COUNT = (2 * MAX_TRANSVERSE_STEPS + 2) * SHIFT_STRIDE
# The two bands of a strip may each shift one step apart or together, which gives three transverse scales.
SCALE_COUNT = 3
BLOCK_SHIFT_COUNT = STRIP_SHIFT_COUNT + (SCALE_COUNT - 1) * SHIFT_STRIDE
PADDED_BLOCK_SHIFT_COUNT = -(-BLOCK_SHIFT_COUNT // VECTOR_BYTES) * VECTOR_BYTES

# The shift table: the distance between the entries of adjacent sample rows, and the length for each column.
SAMPLE_ROW_STRIDE = SAMPLE_STEP_CELLS // TRANSVERSE_STEP_CELLS * SHIFT_STRIDE
SHIFT_TABLE_LENGTH = (SAMPLE_ROW_COUNT - 1) * SAMPLE_ROW_STRIDE + PADDED_BLOCK_SHIFT_COUNT

# The path search. A state is a scale and a shift.
STATE_COUNT = SCALE_COUNT * STRIP_SHIFT_COUNT
STEP_PENALTY = 5  # In units of agreement.
INVALID_SCORE = -(2**12)


class PrefilterWorkspace(NamedTuple):
    """Arrays that consecutive path searches reuse."""

    agreements: np.ndarray  # (STRIP_COUNT, BAND_COUNT, PADDED_BLOCK_SHIFT_COUNT)
    # The states of the left half of the code, then those of the right half, padded by one at each end.
    path_scores: np.ndarray
    stepped_scores: np.ndarray  # The path scores after the longitudinal step, padded by SHIFT_STRIDE.
    state_biases: np.ndarray  # INVALID_SCORE for separators and shifts beyond the radius, otherwise 0.
    packed_scores: np.ndarray  # For each shift: the weighted score * 32 + the transverse index.


@kernel
def compute_prefilter_scores(
    probes: np.ndarray,
    references: np.ndarray,
    overlap_weights: np.ndarray,
    radius: int,
    symmetric_threshold: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Compare both orientations of every probe with every reference.

    Args:
        probes: Packed codes, uint8 (probe count, CODE_BYTES).
        references: Packed codes, uint8 (reference count, CODE_BYTES).
        overlap_weights: The weights of evenly spaced overlap fractions from 0 to 1.
        radius: The maximum transverse shift in cells, up to `MAX_RADIUS_CELLS`.
        symmetric_threshold: A score that reaches this value is averaged with the score of the swapped pair,
            which samples other cells and therefore has a different error.

    Returns:
        The prefilter scores, whose maximum is about 1, and the transverse shifts of the references in cells.
        Both arrays are indexed by [orientation of the probe, probe, reference].
    """
    selected = np.ones((2, len(probes), len(references)), np.bool_)
    scores, shifts = _score_selected_pairs(probes, references, overlap_weights, radius, selected)
    selected = (scores >= symmetric_threshold).transpose(0, 2, 1).copy()
    swapped_scores, swapped_shifts = _score_selected_pairs(
        references, probes, overlap_weights, radius, selected
    )
    for orientation, reference, probe in np.ndindex(selected.shape):
        if selected[orientation, reference, probe]:
            score = scores[orientation, probe, reference]
            swapped_score = swapped_scores[orientation, reference, probe]
            if swapped_score > score:
                # Swapping the codes negates the shift, and rotating the other code negates it again.
                shift = swapped_shifts[orientation, reference, probe]
                shifts[orientation, probe, reference] = shift if orientation else -shift
            scores[orientation, probe, reference] = (score + swapped_score) / 2
    return scores, shifts


@kernel
def _score_selected_pairs(
    fixed_codes: np.ndarray,
    moving_codes: np.ndarray,
    overlap_weights: np.ndarray,
    radius: int,
    selected: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and shifts where `selected[orientation, fixed, moving]` is true, and 0 elsewhere."""
    scores = np.zeros(selected.shape)
    shifts = np.zeros(selected.shape, np.int64)
    samples, sample_counts, code_weights = _subsample_codes(moving_codes, overlap_weights)
    cells = np.empty((2, CODE_ROWS, CODE_COLUMNS), np.uint8)
    workspace = _allocate_workspace(radius)
    for orientation, fixed in np.ndindex(2, len(fixed_codes)):
        if selected[orientation, fixed].any():
            unpack_cells(fixed_codes[fixed], orientation, cells)
            shift_table, shift_weights = _build_shift_table(apply_majority_filter(cells), overlap_weights)
            for moving in np.flatnonzero(selected[orientation, fixed]):
                path_score, shift = _score_best_path(
                    shift_table, shift_weights, samples[moving], sample_counts[moving], workspace
                )
                score = path_score * code_weights[moving] / (MAX_AGREEMENT * overlap_weights[-1])
                scores[orientation, fixed, moving] = score
                shifts[orientation, fixed, moving] = shift
    return scores, shifts


@kernel
def _subsample_codes(
    codes: np.ndarray, overlap_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Blur and subsample the moving `codes`.

    Returns:
        The valid samples of each block, from `write_sample`; their count in each block; and for each code,
        the relative overlap weight that compensates for its invalid samples.
    """
    cells = np.empty((2, CODE_ROWS, CODE_COLUMNS), np.uint8)
    samples_per_block = BLOCK_WIDTH_SAMPLES * BLOCK_HEIGHT_SAMPLES
    samples = np.empty((len(codes), STRIP_COUNT, BAND_COUNT, samples_per_block, 3), np.int16)
    sample_counts = np.zeros((len(codes), STRIP_COUNT, BAND_COUNT), np.int64)
    code_weights = np.empty(len(codes))
    for index in range(len(codes)):
        unpack_cells(codes[index], 0, cells)
        blurred = apply_majority_filter(cells)
        for strip, band in np.ndindex(STRIP_COUNT, BAND_COUNT):
            block_samples = samples[index, strip, band]
            sample_count = 0
            for column in range(BLOCK_WIDTH_SAMPLES * strip, BLOCK_WIDTH_SAMPLES * (strip + 1)):
                for row in range(BLOCK_HEIGHT_SAMPLES * band, BLOCK_HEIGHT_SAMPLES * (band + 1)):
                    y = FIRST_SAMPLE_ROW + SAMPLE_STEP_CELLS * row
                    x = FIRST_SAMPLE_COLUMN + SAMPLE_STEP_CELLS * column
                    offset = column * SHIFT_TABLE_LENGTH + row * SAMPLE_ROW_STRIDE
                    write_sample(block_samples, sample_count, blurred[0, y, x], offset)
                    sample_count += blurred[1, y, x] & 1  # The next sample overwrites an invalid one.
            sample_counts[index, strip, band] = sample_count
        weight_index = sample_counts[index].sum() * (len(overlap_weights) - 1) // SAMPLE_COUNT
        code_weights[index] = overlap_weights[weight_index] / overlap_weights[-1]
    return samples, sample_counts, code_weights


@kernel
def _build_shift_table(cells: np.ndarray, overlap_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rearrange the blurred fixed code `cells` for `compute_block_agreement`.

    Returns:
        The shift table, and the overlap weight of each shift. The weights assume that all samples of the
        moving code are valid, so that they apply to every moving code.
    """
    shift_table = np.full((2, SAMPLE_COLUMN_COUNT, SHIFT_TABLE_LENGTH), NULL_INDEX, np.uint8)
    nibbles = split_nibbles(cells)
    low_nibbles = shift_table[0]
    high_nibbles = shift_table[1]
    overlap_counts = np.zeros(STRIP_SHIFT_COUNT, np.uint8)
    shift_weights = np.zeros(STRIP_SHIFT_COUNT, np.int16)
    for column in range(SAMPLE_COLUMN_COUNT):
        for longitudinal_index in range(SHIFT_STRIDE - 1):
            longitudinal_shift = LONGITUDINAL_STEP_CELLS * (longitudinal_index - MAX_LONGITUDINAL_STEPS)
            x = FIRST_SAMPLE_COLUMN + SAMPLE_STEP_CELLS * column + longitudinal_shift
            if 0 <= x < CODE_COLUMNS:
                for y in range(FIRST_SAMPLE_ROW % TRANSVERSE_STEP_CELLS, CODE_ROWS, TRANSVERSE_STEP_CELLS):
                    # A block shifts one step further than its strip, because of the scales.
                    table_row = (y - FIRST_SAMPLE_ROW) // TRANSVERSE_STEP_CELLS + MAX_TRANSVERSE_STEPS + 1
                    offset = table_row * SHIFT_STRIDE + longitudinal_index
                    low_nibbles[column, offset] = nibbles[0, y, x]
                    high_nibbles[column, offset] = nibbles[1, y, x]
        for row in range(SAMPLE_ROW_COUNT):
            counterparts = low_nibbles[column, row * SAMPLE_ROW_STRIDE + SHIFT_STRIDE :]
            for shift in range(STRIP_SHIFT_COUNT):
                overlap_counts[shift] += counterparts[shift] != NULL_INDEX
    for shift in range(STRIP_SHIFT_COUNT - SHIFT_STRIDE):
        weight_index = np.int64(overlap_counts[shift]) * (len(overlap_weights) - 1) // SAMPLE_COUNT
        shift_weights[shift] = overlap_weights[weight_index]
    return shift_table, shift_weights


@kernel
def _allocate_workspace(radius: int) -> PrefilterWorkspace:
    state_biases = np.zeros(2 * STATE_COUNT, np.int16)
    for state in range(2 * STATE_COUNT):
        is_separator = state % SHIFT_STRIDE == SHIFT_STRIDE - 1
        transverse_steps = state % STRIP_SHIFT_COUNT // SHIFT_STRIDE - MAX_TRANSVERSE_STEPS
        if is_separator or TRANSVERSE_STEP_CELLS * abs(transverse_steps) > radius:
            state_biases[state] = INVALID_SCORE
    return PrefilterWorkspace(
        agreements=np.empty((STRIP_COUNT, BAND_COUNT, PADDED_BLOCK_SHIFT_COUNT), np.int8),
        path_scores=np.full(2 * STATE_COUNT + 2, INVALID_SCORE, np.int16),
        stepped_scores=np.full(2 * STATE_COUNT + 2 * SHIFT_STRIDE, INVALID_SCORE, np.int16),
        state_biases=state_biases,
        packed_scores=np.empty(STRIP_SHIFT_COUNT, np.int32),
    )


@allocation_free_kernel
def _score_best_path(
    shift_table: np.ndarray,
    shift_weights: np.ndarray,
    samples: np.ndarray,
    sample_counts: np.ndarray,
    workspace: PrefilterWorkspace,
) -> tuple[int, int]:
    """Return the best path's weighted agreement, and its transverse shift in cells at the code's center."""
    agreements, path_scores, stepped_scores, state_biases, packed_scores = workspace
    for strip in range(STRIP_COUNT):
        for band in range(BAND_COUNT):
            compute_block_agreement(
                shift_table,
                0,
                samples[strip, band],
                sample_counts[strip, band],
                PADDED_BLOCK_SHIFT_COUNT,
                agreements[strip, band],
                None,
            )

    # Extend the paths of both halves by one strip at a time.
    for state in range(2 * STATE_COUNT):
        path_scores[state + 1] = state_biases[state]
    for left_strip in range(STRIP_COUNT // 2):
        right_strip = STRIP_COUNT - 1 - left_strip
        for scale in range(SCALE_COUNT):
            start = 1 + scale * STRIP_SHIFT_COUNT
            _add_strip_agreement(agreements, left_strip, scale, path_scores, start)
            _add_strip_agreement(agreements, right_strip, scale, path_scores, start + STATE_COUNT)
        # There is only one step between the two central strips, and the left half takes it.
        state_count = 2 * STATE_COUNT if left_strip < STRIP_COUNT // 2 - 1 else STATE_COUNT
        _apply_step(path_scores, stepped_scores, state_biases, state_count)

    # Join the halves. The low five bits carry the transverse index (SHIFT_STRIDE is 2 ** 4), so that a
    # vectorized maximum also gives its position.
    for shift in range(STRIP_SHIFT_COUNT):
        score = np.int16(INVALID_SCORE)
        for scale in range(SCALE_COUNT):
            left_index = 1 + scale * STRIP_SHIFT_COUNT + shift
            score = max(score, np.int16(path_scores[left_index] + path_scores[left_index + STATE_COUNT]))
        packed_scores[shift] = np.int32(score) * np.int32(shift_weights[shift]) * 32 + (shift >> 4)
    best_packed = np.int32(0)
    for shift in range(STRIP_SHIFT_COUNT):
        best_packed = max(best_packed, packed_scores[shift])
    return int(best_packed >> 5), TRANSVERSE_STEP_CELLS * (int(best_packed & 31) - MAX_TRANSVERSE_STEPS)


@allocation_free_kernel
def _add_strip_agreement(
    agreements: np.ndarray, strip: int, scale: int, path_scores: np.ndarray, start: int
) -> None:
    """Add the agreement of both bands of `strip`, offset according to `scale`, to `path_scores[start:]`."""
    upper_offset = np.uint64(scale * SHIFT_STRIDE)
    lower_offset = np.uint64((SCALE_COUNT - 1 - scale) * SHIFT_STRIDE)
    for shift in range(STRIP_SHIFT_COUNT):
        index = np.uint64(shift)
        path_scores[np.uint64(start) + index] += (
            agreements[strip, 0, upper_offset + index] + agreements[strip, 1, lower_offset + index]
        )


@allocation_free_kernel
def _apply_step(
    path_scores: np.ndarray, stepped_scores: np.ndarray, state_biases: np.ndarray, state_count: int
) -> None:
    """Allow the first `state_count` paths one step on each axis, at `STEP_PENALTY` per step."""
    for state in range(state_count):
        penalized = np.int16(max(path_scores[state], path_scores[state + 2]) - STEP_PENALTY)
        stepped_scores[state + SHIFT_STRIDE] = max(path_scores[state + 1], penalized)
    for state in range(state_count):
        adjacent = max(stepped_scores[state], stepped_scores[state + 2 * SHIFT_STRIDE])
        penalized = np.int16(adjacent - STEP_PENALTY)
        path_scores[state + 1] = max(stepped_scores[state + SHIFT_STRIDE], penalized) + state_biases[state]
