"""Train and score experiments once, and cache their results so that an interrupted run resumes."""

import json
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from veinkit.core.atomic_io import write_atomically
from veinkit.core.bundle import Bundle
from veinkit.core.errors import UnusableImage
from veinkit.core.manifest import hash_json
from veinkit.core.protocols import ProtocolName
from veinkit.core.template import Template
from veinkit.datasets.comparison_plan import ComparisonPlan, build_comparison_plan
from veinkit.datasets.dataset import Dataset, find_identical_files, group_by_finger
from veinkit.datasets.provenance import TrainingSource
from veinkit.evaluation.comparisons import Comparisons
from veinkit.evaluation.evaluating import MethodResult, build_evaluation_plan
from veinkit.evaluation.scoring import run_plan
from veinkit.methods.loader import load
from veinkit.methods.recognizer import Recognizer
from veinkit.methods.registry import list_published_network_names, requires_training
from veinkit.methods.trained.classifier import select_stream
from veinkit.training.run import Changes, Run
from veinkit.training.training import build_training_split, train

TIMING_IMAGE_COUNT = 24  # The number of images from which a duration is estimated.
METADATA_KEY = "notes"  # The stored name of the JSON entry in a score file.


@dataclass(frozen=True)
class Experiment:
    """The training, if there is one, and the evaluation of one method on one dataset.

    Attributes:
        method: The method's name.
        dataset: The dataset.
        protocol: Determines the splits.
        changes: Overrides of the method's settings.
        pretraining: The experiment whose bundle is fine-tuned, if any.
        stream: The only stream to evaluate, or None for all. Every stream is trained in either case.
        watch_test: Whether to record the test error after each epoch.
    """

    method: str
    dataset: Dataset
    protocol: ProtocolName
    changes: Changes = field(default_factory=Changes)
    pretraining: Experiment | None = None
    stream: str | None = None
    watch_test: bool = False

    @property
    def training(self) -> Experiment:
        """The experiment with all streams, whose bundle this one shares."""
        return replace(self, stream=None)

    def compute_cache_key(self, seed: int) -> str:
        """Return a hash of the images, splits and settings that determine the result with `seed`."""
        split_dataset = build_training_split(self.dataset, self.protocol, seed)
        images = TrainingSource.from_dataset(split_dataset, self.protocol).images
        pretraining_key = self.pretraining.compute_cache_key(seed) if self.pretraining else None
        values = [
            self.method,
            images,
            asdict(self.changes),
            pretraining_key,
            self.stream,
            self.watch_test,
            seed,
        ]
        return hash_json(values)[:24]


