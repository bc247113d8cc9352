"""Storage for score matrices that may exceed the available memory."""

import tempfile
from typing import Any

import numpy as np

from veinkit.core.errors import VeinkitError

MAX_IN_MEMORY_SCORE_COUNT = 2**24
SCORE_SIZE_BYTES = np.dtype(np.float32).itemsize


class ScoreStore:
    """A float32 matrix in a temporary file, indexed like an array. Only the indexed part occupies memory."""

    def __init__(self, shape: tuple[int, int]) -> None:
        """Allocate a zero matrix of `shape`. Raise `VeinkitError` if the disk is too small."""
        self.shape = shape
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        row_count, column_count = shape
        try:
            # Allocate the file now. A full disk would kill the process during a write to a memory map.
            for _ in range(row_count):
                self._file.write(bytes(SCORE_SIZE_BYTES * column_count))
        except OSError as error:
            size_gigabytes = SCORE_SIZE_BYTES * row_count * column_count / 1e9
            raise VeinkitError(
                f"the scores need {size_gigabytes:.1f} GB in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory on a larger disk."
            ) from None

    def __getitem__(self, key: Any) -> np.ndarray:
        return np.array(np.memmap(self._file, np.float32, "r", shape=self.shape)[key])

    def __setitem__(self, key: Any, values: np.ndarray) -> None:
        np.memmap(self._file, np.float32, "r+", shape=self.shape)[key] = values

    def __del__(self) -> None:
        self._file.close()


ScoreMatrix = np.ndarray | ScoreStore


def allocate_score_matrix(shape: tuple[int, int]) -> ScoreMatrix:
    """Return an uninitialized float32 matrix of `shape`: an array if it is small, else a `ScoreStore`."""
    if shape[0] * shape[1] <= MAX_IN_MEMORY_SCORE_COUNT:
        return np.empty(shape, np.float32)
    return ScoreStore(shape)
