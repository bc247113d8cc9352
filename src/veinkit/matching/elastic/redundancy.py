"""The amount of independent information in a code, which determines how often it matches by chance."""

import numpy as np

from veinkit.core.jit import kernel, popcount
from veinkit.matching.elastic.code_layout import CODE_COLUMNS, CODE_ROWS

# Cells. The autocorrelation of a typical code is negligible beyond these lags.
MAX_TRANSVERSE_LAG = 4
MAX_LONGITUDINAL_LAG = 8
PADDED_ROWS = 64  # A column of one bit plane is one 64-bit word.


def compute_redundancy(bits: np.ndarray, mask: np.ndarray) -> float:
    """Estimate how many bits of a code hold the information of one independent bit.

    The variance of two unrelated codes' agreement is the sum over all lags of the products of their
    autocorrelations. By the Cauchy-Schwarz inequality, the geometric mean of their redundancies bounds it.

    Args:
        bits: Boolean array, (8, CODE_ROWS, CODE_COLUMNS).
        mask: Boolean array, (CODE_ROWS, CODE_COLUMNS), true where a cell is valid.

    Returns:
        The sum of the squared correlations between all bit planes at all lags, for one plane. It is about 1
        for random bits, 13 for a typical finger, and higher for blurred or uniform patterns.
    """
    planes = np.zeros((9, CODE_COLUMNS, PADDED_ROWS), bool)
    planes[:8, :, :CODE_ROWS] = bits.transpose(0, 2, 1)
    planes[8, :, :CODE_ROWS] = mask.T
    words = np.packbits(planes, bitorder="little").view("<u8").reshape(9, CODE_COLUMNS)
    return _sum_squared_covariances(words[:8], words[8]) / (8 * max(int(mask.sum()), 1) ** 2)


@kernel
def _sum_squared_covariances(planes: np.ndarray, mask: np.ndarray) -> float:
    total = 0.0
    for row_lag in range(MAX_TRANSVERSE_LAG + 1):
        shift = np.uint64(row_lag)
        for column_lag in range(-MAX_LONGITUDINAL_LAG, MAX_LONGITUDINAL_LAG + 1):
            start = max(0, -column_lag)
            end = min(CODE_COLUMNS, CODE_COLUMNS - column_lag)
            overlap = mask[start:end] & (mask[start + column_lag : end + column_lag] >> shift)
            cell_count = 0
            for word in overlap:
                cell_count += popcount(word)
            for first_plane, second_plane in np.ndindex(8, 8):
                first = planes[first_plane, start:end]
                second = planes[second_plane, start + column_lag : end + column_lag]
                differing_count = 0
                for column in range(len(overlap)):
                    differing_count += popcount((first[column] ^ (second[column] >> shift)) & overlap[column])
                # Negative row lags mirror the positive ones.
                total += (2 if row_lag else 1) * (cell_count - 2 * differing_count) ** 2
    return total
