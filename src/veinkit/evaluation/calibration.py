"""Fit a method's calibration to the impostor scores of one or more datasets."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from veinkit.core.bundle import Bundle
from veinkit.core.decision import DEFAULT_FMR, compute_threshold
from veinkit.core.errors import DatasetError
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.datasets.comparison_plan import build_comparison_plan
from veinkit.datasets.dataset import Dataset
from veinkit.datasets.provenance import Provenance
from veinkit.evaluation.bootstrap import (
    CONFIDENCE_LEVEL,
    bootstrap_pair_accept_rates,
    sample_bootstrap_weights,
)
from veinkit.evaluation.comparisons import FAILURE_SCORE, Comparisons
from veinkit.evaluation.scoring import run_plan
from veinkit.matching.calibration import Calibration
from veinkit.methods.recognizer import Recognizer

MIN_SUBJECT_COUNT = 10
MIN_IMPOSTOR_COUNT = 3000
MIN_KNOT_SAMPLE_COUNT = 30  # Impostor pairs at or above the highest knot.
TAIL_SAMPLE_COUNT = 300  # The exponential tail is fitted to this many of the highest impostor scores.
KNOT_SCORE_STEP = 2.0


def calibrate(
    recognizer: Recognizer, datasets: Sequence[Dataset], *, progress: ProgressCallback = ignore_progress
) -> Bundle:
    """Calibrate a method on all pairs of each dataset.

    The method's training subjects are excluded, because it separates them better than unseen subjects.

    Args:
        recognizer: The method. Any existing calibration is ignored.
        datasets: Typically one for each sensor.
        progress: Receives progress reports.

    Returns:
        The recognizer's bundle with a calibration that gives, at each similarity, the lowest score that
        any of the datasets yields.

    Raises:
        DatasetError: A dataset has too few unseen subjects or impostor pairs, or constant scores.
    """
    provenance = Provenance.from_trained_on(recognizer.bundle.trained_on)
    unseen_datasets = [_exclude_training_subjects(dataset, provenance) for dataset in datasets]
    uncalibrated_bundle = replace(recognizer.bundle, calibration=None)
    uncalibrated_recognizer = Recognizer(recognizer.method, uncalibrated_bundle, threads=recognizer.threads)
    calibrations = [
        fit_calibration(
            run_plan(uncalibrated_recognizer, build_comparison_plan(dataset), progress=progress),
            dataset.describe(),
        )
        for dataset in unseen_datasets
    ]
    calibration = Calibration.from_lower_envelope(calibrations)
    return replace(uncalibrated_bundle, calibration=calibration.to_manifest())


def fit_calibration(comparisons: Comparisons, source: str) -> Calibration:
    """Fit a calibration to one impostor distribution.

    A score is an upper bound on the FMR, so each knot uses the upper confidence limit of its measured FMR.

    Args:
        comparisons: Uncalibrated scores.
        source: A description of the dataset, for error messages and for the calibration's `sources`.

    Returns:
        The calibration.

    Raises:
        DatasetError: There are too few subjects or impostor pairs, or the impostor scores are constant.
    """
    impostor_scores = np.sort(np.concatenate(list(comparisons.iter_impostor_scores()))).astype(float)
    bootstrap_weights = sample_bootstrap_weights(comparisons)
    subject_count = bootstrap_weights.shape[1]
    if len(impostor_scores) < MIN_IMPOSTOR_COUNT or subject_count < MIN_SUBJECT_COUNT:
        raise DatasetError(
            f"{source}: too small to calibrate on, with {len(impostor_scores):,} impostor pairs of "
            f"{subject_count:,} subjects. At least {MIN_IMPOSTOR_COUNT:,} pairs of {MIN_SUBJECT_COUNT} "
            "subjects are required."
        )
    knot_similarities = _select_knot_similarities(impostor_scores)
    fmr_replicates = bootstrap_pair_accept_rates(
        comparisons, knot_similarities, bootstrap_weights, genuine=False
    )
    knot_scores = -10 * np.log10(np.nanquantile(fmr_replicates, (1 + CONFIDENCE_LEVEL) / 2, axis=0))
    is_increasing = np.diff(knot_scores, prepend=0) > 0
    mean_excess = np.mean(impostor_scores[-TAIL_SAMPLE_COUNT:] - impostor_scores[-TAIL_SAMPLE_COUNT - 1])
    if is_increasing.sum() < 2 or mean_excess <= 0:
        raise DatasetError(f"{source}: its impostor scores are constant. Check that the images differ.")
    calibration = Calibration(
        similarities=knot_similarities[is_increasing].tolist(),
        scores=knot_scores[is_increasing].tolist(),
        tail_slope=float(10 / np.log(10) / mean_excess),
        max_measured_score=float(knot_scores[-1]),
        sources=(),
    )
    return calibration.model_copy(update={"sources": (_describe_fit(calibration, comparisons, source),)})


def _exclude_training_subjects(dataset: Dataset, provenance: Provenance) -> Dataset:
    training_subjects = provenance.find_training_subjects(dataset, splits=["train"])
    captures = tuple(capture for capture in dataset.captures if capture.subject not in training_subjects)
    if not captures:
        raise DatasetError(
            f"{dataset.name}: the method was trained on all of its subjects. Calibrate on other subjects."
        )
    return replace(dataset, captures=captures)


def _select_knot_similarities(impostor_scores: np.ndarray) -> np.ndarray:
    """Return the quantiles of `impostor_scores` whose nominal scores are about `KNOT_SCORE_STEP` apart."""
    max_score = 10 * np.log10(len(impostor_scores) / MIN_KNOT_SAMPLE_COUNT)
    regular_scores = np.arange(KNOT_SCORE_STEP, max_score - 1, KNOT_SCORE_STEP)
    nominal_scores = np.array([0.5, 1, *regular_scores, max_score])
    return np.unique(np.quantile(impostor_scores, 1 - 10 ** (-nominal_scores / 10), method="lower"))


def _describe_fit(calibration: Calibration, comparisons: Comparisons, source: str) -> str:
    """Add the sample size and the FNMR to `source`. A correct calibration can still reject every subject."""
    description = f"{source}, impostor pairs: {comparisons.impostor_pair_count:,}"
    genuine_scores = comparisons.genuine_pairs.scores
    genuine_scores = genuine_scores[genuine_scores > FAILURE_SCORE]
    if len(genuine_scores):
        fnmr = np.mean(calibration(genuine_scores) < compute_threshold(DEFAULT_FMR))
        description += f", genuine pairs under the default threshold: {fnmr:.1%}"
    return description
