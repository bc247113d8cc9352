"""The experiments of the paper on a CNN with CBAM."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from veinkit.core.errors import VeinkitError
from veinkit.core.protocols import ProtocolName
from veinkit.datasets.dataset import Dataset
from veinkit.evaluation.reporting.plots import plot_learning_curves
from veinkit.evaluation.reporting.tables import Table
from veinkit.reproduction.experiments import Experiment, ExperimentRunner
from veinkit.reproduction.paper import (
    Paper,
    ReportFigure,
    ReportSection,
    ReproductionOptions,
    draw_best_probe_explanation,
    format_published_percent,
    format_schedule,
)
from veinkit.training.loop import count_parameters
from veinkit.training.published.cnn_cbam import CnnCbam
from veinkit.training.run import Changes

NETWORK_METHODS = ("cnn-cbam", "cnn")
TRADITIONAL_METHODS = ("lbp", "gabor", "maximum-curvature", "repeated-line-tracking", "pca", "sparse")
TUNED_EXPERIMENT_NAME = "cnn-cbam, veinkit's recipe"
CROSS_SESSION_SUFFIX = ", cross-session"

# In percent, by dataset layout and method.
PUBLISHED_ACCURACIES = {
    "HKPU": {
        "cnn-cbam": 100,
        "cnn": 98.11,
        "lbp": 83,
        "gabor": 90.08,
        "maximum-curvature": 85.24,
        "repeated-line-tracking": 78.28,
        "Weighted vein indexing": 99.68,
        "Das et al., original images": 95.3,
        "Das et al., CLAHE": 94.37,
    },
    "FV-USM": {
        "cnn-cbam": 100,
        "pca": 94.7,
        "sparse": 95.1,
        "WLBP": 93.8,
        "Weighted vein indexing": 99.93,
        "CPBFL-BCL": 99.98,
        "Hong et al.": 95.83,
        "Das et al., original images": 97.53,
        "Das et al., CLAHE": 97.05,
        "Improved CNN": 98,
        "Two-stream CNN": 95.45,
        "Deep belief network": 97.4,
        "AlexNet": 92.28,
        "ResNet-18": 96.04,
        "CAE and CNN": 99.49,
    },
}
# The methods whose results the paper quotes from other papers.
QUOTED_TRADITIONAL_METHODS = ("WLBP", "Weighted vein indexing", "CPBFL-BCL")
QUOTED_NETWORK_METHODS = tuple(
    name
    for name in PUBLISHED_ACCURACIES["FV-USM"]
    if name not in (*NETWORK_METHODS, *TRADITIONAL_METHODS, *QUOTED_TRADITIONAL_METHODS)
)
PUBLISHED_TRAINING_SECONDS = {"HKPU": {"cnn-cbam": 683, "cnn": 670}}
PUBLISHED_DATASET_SIZES = {"HKPU": "312 fingers, 1,872 images", "FV-USM": "492 fingers, 5,904 images"}


class CnnCbamPaper(Paper):
    """The paper's random-split experiments, with a cross-session protocol and the tuned recipe added.

    Raises:
        VeinkitError: `options` has a pretraining dataset or ablation epochs.
    """

    title = (
        "Convolutional Neural Network with Convolutional Block Attention Module for Finger Vein Recognition"
    )

    def __init__(self, datasets: Sequence[Dataset], options: ReproductionOptions) -> None:
        super().__init__(datasets, options)
        if options.pretrain or options.ablation_epochs:
            raise VeinkitError("--pretrain and --ablation-epochs apply only to veinatnnet.")
        self.experiments = {}
        for label, dataset in self.datasets.items():
            # Of HKPU the paper uses only the first session, the one that all fingers have.
            subset = dataset.select_sessions(dataset.sessions[:1]) if dataset.layout == "HKPU" else dataset
            self._add_network_experiments(label, subset, "random-split", watch_test=True)
            if len(dataset.sessions) > 1:
                self._add_network_experiments(label, dataset, "cross-session", suffix=CROSS_SESSION_SUFFIX)
            for method in TRADITIONAL_METHODS:
                self.experiments[label, method] = Experiment(method, subset, "random-split")

    def iter_sections(self, runner: ExperimentRunner) -> Iterator[ReportSection]:
        """Yield Tables I to V and Figures 1 to 6, with the results from `runner`."""
        yield _build_layer_table()
        yield self._build_dataset_table()
        yield from self._iter_learning_curve_figures(runner)
        yield self._build_attention_table(runner)
        yield self._build_accuracy_table(
            "Table IV: traditional methods",
            (*TRADITIONAL_METHODS, *QUOTED_TRADITIONAL_METHODS, "cnn-cbam"),
            runner,
        )
        yield self._build_accuracy_table(
            "Table V: neural networks", (*QUOTED_NETWORK_METHODS, "cnn", "cnn-cbam"), runner
        )
        for label in self.datasets:
            image = draw_best_probe_explanation(
                runner.get_result(self.experiments[label, "cnn-cbam"]), runner.run
            )
            yield ReportFigure(f"Figures 2 to 4: attention maps, {label}", image)

    def _add_network_experiments(
        self,
        label: str,
        dataset: Dataset,
        protocol: ProtocolName,
        *,
        suffix: str = "",
        watch_test: bool = False,
    ) -> None:
        changes = Changes(epochs=self.options.epochs)
        for method in NETWORK_METHODS:
            experiment = Experiment(method, dataset, protocol, changes, watch_test=watch_test)
            self.experiments[label, method + suffix] = experiment
        tuned_experiment = Experiment("cnn-cbam", dataset, protocol, replace(changes, recipe="tuned"))
        self.experiments[label, TUNED_EXPERIMENT_NAME + suffix] = tuned_experiment

    def _build_dataset_table(self) -> Table:
        rows = []
        for label in self.datasets:
            dataset = self.experiments[label, "cnn"].dataset
            size = f"{dataset.counts['fingers']:,} fingers, {dataset.counts['images']:,} images"
            rows.append([label, size, PUBLISHED_DATASET_SIZES.get(dataset.layout, "")])
        note = (
            "Pre-cropped ROIs are used unchanged. Full frames use veinkit's ROI extraction, not the paper's."
        )
        return Table("Table II: the datasets", ["Dataset", "Here", "Published"], rows, note)

    def _iter_learning_curve_figures(self, runner: ExperimentRunner) -> Iterator[ReportFigure]:
        losses = {}
        accuracies = {}
        for label in self.datasets:
            for method in NETWORK_METHODS:
                curves = runner.get_bundle(self.experiments[label, method]).trained_on["curves"]["plain"]
                losses[f"{label}, {method}"] = curves["loss"]
                accuracies[f"{label}, {method}"] = [100 * (1 - rate) for rate in curves.get("test error", ())]
        yield ReportFigure("Figure 5: loss", plot_learning_curves(losses, "Training loss"))
        note = "On the usable test images, as in the paper. The tables report the last epoch, not the best."
        yield ReportFigure("Figure 6: accuracy", plot_learning_curves(accuracies, "Accuracy, %"), note)

    def _build_attention_table(self, runner: ExperimentRunner) -> Table:
        rows = []
        for label, dataset in self.datasets.items():
            for name in ("cnn", "cnn-cbam", TUNED_EXPERIMENT_NAME):
                experiment = self.experiments[label, name]
                [curves] = runner.get_bundle(experiment).trained_on["curves"].values()
                published_seconds = PUBLISHED_TRAINING_SECONDS.get(dataset.layout, {}).get(name)
                rows.append(
                    [
                        label,
                        name,
                        format_schedule(runner.get_result(experiment)),
                        self._format_accuracy(label, name, runner),
                        format_published_percent(_get_published_accuracy(dataset, name)),
                        self._format_accuracy(label, name + CROSS_SESSION_SUFFIX, runner),
                        f"{sum(curves['seconds']):.0f} s",
                        f"{published_seconds} s" if published_seconds else "",
                    ]
                )
        header = [
            "Dataset",
            "Network",
            "Schedule",
            "Accuracy",
            "Published",
            "Session 1 to 2",
            "Time",
            "Published time",
        ]
        note = (
            "The random split puts captures of one session into both training and test, which overestimates "
            "accuracy. veinkit's recipe is not the paper's. An image without a template counts as an error."
        )
        return Table("Table III: with and without CBAM", header, rows, note)

    def _build_accuracy_table(self, title: str, names: Sequence[str], runner: ExperimentRunner) -> Table:
        rows = []
        for label, dataset in self.datasets.items():
            for name in names:
                measured = self._format_accuracy(label, name, runner)
                published = format_published_percent(_get_published_accuracy(dataset, name))
                if measured or published:
                    rows.append([label, name, measured, published])
        note = "Rows without a measured accuracy are quoted, as the paper quotes them."
        return Table(title, ["Dataset", "Method", "Accuracy", "Published"], rows, note)

    def _format_accuracy(self, label: str, name: str, runner: ExperimentRunner) -> str:
        """Return an experiment's rank-1 accuracy, or "" if there is no such experiment."""
        experiment = self.experiments.get((label, name))
        return str(runner.get_result(experiment).metrics.rank_1) if experiment else ""


def _get_published_accuracy(dataset: Dataset, name: str) -> float | None:
    return PUBLISHED_ACCURACIES.get(dataset.layout, {}).get(name)


def _build_layer_table() -> Table:
    network = CnnCbam().eval()
    layers = [layer for block in network.convolutions for layer in block.children()]
    features = torch.zeros(1, 1, *CnnCbam.shape)
    rows = []
    for layer in [*layers, network.cbam]:
        features = layer(features)
        output_shape = " x ".join(map(str, features.shape[1:]))
        rows.append([type(layer).__name__, output_shape, f"{count_parameters(layer):,}"])
    note = "The paper applies ReLU before the pooling, which gives the same values."
    return Table("Table I and Figure 1: the network", ["Layer", "Output", "Parameters"], rows, note)
