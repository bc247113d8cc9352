import numpy as np

from veinkit.matching.elastic.code_layout import pack_code, unpack_code


def test_packing_preserves_the_mask_and_only_the_valid_bits(make_random_bits):
    bits = make_random_bits(0)
    mask = make_random_bits(1)[0]
    unpacked_bits, unpacked_mask = unpack_code(pack_code(bits, mask))
    np.testing.assert_array_equal(unpacked_bits, bits & mask)
    np.testing.assert_array_equal(unpacked_mask, mask)
