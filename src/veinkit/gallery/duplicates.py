"""Find fingers that are enrolled more than once."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from veinkit.core.concurrency import map_threads
from veinkit.core.decision import DEFAULT_FMR, compute_threshold
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.core.template import Template
from veinkit.gallery.gallery import Gallery
from veinkit.gallery.index import MAX_CANDIDATES, select_candidate_rows
from veinkit.gallery.search import SearchModel
from veinkit.methods.executor import LOCAL_EXECUTOR, JobExecutor
from veinkit.methods.recognizer import Recognizer

# A tile is one job. Its limits count captures, and are approximate because a finger is never split.
MAX_TILE_PROBES = 8192
MAX_TILE_REFERENCES = 8192
MIN_TILE_ROWS = 16  # So that a small gallery also occupies several workers.
MIN_TILE_CANDIDATES = 32  # Of a tile's references, for each probe.


class IndexedCapture(NamedTuple):
    """An enrolled capture, as a job receives it."""

    finger_id: int
    template: Template
    index_code: bytes


class FingerPairScore(NamedTuple):
    """The score of a capture of one finger against a capture of a finger that was enrolled earlier."""

    earlier_id: int
    later_id: int
    score: float


class _FingerIdRange(NamedTuple):
    first_id: int
    last_id: int  # Inclusive.


@dataclass(frozen=True)
class Duplicate:
    """Two enrolled fingers that match. `finger` of `subject` was enrolled before the other."""

    subject: str
    finger: str
    other_subject: str
    other_finger: str
    score: float

    def __str__(self) -> str:
        return (
            f"{self.finger} of {self.subject} is also {self.other_finger} of {self.other_subject} "
            f"(score {self.score:.1f})"
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {
            "subject": self.subject,
            "finger": self.finger,
            "other_subject": self.other_subject,
            "other_finger": self.other_finger,
            "score": self.score,
        }


def find_duplicates(
    gallery: Gallery,
    *,
    fmr: float = DEFAULT_FMR,
    workers: JobExecutor = LOCAL_EXECUTOR,
    progress: ProgressCallback = ignore_progress,
) -> list[Duplicate]:
    """Search for each finger among the fingers that were enrolled before it, as an enrollment does.

    The search holds no lock, and omits fingers that are enrolled or deleted while it runs.

    Args:
        gallery: The gallery to search. It is not modified.
        fmr: The target FMR of each finger's search.
        workers: Runs the jobs, locally or on a cluster.
        progress: Called after each job.

    Returns:
        The matching pairs, highest score first.

    Raises:
        VeinkitError: `fmr` is not between 0 and 1.
    """
    with gallery.search_engine.read_transaction() as search:
        models = search.models
    best_scores: dict[tuple[int, int], float] = {}
    for model in models:
        for finger_ids, score in _search_model(gallery, model, fmr, workers, progress).items():
            best_scores[finger_ids] = max(score, best_scores.get(finger_ids, score))
    return sorted(_resolve_names(gallery, best_scores), key=lambda duplicate: -duplicate.score)


def _search_model(
    gallery: Gallery, model: SearchModel, fmr: float, workers: JobExecutor, progress: ProgressCallback
) -> dict[tuple[int, int], float]:
    """Return the scores of the pairs of finger ids whose captures of `model` match."""
    with gallery.store.read_transaction() as repository:
        capture_counts = {
            finger.id: sum(captures.capture_count for captures in finger.get_capture_sets(model.id))
            for finger in repository.iter_fingers(include_codes=False)
            if finger.get_capture_sets(model.id)
        }
        total_capture_count = repository.state.capture_count
    thresholds = {
        capture_count: model.threshold_adjustment.adjust_threshold(
            compute_threshold(fmr, comparison_count=total_capture_count * capture_count)
        )
        for capture_count in set(capture_counts.values())
    }
    tile_fraction = min(MAX_TILE_REFERENCES / max(total_capture_count, 1), 1)
    max_candidates = max(MIN_TILE_CANDIDATES, math.ceil(MAX_CANDIDATES * tile_fraction))
    probes_per_tile = min(MAX_TILE_PROBES, total_capture_count // MIN_TILE_ROWS + 1)
    probe_ranges = _partition_fingers(capture_counts, probes_per_tile)
    tiles = {
        reference_range: [
            id_range for id_range in probe_ranges if id_range.last_id > reference_range.first_id
        ]
        for reference_range in _partition_fingers(capture_counts, MAX_TILE_REFERENCES)
    }
    tile_count = sum(map(len, tiles.values()))

    def iter_job_arguments() -> Iterator[tuple[Any, ...]]:
        for reference_range, later_ranges in tiles.items():
            references = load_captures(gallery, *reference_range, model)
            for probe_range in later_ranges:
                yield (
                    load_captures(gallery, *probe_range, model),
                    references,
                    max_candidates,
                    min(thresholds.values()),
                )

    best_scores: dict[tuple[int, int], float] = {}
    tile_results = workers.map(search_tile, model.recognizer, iter_job_arguments())
    for completed_count, pair_scores in enumerate(tile_results, 1):
        for earlier_id, later_id, score in pair_scores:
            if score >= thresholds[capture_counts[later_id]]:
                best_scores[earlier_id, later_id] = max(score, best_scores.get((earlier_id, later_id), score))
        progress("Searching", completed_count, tile_count)
    return best_scores


def search_tile(
    recognizer: Recognizer,
    probes: list[IndexedCapture],
    references: list[IndexedCapture],
    max_candidates: int,
    min_score: float,
) -> list[FingerPairScore]:
    """Compare each probe with the references of earlier fingers. This is the job that a worker runs.

    Args:
        recognizer: The gallery's recognizer.
        probes: The captures to search for.
        references: The captures to search, sorted by finger id.
        max_candidates: The maximum number of full comparisons for each probe.
        min_score: The lowest score to report.

    Returns:
        An entry for each pair of captures that reaches `min_score`.
    """
    finger_ids = np.array([reference.finger_id for reference in references])
    codes = recognizer.codes([reference.template for reference in references])
    index_codes = np.array([np.frombuffer(reference.index_code, np.uint8) for reference in references])

    def search_probe(probe: IndexedCapture) -> list[FingerPairScore]:
        probe_codes = recognizer.codes([probe.template])
        earlier_count = np.count_nonzero(finger_ids < probe.finger_id)
        if earlier_count == 0:
            return []
        candidate_rows = select_candidate_rows(
            recognizer.method,
            probe_codes[0],
            [index_codes[:earlier_count]],
            np.ones(earlier_count, bool),
            max_candidates=max_candidates,
        )
        [scores] = recognizer.scores(probe_codes, codes[candidate_rows]).tolist()
        return [
            FingerPairScore(finger_id, probe.finger_id, score)
            for finger_id, score in zip(finger_ids[candidate_rows].tolist(), scores, strict=True)
            if score >= min_score
        ]

    return [pair for pairs in map_threads(search_probe, probes, recognizer.threads) for pair in pairs]


def load_captures(
    gallery: Gallery, first_id: int, last_id: int, model: SearchModel | None = None
) -> list[IndexedCapture]:
    """Return the captures of the fingers of `gallery` from `first_id` to `last_id` inclusive, in id order.

    Only those of `model` are returned, which defaults to the current one.
    """
    with gallery.search_engine.read_transaction() as search:
        model = model or search.current_model
        return [
            IndexedCapture(finger.id, Template(model.recognizer.extractor, code), index_code.tobytes())
            for finger in search.repository.iter_fingers(min_id=first_id, max_id=last_id, include_codes=True)
            for captures in finger.get_capture_sets(model.id)
            for code, index_code in zip(captures.iter_codes(), captures.index_code_matrix, strict=True)
        ]


def _partition_fingers(capture_counts: dict[int, int], captures_per_range: int) -> list[_FingerIdRange]:
    """Split the finger ids into consecutive ranges of about `captures_per_range` captures."""
    finger_ids = np.fromiter(capture_counts, int)
    range_indices = np.cumsum(np.fromiter(capture_counts.values(), int)) // captures_per_range
    partitions = np.split(finger_ids, np.flatnonzero(np.diff(range_indices)) + 1)
    return [_FingerIdRange(int(ids[0]), int(ids[-1])) for ids in partitions if len(ids)]


def _resolve_names(gallery: Gallery, scores: dict[tuple[int, int], float]) -> Iterator[Duplicate]:
    with gallery.store.read_transaction() as repository:
        for finger_ids, score in scores.items():
            fingers = list(repository.iter_fingers(finger_ids=finger_ids, include_codes=False))
            if len(fingers) == 2:  # Neither has been deleted since the search.
                earlier, later = sorted(fingers, key=lambda finger: finger.enrollment_id)
                yield Duplicate(earlier.subject.name, earlier.name, later.subject.name, later.name, score)
