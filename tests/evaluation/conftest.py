from pathlib import Path

import numpy as np
import pytest

from veinkit.datasets import Capture, Dataset, read_dataset
from veinkit.datasets.comparison_plan import build_comparison_plan
from veinkit.evaluation.comparisons import Comparisons
from veinkit.evaluation.evaluating import evaluate


@pytest.fixture
def make_comparisons():
    """Return a factory of all-pairs scores: N(0, 1) for impostors, and N(`separation`, 1) if genuine."""

    def make_comparisons(subject_count, *, finger_count=1, sample_count=3, separation=3.0):
        captures = tuple(
            Capture(
                path=Path(), name=f"{subject}/{finger}/{sample}", subject=str(subject), finger=str(finger)
            )
            for subject, finger, sample in np.ndindex(subject_count, finger_count, sample_count)
        )
        finger_indices = np.arange(len(captures)) // sample_count
        mean_scores = np.where(finger_indices[:, None] == finger_indices, separation, 0)
        scores = np.random.default_rng(0).normal(mean_scores)
        scores = np.float32(np.tril(scores) + np.tril(scores, -1).T)
        np.fill_diagonal(scores, np.nan)
        plan = build_comparison_plan(Dataset(name="synthetic", layout="test", captures=captures))
        return Comparisons(plan=plan, scores=scores, failures={}, identical_captures=[])

    return make_comparisons


@pytest.fixture
def make_search_comparisons():
    """Return a factory of identification scores, with one reference for each enrolled subject."""

    def make_search_comparisons(enrolled_subjects, probe_subjects, scores):
        captures = tuple(
            Capture(path=Path(), name=f"{split}{index}", subject=str(subject), split=split)
            for split, subjects in (("enroll", enrolled_subjects), ("test", probe_subjects))
            for index, subject in enumerate(subjects)
        )
        plan = build_comparison_plan(Dataset(name="synthetic", layout="test", captures=captures), "given")
        return Comparisons(plan=plan, scores=np.float32(scores), failures={}, identical_captures=[])

    return make_search_comparisons


@pytest.fixture
def evaluate_default(recognizer):
    """Return a function that evaluates the default method on a directory, and returns its `MethodResult`."""

    def evaluate_default(dataset_directory, **options):
        evaluation = evaluate(read_dataset(dataset_directory), {"default": recognizer}, **options)
        return evaluation.results["default"]

    return evaluate_default
