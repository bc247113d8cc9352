"""Time and memory measurement on Linux.

The peer's environment imports this module too, so it must run on Python 3.11 with the standard library only.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

VEINKIT_COMMAND = (sys.executable, "-m", "veinkit")
AVAILABLE_CORES = sorted(os.sched_getaffinity(0))
# A child process inherits its parent's peak memory, so this small process starts the measured one.
LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
sys.exit(status)
"""


class ResourceUsage(NamedTuple):
    """The wall-clock time and peak resident memory of one operation."""

    seconds: float
    peak_megabytes: float


@contextmanager
def limit_cores(core_count: int) -> Iterator[None]:
    """Pin this thread, and the threads and processes that it starts, to `core_count` cores."""
    os.sched_setaffinity(0, AVAILABLE_CORES[:core_count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, AVAILABLE_CORES)


@contextmanager
def start_service(gallery_path: Path, *options: str) -> Iterator[tuple[str, int]]:
    """Serve `gallery_path` with `options` on a free loopback port, and yield the URL and the process id."""
    command = [*VEINKIT_COMMAND, "serve", "--gallery", str(gallery_path), "--port", "0", "--json", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout is not None
            yield json.loads(server.stdout.readline())["url"], server.pid
        finally:
            server.terminate()


def measure_median_seconds(
    function: Callable[[Any], object], inputs: Iterable[Any], *, warm_up: bool = True
) -> float:
    """Return the median time of `function` over `inputs`, after one untimed call if `warm_up` is set."""
    arguments = list(inputs)
    if warm_up:
        function(arguments[0])
    durations = []
    for argument in arguments:
        start_time = time.perf_counter()
        function(argument)
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def measure_process(*command: object) -> ResourceUsage:
    """Run `command` and return its resource usage. Raise RuntimeError if its exit status is not 0."""
    launcher = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER_SCRIPT, *map(str, command)], capture_output=True, text=True
    )
    if launcher.returncode:
        raise RuntimeError(f"{command} exited with status {launcher.returncode}: {launcher.stderr}")
    return ResourceUsage(*map(float, launcher.stdout.split()))


def read_status_megabytes(field_name: str, pid: int) -> float:
    """Return the memory field `field_name`, such as "VmRSS", from the status file of process `pid`."""
    [kilobytes] = re.findall(rf"{field_name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) / 1000


def read_peak_megabytes(pid: int | None = None) -> float:
    """Return the peak resident memory of process `pid`, or of this process."""
    return read_status_megabytes("VmHWM", pid or os.getpid())


def format_duration(seconds: float) -> str:
    """Return `seconds` with three significant digits, in s, ms or µs."""
    if seconds >= 1:
        return f"{seconds:.3g} s"
    if seconds >= 1e-3:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds * 1e6:.3g} µs"


def format_usage(usage: ResourceUsage) -> str:
    """Return `usage` as one table cell."""
    return f"{format_duration(usage.seconds)}, {usage.peak_megabytes:.0f} MB"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a Markdown table of `header` and `rows`."""
    separator = ["---" for _ in header]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, separator, *rows))
