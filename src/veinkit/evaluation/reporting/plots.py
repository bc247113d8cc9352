"""Matplotlib plots for evaluation and training reports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import ndtri

from veinkit.evaluation.evaluating import MethodResult

DET_TICKS = np.array([1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.999])
DET_AXIS_MARGIN = 0.05  # In normal deviates.
HISTOGRAM_BIN_COUNT = 120


def plot_det(results: Mapping[str, MethodResult]) -> Figure:
    """Return a plot of the DET curves of `results`, by method name.

    The axes are in normal deviates, so normally distributed scores give a straight line.
    """
    figure, axes = _create_figure("False match rate, %", "False non-match rate, %")
    all_metrics = [result.metrics for result in results.values()]
    min_fmr = min(0.01, *(1 / metrics.impostor_pair_count for metrics in all_metrics))
    min_fnmr = min(0.01, *(0.5 / metrics.genuine_pair_count for metrics in all_metrics))
    max_rate = min(0.999, max(0.55, *(3 * (metrics.eer.value or 0) for metrics in all_metrics)))
    for result in results.values():
        curve = result.comparisons.det_curve
        # The deviate of a zero rate is infinite, so it is clipped to the axis.
        fmr_deviates = ndtri(np.clip(curve.fmr, min_fmr, 1 - 1e-9))
        fnmr_deviates = ndtri(np.clip(curve.fnmr, min_fnmr, 1 - 1e-9))
        axes.plot(fmr_deviates, fnmr_deviates, linewidth=1.8)
    _add_legend(axes, list(results), "best")
    axes.axline((0, 0), slope=1, color="0.6", linestyle=":", linewidth=1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ndtri(DET_TICKS), [f"{100 * tick:g}" for tick in DET_TICKS], fontsize=8)
    axes.set_xlim(ndtri(min_fmr) - DET_AXIS_MARGIN, ndtri(max_rate))
    axes.set_ylim(ndtri(min_fnmr) - DET_AXIS_MARGIN, ndtri(max_rate))
    return figure


def plot_cmc(results: Mapping[str, MethodResult]) -> Figure:
    """Return a plot of the cumulative match characteristics of `results`, by method name."""
    figure, axes = _create_figure("Rank", "Identification rate, %")
    for result in results.values():
        percentages = 100 * np.array(result.metrics.cmc)
        axes.plot(np.arange(1, len(percentages) + 1), percentages, marker=".")
    _add_legend(axes, list(results), "lower right")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(useOffset=False)
    axes.set_ylim(top=min(axes.get_ylim()[1], 100.2))
    return figure


def plot_score_histogram(result: MethodResult) -> Figure:
    """Return the genuine and impostor histograms of `result`, on a log scale to show the tails."""
    comparisons = result.comparisons
    figure, axes = _create_figure("Score", "Pairs")
    bin_edges = np.histogram_bin_edges(comparisons.score_range, HISTOGRAM_BIN_COUNT)
    for label, score_batches in (
        ("impostor", comparisons.iter_impostor_scores()),
        ("genuine", [comparisons.genuine_pairs.scores]),
    ):
        counts = np.sum([np.histogram(scores, bin_edges)[0] for scores in score_batches], 0)
        axes.stairs(counts, bin_edges, fill=True, alpha=0.6, label=label)
    if (threshold := result.metrics.threshold) is not None:
        axes.axvline(threshold, color="0.2", linestyle="--", linewidth=1, label="default threshold")
    axes.set(yscale="log", ylim=(0.7, None))
    axes.legend(loc="upper right")
    return figure


def plot_learning_curves(
    curves: Mapping[str, Sequence[float]], y_label: str, *, x_label: str = "Epoch"
) -> Figure:
    """Plot series of values against 1, 2, 3 and so on.

    Args:
        curves: The values of each curve, by legend entry.
        y_label: The label of the vertical axis.
        x_label: The label of the horizontal axis.

    Returns:
        The plot.
    """
    figure, axes = _create_figure(x_label, y_label)
    for values in curves.values():
        axes.plot(np.arange(1, len(values) + 1), values, marker=".")
    _add_legend(axes, list(curves), "best")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def write_learning_curves(
    histories: Mapping[str, Mapping[str, Sequence[float]]], output_directory: Path
) -> None:
    """Write one PDF for each training metric, such as `loss.pdf`, with a curve for each network.

    Args:
        histories: The value at each epoch, by network name and by metric name.
        output_directory: An existing directory.
    """
    metric_names = {metric_name for history in histories.values() for metric_name in history} - {"seconds"}
    for metric_name in metric_names:
        curves = {network_name: history.get(metric_name, ()) for network_name, history in histories.items()}
        figure = plot_learning_curves(curves, metric_name.capitalize())
        figure.savefig(output_directory / f"{metric_name.replace(' ', '-')}.pdf")


def _create_figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, 4), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(color="0.9")
    axes.set_axisbelow(True)
    return figure, axes


def _add_legend(axes: Axes, labels: list[str], location: Literal["lower right", "best"]) -> None:
    """Label the first lines of `axes`. `labels` come from the user, so they are not parsed as math."""
    legend = axes.legend(axes.lines[: len(labels)], labels, loc=location, fontsize=8)
    for text in legend.get_texts():
        text.set_parse_math(False)
