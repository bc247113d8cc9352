import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from veinkit.matching.elastic.code_layout import CODE_COLUMNS, CODE_ROWS, pack_code

BITS_SHAPE = (8, CODE_ROWS, CODE_COLUMNS)


@pytest.fixture
def make_random_bits():
    """A function from a seed to a code's bits, which are independent of each other."""
    return lambda seed: np.random.default_rng(seed).random(BITS_SHAPE) < 0.5


@pytest.fixture
def make_smooth_bits():
    """A function from a seed to a code's bits, which are correlated over a few cells like a finger's."""

    def make_bits(seed):
        noise = np.random.default_rng(seed).standard_normal(BITS_SHAPE)
        return gaussian_filter(noise, (0, 1.2, 2), mode="wrap") > 0

    return make_bits


@pytest.fixture
def pack_codes():
    """A function from bit arrays to rows of packed codes. Without `masks`, all cells are valid."""

    def pack_rows(*bit_arrays, masks=None):
        if masks is None:
            masks = np.ones((len(bit_arrays), CODE_ROWS, CODE_COLUMNS), bool)
        codes = [pack_code(bits, mask) for bits, mask in zip(bit_arrays, masks, strict=True)]
        return np.stack([np.frombuffer(code, np.uint8) for code in codes])

    return pack_rows


@pytest.fixture
def max_roll_codes(make_smooth_bits, pack_codes):
    """Two packed codes of one pattern, 18 rows apart, which is the default maximum transverse shift."""
    pattern = np.concatenate([make_smooth_bits(0), make_smooth_bits(1)], axis=1)
    return pack_codes(pattern[:, :CODE_ROWS], pattern[:, 18 : 18 + CODE_ROWS])
