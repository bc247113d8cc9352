"""The part of two codes' similarity that a fixed pattern of their sensor explains.

A smudge is at the same pixels of every frame. Two codes that contain it therefore agree best at exactly the
frame alignment, which maps each pixel of one frame to the same pixel of the other. The similarity at that
alignment is attributed to the sensor, and subtracted, unless the pair looks like a finger that has barely
moved. Such a finger has the same coarse shading in both frames, its agreement peaks slightly beside the
frame alignment, and the elastic matcher finds a better alignment.

The constants were tuned on the odd subjects of SDUMLA-HMT, FV-USM and VERA, with added smudges.
"""

from typing import Any, NamedTuple

import numpy as np

from veinkit.core.jit import inline_kernel, kernel, popcount
from veinkit.matching.elastic.block_scores import BAND_COUNT, BLOCK_SIZE_CELLS, STRIP_COUNT, unpack_cells
from veinkit.matching.elastic.capture_metadata import EDGE_POINT_COUNT, THUMBNAIL_SCALE, THUMBNAIL_SIZE
from veinkit.matching.elastic.code_layout import CELL_COUNT, CODE_COLUMNS, CODE_ROWS

MIN_CHECKED_SIMILARITY = 0.1  # Below any threshold.
MIN_DISCOUNTED_SIMILARITY = 0.08  # That of a typical impostor pair after a full comparison.
CHANCE_SIMILARITY = 0.02  # Of unrelated codes at one alignment.
# The weights of the cues. Their sum is about the logit that the sensor, not the finger, caused the match.
LOGIT_OFFSET = 21.0
SHADING_WEIGHT = 4.7  # Of the log of the thumbnails' RMS distance, up to MAX_SHADING_DISTANCE.
MAX_SHADING_DISTANCE = 0.1
ELASTIC_GAIN_WEIGHT = -155.0  # Of the similarity that the elastic matcher finds beyond the frame alignment.
PEAK_OFFSET_WEIGHT = -23.0  # Of the difference in agreement between the shifts by one cell either way.
AGREEMENT_WEIGHT = -2.3  # Of the log of the similarity at the frame alignment.
ATTRIBUTION_RANGE = (-0.5, 1.5)  # Across this range of the logit, the attribution rises from none to all.
ROW_TABLE_SIZE = 512


class FrameAlignmentParameters(NamedTuple):
    """The geometry of the unwrapping, and the settings that the matcher scores an alignment with."""

    row_positions: np.ndarray  # Of each row of cells, from the finger's top edge (0) to its bottom edge (1).
    row_table: np.ndarray  # The nearest row for each of ROW_TABLE_SIZE such positions, or -CODE_ROWS.
    quadratic_weight: float
    overlap_exponent: float


def build_row_table(row_positions: np.ndarray) -> np.ndarray:
    """Return the `row_table` of `FrameAlignmentParameters` for its `row_positions`."""
    positions = (np.arange(ROW_TABLE_SIZE) + 0.5) / ROW_TABLE_SIZE
    rows = np.interp(positions, row_positions, np.arange(CODE_ROWS), -CODE_ROWS, -CODE_ROWS)
    return rows.round().astype(np.int64)


@kernel
def discount_fixed_pattern(
    similarities: np.ndarray,
    codes: tuple[np.ndarray, np.ndarray],
    metadata: tuple[np.ndarray, np.ndarray],
    parameters: FrameAlignmentParameters,
) -> None:
    """Subtract from each similarity the part that is attributed to the sensor.

    Args:
        similarities: The (probe count, reference count) similarities, which are changed in place.
        codes: The packed codes of the probes and of the references.
        metadata: Their arrays of `METADATA_DTYPE`.
        parameters: The method's geometry and settings.
    """
    cells = np.empty((2, 2, CODE_ROWS, CODE_COLUMNS), np.uint8)
    for row, column in np.ndindex(similarities.shape):
        probe = metadata[0][row]
        reference = metadata[1][column]
        if similarities[row, column] <= MIN_CHECKED_SIMILARITY or probe.is_vertical != reference.is_vertical:
            continue
        unpack_cells(codes[0][row], 0, cells[0])
        unpack_cells(codes[1][column], 0, cells[1])
        similarity = float(similarities[row, column])
        similarity -= _compute_sensor_similarity(similarity, cells, probe, reference, parameters)
        similarities[row, column] = max(similarity, MIN_DISCOUNTED_SIMILARITY)


