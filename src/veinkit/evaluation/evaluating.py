"""Evaluate recognition methods on a dataset."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from veinkit.core.decision import DEFAULT_FMR, compute_threshold
from veinkit.core.errors import DatasetError
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.core.protocols import ProtocolName
from veinkit.datasets.comparison_plan import ComparisonPlan, EnrollmentSize, build_plan_from_splits
from veinkit.datasets.dataset import Dataset
from veinkit.datasets.provenance import Provenance
from veinkit.datasets.splits import assign_splits
from veinkit.evaluation.bootstrap import Rate
from veinkit.evaluation.comparisons import Comparisons
from veinkit.evaluation.label_errors import find_label_errors
from veinkit.evaluation.metrics import Metrics, compute_metrics
from veinkit.evaluation.score_file import read_scores
from veinkit.evaluation.scoring import run_plan, uses_class_scores
from veinkit.evaluation.sensor_check import has_fixed_pattern
from veinkit.methods.executor import LOCAL_EXECUTOR, JobExecutor
from veinkit.methods.recognizer import Recognizer


@dataclass(frozen=True, eq=False)
class MethodResult:
    """One method's `comparisons` and `metrics`. `recognizer` is None for the scores of another program."""

    recognizer: Recognizer | None
    comparisons: Comparisons
    metrics: Metrics

    @classmethod
    def from_comparisons(cls, recognizer: Recognizer | None, comparisons: Comparisons) -> Self:
        """Compute a method's metrics.

        Args:
            recognizer: The method, or None. The default threshold applies only if it is calibrated.
            comparisons: The method's scores.

        Returns:
            The result.

        Raises:
            DatasetError: There are no genuine pairs or no impostor pairs.
        """
        threshold = None
        if recognizer and recognizer.calibration is not None and comparisons.scored_by == "templates":
            threshold = compute_threshold(DEFAULT_FMR, comparison_count=comparisons.plan.enrollment_size)
        return cls(recognizer, comparisons, compute_metrics(comparisons, threshold))

    def to_dict(self) -> dict[str, Any]:
        """Return the method's section of `metrics.json`."""
        return {
            "extractor": self.recognizer.extractor if self.recognizer else None,
            "scored_by": self.comparisons.scored_by,
            **self.metrics.to_dict(),
            "failures": [
                {"name": capture.name, "reason": error.reason, "cause": error.cause}
                for capture, error in self.comparisons.failures.items()
            ],
            "suspect_labels": [label_error.to_dict() for label_error in find_label_errors(self.comparisons)],
            "identical_captures": [
                [capture.name for capture in group] for group in self.comparisons.identical_captures
            ],
        }


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The results of one or more methods on the same pairs.

    Attributes:
        plan: The probes and the references.
        results: The result of each method, by name.
        repeated_metrics: For each additional seed, the metrics of each method, by name.
    """

    plan: ComparisonPlan
    results: dict[str, MethodResult]
    repeated_metrics: Sequence[Mapping[str, Metrics]] = ()

    @cached_property
    def has_fixed_pattern(self) -> bool:
        """Whether the dataset's images share a fixed pattern. False for the scores of another program."""
        recognizer = next(iter(self.results.values())).recognizer
        return recognizer is not None and has_fixed_pattern(recognizer, self.dataset)

    @property
    def dataset(self) -> Dataset:
        """The evaluated dataset, with its splits."""
        return self.plan.dataset

    def compute_differences(self) -> dict[tuple[str, str], dict[str, Rate]]:
        """Return the first method's rates minus the second's, by pair of method names and by caption."""
        return {
            (first_name, second_name): _subtract_rates(
                self.results[first_name].metrics, self.results[second_name].metrics
            )
            for first_name, second_name in itertools.combinations(self.results, 2)
        }

    def aggregate_over_seeds(self) -> dict[str, dict[str, dict[str, Any]]]:
        """Summarize the rates that were measured under every seed.

        Returns:
            The "values", "mean" and "standard_deviation", by method name and by caption. Empty if there
            is only one seed.
        """
        if not self.repeated_metrics:
            return {}
        return {
            name: _aggregate_rates([result.metrics, *(metrics[name] for metrics in self.repeated_metrics)])
            for name, result in self.results.items()
        }

    def to_dict(self) -> dict[str, Any]:
        """Return the contents of `metrics.json`."""
        counts = self.dataset.counts
        return {
            "dataset": {
                "name": self.dataset.name,
                "layout": self.dataset.layout,
                "subjects": self.dataset.selection,
                "people": counts["subjects"],
                "fingers": counts["fingers"],
                "sessions": counts["sessions"],
                "images": counts["images"],
                "skipped": [{"name": file.name, "reason": file.reason} for file in self.dataset.skipped],
                "fixed_pattern": self.has_fixed_pattern,
            },
            "protocol": self.plan.protocol,
            "enroll": self.plan.enrollment_size,
            "methods": {name: result.to_dict() for name, result in self.results.items()},
            "differences": [
                {
                    "first": first_name,
                    "second": second_name,
                    "rates": {caption: rate.to_dict() for caption, rate in rates.items()},
                }
                for (first_name, second_name), rates in self.compute_differences().items()
            ],
            "over_seeds": self.aggregate_over_seeds(),
        }


