"""The first step of the full comparison: the score of every block of the moving code at every shift.

The moving code is divided into blocks of 8 x 8 cells, and subsampled to every second row and column. A block
therefore has 16 samples, and an agreement from -64 to 64. Three operations turn that into the block score:

1. Normalization reduces the weight of a block whose pattern is so uniform that it agrees by chance.
2. A quadratic term favors a few blocks that agree well over many that agree slightly.
3. The block may take the score of an adjacent shift, minus a penalty, to tolerate local deformation.

Arrays over shifts are flat, and indexed by transverse index * SHIFT_STRIDE + longitudinal index.
"""

from typing import NamedTuple

import numpy as np

from veinkit.core.jit import allocation_free_kernel, inline_kernel, kernel
from veinkit.matching.elastic.bit_counting import compute_block_agreement, split_nibbles, write_sample
from veinkit.matching.elastic.code_layout import CELL_COUNT, CODE_BYTES, CODE_COLUMNS, CODE_ROWS
from veinkit.matching.simd import NULL_INDEX, VECTOR_BYTES

BLOCK_SIZE_CELLS = 8
SAMPLES_PER_SIDE = BLOCK_SIZE_CELLS // 2
SAMPLES_PER_BLOCK = SAMPLES_PER_SIDE**2
BAND_COUNT = CODE_ROWS // BLOCK_SIZE_CELLS
STRIP_COUNT = CODE_COLUMNS // BLOCK_SIZE_CELLS

MAX_LONGITUDINAL_SHIFT_CELLS = 19
# The longitudinal shifts, and one unused element that separates them from the next transverse shift.
SHIFT_STRIDE = 2 * MAX_LONGITUDINAL_SHIFT_CELLS + 2
SCORE_PADDING = 16  # Elements at each end of a block's scores, for the offsets of longitudinal scales.
MAX_OVERHANG_ROWS = BLOCK_SIZE_CELLS - 2  # A block that protrudes further has no sample in the fixed code.
SHIFT_TABLE_LENGTH = (CODE_ROWS + 2 * MAX_OVERHANG_ROWS) * SHIFT_STRIDE + VECTOR_BYTES  # For each column.
LOOP_LENGTH_MULTIPLE = 32  # Loops are padded to a multiple of this, because a remainder is not vectorized.

MAX_BLOCK_SCORE = 2**12  # The score of a block whose bits all agree.
PRIOR_AGREEMENT_STD = 10.0  # The typical standard deviation of a fully valid block's chance agreement.
PRIOR_SHIFT_COUNT = 60  # The weight of that prior, in shifts, since a block may overlap at few shifts.
MIN_BLOCK_WEIGHT = 0.5
MAX_BLOCK_WEIGHT = 1.5

# Indexed by a byte: its bits in reverse order, and its bits expanded to eight bytes of 0 or 255.
_REVERSED_BITS = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")
_EXPANDED_BITS = (255 * np.unpackbits(np.arange(256, dtype=np.uint8))).view(np.uint64)


class BlockScoreParameters(NamedTuple):
    """The fields of `ElasticMatcherConfig` that define a block score, in the kernels' units."""

    normalization_exponent: float
    quadratic_weight: np.int16  # In sixteenths.
    block_offset_penalty: np.int16  # On the scale of MAX_BLOCK_SCORE.


