import numpy as np
import pytest

from veinkit.matching.elastic.code_layout import CODE_COLUMNS, CODE_ROWS
from veinkit.matching.elastic.redundancy import MAX_LONGITUDINAL_LAG, MAX_TRANSVERSE_LAG, compute_redundancy


def generate_bits(rng, patch_size):
    bits = rng.random((8, CODE_ROWS // patch_size, CODE_COLUMNS // patch_size)) < 0.5
    return bits.repeat(patch_size, 1).repeat(patch_size, 2)


@pytest.mark.parametrize("patch_size", [1, 2, 4])
def test_redundancy_equals_a_direct_sum_over_lags(patch_size):
    rng = np.random.default_rng(patch_size)
    bits = generate_bits(rng, patch_size)
    mask = rng.random((CODE_ROWS, CODE_COLUMNS)) < 0.8
    signs = np.pad((2.0 * bits - 1) * mask, ((0, 0), (8, 8), (8, 8)))
    expected = 0.0
    for row_lag in range(-MAX_TRANSVERSE_LAG, MAX_TRANSVERSE_LAG + 1):
        for column_lag in range(-MAX_LONGITUDINAL_LAG, MAX_LONGITUDINAL_LAG + 1):
            covariances = np.einsum("iyx,jyx->ij", signs, np.roll(signs, (row_lag, column_lag), (1, 2)))
            expected += np.sum((covariances / mask.sum()) ** 2) / 8
    assert compute_redundancy(bits, mask) == pytest.approx(expected)
