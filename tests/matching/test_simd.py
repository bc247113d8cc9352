import numba
import numpy as np
import pytest

from veinkit.matching import simd


@pytest.mark.parametrize("disabled_count", range(len(simd.LOOKUP_INSTRUCTIONS) + 1))
def test_every_lookup_implementation_available_here_returns_the_table_entries(monkeypatch, disabled_count):
    enabled_instructions = dict(list(simd.LOOKUP_INSTRUCTIONS.items())[disabled_count:])
    monkeypatch.setattr(simd, "LOOKUP_INSTRUCTIONS", enabled_instructions)

    @numba.njit
    def store_doubled_entries(tables, indices, output):
        entries = simd.look_up_bytes(tables, simd.LOOKUP_TABLE_BYTES, simd.load_vector(indices, 3))
        doubled = simd.add_vectors(simd.add_vectors(simd.create_zero_vector(), entries), entries)
        simd.store_vector(output, 1, doubled)

    rng = np.random.default_rng(disabled_count)
    tables = rng.integers(-60, 60, (2, simd.LOOKUP_TABLE_BYTES), np.int8)
    valid_indices = [*range(simd.LOOKUP_TABLE_BYTES), simd.NULL_INDEX]
    indices = rng.choice(valid_indices, simd.VECTOR_BYTES + 3).astype(np.uint8)
    sentinel = 127
    output = np.full(simd.VECTOR_BYTES + 2, sentinel, np.int8)

    store_doubled_entries(tables, indices, output)

    expected = [0 if index == simd.NULL_INDEX else 2 * tables[1, index] for index in indices[3:]]
    assert output.tolist() == [sentinel, *expected, sentinel]