def evaluate(
    dataset: Dataset,
    methods: Mapping[str, Recognizer],
    *,
    protocol: ProtocolName | None = None,
    enroll: EnrollmentSize = None,
    seed: int = 0,
    workers: JobExecutor = LOCAL_EXECUTOR,
    cache: Path | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Evaluation:
    """Evaluate methods on the same pairs of a dataset.

    Args:
        dataset: The labeled captures.
        methods: The recognizers, by the names to report them under.
        protocol: Defaults to the protocol with which a method was trained on `dataset`, or to "all-pairs".
        enroll: The number of captures in a reference, or "all". The default depends on the protocol.
        seed: The seed of the protocols that split randomly.
        workers: Runs extraction and comparison, in this process or on a `Cluster`.
        cache: A directory that caches templates between runs, or None.
        progress: Receives progress reports.

    Returns:
        The scores and metrics of each method.

    Raises:
        DatasetError: The dataset does not suit `protocol` or `enroll`, yields no genuine or no impostor
            pairs, or would test a method on its training data.
    """
    plan = build_evaluation_plan(dataset, methods, protocol=protocol, enroll=enroll, seed=seed)
    results = {}
    for name, recognizer in methods.items():
        comparisons = run_plan(recognizer, plan, executor=workers, cache_directory=cache, progress=progress)
        results[name] = MethodResult.from_comparisons(recognizer, comparisons)
    return Evaluation(plan, results)


def evaluate_scores(path: Path) -> Evaluation:
    """Evaluate the scores that another program wrote.

    Args:
        path: A score file, as for `read_scores`.

    Returns:
        An evaluation with one method, which is named after the file.

    Raises:
        DatasetError: The file is malformed, or has no genuine or no impostor pairs.
    """
    comparisons = read_scores(path)
    return Evaluation(comparisons.plan, {path.stem: MethodResult.from_comparisons(None, comparisons)})


def build_evaluation_plan(
    dataset: Dataset,
    methods: Mapping[str, Recognizer],
    *,
    protocol: ProtocolName | None,
    enroll: EnrollmentSize,
    seed: int,
) -> ComparisonPlan:
    """Build one plan that is valid for all methods.

    If a method was trained on the dataset, the splits of its training are used.

    Args:
        dataset: The labeled captures.
        methods: The recognizers, by name.
        protocol: As for `evaluate`.
        enroll: As for `evaluate`.
        seed: As for `evaluate`.

    Returns:
        The plan.

    Raises:
        DatasetError: The dataset does not suit `protocol` or `enroll`, or the plan would test a method on
            its training data.
    """
    provenances = {
        name: Provenance.from_trained_on(recognizer.bundle.trained_on) for name, recognizer in methods.items()
    }
    for provenance in provenances.values():
        if restored_splits := provenance.restore_splits(dataset, protocol):
            split_dataset, protocol = restored_splits
            break
    else:
        protocol = protocol or "all-pairs"
        split_dataset = assign_splits(dataset, protocol, seed=seed)

    plan = build_plan_from_splits(split_dataset, protocol, enroll=enroll)
    classifier_names = [name for name, recognizer in methods.items() if uses_class_scores(recognizer, plan)]
    if classifier_names:
        # A class represents all training captures of its finger, so every method enrolls all of them.
        plan = build_plan_from_splits(split_dataset, protocol, enroll="all")
        if enroll not in (None, "all", plan.enrollment_size):
            raise DatasetError(
                f"{classifier_names[0]} was trained on up to {plan.enrollment_size} captures of a finger, "
                f"got enroll={enroll}. Omit enroll."
            )
    for name, provenance in provenances.items():
        provenance.check_for_leakage(plan, name)
    return plan


def _subtract_rates(first_metrics: Metrics, second_metrics: Metrics) -> dict[str, Rate]:
    second_rates = second_metrics.get_rates()
    differences = {}
    for caption, rate in first_metrics.get_rates().items():
        if caption in second_rates and (difference := rate.subtract(second_rates[caption])):
            differences[caption] = difference
    return differences


def _aggregate_rates(metrics_by_seed: Sequence[Metrics]) -> dict[str, dict[str, Any]]:
    values_by_caption: dict[str, list[float]] = {caption: [] for caption in metrics_by_seed[0].get_rates()}
    for metrics in metrics_by_seed:
        for caption, rate in metrics.get_rates().items():
            if caption in values_by_caption and rate.value is not None:
                values_by_caption[caption].append(rate.value)
    return {
        caption: {
            "values": values,
            "mean": statistics.fmean(values),
            "standard_deviation": statistics.stdev(values),
        }
        for caption, values in values_by_caption.items()
        if len(values) == len(metrics_by_seed)
    }
