"""Comparison of codes that tolerates roll, translation, tilt, scale and bending of the finger.

The matcher is a cascade of two stages, and tests both orientations of a pair:

1. The `prefilter` compares blurred, subsampled codes, and rejects the majority of pairs. Their similarity is
   a fraction of the prefilter score. For the other pairs it selects the orientation and the transverse shift.
2. The full comparison scores each block of one code at each shift over the other (`block_scores`), and finds
   the alignment path with the maximum total score (`path_search`). If the similarity is high, the comparison
   is repeated with the codes swapped, and the two results are averaged.

Identical codes have a similarity of about 1. It is lower if their pattern is uniform or few cells are valid.
"""

from typing import NamedTuple

import numpy as np

from veinkit.core.jit import kernel
from veinkit.matching.elastic.block_scores import allocate_shift_table, build_shift_table, unpack_cells
from veinkit.matching.elastic.code_layout import CODE_COLUMNS, CODE_ROWS
from veinkit.matching.elastic.config import ElasticMatcherConfig
from veinkit.matching.elastic.path_search import (
    PathSearchParameters,
    allocate_workspace,
    backtrack_block_shifts,
    build_search_parameters,
    score_best_path,
)
from veinkit.matching.elastic.prefilter import compute_prefilter_scores


class CascadeParameters(NamedTuple):
    """The fields of `ElasticMatcherConfig` that select the stages for a pair, with None resolved."""

    use_prefilter: bool
    prefilter_radius: int
    symmetric_prefilter_threshold: float
    prefilter_threshold: float
    prefilter_score_weight: float
    search_radius: int
    max_transverse_shift: int
    symmetric_comparison_threshold: float


