"""Print results to standard output, and notices and errors to standard error."""

import json
import sys
from typing import NoReturn

import typer

from veinkit.cli.exit_codes import EXIT_ERROR, EXIT_NO_MATCH, EXIT_SUCCESS
from veinkit.core.decision import Decision


def print_result(text: str, json_value: object, as_json: bool) -> None:
    """Print `json_value` as one line of JSON if `as_json` is set, and otherwise `text`."""
    print(json.dumps(json_value) if as_json else text, flush=True)


def print_notice(text: str) -> None:
    """Print `text` to standard error."""
    print(text, file=sys.stderr)


def exit_with_error(message: str, as_json: bool, **json_fields: str) -> NoReturn:
    """Print `message` and exit with `EXIT_ERROR`. With `as_json`, also print it and `json_fields` as JSON."""
    print_notice(f"error: {message}")
    if as_json:
        print(json.dumps({"error": message, **json_fields}))
    raise typer.Exit(EXIT_ERROR)


def exit_with_decision(is_match: bool) -> NoReturn:
    """Exit with `EXIT_SUCCESS` if `is_match` is set, and otherwise with `EXIT_NO_MATCH`."""
    raise typer.Exit(EXIT_SUCCESS if is_match else EXIT_NO_MATCH)


def format_decision(decision: Decision) -> str:
    """Return the outcome, score and threshold of `decision` as one line of text."""
    outcome = "match" if decision.match else "no match"
    return f"{outcome} (score {decision.score:.1f}, threshold {decision.threshold:.1f})"


def serialize_decision(decision: Decision) -> dict[str, object]:
    """Return the JSON object of `decision`."""
    return {"match": decision.match, "score": decision.score, "threshold": decision.threshold}


def format_duration(seconds: float) -> str:
    """Return `seconds` in the smallest of the units s, min and h that keeps the number below 100."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    if seconds < 100 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