@kernel
def _compute_sensor_similarity(
    similarity: float, cells: np.ndarray, probe: Any, reference: Any, parameters: FrameAlignmentParameters
) -> float:
    rows, columns = _map_cells(probe, reference, parameters)
    block_agreements, overlap = _compute_block_agreements(cells, rows, columns, 0, 0)
    linear_score = block_agreements.mean()
    quadratic_score = (np.maximum(block_agreements, 0) ** 2).mean()
    score = linear_score + parameters.quadratic_weight * (quadratic_score - linear_score)
    frame_similarity = score / max(overlap, 0.25) ** parameters.overlap_exponent
    if frame_similarity <= CHANCE_SIMILARITY:
        return 0.0

    squared_distance = 0.0
    for index in range(THUMBNAIL_SIZE):
        squared_distance += (float(probe.thumbnail[index]) - float(reference.thumbnail[index])) ** 2
    distance = np.sqrt(squared_distance / THUMBNAIL_SIZE) / THUMBNAIL_SCALE
    logit = (
        LOGIT_OFFSET
        + SHADING_WEIGHT * np.log(min(distance + 1e-6, MAX_SHADING_DISTANCE))
        + ELASTIC_GAIN_WEIGHT * (similarity - frame_similarity)
        + AGREEMENT_WEIGHT * np.log(frame_similarity)
    )
    if logit <= ATTRIBUTION_RANGE[0]:  # The last cue is the slowest, and can only lower the logit.
        return 0.0

    squared_offset = 0.0
    for row_shift, column_shift in ((1, 0), (0, 1)):
        forward, _ = _compute_block_agreements(cells, rows, columns, row_shift, column_shift)
        backward, _ = _compute_block_agreements(cells, rows, columns, -row_shift, -column_shift)
        squared_offset += (forward.mean() - backward.mean()) ** 2
    logit += PEAK_OFFSET_WEIGHT * np.sqrt(squared_offset)
    attribution = (logit - ATTRIBUTION_RANGE[0]) / (ATTRIBUTION_RANGE[1] - ATTRIBUTION_RANGE[0])
    return (frame_similarity - CHANCE_SIMILARITY) * min(max(attribution, 0.0), 1.0)


@kernel
def _map_cells(
    probe: Any, reference: Any, parameters: FrameAlignmentParameters
) -> tuple[np.ndarray, np.ndarray]:
    """Return the reference's row for each cell of the probe, and its column for each column of the probe."""
    rows = np.full((CODE_ROWS, CODE_COLUMNS), -CODE_ROWS, np.int64)
    columns = np.full(CODE_COLUMNS, -CODE_COLUMNS, np.int64)
    for column in range(CODE_COLUMNS):
        probe_fraction = (column + 0.5) / CODE_COLUMNS
        position = probe.start + probe_fraction * (probe.end - probe.start)
        reference_fraction = (position - reference.start) / (reference.end - reference.start)
        if not 0 <= reference_fraction < 1:
            continue
        columns[column] = int(reference_fraction * CODE_COLUMNS)
        probe_top = _interpolate_edge(probe.top, probe_fraction)
        probe_width = _interpolate_edge(probe.bottom, probe_fraction) - probe_top
        reference_top = _interpolate_edge(reference.top, reference_fraction)
        reference_width = _interpolate_edge(reference.bottom, reference_fraction) - reference_top
        for row in range(CODE_ROWS):
            y = probe_top + parameters.row_positions[row] * probe_width
            index = int(np.floor((y - reference_top) / reference_width * ROW_TABLE_SIZE))
            if 0 <= index < ROW_TABLE_SIZE:
                rows[row, column] = parameters.row_table[index]
    return rows, columns


@kernel
def _compute_block_agreements(
    cells: np.ndarray, rows: np.ndarray, columns: np.ndarray, row_shift: int, column_shift: int
) -> tuple[np.ndarray, float]:
    """Return each block's agreement from -1 to 1, and the fraction of cells that are valid in both codes."""
    agreements = np.zeros((BAND_COUNT, STRIP_COUNT))
    overlap_count = 0
    for row, column in np.ndindex(CODE_ROWS, CODE_COLUMNS):
        other_row = rows[row, column] + row_shift
        other_column = columns[column] + column_shift
        is_inside = 0 <= other_row < CODE_ROWS and 0 <= other_column < CODE_COLUMNS
        if is_inside and cells[0, 1, row, column] and cells[1, 1, other_row, other_column]:
            differing_bits = np.uint8(cells[0, 0, row, column] ^ cells[1, 0, other_row, other_column])
            agreements[row // BLOCK_SIZE_CELLS, column // BLOCK_SIZE_CELLS] += 4 - popcount(differing_bits)
            overlap_count += 1
    return agreements / (4 * BLOCK_SIZE_CELLS**2), overlap_count / CELL_COUNT


@inline_kernel
def _interpolate_edge(edge: np.ndarray, fraction: float) -> float:
    index = min(max(int(fraction * (EDGE_POINT_COUNT - 1)), 0), EDGE_POINT_COUNT - 2)
    return edge[index] + (fraction * (EDGE_POINT_COUNT - 1) - index) * (edge[index + 1] - edge[index])
