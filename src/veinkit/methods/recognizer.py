"""The recognizer, which runs a loaded method: it extracts templates from images and compares them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from veinkit.core.bundle import Bundle
from veinkit.core.concurrency import get_cpu_count, map_threads
from veinkit.core.decision import DEFAULT_FMR, Decision, compute_threshold
from veinkit.core.errors import NotCalibrated, TemplateError, UnusableImage
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.core.template import Template
from veinkit.imaging.decode import ImageSource, decode_image, get_source_name
from veinkit.imaging.quality import Quality
from veinkit.matching.calibration import Calibration
from veinkit.methods.inspection import Inspection
from veinkit.methods.method import Method

MAX_TILE_SHAPE = (64, 256)  # The probes and references that a thread compares in one task.
MIN_PAIRS_PER_THREAD = 48


class Recognizer:
    """A loaded method. Create it with `veinkit.load`. Threads may share it.

    Attributes:
        method: The method's implementation.
        bundle: The method's settings and weights.
        extractor: The extractor id of its templates.
        calibration: The mapping from similarities to scores, or None if the bundle is uncalibrated.
        threads: The number of threads that batch operations use.
    """

    def __init__(self, method: Method, bundle: Bundle, *, threads: int | None = None) -> None:
        self.method = method
        self.bundle = bundle
        self.extractor = bundle.extractor
        self.calibration: Calibration | None = None
        if bundle.calibration is not None:
            self.calibration = Calibration.from_manifest(bundle.calibration, "calibration")
        self.threads = threads or get_cpu_count()

    def extract(self, image: ImageSource) -> Template:
        """Extract a template.

        Args:
            image: A path, the bytes of an image file, an array or a Pillow image.

        Returns:
            The template, which can serve as a probe or as a reference.

        Raises:
            UnusableImage: The image cannot be decoded, or contains no usable finger.
        """
        with _add_source_to_errors(image):
            frame = decode_image(image)
            return Template(self.extractor, self.method.extract(frame, self.method.locate(frame)))

    def extract_many(
        self, images: Iterable[ImageSource], *, progress: ProgressCallback = ignore_progress
    ) -> list[Template | UnusableImage]:
        """Extract templates in parallel.

        Args:
            images: Images in any form that `extract` accepts.
            progress: Called after each image.

        Returns:
            For each image in order, its template or the error that `extract` would raise.
        """

        def try_extract(image: ImageSource) -> Template | UnusableImage:
            try:
                return self.extract(image)
            except UnusableImage as error:
                return error.with_source(error.source)  # The copy has no traceback to retain the frame.

        sources = list(images)
        results = []
        for result in map_threads(try_extract, sources, self.threads):
            results.append(result)
            progress("Extracting", len(results), len(sources))
        return results

    def inspect(self, image: ImageSource) -> Inspection:
        """Return the intermediate results of extracting `image`. Raise `UnusableImage` as `extract` does."""
        with _add_source_to_errors(image):
            frame = decode_image(image)
            contour = self.method.locate(frame)
            steps = self.method.draw(frame, contour)
            return Inspection(frame, contour, steps, self.method.judge(frame, contour))

    def quality(self, image: ImageSource) -> Quality:
        """Return the quality value and the defects of `image`. Raise `UnusableImage` as `extract` does."""
        with _add_source_to_errors(image):
            frame = decode_image(image)
            return self.method.judge(frame, self.method.locate(frame))

    def compare(
        self, probe: Template, reference: Template | Sequence[Template], *, fmr: float = DEFAULT_FMR
    ) -> Decision:
        """Decide whether a probe and a reference are of the same finger.

        Args:
            probe: The probe's template.
            reference: One template, or a list or tuple of templates of one finger. Several templates give
                an impostor several comparisons, so the threshold is higher.
            fmr: The target false match rate.

        Returns:
            The decision, with its score and threshold.

        Raises:
            NotCalibrated: The bundle has no calibration.
            TemplateError: `reference` is empty, or a template is not of this extractor.
            VeinkitError: `fmr` is not between 0 and 1.
        """
        self.require_calibration()
        templates: Sequence[Any] = reference if isinstance(reference, list | tuple) else [reference]
        if not templates:
            raise TemplateError("reference must contain at least one template.")
        threshold = compute_threshold(fmr, comparison_count=len(templates))
        score = float(self.method.fuse(self.score_matrix([probe], templates))[0])
        return Decision(score >= threshold, score, threshold)

    def require_calibration(self) -> None:
        """Raise `NotCalibrated` if the bundle has no calibration."""
        if self.calibration is None:
            raise NotCalibrated(
                f"the {self.bundle.method} bundle has no calibration, so it cannot make decisions. "
                "Fit one with `veinkit calibrate`."
            )

    def score_matrix(self, probes: Sequence[Template], references: Sequence[Template]) -> np.ndarray:
        """Compare every probe with every reference, in parallel.

        Args:
            probes: The templates of the rows.
            references: The templates of the columns.

        Returns:
            A float32 matrix of scores, or of uncalibrated similarities if the bundle has no calibration.

        Raises:
            TemplateError: A template is not of this extractor.
        """
        probe_codes = self.codes(probes)
        reference_codes = self.codes(references)
        scores = np.empty((len(probes), len(references)), np.float32)

        def fill_tile(tile: tuple[slice, ...]) -> None:
            rows, columns = tile
            scores[tile] = self.scores(probe_codes[rows], reference_codes[columns])

        thread_count = max(min(self.threads, scores.size // MIN_PAIRS_PER_THREAD), 1)
        list(map_threads(fill_tile, _split_into_tiles(scores.shape, thread_count), thread_count))
        return scores

    def scores(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Return the score matrix of `probes` and `references`, results of `codes`, on the calling thread."""
        similarities = self.method.compare(probes, references)
        return similarities if self.calibration is None else self.calibration(similarities)

    def fuse(self, scores: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
        """Fuse the scores of each reference's captures.

        Args:
            scores: A row for each probe and a column for each capture. NaN excludes a capture.
            sizes: The capture count of each reference, whose columns are consecutive.

        Returns:
            A float32 matrix with a column for each reference. It is NaN where all captures are excluded.
        """
        fused_scores = np.empty((len(scores), len(sizes)), np.float32)
        capture_counts = np.array(sizes, int)
        first_columns = np.cumsum(capture_counts) - capture_counts
        for size in set(sizes):
            has_size = capture_counts == size
            capture_scores = scores[:, first_columns[has_size, None] + np.arange(size)]
            is_excluded = np.isnan(capture_scores)
            reference_scores = self.method.fuse(np.where(is_excluded, -np.inf, capture_scores))
            fused_scores[:, has_size] = np.where(is_excluded.all(2), np.nan, reference_scores)
        return fused_scores

    def class_scores(self, probes: Sequence[Template]) -> np.ndarray:
        """Return a row of uncalibrated float32 scores for each of `probes`, with a column for each class.

        The classes are the fingers in `method.classes`.

        Raises:
            TemplateError: A template is not of this extractor.
            VeinkitError: The method is not a classifier.
        """
        return self.method.classify(self.codes(probes)).astype(np.float32)

    def codes(self, templates: Sequence[Template]) -> np.ndarray:
        """Return the codes of `templates` as the rows of a uint8 array.

        Raises:
            TemplateError: An item is not a template of this extractor.
        """
        for template in templates:
            if not isinstance(template, Template):
                raise TemplateError(f"expected a Template from `extract`, got {type(template).__name__}.")
            if template.extractor != self.extractor:
                raise TemplateError(
                    f"the template is from extractor {template.extractor}, but the recognizer's extractor is "
                    f"{self.extractor}. `veinkit.load(template.extractor)` loads the built-in model that "
                    "created it. For any other model, load its bundle or extract the template again."
                )
            if len(template.code) != self.method.code_bytes:
                raise TemplateError(
                    f"the template's code has {len(template.code)} bytes, expected {self.method.code_bytes}. "
                    "Extract it again."
                )
        buffer = bytearray().join(template.code for template in templates)
        return np.frombuffer(buffer, np.uint8).reshape(len(templates), self.method.code_bytes)


def _split_into_tiles(shape: tuple[int, ...], thread_count: int) -> Iterator[tuple[slice, ...]]:
    """Split a matrix of `shape` into equal tiles, if possible a multiple of `thread_count` of them."""
    tile_counts = [math.ceil(length / limit) for length, limit in zip(shape, MAX_TILE_SHAPE, strict=True)]
    # Splitting the rows is preferred, because a probe takes longer to prepare than a reference.
    split_axis = 1 if shape[1] > 4 * shape[0] else 0
    while math.prod(tile_counts) % thread_count and tile_counts[split_axis] < shape[split_axis]:
        tile_counts[split_axis] += 1
    slices_by_axis = (
        [slice(length * index // count, length * (index + 1) // count) for index in range(count)]
        for length, count in zip(shape, tile_counts, strict=True)
    )
    return itertools.product(*slices_by_axis)


@contextmanager
def _add_source_to_errors(image: ImageSource) -> Iterator[None]:
    try:
        yield
    except UnusableImage as error:
        raise error.with_source(get_source_name(image)) from None
