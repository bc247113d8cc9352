"""The callback through which long operations report progress. The library itself prints nothing."""

from collections.abc import Callable

ProgressCallback = Callable[[str, int, int], None]
"""Called with the stage's name, the number of completed units and the total number of units."""


def ignore_progress(stage_name: str, completed_count: int, total_count: int) -> None:
    """Discard a progress report. This is the default `ProgressCallback`."""
