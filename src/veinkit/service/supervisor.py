"""Supervise worker processes. uvicorn's supervisor silently kills any worker that imports for 5 seconds."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from socket import socket
from weakref import WeakKeyDictionary

from uvicorn import Config
from uvicorn.supervisors.multiprocess import Multiprocess, Process

from veinkit.core.errors import VeinkitError

STARTUP_TIMEOUT_SECONDS = 300  # For a response from a worker that does not serve yet.
HEALTH_CHECK_TIMEOUT_SECONDS = 30
MAX_STARTUP_ATTEMPTS = 3  # Per worker, while no worker serves.

_logger = logging.getLogger("uvicorn.error")


@dataclass
class _WorkerHealth:
    last_response_time: float = field(default_factory=time.monotonic)
    is_serving: bool = False
    has_pending_ping: bool = False


class WorkerSupervisor(Multiprocess):
    """Replaces workers that exit or hang, and logs why. A health check never delays signal handling."""

    def __init__(self, config: Config, sockets: list[socket]) -> None:
        super().__init__(config, sockets)
        self._worker_health: WeakKeyDictionary[Process, _WorkerHealth] = WeakKeyDictionary()
        self._startup_failure_count = 0

    def run(self) -> None:
        """Supervise the workers until a signal stops them, or raise `VeinkitError` if none can start."""
        super().run()
        if self._has_startup_failed():
            raise VeinkitError(
                f"no worker started in {self._startup_failure_count} attempts. The log above has the cause."
            )

    def keep_subprocess_alive(self) -> None:
        """Check each worker once, and replace those that have failed."""
        for index, process in enumerate(self.processes):
            if self.should_exit.is_set():
                return
            health = self._worker_health.setdefault(process, _WorkerHealth())
            failure = _detect_failure(process, health)
            if failure is None:
                if health.is_serving:
                    self._startup_failure_count = 0
                continue
            phase = "while serving" if health.is_serving else "during startup"
            _logger.error("Worker %s %s %s.", process.pid, failure, phase)
            process.kill()
            process.join()
            if not health.is_serving:
                self._startup_failure_count += 1
            if self._has_startup_failed():
                self.should_exit.set()
            else:
                self.processes[index] = Process(self.config, self.sockets)
                self.processes[index].start()

    def _has_startup_failed(self) -> bool:
        return self._startup_failure_count >= MAX_STARTUP_ATTEMPTS * self.processes_num


def _detect_failure(process: Process, health: _WorkerHealth) -> str | None:
    """Update `health` without blocking. Return a description if `process` has failed, or else None."""
    if process.exitcode is not None:
        return f"exited with code {process.exitcode}"
    with suppress(OSError, EOFError):  # The worker has just exited, which the next check reports.
        if process.parent_conn.poll():
            health.is_serving = process.parent_conn.recv()
            health.last_response_time = time.monotonic()
            health.has_pending_ping = False
        if not health.has_pending_ping:
            process.parent_conn.send(b"ping")
            health.has_pending_ping = True
    timeout_seconds = HEALTH_CHECK_TIMEOUT_SECONDS if health.is_serving else STARTUP_TIMEOUT_SECONDS
    if time.monotonic() - health.last_response_time > timeout_seconds:
        return f"did not respond for {timeout_seconds} seconds"
    return None
