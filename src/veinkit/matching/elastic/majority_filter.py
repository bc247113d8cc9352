"""The blur that lets the prefilter compare codes at coarse shifts."""

import numpy as np

from veinkit.core.jit import kernel
from veinkit.matching.elastic.code_layout import CELL_COUNT, CODE_COLUMNS, CODE_ROWS

# Tuned on the odd subjects of SDUMLA-HMT and FV-USM. The product of the two sums must fit in an int8.
TRANSVERSE_TAPS = (1, 2, 2, 2, 1)
LONGITUDINAL_TAPS = (2, 3, 3, 3, 2)
TAP_COUNT = 5
FILTER_RADIUS_CELLS = TAP_COUNT // 2


@kernel
def apply_majority_filter(cells: np.ndarray) -> np.ndarray:
    """Replace each bit with the weighted majority of that bit over the valid cells in a 5 x 5 window.

    The separable filter runs over the flattened code, so a window at the end of a row wraps to the next row.

    Args:
        cells: uint8 (2, CODE_ROWS, CODE_COLUMNS): the bits of each cell, and a mask that is 255 where valid.

    Returns:
        The filtered bits and the unchanged mask, in the same form.
    """
    padding = FILTER_RADIUS_CELLS * CODE_COLUMNS + FILTER_RADIUS_CELLS
    votes = np.zeros(CELL_COUNT + 2 * padding, np.int8)  # 1 for a set bit, -1 for a clear one, 0 if invalid.
    transverse_sums = np.empty(CELL_COUNT + 2 * FILTER_RADIUS_CELLS, np.int8)
    filtered = np.zeros((2, CELL_COUNT), np.uint8)
    bits = cells[0].reshape(CELL_COUNT)
    mask = cells[1].reshape(CELL_COUNT)
    filtered_bits = filtered[0]
    for channel in range(8):
        bit = np.uint8(1 << channel)
        for cell in range(CELL_COUNT):
            votes[cell + padding] = (np.int8(1) if bits[cell] & bit else np.int8(-1)) & np.int8(mask[cell])
        for cell in range(CELL_COUNT + 2 * FILTER_RADIUS_CELLS):
            total = np.int8(0)
            for tap in range(TAP_COUNT):
                total = np.int8(total + TRANSVERSE_TAPS[tap] * votes[cell + tap * CODE_COLUMNS])
            transverse_sums[cell] = total
        for cell in range(CELL_COUNT):
            total = np.int8(0)
            for tap in range(TAP_COUNT):
                total = np.int8(total + LONGITUDINAL_TAPS[tap] * transverse_sums[cell + tap])
            filtered_bits[cell] |= bit if total > 0 else np.uint8(0)
    for cell in range(CELL_COUNT):
        filtered[1, cell] = mask[cell]
    return filtered.reshape(2, CODE_ROWS, CODE_COLUMNS)
