"""The interface of a paper's reproduction, and the functions that all papers use."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from matplotlib.figure import Figure
from PIL import Image

from veinkit.datasets.dataset import Dataset
from veinkit.evaluation.evaluating import MethodResult
from veinkit.evaluation.explanation.attribution import explain_class
from veinkit.evaluation.explanation.heatmaps import draw_class_explanation
from veinkit.evaluation.reporting.tables import Table
from veinkit.reproduction.experiments import Experiment, ExperimentRunner
from veinkit.training.run import Run


@dataclass(frozen=True)
class ReportFigure:
    """A plot or a raster `image`, with its `title` above it and its `note` below it."""

    title: str
    image: Figure | Image.Image
    note: str = ""


ReportSection = Table | ReportFigure


@dataclass(frozen=True, kw_only=True)
class ReproductionOptions:
    """Deviations from a paper's experiments.

    Attributes:
        epochs: The number of epochs, or None for the published schedule.
        ablation_epochs: The number of epochs of ablations and deep baselines, or None for `epochs`.
        pretrain: The dataset that replaces FV-300 in pretraining.
    """

    epochs: int | None = None
    ablation_epochs: int | None = None
    pretrain: Dataset | None = None


class Paper(ABC):
    """The experiments, tables and figures of one paper.

    Args:
        datasets: The datasets to run the experiments on.
        options: Deviations from the paper.

    Attributes:
        title: The paper's title.
        datasets: The datasets by their labels. A label is the dataset's name, numbered if it is not unique.
        experiments: The experiments by dataset label and experiment name, with the longest first.
    """

    title: ClassVar[str]
    experiments: dict[tuple[str, str], Experiment]

    def __init__(self, datasets: Sequence[Dataset], options: ReproductionOptions) -> None:
        self.options = options
        self.datasets: dict[str, Dataset] = {}
        names = [dataset.name for dataset in datasets]
        for number, dataset in enumerate(datasets, 1):
            label = dataset.name if names.count(dataset.name) == 1 else f"{dataset.name} ({number})"
            self.datasets[label] = dataset

    @abstractmethod
    def iter_sections(self, runner: ExperimentRunner) -> Iterator[ReportSection]:
        """Yield the tables and figures in the paper's order, with the results from `runner`."""


def format_published_percent(percent: float | None) -> str:
    """Return `percent` as a table cell, which is empty if the paper does not report it."""
    return "" if percent is None else f"{percent:.2f}%"


def format_schedule(result: MethodResult) -> str:
    """Return the epochs and the pretraining of the network in `result`, or "" for another method."""
    assert result.recognizer is not None
    trained_on = result.recognizer.bundle.trained_on
    if "settings" not in trained_on:
        return ""
    epoch_count = trained_on["settings"]["epochs"]
    unit = "epochs" if epoch_count > 1 else "epoch"
    pretrainings = [f"after pretraining on {source['dataset']}" for source in trained_on["sources"][:-1]]
    return ", ".join([f"{epoch_count} {unit}", *pretrainings])


def draw_best_probe_explanation(result: MethodResult, run: Run) -> Image.Image:
    """Return the explanation of the probe with the highest genuine score in `result`, seeded by `run`."""
    assert result.recognizer is not None
    probe_indices, _, scores = result.comparisons.genuine_pairs
    probe = result.comparisons.plan.probes[probe_indices[scores.argmax()]]
    explanation = explain_class(result.recognizer, probe.path, seed=run.seed, progress=run.progress)
    return draw_class_explanation(explanation)
