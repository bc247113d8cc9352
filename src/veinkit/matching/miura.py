"""Miura's matcher for binary vein patterns (Miura, Nagasaka and Miyatake, 2004).

The margins of the reference are removed, and its interior is shifted over the probe to the position with the
maximum number of coinciding vein pixels. The similarity is that number divided by the sum of both patterns'
vein pixels at that position, so identical patterns have a similarity of 0.5.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from veinkit.core.jit import kernel, popcount

WORD_BITS = 64


def compute_similarities(
    probes: np.ndarray, references: np.ndarray, *, transverse_margin: int, longitudinal_margin: int
) -> np.ndarray:
    """Compare every probe with every reference.

    Args:
        probes: Boolean vein patterns, (probe count, height, width).
        references: Boolean vein patterns, (reference count, height, width).
        transverse_margin: Rows removed from each side of a reference, and so the maximum transverse shift.
        longitudinal_margin: Columns removed from each end, and so the maximum longitudinal shift.

    Returns:
        Float32 similarities from 0 to 0.5, (probe count, reference count).

    Raises:
        ValueError: The patterns differ in shape, or a margin is negative or leaves no interior.
    """
    _, height, width = references.shape
    if probes.shape[1:] != (height, width):
        raise ValueError(
            f"probes and references must have the same shape, got {probes.shape[1:]} and {(height, width)}."
        )
    if not (0 <= 2 * transverse_margin < height and 0 <= 2 * longitudinal_margin < width):
        raise ValueError(
            f"transverse_margin = {transverse_margin} and longitudinal_margin = {longitudinal_margin} must "
            f"be non-negative and less than half of the patterns' height ({height}) and width ({width})."
        )
    interior_rows = slice(transverse_margin, height - transverse_margin)
    interior_columns = slice(longitudinal_margin, width - longitudinal_margin)
    reference_words = _pack_columns(references[:, interior_rows, interior_columns])
    similarities = np.empty((len(probes), len(references)), np.float32)
    for probe, probe_similarities in zip(probes, similarities, strict=True):
        windows = sliding_window_view(probe.T, height - 2 * transverse_margin, axis=1)
        # Ordered (word, column, transverse shift), so that the probe words that one reference word is
        # compared with, at all shifts in both directions, are contiguous.
        probe_words = _pack_columns(windows.transpose(0, 2, 1)).transpose(1, 0, 2)
        probe_words = np.ascontiguousarray(probe_words).reshape(len(probe_words), -1)
        _compare_probe(probe_words, reference_words, 2 * transverse_margin + 1, probe_similarities)
    return similarities


def _pack_columns(patterns: np.ndarray) -> np.ndarray:
    """Pack axis 1 of the boolean `patterns` into zero-padded uint64 words: (count, word count, width)."""
    pattern_count, height, width = patterns.shape
    padded = np.zeros((pattern_count, width, -(-height // WORD_BITS) * WORD_BITS), bool)
    padded[..., :height] = patterns.transpose(0, 2, 1)
    return np.ascontiguousarray(np.packbits(padded, axis=2).view(np.uint64).transpose(0, 2, 1))


@kernel
def _compare_probe(
    probe: np.ndarray, references: np.ndarray, transverse_shift_count: int, similarities: np.ndarray
) -> None:
    """Write the similarity of the packed `probe` with each of the packed `references` to `similarities`."""
    _, word_count, column_count = references.shape
    # Indexed by longitudinal shift * transverse_shift_count + transverse shift.
    coincidence_counts = np.empty(probe.shape[1] - (column_count - 1) * transverse_shift_count, np.int64)
    for index in range(len(references)):
        coincidence_counts[:] = 0
        for word in range(word_count):
            for column in range(column_count):
                reference_word = references[index, word, column]
                probe_words = probe[word, column * transverse_shift_count :]
                for shift in range(len(coincidence_counts)):
                    coincidence_counts[shift] += popcount(probe_words[shift] & reference_word)
        best_shift = coincidence_counts.argmax()
        vein_pixel_count = 0
        for word in range(word_count):
            for column in range(column_count):
                probe_word = probe[word, column * transverse_shift_count + best_shift]
                vein_pixel_count += popcount(references[index, word, column]) + popcount(probe_word)
        similarities[index] = coincidence_counts[best_shift] / max(vein_pixel_count, 1)
