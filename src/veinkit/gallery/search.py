"""Score probes against enrolled fingers. Nothing here makes a decision or writes an event."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from veinkit.core.decision import compute_threshold
from veinkit.core.template import Template
from veinkit.gallery.index import CandidateIndex
from veinkit.gallery.storage.finger_rows import CaptureSet, FingerRecord
from veinkit.gallery.storage.repository import Repository
from veinkit.gallery.storage.rows import SubjectRecord
from veinkit.gallery.storage.store import GalleryStore
from veinkit.gallery.threshold_adjustment import ThresholdAdjustment
from veinkit.imaging.decode import ImageSource
from veinkit.methods.recognizer import Recognizer


@dataclass(frozen=True)
class Probe:
    """The templates of one capture.

    Attributes:
        templates: One template for each model that could extract one. The current model's is first.
        quality: The quality of the image, or None if only templates were submitted.
        mirror: The probe of the mirror image, if it was requested and is usable.
    """

    templates: tuple[Template, ...]
    quality: float | None = None
    mirror: Probe | None = None

    def find_template(self, extractor: str) -> Template | None:
        """Return the template of `extractor`, or None."""
        return next((template for template in self.templates if template.extractor == extractor), None)


Sample = ImageSource | Template | Probe
Samples = Sample | Sequence[Sample]


def list_samples(samples: Samples) -> list[Sample]:
    """Return `samples`, which is one sample or a list or tuple of them, as a list."""
    if isinstance(samples, list | tuple):
        return list(samples)
    return [cast(Sample, samples)]


class SubjectScore(NamedTuple):
    """A subject, its score against the probes of one attempt, and the finger assigned to each probe."""

    subject: SubjectRecord
    score: float
    fingers: tuple[FingerRecord, ...] = ()


@dataclass(frozen=True)
class SearchModel:
    """One of a gallery's models, with its recognizer, its index and its threshold adjustment."""

    id: int
    recognizer: Recognizer
    index: CandidateIndex
    threshold_adjustment: ThresholdAdjustment

    def get_templates(self, finger: FingerRecord) -> list[Template]:
        """Return this model's template of each capture of `finger`, which must include its codes."""
        return [
            Template(self.recognizer.extractor, code)
            for captures in finger.get_capture_sets(self.id)
            for code in captures.iter_codes()
        ]

    def build_capture_set(self, templates: Sequence[Template], *, is_adaptive: bool = False) -> CaptureSet:
        """Return `templates` as a new capture set. Raise `TemplateError` if one is of another extractor."""
        codes = self.recognizer.codes(templates)
        return CaptureSet(
            model_id=self.id,
            capture_count=len(templates),
            index_codes=b"".join(map(self.recognizer.method.coarse, codes)),
            codes=codes.tobytes(),
            is_adaptive=is_adaptive,
            creation_time=time.time(),
        )

    def score_fingers(self, probes: Sequence[Probe], fingers: Sequence[FingerRecord]) -> np.ndarray:
        """Return the fused scores of `probes` (rows) and `fingers`, or -inf where one lacks this model."""
        scores = np.full((len(probes), len(fingers)), -np.inf, np.float32)
        probe_templates = {
            row: template
            for row, probe in enumerate(probes)
            if (template := probe.find_template(self.recognizer.extractor))
        }
        references = {
            column: templates
            for column, finger in enumerate(fingers)
            if (templates := self.get_templates(finger))
        }
        if probe_templates and references:
            capture_scores = self.recognizer.score_matrix(
                list(probe_templates.values()), list(itertools.chain(*references.values()))
            )
            capture_counts = [len(templates) for templates in references.values()]
            scores[np.ix_(list(probe_templates), list(references))] = self.recognizer.fuse(
                capture_scores, capture_counts
            )
        return scores


