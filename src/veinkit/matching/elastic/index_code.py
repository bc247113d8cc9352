"""The index code: a blurred, subsampled code of 144 bytes, for selecting candidates in a large gallery.

It is compared at rigid shifts only, hundreds of times as fast as a full code. Galleries store it, so its
format must not change. The blur and the shifts were tuned on the odd subjects of SDUMLA-HMT and FV-USM.
"""

from collections.abc import Callable

import cv2
import numpy as np

from veinkit.core.jit import kernel, popcount
from veinkit.matching.elastic.code_layout import CODE_ROWS, unpack_code

BLUR_SIGMA_CELLS = 2.2
SAMPLE_STEP_CELLS = 4  # A column then has eight samples, which fill one 64-bit word.
WORD_COUNT = 18
FIRST_SAMPLE_ROW = 2
FIRST_SAMPLE_COLUMN = 6
SEARCH_SHIFTS_CELLS = np.arange(-9, 10, 3)  # On each axis.
MIN_OVERLAP_CELLS = 40  # A smaller overlap is normalized as if it had this size.
SCORE_SCALE = 1024  # Scores are truncated to integers in this unit.


def compute_index_code(code: bytes) -> bytes:
    """Return the index code of the packed `code`. It has no mask, and invalid cells are zero."""
    cells, _ = _blur_code(*unpack_code(code))
    return _sample_words(cells, np.array([0])).tobytes()


def build_index_scorer(code: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """Prepare a probe for comparison with many index codes.

    Args:
        code: The probe's full packed code.

    Returns:
        A function from a uint8 array with an index code in each row to a float32 score for each row. The
        score is proportional to (agreeing bits - differing bits) / sqrt(compared bits), at the best shift
        and orientation of the probe. It is suitable for ranking only.
    """
    bits, mask = unpack_code(code)
    orientations = [_blur_code(bits, mask), _blur_code(bits[::-1, ::-1, ::-1], mask[::-1, ::-1])]
    probe_words = np.hstack([_sample_words(cells, SEARCH_SHIFTS_CELLS) for cells, _ in orientations])
    mask_words = np.hstack([_sample_words(cell_mask, SEARCH_SHIFTS_CELLS) for _, cell_mask in orientations])
    bit_counts = np.bitwise_count(mask_words).sum(axis=0, dtype=np.int64)
    weights = (1 / np.sqrt(np.maximum(bit_counts, 8 * MIN_OVERLAP_CELLS))).astype(np.float32)

    def score_index_codes(index_codes: np.ndarray) -> np.ndarray:
        scores = np.empty(len(index_codes), np.float32)
        reference_words = index_codes.view("<u8")
        _score_references(
            probe_words, mask_words, bit_counts.astype(np.int32), weights, reference_words, scores
        )
        return scores

    return score_index_codes


def _blur_code(bits: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a byte of blurred `bits` for each cell, and a byte that is 255 where `mask` is true."""
    signs = np.ascontiguousarray(((2 * bits - 1) * mask).transpose(1, 2, 0), np.float32)
    cells = np.packbits(cv2.GaussianBlur(signs, (0, 0), BLUR_SIGMA_CELLS) > 0, axis=2)[..., 0]
    return cells * mask, mask * np.uint8(255)


def _sample_words(cells: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Subsample `cells` at each pair of `shifts`: uint64 (WORD_COUNT, pair count), zero outside the code."""
    padding = CODE_ROWS
    sample_rows = FIRST_SAMPLE_ROW + np.arange(0, CODE_ROWS, SAMPLE_STEP_CELLS)
    sample_columns = FIRST_SAMPLE_COLUMN + SAMPLE_STEP_CELLS * np.arange(WORD_COUNT)
    # These broadcast to (sample column, transverse shift, longitudinal shift, sample row).
    rows = padding + shifts[:, None, None] + sample_rows
    columns = padding + sample_columns[:, None, None, None] + shifts[:, None]
    samples = np.ascontiguousarray(np.pad(cells, padding)[rows, columns])
    return samples.view("<u8").reshape(WORD_COUNT, -1)


@kernel
def _score_references(
    probe_words: np.ndarray,
    mask_words: np.ndarray,
    bit_counts: np.ndarray,
    weights: np.ndarray,
    reference_words: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Write each reference's maximum score over the probe's shifts, in both orientations, to `scores`."""
    shift_scores = np.empty(len(weights), np.int32)
    for index in range(len(scores)):
        reference = reference_words[index]
        for shift in range(len(weights)):
            distance = 0  # Hamming distance over the probe's valid bits.
            for word in range(WORD_COUNT):
                distance += popcount((probe_words[word, shift] ^ reference[word]) & mask_words[word, shift])
            correlation = np.float32(bit_counts[shift] - 2 * np.int32(distance))
            shift_scores[shift] = SCORE_SCALE * weights[shift] * correlation
        best_score = shift_scores[0]
        for shift in range(len(weights)):
            best_score = max(best_score, shift_scores[shift])
        scores[index] = best_score
