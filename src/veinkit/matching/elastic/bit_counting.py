"""Computation of one block's agreement with a fixed code, at many shifts at once.

The fixed code is first rearranged into a shift table, in which the cells that one moving cell is compared
with at consecutive shifts are contiguous. Each nibble of the moving cell selects a 16-entry table of its
agreement with every possible nibble, and one SIMD lookup then covers `VECTOR_BYTES` shifts. This takes half
the instructions of XOR, mask and popcount. Invalid fixed cells hold `NULL_INDEX` and so contribute zero.
"""

import numpy as np

from veinkit.core.jit import allocation_free_kernel, inline_kernel, kernel
from veinkit.matching.elastic.code_layout import CELL_COUNT
from veinkit.matching.simd import (
    LOOKUP_TABLE_BYTES,
    NULL_INDEX,
    VECTOR_BYTES,
    add_vectors,
    create_zero_vector,
    load_vector,
    look_up_bytes,
    store_vector,
)

_NIBBLES = np.arange(LOOKUP_TABLE_BYTES)
# Indexed by [moving nibble, fixed nibble]: 2 if all four bits agree, and -2 if all differ.
_AGREEMENT_TABLES = 2 - np.bitwise_count(_NIBBLES[:, None] ^ _NIBBLES).astype(np.int8)
_VALIDITY_TABLE = np.ones(LOOKUP_TABLE_BYTES, np.int8)  # Gives 1 for every nibble, and 0 for NULL_INDEX.


@kernel
def split_nibbles(cells: np.ndarray) -> np.ndarray:
    """Split each cell into two lookup indices.

    Args:
        cells: uint8 (2, CODE_ROWS, CODE_COLUMNS): the bits of each cell, and its mask.

    Returns:
        An array of the same shape with the low and the high nibbles. Both are `NULL_INDEX` where invalid.
    """
    nibbles = np.empty((2, CELL_COUNT), np.uint8)
    bits = cells[0].reshape(CELL_COUNT)
    mask = cells[1].reshape(CELL_COUNT)
    for cell in range(CELL_COUNT):
        nibbles[0, cell] = np.uint8(bits[cell] & 15) if mask[cell] else np.uint8(NULL_INDEX)
        nibbles[1, cell] = np.uint8(bits[cell] >> 4) if mask[cell] else np.uint8(NULL_INDEX)
    return nibbles.reshape(cells.shape)


@inline_kernel
def write_sample(samples: np.ndarray, index: int, bits: int, shift_table_offset: int) -> None:
    """Record one cell of a moving block in the form that `compute_block_agreement` reads.

    Args:
        samples: Integer array, (cell count, 3). A row holds the cell's offset in the shift table, and the
            offsets of the agreement tables of its low and its high nibble.
        index: The row of `samples` to write.
        bits: The cell's byte.
        shift_table_offset: The flat offset of the fixed cell that this cell is compared with at shift 0.
    """
    samples[index, 0] = shift_table_offset
    samples[index, 1] = LOOKUP_TABLE_BYTES * (bits & 15)
    samples[index, 2] = LOOKUP_TABLE_BYTES * (bits >> 4)


@allocation_free_kernel
def compute_block_agreement(
    shift_table: np.ndarray,
    start: int,
    samples: np.ndarray,
    sample_count: int,
    shift_count: int,
    agreements: np.ndarray,
    overlap_counts: np.ndarray | None,
) -> None:
    """Compute one block's agreement at consecutive shifts.

    Whole vectors are read and written, so every array must be padded for a last vector that is incomplete.

    Args:
        shift_table: The fixed code: a plane of low nibbles, followed by a plane of high nibbles.
        start: The offset of the first shift, which is added to each sample's offset in `shift_table`.
        samples: The block's valid cells, from `write_sample`.
        sample_count: The number of rows of `samples` in use.
        shift_count: The number of shifts.
        agreements: int8 output: the agreement at each shift.
        overlap_counts: uint8 output: the number of cells valid in both codes at each shift. None omits it.
    """
    for shift in range(0, shift_count, VECTOR_BYTES):
        agreement = create_zero_vector()
        overlap_count = create_zero_vector()
        for sample in range(sample_count):
            offset = start + shift + samples[sample, 0]
            low_nibbles = load_vector(shift_table, offset)
            high_nibbles = load_vector(shift_table, offset + shift_table.size // 2)
            low_agreement = look_up_bytes(_AGREEMENT_TABLES, samples[sample, 1], low_nibbles)
            high_agreement = look_up_bytes(_AGREEMENT_TABLES, samples[sample, 2], high_nibbles)
            agreement = add_vectors(agreement, add_vectors(low_agreement, high_agreement))
            overlap_count = add_vectors(overlap_count, look_up_bytes(_VALIDITY_TABLE, 0, low_nibbles))
        store_vector(agreements, shift, agreement)
        if overlap_counts is not None:
            store_vector(overlap_counts, shift, overlap_count)