@dataclass(frozen=True)
class GallerySearch:
    """One transaction's view of a gallery.

    Attributes:
        repository: The transaction.
        models: The current model, and then the earlier ones that have captures.
    """

    repository: Repository
    models: tuple[SearchModel, ...]

    @property
    def current_model(self) -> SearchModel:
        """The model of all new captures."""
        return self.models[0]

    @property
    def recognizer(self) -> Recognizer:
        """The recognizer of the current model."""
        return self.current_model.recognizer

    def compute_threshold(self, fmr: float, comparison_count: int) -> float:
        """Return the adjusted threshold that limits the total FMR of `comparison_count` comparisons to `fmr`.

        Raises:
            VeinkitError: `fmr` is not between 0 and 1.
        """
        threshold = compute_threshold(fmr, comparison_count=max(comparison_count, 1))
        return self.repository.state.current_model.threshold_adjustment.adjust_threshold(threshold)

    def validate_probes(self, probes: Sequence[Probe]) -> None:
        """Raise `TemplateError` unless each of `probes` has a template of one of `models`."""
        for probe in probes:
            if not any(probe.find_template(model.recognizer.extractor) for model in self.models):
                self.recognizer.codes(probe.templates)

    def find_candidates(self, probes: Sequence[Probe], after_id: int = 0) -> list[FingerRecord]:
        """Return the fingers with an id above `after_id` that an index selects for any of `probes`."""
        finger_ids: set[int] = set()
        for model, probe in itertools.product(self.models, probes):
            template = probe.find_template(model.recognizer.extractor)
            if template is not None:
                [code] = model.recognizer.codes([template])
                finger_ids.update(
                    model.index.find_candidate_ids(self.repository, model.recognizer, code, after_id)
                )
        if not finger_ids:
            return []
        return list(self.repository.iter_fingers(finger_ids=finger_ids, include_codes=True))

    def score_fingers(self, probes: Sequence[Probe], fingers: Sequence[FingerRecord]) -> np.ndarray:
        """Return the best score of any model for `probes` (rows) and `fingers`, or 0 if none applies.

        An earlier model's score is converted so that the current model's threshold applies to it.
        """
        scores = self.current_model.score_fingers(probes, fingers)
        for model in self.models[1:]:
            model_scores = model.score_fingers(probes, fingers)
            nominal_scores = model.threshold_adjustment.to_nominal_scores(model_scores)
            scores = np.maximum(
                scores, self.current_model.threshold_adjustment.from_nominal_scores(nominal_scores)
            )
        return np.where(np.isneginf(scores), 0, scores)

    def rank_subjects(self, probes: Sequence[Probe], fingers: Sequence[FingerRecord]) -> list[SubjectScore]:
        """Return the score of each subject that owns one of `fingers`, best first.

        Two `probes` must match two different fingers of the subject, and the lower of the two scores counts.
        """
        scores = self.score_fingers(probes, fingers).tolist()
        subject_columns: dict[SubjectRecord, list[int]] = {}
        for column, finger in enumerate(fingers):
            subject_columns.setdefault(finger.subject, []).append(column)
        ranking = []
        for subject, columns in subject_columns.items():
            score, assignment = _find_best_assignment(scores, columns)
            ranking.append(SubjectScore(subject, score, tuple(fingers[column] for column in assignment)))
        return sorted(ranking, key=lambda entry: -entry.score)


class SearchEngine:
    """Opens searches on the gallery in `store`, and owns its in-memory indices. Threads may share it."""

    def __init__(self, store: GalleryStore) -> None:
        self._store = store
        self._indices: dict[tuple[int, int], CandidateIndex] = {}  # By reopen count and model id.

    @contextmanager
    def read_transaction(self) -> Iterator[GallerySearch]:
        """Yield a search on a consistent snapshot."""
        with self._store.read_transaction() as repository:
            yield self.build_search(repository)

    @contextmanager
    def write_transaction(self) -> Iterator[GallerySearch]:
        """Yield a search under the write lock. Changes to its repository commit when the block ends."""
        with self._store.write_transaction() as repository:
            yield self.build_search(repository)

    def build_search(self, repository: Repository) -> GallerySearch:
        """Return a search in the transaction of `repository`."""
        current_model, *earlier_models = repository.state.models
        indices = {}
        models = []
        for model in (current_model, *(model for model in earlier_models if model.capture_count)):
            # A file that replaces the open one may be a copy with the same generation, and other rows.
            key = (self._store.database.reopen_count, model.id)
            indices[key] = self._indices.get(key) or CandidateIndex(model.id)
            recognizer = self._store.get_recognizer(repository, model.id)
            models.append(SearchModel(model.id, recognizer, indices[key], model.threshold_adjustment))
        self._indices = indices
        return GallerySearch(repository, tuple(models))

    def get_recognizer(self) -> Recognizer:
        """Return the recognizer of the gallery's current model."""
        with self._store.read_transaction() as repository:
            return self._store.get_recognizer(repository)

    def get_recognizers(self) -> list[Recognizer]:
        """Return the recognizers of the current model and then of the earlier ones that have captures."""
        with self.read_transaction() as search:
            return [model.recognizer for model in search.models]

    def warm_up(self) -> None:
        """Load the indices and the compiled kernels."""
        with self.read_transaction() as search:
            for model in search.models:
                model.index.synchronize(search.repository)
        for model in search.models:
            method = model.recognizer.method
            zero_codes = np.zeros((1, method.code_bytes), np.uint8)
            method.compare(zero_codes, zero_codes)
            index_codes = np.array([np.frombuffer(method.coarse(zero_codes[0]), np.uint8)])
            method.scanner(zero_codes[0])(index_codes)


def _find_best_assignment(scores: list[list[float]], columns: list[int]) -> tuple[float, tuple[int, ...]]:
    """Return the best minimum score of the rows at distinct `columns`, and those columns. Else return 0."""
    scored_assignments = (
        (min(row[column] for row, column in zip(scores, assignment, strict=True)), assignment)
        for assignment in itertools.permutations(columns, len(scores))
    )
    return max(scored_assignments, default=(0.0, ()))
