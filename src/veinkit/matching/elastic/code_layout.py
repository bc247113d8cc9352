"""The stored form of the default method's code: one byte per cell, then one validity bit per cell."""

import numpy as np

CODE_ROWS = 32
CODE_COLUMNS = 80
CELL_COUNT = CODE_ROWS * CODE_COLUMNS
CODE_BYTES = CELL_COUNT + CELL_COUNT // 8


def pack_code(bits: np.ndarray, mask: np.ndarray) -> bytes:
    """Serialize a code. The bits of invalid cells are stored as zeros.

    Args:
        bits: Boolean array, (8, CODE_ROWS, CODE_COLUMNS).
        mask: Boolean array, (CODE_ROWS, CODE_COLUMNS), true where a cell is valid.

    Returns:
        The packed code of `CODE_BYTES` bytes.
    """
    cells = np.packbits(np.ascontiguousarray(bits.transpose(1, 2, 0))).reshape(mask.shape)
    return (cells * mask).tobytes() + np.packbits(mask).tobytes()


def unpack_code(code: bytes) -> tuple[np.ndarray, np.ndarray]:
    """Return the boolean arrays `bits` and `mask` that `pack_code` stored at the start of `code`."""
    data = np.frombuffer(code, np.uint8)
    bits = np.unpackbits(data[:CELL_COUNT].reshape(1, CODE_ROWS, CODE_COLUMNS), axis=0)
    mask = np.unpackbits(data[CELL_COUNT:CODE_BYTES]).reshape(CODE_ROWS, CODE_COLUMNS)
    return bits.astype(bool), mask.astype(bool)