class ElasticMatcher:
    """The matcher of the default method. It is thread-safe.

    Args:
        config: The matcher's settings, which remain available as the attribute `config`.
    """

    def __init__(self, config: ElasticMatcherConfig) -> None:
        self.config = config
        self._search_parameters = build_search_parameters(config)
        self._cascade_parameters = _build_cascade_parameters(config)

    def compute_similarities(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Compare every probe with every reference.

        Args:
            probes: Packed codes, uint8 (probe count, CODE_BYTES).
            references: Packed codes, uint8 (reference count, CODE_BYTES).

        Returns:
            Uncalibrated float32 similarities, (probe count, reference count).
        """
        similarities = np.empty((len(probes), len(references)), np.float32)
        # The copies are writable. Numba would compile every kernel again for read-only arrays.
        probes = np.array(probes)
        references = np.array(references)
        _run_cascade(probes, references, self._search_parameters, self._cascade_parameters, similarities)
        return similarities

    def align_blocks(self, probe: np.ndarray, reference: np.ndarray) -> np.ndarray | None:
        """Find the shifts that align the reference's blocks with the probe, without the prefilter.

        Args:
            probe: A packed code, uint8 (CODE_BYTES,).
            reference: A packed code, uint8 (CODE_BYTES,).

        Returns:
            The longitudinal and the transverse shift of each block in cells, (BAND_COUNT, STRIP_COUNT, 2),
            or None if the reference matches better when it is rotated by 180 degrees.
        """
        parameters = self._search_parameters
        radius = self.config.max_transverse_shift
        cells = np.empty((2, CODE_ROWS, CODE_COLUMNS), np.uint8)
        shift_table = allocate_shift_table()
        unpack_cells(probe.copy(), 0, cells)
        build_shift_table(cells, shift_table)

        # A workspace retains the path scores of one hypothesis only, so each is searched separately.
        results = []
        for orientation, hypothesis in np.ndindex(2, len(parameters.hypothesis_penalties)):
            unpack_cells(reference.copy(), orientation, cells)
            hypothesis_parameters = parameters._replace(
                block_offsets=parameters.block_offsets[hypothesis : hypothesis + 1],
                hypothesis_penalties=parameters.hypothesis_penalties[hypothesis : hypothesis + 1],
            )
            workspace = allocate_workspace(radius, parameters.shift_padding)
            similarity = score_best_path(shift_table, cells, 0, hypothesis_parameters, workspace)
            results.append((similarity, orientation, hypothesis, workspace.path_scores))
        _, orientation, hypothesis, path_scores = max(results, key=lambda result: result[0])
        if orientation == 1:
            return None
        return backtrack_block_shifts(path_scores, hypothesis, radius, parameters)


def _build_cascade_parameters(config: ElasticMatcherConfig) -> CascadeParameters:
    use_prefilter = config.prefilter_threshold is not None
    symmetric_threshold = config.symmetric_prefilter_threshold
    return CascadeParameters(
        use_prefilter=use_prefilter,
        prefilter_radius=config.prefilter_radius,
        symmetric_prefilter_threshold=np.inf if symmetric_threshold is None else symmetric_threshold,
        prefilter_threshold=config.prefilter_threshold or 0.0,
        prefilter_score_weight=config.prefilter_score_weight,
        search_radius=config.search_radius if use_prefilter else config.max_transverse_shift,
        max_transverse_shift=config.max_transverse_shift,
        symmetric_comparison_threshold=config.symmetric_comparison_threshold,
    )


@kernel
def _run_cascade(
    probes: np.ndarray,
    references: np.ndarray,
    search: PathSearchParameters,
    cascade: CascadeParameters,
    similarities: np.ndarray,
) -> None:
    """Write the similarity of each of the `probes` with each of the `references` to `similarities`."""
    probe_cells = np.empty((2, 2, CODE_ROWS, CODE_COLUMNS), np.uint8)  # In both orientations.
    reference_cells = np.empty((2, CODE_ROWS, CODE_COLUMNS), np.uint8)
    probe_table = allocate_shift_table()
    reference_table = allocate_shift_table()
    workspace = allocate_workspace(cascade.search_radius, search.shift_padding)
    max_center_shift = cascade.max_transverse_shift - cascade.search_radius
    if cascade.use_prefilter:
        prefilter_scores, prefilter_shifts = compute_prefilter_scores(
            probes,
            references,
            search.overlap_weights,
            cascade.prefilter_radius,
            cascade.symmetric_prefilter_threshold,
        )
    else:  # The threshold is then 0, so every pair passes in both orientations.
        prefilter_scores = np.zeros((2, *similarities.shape))
        prefilter_shifts = np.zeros((2, *similarities.shape), np.int64)

    for probe in range(len(probes)):
        scores = prefilter_scores[:, probe]
        shifts = prefilter_shifts[:, probe]
        for orientation in range(2):
            unpack_cells(probes[probe], orientation, probe_cells[orientation])
        build_shift_table(probe_cells[0], probe_table)
        for reference in range(len(references)):
            best_similarity = -np.inf
            best_orientation = 0
            best_shift = 0
            for orientation in range(2):
                if scores[orientation, reference] >= cascade.prefilter_threshold:
                    shift = min(max(shifts[orientation, reference], -max_center_shift), max_center_shift)
                    # The prefilter rotated the probe. Rotating the reference instead negates the shift.
                    center_shift = -shift if orientation else shift
                    unpack_cells(references[reference], orientation, reference_cells)
                    similarity = score_best_path(
                        probe_table, reference_cells, center_shift, search, workspace
                    )
                    if similarity > best_similarity:
                        best_similarity = similarity
                        best_orientation = orientation
                        best_shift = shift

            if best_similarity >= cascade.symmetric_comparison_threshold:
                unpack_cells(references[reference], 0, reference_cells)
                build_shift_table(reference_cells, reference_table)
                swapped_similarity = score_best_path(
                    reference_table, probe_cells[best_orientation], -best_shift, search, workspace
                )
                best_similarity = (best_similarity + swapped_similarity) / 2

            # This is the similarity of a rejected pair, and a lower bound for a fully compared one.
            clipped_score = min(max(scores[0, reference], scores[1, reference]), cascade.prefilter_threshold)
            prefilter_similarity = cascade.prefilter_score_weight * clipped_score
            similarities[probe, reference] = max(best_similarity, prefilter_similarity)
