"""The performance metrics of one method's comparisons."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from veinkit.core.errors import DatasetError
from veinkit.evaluation.bootstrap import (
    UNCALIBRATED_RATE,
    Rate,
    bootstrap_pair_accept_rates,
    sample_bootstrap_weights,
    select_bootstrap_thresholds,
)
from veinkit.evaluation.comparisons import Comparisons
from veinkit.evaluation.det import MIN_FALSE_MATCH_COUNT, DetCurve
from veinkit.evaluation.identification import (
    ClassificationMetrics,
    compute_classification_metrics,
    compute_cmc,
    compute_open_set_rates,
    compute_ranks,
)

FMR_TARGETS = (1e-2, 1e-3, 1e-4)
MAX_CMC_RANK = 50


@dataclass(frozen=True, kw_only=True)
class Metrics:
    """Verification and identification performance.

    Attributes:
        genuine_pair_count: Includes failures to acquire, which count as rejections.
        impostor_pair_count: Excludes failures to acquire.
        eer: The equal error rate.
        fnmr_at_fmr: The FNMR at each target FMR, with keys such as "0.001".
        threshold: The default threshold, or None for uncalibrated scores.
        fmr_at_threshold: The FMR at `threshold`.
        fnmr_at_threshold: The FNMR at `threshold`.
        failure_to_acquire: The fraction of images from which no template was extracted.
        rank_1: The rank-1 identification rate.
        cmc: The identification rate at rank 1, 2 and so on.
        classification: None unless each finger has exactly one reference.
        open_set: FPIR and FNIR by caption. Empty unless some probes' fingers are not enrolled.
    """

    genuine_pair_count: int
    impostor_pair_count: int
    eer: Rate
    fnmr_at_fmr: dict[str, Rate]
    threshold: float | None
    fmr_at_threshold: Rate
    fnmr_at_threshold: Rate
    failure_to_acquire: Rate
    rank_1: Rate
    cmc: list[float]
    classification: ClassificationMetrics | None
    open_set: dict[str, Rate]

    def get_rates(self) -> dict[str, Rate]:
        """Return the rates by caption. The captions are also keys in `metrics.json`."""
        return {
            "EER": self.eer,
            **{f"FNMR at FMR {100 * float(fmr):g}%": rate for fmr, rate in self.fnmr_at_fmr.items()},
            "FMR at the default threshold": self.fmr_at_threshold,
            "FNMR at the default threshold": self.fnmr_at_threshold,
            "Failures to acquire": self.failure_to_acquire,
            **(self.classification.get_rates() if self.classification else {"Rank-1": self.rank_1}),
            **self.open_set,
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the metrics as they appear in `metrics.json`."""
        return {
            "genuine_pairs": self.genuine_pair_count,
            "impostor_pairs": self.impostor_pair_count,
            "eer": self.eer.to_dict(),
            "fnmr_at_fmr": {fmr: rate.to_dict() for fmr, rate in self.fnmr_at_fmr.items()},
            "threshold": self.threshold,
            "fmr_at_threshold": self.fmr_at_threshold.to_dict(),
            "fnmr_at_threshold": self.fnmr_at_threshold.to_dict(),
            "failure_to_acquire": self.failure_to_acquire.to_dict(),
            "rank_1": self.rank_1.to_dict(),
            "cmc": list(self.cmc),
            "classification": self.classification.to_dict() if self.classification else None,
            "open_set": {caption: rate.to_dict() for caption, rate in self.open_set.items()},
        }


def compute_metrics(comparisons: Comparisons, threshold: float | None = None) -> Metrics:
    """Compute all metrics that a score matrix supports.

    Args:
        comparisons: The scores.
        threshold: The default threshold, or None for uncalibrated scores.

    Returns:
        The metrics, with confidence intervals.

    Raises:
        DatasetError: There are no genuine pairs or no impostor pairs.
    """
    _check_pair_counts(comparisons)
    plan = comparisons.plan
    bootstrap_weights = sample_bootstrap_weights(comparisons)
    thresholds = select_bootstrap_thresholds(comparisons.genuine_pairs.scores)
    replicate_curves = _bootstrap_det_curves(comparisons, thresholds, bootstrap_weights)
    fmr, fnmr = _compute_rates_at_threshold(comparisons, threshold, bootstrap_weights)

    rank_1 = Rate(None, note="not every probe was compared with every reference")
    cmc: list[float] = []
    classification = None
    open_set: dict[str, Rate] = {}
    # A score file may omit pairs. Identification among the remaining ones would be optimistically biased.
    if comparisons.scored_by != "another program" or not np.isnan(comparisons.scores[:]).any():
        ranks, subject_indices = compute_ranks(comparisons)
        rank_1 = Rate.from_outcomes(ranks == 1, subject_indices, bootstrap_weights)
        cmc = compute_cmc(ranks, min(MAX_CMC_RANK, plan.gallery_indices.count(0)))
        if not plan.is_symmetric and max(plan.gallery_indices) == 0:
            classification = compute_classification_metrics(comparisons, bootstrap_weights)
            open_set = compute_open_set_rates(comparisons, bootstrap_weights, threshold)

    return Metrics(
        genuine_pair_count=len(comparisons.genuine_pairs.scores),
        impostor_pair_count=comparisons.impostor_pair_count,
        eer=Rate.from_replicates(comparisons.det_curve.compute_eer(), replicate_curves.compute_eer()),
        fnmr_at_fmr={
            f"{target:g}": _compute_fnmr_at_fmr(comparisons, replicate_curves, target)
            for target in FMR_TARGETS
        },
        threshold=threshold,
        fmr_at_threshold=fmr,
        fnmr_at_threshold=fnmr,
        failure_to_acquire=_compute_failure_to_acquire_rate(comparisons, bootstrap_weights),
        rank_1=rank_1,
        cmc=cmc,
        classification=classification,
        open_set=open_set,
    )


