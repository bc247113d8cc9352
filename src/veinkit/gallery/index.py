"""The in-memory index codes of all captures, and the candidate selection that precedes full comparison."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veinkit.core.concurrency import map_threads
from veinkit.gallery.storage.repository import Repository, check_capture_count
from veinkit.gallery.storage.state import GalleryState
from veinkit.methods.method import Method
from veinkit.methods.recognizer import Recognizer

MAX_CANDIDATES = 200  # Captures that pass to the full comparison.
CHUNK_BYTES = 2**20
MIN_CHUNK_ROWS = 256
MIN_DELETED_ROWS_TO_RELOAD = 10_000
NO_FINGER_ID = 0  # Marks an unused or deleted row. Finger ids start at 1.


def select_candidate_rows(
    method: Method,
    probe_code: np.ndarray,
    index_code_blocks: Sequence[np.ndarray],
    is_eligible: np.ndarray,
    *,
    max_candidates: int,
    thread_count: int = 1,
) -> np.ndarray:
    """Select the captures whose index codes score highest against a probe.

    Args:
        method: Provides the index scorer.
        probe_code: The probe's full code.
        index_code_blocks: Matrices with one index code per row. Rows are numbered through all blocks.
        is_eligible: For each row, whether it may be selected.
        max_candidates: The maximum number of rows to select.
        thread_count: The maximum number of blocks that are scored concurrently.

    Returns:
        The indices of the selected rows, in no particular order.
    """
    if np.count_nonzero(is_eligible) <= max_candidates:
        return np.flatnonzero(is_eligible)
    score_block = method.scanner(probe_code)
    block_scores = map_threads(score_block, index_code_blocks, min(thread_count, len(index_code_blocks)))
    scores = np.where(is_eligible, np.concatenate(list(block_scores)), -np.inf)
    return np.argpartition(scores, -max_candidates)[-max_candidates:]


@dataclass(eq=False)
class _IndexChunk:
    """Preallocated rows. They are only ever appended after `row_count`, so that a scan needs no lock."""

    index_codes: np.ndarray
    finger_ids: np.ndarray
    row_count: int = 0


class CandidateIndex:
    """The index codes of the model `model_id` in one gallery. Threads may share it."""

    def __init__(self, model_id: int) -> None:
        self._model_id = model_id
        self._lock = threading.Lock()
        self._chunks: list[_IndexChunk] = []
        self._capture_count = 0
        self._loaded_state = GalleryState()

    def find_candidate_ids(
        self, repository: Repository, recognizer: Recognizer, probe_code: np.ndarray, after_id: int = 0
    ) -> list[int]:
        """Find the fingers that may match a probe.

        Args:
            repository: The transaction with which the index is synchronized first.
            recognizer: The model's recognizer.
            probe_code: The probe's full code.
            after_id: Only fingers with a higher id are considered.

        Returns:
            The sorted ids of the fingers of the best `MAX_CANDIDATES` captures.
        """
        code_blocks = []
        id_blocks = []
        for chunk in self.synchronize(repository):
            if chunk.finger_ids.max() > after_id:
                row_count = chunk.row_count  # Read once, since another thread may append rows.
                code_blocks.append(chunk.index_codes[:row_count])
                id_blocks.append(chunk.finger_ids[:row_count])
        if not id_blocks:
            return []
        finger_ids = np.concatenate(id_blocks)
        candidate_rows = select_candidate_rows(
            recognizer.method,
            probe_code,
            code_blocks,
            finger_ids > after_id,
            max_candidates=MAX_CANDIDATES,
            thread_count=recognizer.threads,
        )
        return np.unique(finger_ids[candidate_rows]).tolist()

    def synchronize(self, repository: Repository) -> list[_IndexChunk]:
        """Load only the changes in `repository` since the last call, and return the current chunks.

        Raises:
            GalleryError: A finger is damaged or missing.
        """
        with self._lock:
            loaded_state = self._loaded_state
            current_state = repository.state
            if loaded_state.generation != current_state.generation or self._is_fragmented():
                self._chunks = []
                loaded_state = GalleryState(last_tombstone_id=current_state.last_tombstone_id)
            elif (
                current_state.last_finger_id <= loaded_state.last_finger_id
                and current_state.last_tombstone_id <= loaded_state.last_tombstone_id
            ):
                return list(self._chunks)
            self._loaded_state = GalleryState()  # After an error below, the next call reloads everything.
            if current_state.last_tombstone_id > loaded_state.last_tombstone_id:
                self._remove_fingers(repository.get_deleted_finger_ids(loaded_state.last_tombstone_id))
            for finger in repository.iter_fingers(
                min_id=loaded_state.last_finger_id + 1, include_codes=False
            ):
                for captures in finger.get_capture_sets(self._model_id):
                    self._append_finger(finger.id, captures.index_code_matrix)
            self._capture_count = sum(int(np.count_nonzero(chunk.finger_ids)) for chunk in self._chunks)
            expected_count = sum(
                model.capture_count for model in current_state.models if model.id == self._model_id
            )
            check_capture_count(self._capture_count, expected_count)
            self._loaded_state = current_state
            return list(self._chunks)

    def _is_fragmented(self) -> bool:
        """Each template update deletes rows, which a scan still reads."""
        deleted_count = sum(chunk.row_count for chunk in self._chunks) - self._capture_count
        return deleted_count > max(self._capture_count, MIN_DELETED_ROWS_TO_RELOAD)

    def _remove_fingers(self, finger_ids: Sequence[int]) -> None:
        deleted_ids = np.array(finger_ids)
        for chunk in self._chunks:
            is_deleted = np.isin(chunk.finger_ids, deleted_ids)
            chunk.finger_ids[is_deleted] = NO_FINGER_ID
            chunk.index_codes[is_deleted] = 0

    def _append_finger(self, finger_id: int, index_codes: np.ndarray) -> None:
        capture_count, code_bytes = index_codes.shape
        if not self._chunks or self._chunks[-1].row_count + capture_count > len(self._chunks[-1].finger_ids):
            capacity = max(CHUNK_BYTES // code_bytes, MIN_CHUNK_ROWS)
            self._chunks.append(
                _IndexChunk(np.zeros((capacity, code_bytes), np.uint8), np.zeros(capacity, np.int64))
            )
        chunk = self._chunks[-1]
        new_rows = slice(chunk.row_count, chunk.row_count + capture_count)
        chunk.index_codes[new_rows] = index_codes
        chunk.finger_ids[new_rows] = finger_id
        chunk.row_count = new_rows.stop
