"""Summarize an evaluation's metrics as tables. Their headers are also the columns of CSV files."""

from veinkit.evaluation.bootstrap import Rate, format_percent
from veinkit.evaluation.evaluating import Evaluation
from veinkit.evaluation.reporting.tables import Table


def build_summary_tables(evaluation: Evaluation) -> dict[str, Table]:
    """Return the non-empty tables of `evaluation`, by the stem of their file names."""
    tables = {
        "rates": _build_rate_table(evaluation),
        "seeds": _build_seed_table(evaluation),
        "differences": _build_difference_table(evaluation),
        "confused": _build_confusion_table(evaluation),
    }
    return {file_stem: table for file_stem, table in tables.items() if table.rows}


def _build_rate_table(evaluation: Evaluation) -> Table:
    columns = [
        {
            **{caption: _format_rate(rate) for caption, rate in result.metrics.get_rates().items()},
            "Genuine pairs": f"{result.metrics.genuine_pair_count:,}",
            "Impostor pairs": f"{result.metrics.impostor_pair_count:,}",
            "Scored by": result.comparisons.scored_by,
        }
        for result in evaluation.results.values()
    ]
    return Table(
        title="Error rates",
        header=["", *evaluation.results],
        rows=[[caption, *(column.get(caption, "") for column in columns)] for caption in columns[0]],
        note="Parentheses contain 95% confidence intervals from a bootstrap over subjects. A failure to "
        "acquire counts as a rejection in each of its genuine pairs, and is excluded from impostor pairs.",
    )


def _format_rate(rate: Rate) -> str:
    return f"{rate}; {rate.note}" if rate.note else str(rate)


def _build_seed_table(evaluation: Evaluation) -> Table:
    return Table(
        title=f"Over {1 + len(evaluation.repeated_metrics)} seeds",
        header=["Method", "Rate", "Mean", "Standard deviation"],
        rows=[
            [name, caption, format_percent(summary["mean"]), format_percent(summary["standard_deviation"])]
            for name, summaries in evaluation.aggregate_over_seeds().items()
            for caption, summary in summaries.items()
        ],
        note="All other metrics are those of the first seed.",
    )


def _build_difference_table(evaluation: Evaluation) -> Table:
    return Table(
        title="Differences between methods",
        header=["First", "Second", "Rate", "First less second", "From", "To"],
        rows=[
            [*method_names, caption, format_percent(rate.value or 0), *map(format_percent, rate.interval)]
            for method_names, rates in evaluation.compute_differences().items()
            for caption, rate in rates.items()
            if rate.interval
        ],
        note="Paired 95% confidence intervals, from the same bootstrap replicates for both methods. "
        "If an interval contains zero, the difference is not significant on these subjects.",
    )


def _build_confusion_table(evaluation: Evaluation) -> Table:
    return Table(
        title="Most confused fingers",
        header=["Method", "Finger", "Taken for", "Times"],
        rows=[
            [name, true_finger, predicted_finger, str(count)]
            for name, result in evaluation.results.items()
            if result.metrics.classification
            for true_finger, predicted_finger, count in result.metrics.classification.most_confused
        ],
    )
