"""The experiments of the paper on VeinAtnNet."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from veinkit.core.protocols import ProtocolName
from veinkit.datasets.dataset import Dataset, group_by_finger
from veinkit.evaluation.bootstrap import format_percent
from veinkit.evaluation.evaluating import MethodResult
from veinkit.evaluation.reporting.plots import plot_det, plot_learning_curves
from veinkit.evaluation.reporting.tables import Table
from veinkit.methods.inspection import draw_inspections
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
from veinkit.training.published.veinatnnet import PUBLISHED_MODULE_COUNT
from veinkit.training.run import Changes

FV300_CAPTURES_PER_FINGER = 92
CLASSICAL_METHODS = ("maximum-curvature", "repeated-line-tracking", "wide-line")

# The names of the experiments.
BASELINE_NAMES = {
    "deep-fusion": "deep-fusion, after Ismail et al.",
    "multi-attention": "multi-attention, after Ma et al.",
}
COMPARED_NAMES = (*CLASSICAL_METHODS, *BASELINE_NAMES.values(), "veinatnnet")
STREAM_NAMES = {"plain": "plain stream", "clahe": "CLAHE stream"}
DEPTH_NAMES = {module_count: f"modules: {module_count}" for module_count in range(1, 6)}
POSITION_ATTENTION_NAME = "attention over positions"

METRIC_CAPTIONS = ("EER", "TAR at FMR 1%", "TAR at FMR 0.1%", "TAR at FMR 0.01%")
# In percent and in the order of `METRIC_CAPTIONS`, by official dataset and experiment name.
PUBLISHED_METRICS: dict[str, dict[str, tuple[float, ...]]] = {
    "FV-300": {
        "maximum-curvature": (4.74, 88.93, 64.41, 44.35),
        "repeated-line-tracking": (31.30, 19.35, 9.52, 4.68),
        "wide-line": (13.55, 77.47, 74.11, 73.15),
        BASELINE_NAMES["deep-fusion"]: (9.14, 72.92, 40.95, 7.34),
        BASELINE_NAMES["multi-attention"]: (19.94, 21.25, 5.31, 0.95),
        "veinatnnet": (0.54, 99.73, 99.13, 90.36),
        STREAM_NAMES["plain"]: (1.85, 97.89, 83.55, 54.18),
        STREAM_NAMES["clahe"]: (1.13, 98.87, 90.53, 60.76),
        DEPTH_NAMES[1]: (8.29,),
        DEPTH_NAMES[2]: (2.38,),
        DEPTH_NAMES[3]: (0.54,),
    },
    "FV-USM": {
        "maximum-curvature": (17.74, 46.95, 27.25, 18.36),
        "repeated-line-tracking": (29.63, 32.29, 29.70, 29.16),
        "wide-line": (18.17, 54.17, 34.89, 16.73),
        BASELINE_NAMES["deep-fusion"]: (41.78, 4.38, 1.16, 0.34),
        BASELINE_NAMES["multi-attention"]: (37.53, 5.25, 1.65, 0.35),
        "veinatnnet": (15.35, 40.45, 14.25, 5.11),
    },
    "HKPU": {
        "maximum-curvature": (14.25, 52.29, 34.40, 20.64),
        "repeated-line-tracking": (33.48, 19.26, 8.25, 4.28),
        "wide-line": (16.53, 65.29, 48.16, 38.53),
        BASELINE_NAMES["deep-fusion"]: (42.12, 5.96, 2.29, 1.37),
        BASELINE_NAMES["multi-attention"]: (40.90, 3.21, 0.45, 0.45),
        "veinatnnet": (5.52, 74.77, 30.27, 19.26),
    },
}


class VeinAtnNetPaper(Paper):
    """The paper's comparison of methods on each dataset, and its ablations on one.

    The first dataset with as many captures per finger as FV-300 substitutes for it: the ablations use it,
    and the other datasets' networks are fine-tuned from it. Without one, the ablations use the first dataset.
    """

    title = "Fingervein Verification using Convolutional Multi-Head Attention Network"

    def __init__(self, datasets: Sequence[Dataset], options: ReproductionOptions) -> None:
        super().__init__(datasets, options)
        self._fv300_label = next(
            (label for label, dataset in self.datasets.items() if _select_protocol(dataset) == "fv300"), None
        )
        self._ablation_label = next(iter(self.datasets)) if self._fv300_label is None else self._fv300_label
        main_changes = Changes(epochs=options.epochs)
        ablation_changes = Changes(epochs=options.ablation_epochs or options.epochs)
        self.experiments = {}
        for label in self.datasets:
            self.experiments[label, "veinatnnet"] = self._build_experiment("veinatnnet", label, main_changes)
        self._add_ablations(ablation_changes)
        for label, dataset in self.datasets.items():
            for method, name in BASELINE_NAMES.items():
                self.experiments[label, name] = self._build_experiment(method, label, ablation_changes)
            for method in CLASSICAL_METHODS:
                self.experiments[label, method] = Experiment(method, dataset, _select_protocol(dataset))

    def iter_sections(self, runner: ExperimentRunner) -> Iterator[ReportSection]:
        """Yield Tables 2 to 4 and Figures 1 to 7, with the results from `runner`."""

        def get_results(label: str, *names: str) -> dict[str, MethodResult]:
            return {name: runner.get_result(self.experiments[label, name]) for name in names}

        for label, dataset in self.datasets.items():
            results = get_results(label, *COMPARED_NAMES)
            official_name = "FV-300" if label == self._fv300_label else dataset.layout
            yield _build_sample_figure(label, results["veinatnnet"])
            yield _build_metrics_table(f"Table 2: all methods, {label}", results, official_name)
            yield ReportFigure(f"Figure 4: DET, {label}", plot_det(results))

        label = self._ablation_label
        results = get_results(label, *STREAM_NAMES.values(), "veinatnnet")
        yield _build_metrics_table(f"Table 3: each stream, {label}", results, "FV-300")
        results = get_results(label, *DEPTH_NAMES.values(), POSITION_ATTENTION_NAME)
        yield _build_metrics_table(f"Table 4: modules and attention, {label}", results, "FV-300")
        depth_names = list(DEPTH_NAMES.values())
        det_plot = plot_det(get_results(label, *depth_names[:PUBLISHED_MODULE_COUNT]))
        yield ReportFigure(f"Figure 5: DET by modules, {label}", det_plot)
        eers = [100 * (results[name].metrics.eer.value or 0) for name in depth_names]
        eer_plot = plot_learning_curves({label: eers}, "EER, %", x_label="Modules")
        yield ReportFigure("Figure 6: EER by modules", eer_plot)

        main_experiment = self.experiments[label, "veinatnnet"]
        explanation = draw_best_probe_explanation(runner.get_result(main_experiment), runner.run)
        yield ReportFigure(f"Figure 7: LIME, {label}", explanation)
        curves_by_stream = runner.get_bundle(main_experiment).trained_on["curves"]
        losses = {STREAM_NAMES[stream]: curves["loss"] for stream, curves in curves_by_stream.items()}
        yield ReportFigure(f"Training loss, {label}", plot_learning_curves(losses, "Training loss"))

    def _add_ablations(self, changes: Changes) -> None:
        label = self._ablation_label
        for stream, name in STREAM_NAMES.items():
            self.experiments[label, name] = replace(self.experiments[label, "veinatnnet"], stream=stream)
        for module_count, name in DEPTH_NAMES.items():
            # The published depth is not an override, so that it can share the main experiment's training.
            modules = None if module_count == PUBLISHED_MODULE_COUNT else module_count
            self.experiments[label, name] = self._build_experiment(
                "veinatnnet", label, replace(changes, modules=modules)
            )
        self.experiments[label, POSITION_ATTENTION_NAME] = self._build_experiment(
            "veinatnnet", label, replace(changes, attention="positions")
        )

    def _build_experiment(self, method: str, label: str, changes: Changes) -> Experiment:
        """Return the experiment of a network, with its pretraining if there is a dataset for that."""
        pretraining = None
        if self.options.pretrain:
            pretraining = Experiment(method, self.options.pretrain, "all-pairs", changes)
        elif self._fv300_label is not None and label != self._fv300_label:
            pretraining = self._build_experiment(method, self._fv300_label, changes)
        dataset = self.datasets[label]
        return Experiment(method, dataset, _select_protocol(dataset), changes, pretraining)


def _select_protocol(dataset: Dataset) -> ProtocolName:
    capture_counts = sorted(map(len, group_by_finger(dataset.captures).values()))
    median_capture_count = capture_counts[len(capture_counts) // 2]
    if median_capture_count >= FV300_CAPTURES_PER_FINGER:
        return "fv300"
    return "cross-session" if len(dataset.sessions) > 1 else "random-split"


def _build_sample_figure(label: str, result: MethodResult) -> ReportFigure:
    """Draw the processing stages of the first genuine pair that has a score."""
    assert result.recognizer is not None
    comparisons = result.comparisons
    probe_indices, reference_indices, scores = comparisons.genuine_pairs
    pair_index = (scores >= 0).nonzero()[0][0]
    probe = comparisons.plan.probes[probe_indices[pair_index]]
    references = comparisons.plan.references[reference_indices[pair_index]]
    reference = next(capture for capture in references if capture not in comparisons.failures)
    inspections = {capture.name: result.recognizer.inspect(capture.path) for capture in (reference, probe)}
    return ReportFigure(
        f"Figures 1 to 3: one finger in training and in the test, {label}",
        draw_inspections(inspections, height=130),
    )


def _build_metrics_table(title: str, results: dict[str, MethodResult], official_name: str) -> Table:
    """Tabulate each metric next to its published value on the dataset `official_name`, if there is one."""
    is_published = official_name in PUBLISHED_METRICS
    header = ["Method", "Schedule"]
    for caption in METRIC_CAPTIONS:
        header += [caption, f"Published, {official_name}" if is_published else "Published"]
    rows = []
    for name, result in results.items():
        measured_cells = [str(result.metrics.eer)]
        for fnmr in result.metrics.fnmr_at_fmr.values():
            measured_cells.append("" if fnmr.value is None else format_percent(1 - fnmr.value))
        published_values = iter(PUBLISHED_METRICS.get(official_name, {}).get(name, ()))
        row = [name, format_schedule(result)]
        for cell in measured_cells:
            row += [cell, format_published_percent(next(published_values, None))]
        rows.append(row)
    *_, last_result = results.values()
    sentences = [
        f"Protocol {last_result.comparisons.plan.protocol}: "
        f"{last_result.metrics.genuine_pair_count:,} genuine and "
        f"{last_result.metrics.impostor_pair_count:,} impostor scores.",
        "A TAR is omitted if there are too few impostor scores.",
    ]
    if is_published:
        sentences.append(
            f"Published: the official {official_name}, after 150 epochs and, on other datasets, "
            "pretraining on FV-300."
        )
    sentences.append("A schedule that names no pretraining had none.")
    return Table(title, header, rows, " ".join(sentences))
