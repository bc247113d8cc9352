"""Report the progress of long operations on standard error."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from veinkit.cli.output import format_duration, print_notice
from veinkit.core.progress import ProgressCallback

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

MAX_VISIBLE_BARS = 12
LOG_LINES_PER_STAGE = 10
MIN_LOGGED_REMAINING_SECONDS = 10


@contextmanager
def report_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar for each stage, or logs lines if standard error is not a terminal."""
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    console = Console(stderr=True)
    if console.is_terminal:
        columns = (*Progress.get_default_columns(), TimeElapsedColumn())
        with Progress(*columns, console=console, redirect_stdout=False) as display:
            yield _ProgressBars(display).update_stage
    else:
        yield _ProgressLog().update_stage


class _ProgressBars:
    """Draws one bar for each stage. Beyond `MAX_VISIBLE_BARS`, a bar is removed when it completes."""

    def __init__(self, display: Progress) -> None:
        self._display = display
        self._task_ids: dict[str, TaskID] = {}

    def update_stage(self, stage_name: str, completed_count: int, total_count: int) -> None:
        if stage_name not in self._task_ids:
            self._task_ids[stage_name] = self._display.add_task(stage_name)
        task_id = self._task_ids[stage_name]
        self._display.update(task_id, completed=completed_count, total=total_count)
        if completed_count == total_count:
            del self._task_ids[stage_name]
            if len(self._display.tasks) > MAX_VISIBLE_BARS:
                self._display.remove_task(task_id)


class _ProgressLog:
    """Prints up to `LOG_LINES_PER_STAGE` evenly spaced lines for each stage, with the remaining time."""

    def __init__(self) -> None:
        self._logged_steps: dict[str, int] = {}
        # The time and the count of each stage's first report. A resumed stage does not start at count 0.
        self._first_reports: dict[str, tuple[float, int]] = {}

    def update_stage(self, stage_name: str, completed_count: int, total_count: int) -> None:
        now = time.monotonic()
        start_time, start_count = self._first_reports.setdefault(stage_name, (now, completed_count))
        step = LOG_LINES_PER_STAGE * completed_count // max(total_count, 1)
        if step != self._logged_steps.get(stage_name, 0):
            self._logged_steps[stage_name] = step % LOG_LINES_PER_STAGE  # A completed stage may run again.
            seconds_per_unit = (now - start_time) / max(completed_count - start_count, 1)
            remaining_seconds = seconds_per_unit * (total_count - completed_count)
            line = f"{stage_name}: {completed_count:,} of {total_count:,}"
            if remaining_seconds >= MIN_LOGGED_REMAINING_SECONDS:
                line += f", about {format_duration(remaining_seconds)} left"
            print_notice(line)
        if completed_count == total_count:
            del self._first_reports[stage_name]