@kernel
def unpack_cells(code: np.ndarray, orientation: int, cells: np.ndarray) -> None:
    """Unpack a code into one byte of bits and one byte of mask per cell.

    Args:
        code: A packed code, uint8 (CODE_BYTES,).
        orientation: 1 rotates the code by 180 degrees, which also reverses the bits of each cell.
        cells: uint8 output, (2, CODE_ROWS, CODE_COLUMNS): the bits, and a mask that is 255 where valid.
    """
    bits = cells[0].reshape(CELL_COUNT)
    mask_words = cells[1].reshape(CELL_COUNT).view(np.uint64)
    if orientation:
        for cell in range(CELL_COUNT):
            bits[cell] = _REVERSED_BITS[code[np.uint64(CELL_COUNT - 1 - cell)]]
        for word in range(CELL_COUNT // 8):
            mask_words[word] = _EXPANDED_BITS[_REVERSED_BITS[code[CODE_BYTES - 1 - word]]]
    else:
        for cell in range(CELL_COUNT):
            bits[cell] = code[cell]
        for word in range(CELL_COUNT // 8):
            mask_words[word] = _EXPANDED_BITS[code[CELL_COUNT + word]]


@kernel
def allocate_shift_table() -> np.ndarray:
    """Return a shift table without valid cells, which `build_shift_table` can fill repeatedly."""
    return np.full((2, CODE_COLUMNS // 2, SHIFT_TABLE_LENGTH), NULL_INDEX, np.uint8)


@kernel
def build_shift_table(cells: np.ndarray, shift_table: np.ndarray) -> None:
    """Rearrange the fixed code so that a sample's counterparts at consecutive shifts are contiguous.

    Args:
        cells: The fixed code, from `unpack_cells`.
        shift_table: The output, from `allocate_shift_table`. For each nibble and each sampled column, it
            holds the fixed cells by row and then by longitudinal shift. Cells outside the code stay invalid.
    """
    nibbles = split_nibbles(cells)
    for plane in range(2):
        for column in range(0, CODE_COLUMNS, 2):
            first_column = max(0, column - MAX_LONGITUDINAL_SHIFT_CELLS)
            end_column = min(CODE_COLUMNS, column + MAX_LONGITUDINAL_SHIFT_CELLS + 1)
            for row in range(CODE_ROWS):
                row_start = (row + MAX_OVERHANG_ROWS) * SHIFT_STRIDE
                start = row_start + first_column - column + MAX_LONGITUDINAL_SHIFT_CELLS
                source = nibbles[plane, row, first_column:end_column]
                target = shift_table[plane, column // 2, start:]
                for index in range(end_column - first_column):
                    target[index] = source[index]


@kernel
def compute_block_scores(
    shift_table: np.ndarray,
    moving_cells: np.ndarray,
    center_shift: int,
    parameters: BlockScoreParameters,
    block_scores: np.ndarray,
    overlap_counts: np.ndarray,
) -> None:
    """Score every block of the moving code at every shift.

    Args:
        shift_table: The fixed code, from `build_shift_table`.
        moving_cells: The moving code, from `unpack_cells`.
        center_shift: The center of the transverse search range, in cells.
        parameters: The definition of a block score.
        block_scores: int16 output, (STRIP_COUNT, BAND_COUNT, shifts with `SCORE_PADDING` at each end).
        overlap_counts: Output: the number of samples of all blocks that are valid in both codes, at each
            shift. Its length determines the radius of the transverse search range.
    """
    normalization_exponent, quadratic_weight, block_offset_penalty = parameters
    samples = np.empty((SAMPLES_PER_BLOCK, 3), np.int32)
    agreements = np.empty(SHIFT_TABLE_LENGTH, np.int8)
    block_overlap_counts = np.empty(SHIFT_TABLE_LENGTH, np.uint8)
    # One block's scores before step 3, between two rows of zeros, so that every shift has four neighbors.
    scores = np.zeros(SHIFT_TABLE_LENGTH + 2 * SHIFT_STRIDE, np.int16)
    overlap_counts[:] = 0
    radius = len(overlap_counts) // SHIFT_STRIDE // 2
    for strip in range(STRIP_COUNT):
        for band in range(BAND_COUNT):
            # Collect the valid samples without a branch: the next sample overwrites an invalid one.
            top_row = BLOCK_SIZE_CELLS * band
            sample_count = 0
            for column in range(SAMPLES_PER_SIDE):
                for row in range(SAMPLES_PER_SIDE):
                    y = top_row + 2 * row
                    x = BLOCK_SIZE_CELLS * strip + 2 * column
                    offset = (SAMPLES_PER_SIDE * strip + column) * SHIFT_TABLE_LENGTH + 2 * row * SHIFT_STRIDE
                    write_sample(samples, sample_count, moving_cells[0, y, x], offset)
                    sample_count += moving_cells[1, y, x] & 1

            # Limit the positions of the block's top row to those where it overlaps the fixed code.
            first_row = max(-MAX_OVERHANG_ROWS, top_row + center_shift - radius)
            end_row = max(first_row, min(CODE_ROWS, top_row + center_shift + radius + 1))
            table_start = (first_row + MAX_OVERHANG_ROWS) * SHIFT_STRIDE
            shift_count = (end_row - first_row) * SHIFT_STRIDE
            padded_shift_count = -(-shift_count // LOOP_LENGTH_MULTIPLE) * LOOP_LENGTH_MULTIPLE
            compute_block_agreement(
                shift_table, table_start, samples, sample_count, shift_count, agreements, block_overlap_counts
            )
            output_start = (first_row - top_row - center_shift + radius) * SHIFT_STRIDE
            for shift in range(len(overlap_counts)):
                block_scores[strip, band, SCORE_PADDING + shift] = 0

            # Steps 1 and 2: normalize, and add the quadratic term.
            weight = _compute_weight(agreements, block_overlap_counts, shift_count, normalization_exponent)
            for shift in range(padded_shift_count):
                scores[SHIFT_STRIDE + shift] = _score_agreement(agreements[shift], weight, quadratic_weight)
            for shift in range(SHIFT_STRIDE):
                scores[np.uint64(SHIFT_STRIDE + shift_count + shift)] = 0

            # Step 3: allow an offset of one cell on either axis.
            for shift in range(shift_count):
                best_transverse = max(scores[shift], scores[shift + 2 * SHIFT_STRIDE])
                best_longitudinal = max(scores[shift + SHIFT_STRIDE - 1], scores[shift + SHIFT_STRIDE + 1])
                offset_score = np.int16(max(best_transverse, best_longitudinal) - block_offset_penalty)
                score = max(scores[shift + SHIFT_STRIDE], offset_score)
                block_scores[strip, band, np.uint64(SCORE_PADDING + output_start + shift)] = score
            for shift in range(shift_count):
                overlap_counts[np.uint64(output_start + shift)] += block_overlap_counts[shift]


@allocation_free_kernel
def _compute_weight(
    agreements: np.ndarray, overlap_counts: np.ndarray, shift_count: int, exponent: float
) -> np.int16:
    """Return a block's weight in 64ths: the relative standard deviation of `agreements` to the -`exponent`.

    The variance is estimated from the negative agreements only, because a true match does not add to them.
    """
    square_sum = np.int32(0)
    overlap_sum = np.int32(0)
    for shift in range(shift_count):
        negative_part = np.int16(min(agreements[shift], np.int8(0)))
        square_sum = np.int32(square_sum + np.int16(negative_part * negative_part))
        overlap_sum = np.int32(overlap_sum + overlap_counts[shift])
    effective_shift_count = overlap_sum / SAMPLES_PER_BLOCK + PRIOR_SHIFT_COUNT
    relative_variance = (2 * square_sum / PRIOR_AGREEMENT_STD**2 + PRIOR_SHIFT_COUNT) / effective_shift_count
    weight = min(max(relative_variance ** (-exponent / 2), MIN_BLOCK_WEIGHT), MAX_BLOCK_WEIGHT)
    return np.int16(round(64 * weight))


@inline_kernel
def _score_agreement(agreement: np.int8, weight: np.int16, quadratic_weight: np.int16) -> np.int16:
    """Return MAX_BLOCK_SCORE * ((1 - q) * a + q * max(a, 0) ** 2), in 16-bit fixed-point arithmetic.

    Here a = min(`agreement` / 64 * `weight` / 64, 1), and q = `quadratic_weight` / 16.
    """
    weighted = np.int16(min(np.int16(np.int16(agreement * weight + 32) >> 6), np.int16(64)))
    positive_part = np.int16(max(weighted, np.int16(0)))
    quadratic_term = np.int16(np.int16(np.int16(positive_part * positive_part) >> 2) * quadratic_weight) >> 2
    return np.int16(np.int16(weighted * np.int16(64 - 4 * quadratic_weight)) + quadratic_term)
