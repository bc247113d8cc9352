"""Error rates on the real datasets."""

from dataclasses import replace
from itertools import permutations

import numpy as np
from context import DEFAULT_THRESHOLD, FV_USM, FV_USM_RECROPPED, REAL_DATASETS, SDUMLA, AccuracyContext

from veinkit.core.decision import DEFAULT_FMR, compute_threshold
from veinkit.evaluation.calibration import fit_calibration
from veinkit.evaluation.comparisons import Comparisons
from veinkit.evaluation.evaluating import MethodResult
from veinkit.evaluation.label_errors import find_label_errors

ENROLLED_CAPTURE_COUNT = 3
DISCARD_FRACTIONS = (0, 0.01, 0.02, 0.05, 0.1, 0.2)
FAILURE_QUALITY = -1  # Ranks a failure to acquire below every usable capture.


def report_error_rates(context: AccuracyContext) -> None:
    """Print the metrics, false match counts and suspected label errors of each dataset in `context`."""
    comparisons_by_name = {}
    for name in REAL_DATASETS:
        comparisons_by_name[name] = context.compare_captures(name)
        if context.load_dataset(name) != context.load_dataset(name, include_mislabelled=True):
            comparisons = context.compare_captures(name, include_mislabelled=True)
            comparisons_by_name[f"{name}, original labels"] = comparisons
    for name, comparisons in comparisons_by_name.items():
        metrics = MethodResult.from_comparisons(context.recognizer, comparisons).metrics
        print(
            f"{name}: {metrics.genuine_pair_count:,} genuine "
            f"and {metrics.impostor_pair_count:,} impostor pairs"
        )
        for caption, rate in metrics.get_rates().items():
            print(f"  {caption}: {rate} {rate.note or ''}")

        intra_subject_scores = _collect_intra_subject_impostor_scores(comparisons)
        false_match_count = (intra_subject_scores >= metrics.threshold).sum()
        print(
            f"  false matches between fingers of one subject: "
            f"{false_match_count} of {len(intra_subject_scores):,}"
        )

        impostor_scores = _collect_impostor_scores(comparisons)
        counts = {score: int((impostor_scores >= score).sum()) for score in range(20, 71, 10)}
        print("  failures to acquire:", [capture.name for capture in comparisons.failures])
        print("  impostor pairs at or above each score:", counts)
        print("  suspected label errors:", [error.name for error in find_label_errors(comparisons)])


def report_large_search(context: AccuracyContext) -> None:
    """Print the fraction of second-session probes under the threshold of a search among 100,000 fingers."""
    threshold = compute_threshold(DEFAULT_FMR, comparison_count=100_000 * ENROLLED_CAPTURE_COUNT)
    for name in (FV_USM, FV_USM_RECROPPED):
        comparisons = context.compare_captures(name)
        rows, _, scores = comparisons.genuine_pairs
        best_scores = np.array(
            [scores[rows == row][:ENROLLED_CAPTURE_COUNT].max() for row in np.unique(rows)]
        )
        print(f"{name}: {np.mean(best_scores < threshold):.2%} of {len(best_scores):,} under {threshold:.1f}")


def report_error_versus_reject(context: AccuracyContext) -> None:
    """Print each dataset's FNMR at the default threshold after discarding its lowest-quality captures."""
    for name in (SDUMLA, FV_USM):
        comparisons = context.compare_captures(name)
        probes = comparisons.plan.probes
        references = [reference[0] for reference in comparisons.plan.references]
        qualities: dict[object, float] = {}
        for capture in {*probes, *references}:
            if capture in comparisons.failures:
                qualities[capture] = FAILURE_QUALITY
            else:
                qualities[capture] = context.recognizer.quality(capture.path).value

        rows, columns, scores = comparisons.genuine_pairs
        probe_qualities = np.array([qualities[capture] for capture in probes])
        reference_qualities = np.array([qualities[capture] for capture in references])
        pair_qualities = np.minimum(probe_qualities[rows], reference_qualities[columns])
        is_false_non_match = scores < DEFAULT_THRESHOLD

        print(name)
        for fraction in DISCARD_FRACTIONS:
            min_quality = np.quantile(list(qualities.values()), fraction)
            fnmr = is_false_non_match[pair_qualities >= min_quality].mean()
            print(f"  {fraction:.0%} discarded (quality below {min_quality:.2f}): FNMR {fnmr:.2%}")


def report_calibration_transfer(context: AccuracyContext) -> None:
    """Calibrate on each dataset in `context`, and print the other's FMR at the default threshold."""
    # The calibration is strictly increasing, so inverting it on a grid avoids scoring every pair again.
    assert context.recognizer.calibration is not None
    similarity_grid = np.linspace(0, 2, 200_001)
    score_grid = context.recognizer.calibration(similarity_grid)
    uncalibrated = {}
    for name in (SDUMLA, FV_USM):
        comparisons = context.compare_captures(name)
        scores = np.asarray(comparisons.scores)
        similarities = np.where(np.isfinite(scores), np.interp(scores, score_grid, similarity_grid), scores)
        uncalibrated[name] = replace(comparisons, scores=similarities)

    for source, target in permutations(uncalibrated):
        calibration = fit_calibration(uncalibrated[source], source)
        fmr = np.mean(calibration(_collect_impostor_scores(uncalibrated[target])) >= DEFAULT_THRESHOLD)
        print(f"calibrated on {source}, FMR on {target}: {fmr:.4%}")


def _collect_impostor_scores(comparisons: Comparisons) -> np.ndarray:
    return np.concatenate(list(comparisons.iter_impostor_scores()))


def _collect_intra_subject_impostor_scores(comparisons: Comparisons) -> np.ndarray:
    """Return the scores of the impostor pairs whose two fingers belong to the same subject."""
    probe_subjects, reference_subjects = comparisons.subject_indices
    block_scores = []
    for block in comparisons.iter_blocks():
        is_same_subject = probe_subjects[block.rows, None] == reference_subjects
        block_scores.append(block.scores[block.is_impostor & is_same_subject])
    return np.concatenate(block_scores)