class ExperimentRunner:
    """Runs experiments on demand, and caches their bundles and scores.

    Args:
        work_directory: The directory of the cache and the checkpoints. It need not exist.
        run: The seed, device and progress callback.
    """

    def __init__(self, work_directory: Path, run: Run) -> None:
        self.run = replace(run, checkpoints=work_directory)
        self._work_directory = work_directory
        self._results: dict[Experiment, MethodResult] = {}

    def get_bundle(self, experiment: Experiment) -> Bundle:
        """Return the bundle of `experiment` with all its streams, and train it if it is not cached."""
        bundle_directory = self._get_cache_path(experiment.training)
        if not bundle_directory.exists():
            bundle = train(
                experiment.method,
                experiment.dataset,
                protocol=experiment.protocol,
                changes=experiment.changes,
                base=self.get_bundle(experiment.pretraining) if experiment.pretraining else None,
                watch_test=experiment.watch_test,
                run=self.run,
            )
            self._work_directory.mkdir(parents=True, exist_ok=True)
            with write_atomically(bundle_directory) as staging_path:
                bundle.write(staging_path)
        return Bundle.read(bundle_directory)

    def get_result(self, experiment: Experiment) -> MethodResult:
        """Return the evaluation of `experiment`, and run it if it is not cached."""
        if experiment not in self._results:
            recognizer = self._load_recognizer(experiment)
            plan = build_evaluation_plan(
                experiment.dataset,
                {experiment.method: recognizer},
                protocol=experiment.protocol,
                enroll="all",
                seed=self.run.seed,
            )
            score_path = self._get_score_path(experiment)
            if not score_path.exists():
                _write_comparisons(run_plan(recognizer, plan, progress=self.run.progress), score_path)
            comparisons = _read_comparisons(plan, score_path)
            self._results[experiment] = MethodResult.from_comparisons(recognizer, comparisons)
        return self._results[experiment]

    def estimate_remaining_seconds(self, experiments: Iterable[Experiment]) -> float:
        """Return the duration of the uncached parts of `experiments`, extrapolated from short trials."""
        evaluations = {
            experiment for experiment in experiments if not self._get_score_path(experiment).exists()
        }
        trainings = {
            experiment.training for experiment in evaluations if requires_training(experiment.method)
        }
        trainings |= {experiment.pretraining for experiment in trainings if experiment.pretraining}
        pending_trainings = [
            training for training in trainings if not self._get_cache_path(training).exists()
        ]
        evaluation_seconds = sum(map(self._estimate_evaluation_seconds, evaluations))
        return evaluation_seconds + sum(map(self._estimate_training_seconds, pending_trainings))

    def _get_cache_path(self, experiment: Experiment) -> Path:
        return self._work_directory / experiment.compute_cache_key(self.run.seed)

    def _get_score_path(self, experiment: Experiment) -> Path:
        return self._get_cache_path(experiment).with_suffix(".npz")

    def _load_recognizer(self, experiment: Experiment) -> Recognizer:
        if not requires_training(experiment.method):
            return load(experiment.method)
        bundle = self.get_bundle(experiment)
        return load(select_stream(bundle, experiment.stream) if experiment.stream else bundle)

    def _estimate_training_seconds(self, experiment: Experiment) -> float:
        from veinkit.training.published.recipes import build_recipe
        from veinkit.training.published.trainer import estimate_training_seconds

        split_dataset = build_training_split(experiment.dataset, experiment.protocol, self.run.seed)
        captures = split_dataset.get_split("train")
        image_seconds, _ = _measure_unit_seconds(load(), experiment.dataset)
        seconds = len(captures) * image_seconds
        if experiment.method in list_published_network_names():
            recipe = build_recipe(experiment.method, experiment.changes)
            class_count = len(group_by_finger(captures))
            seconds += estimate_training_seconds(recipe, len(captures), class_count, self.run)
        return seconds

    def _estimate_evaluation_seconds(self, experiment: Experiment) -> float:
        plan = build_comparison_plan(
            experiment.dataset, experiment.protocol, enroll="all", seed=self.run.seed
        )
        probe_count = len(plan.probes)
        reference_count = sum(map(len, plan.references))
        if requires_training(experiment.method):
            # The default method substitutes for the untrained one, whose class scores take negligible time.
            image_seconds, _ = _measure_unit_seconds(load(), experiment.dataset)
            pair_seconds = 0.0
        else:
            image_seconds, pair_seconds = _measure_unit_seconds(load(experiment.method), experiment.dataset)
        return image_seconds * (probe_count + reference_count) + pair_seconds * probe_count * reference_count


def _measure_unit_seconds(recognizer: Recognizer, dataset: Dataset) -> tuple[float, float]:
    """Return the seconds to extract one image, and to compare one pair."""

    def extract_templates(paths: list[Path]) -> list[Template]:
        return [result for result in recognizer.extract_many(paths) if isinstance(result, Template)]

    paths = [capture.path for capture in dataset.captures[:TIMING_IMAGE_COUNT]]
    warmup_templates = extract_templates(paths[:2])
    recognizer.score_matrix(warmup_templates, warmup_templates)  # Kernels compile on their first call.
    extraction_start = time.perf_counter()
    templates = extract_templates(paths)
    comparison_start = time.perf_counter()
    pair_count = recognizer.score_matrix(templates[:4], templates * 10).size * recognizer.threads
    comparison_seconds = time.perf_counter() - comparison_start
    return (comparison_start - extraction_start) / len(paths), comparison_seconds / max(pair_count, 1)


def _write_comparisons(comparisons: Comparisons, path: Path) -> None:
    failures = [
        (index, error.reason, error.cause)
        for index, capture in enumerate(comparisons.plan.dataset.captures)
        if (error := comparisons.failures.get(capture))
    ]
    metadata = json.dumps({"failures": failures, "scored_by": comparisons.scored_by})
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as staging_path, staging_path.open("wb") as file:
        np.savez(file, allow_pickle=False, scores=comparisons.scores[:], **{METADATA_KEY: metadata})


def _read_comparisons(plan: ComparisonPlan, path: Path) -> Comparisons:
    with np.load(path, allow_pickle=False) as archive:
        scores = archive["scores"]
        metadata = json.loads(archive[METADATA_KEY].item())
    captures = plan.dataset.captures
    failures = {
        captures[index]: UnusableImage(reason, cause, captures[index].name)
        for index, reason, cause in metadata["failures"]
    }
    return Comparisons(
        plan=plan,
        scores=scores,
        failures=failures,
        identical_captures=find_identical_files(capture for capture in captures if capture not in failures),
        scored_by=metadata["scored_by"],
    )