def _check_pair_counts(comparisons: Comparisons) -> None:
    has_genuine_pairs = len(comparisons.genuine_pairs.scores) > 0
    if has_genuine_pairs and comparisons.impostor_pair_count > 0:
        return
    pair_type = "impostor" if has_genuine_pairs else "genuine"
    message = (
        f"there are no {pair_type} pairs. An evaluation needs two usable fingers, "
        "and two different captures of one finger."
    )
    if errors := list(comparisons.failures.values()):
        message += f" {len(errors):,} images were unusable, such as {errors[0]}"
    raise DatasetError(message)


def _bootstrap_det_curves(
    comparisons: Comparisons, thresholds: np.ndarray, bootstrap_weights: np.ndarray
) -> DetCurve:
    fmr = bootstrap_pair_accept_rates(comparisons, thresholds, bootstrap_weights, genuine=False)
    fnmr = 1 - bootstrap_pair_accept_rates(comparisons, thresholds, bootstrap_weights, genuine=True)
    return DetCurve(fmr, fnmr)


def _compute_fnmr_at_fmr(comparisons: Comparisons, replicate_curves: DetCurve, target_fmr: float) -> Rate:
    pair_count = comparisons.impostor_pair_count
    required_count = round(MIN_FALSE_MATCH_COUNT / target_fmr)
    if pair_count < required_count:
        return Rate(None, note=f"too few impostor pairs: {pair_count:,} of the {required_count:,} needed")
    return Rate.from_replicates(
        comparisons.det_curve.compute_fnmr_at_fmr(target_fmr),
        replicate_curves.compute_fnmr_at_fmr(target_fmr),
    )


def _compute_rates_at_threshold(
    comparisons: Comparisons, threshold: float | None, bootstrap_weights: np.ndarray
) -> tuple[Rate, Rate]:
    """Return the FMR and the FNMR at `threshold`."""
    if threshold is None:
        return UNCALIBRATED_RATE, UNCALIBRATED_RATE
    thresholds = np.array([threshold])
    curve = comparisons.compute_det_curve(thresholds)
    replicate_curves = _bootstrap_det_curves(comparisons, thresholds, bootstrap_weights)
    false_match_count = round(curve.fmr[0] * comparisons.impostor_pair_count)
    note = f"{false_match_count:,} of {comparisons.impostor_pair_count:,} impostor pairs"
    if false_match_count < MIN_FALSE_MATCH_COUNT:
        note += ", too few for a reliable rate"
    fmr = Rate.from_replicates(curve.fmr[0], replicate_curves.fmr[:, 0], note)
    fnmr = Rate.from_replicates(curve.fnmr[0], replicate_curves.fnmr[:, 0])
    return fmr, fnmr


def _compute_failure_to_acquire_rate(comparisons: Comparisons, bootstrap_weights: np.ndarray) -> Rate:
    if comparisons.scored_by == "another program":
        return Rate(None, note="not recorded in a score file")
    probe_subjects, reference_subjects = comparisons.subject_indices
    subject_by_capture = dict(zip(comparisons.plan.probes, probe_subjects, strict=True))
    for reference, subject_index in zip(comparisons.plan.references, reference_subjects, strict=True):
        subject_by_capture |= dict.fromkeys(reference, subject_index)
    is_failure = np.array([capture in comparisons.failures for capture in subject_by_capture])
    subject_indices = np.array(list(subject_by_capture.values()))
    note = f"{is_failure.sum():,} of {len(is_failure):,} images"
    return Rate.from_outcomes(is_failure, subject_indices, bootstrap_weights, note)
