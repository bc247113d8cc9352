"""Real worker processes that start slowly, fail to start, or hang."""

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest

from veinkit.service import supervisor

# Workers import the program as __mp_main__, before they can answer a health check.
PROGRAM = """
import os, sys, time

if __name__ == "__mp_main__":
    {worker_statement}

async def handle_request(scope, receive, send):
    if scope["type"] == "http":
        await send(dict(type="http.response.start", status=200))
        await send(dict(type="http.response.body", body=str(os.getpid()).encode()))

class Factory:
    worker_count = 2

    def __call__(self):
        return handle_request

if __name__ == "__main__":
    from veinkit.service import server, supervisor

    {supervisor_statement}
    listener = server.create_listener("127.0.0.1", 0)
    print(listener.url, flush=True)
    server.run_server(listener, Factory())
"""


@pytest.fixture
def start_supervisor(tmp_path):
    """A function that runs `PROGRAM` with two statements, and returns the process and its URL."""
    processes = []

    def start_process(worker_statement="pass", supervisor_statement="pass"):
        program_path = tmp_path / "program.py"
        program_path.write_text(
            PROGRAM.format(worker_statement=worker_statement, supervisor_statement=supervisor_statement)
        )
        process = subprocess.Popen(
            [sys.executable, program_path],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        processes.append(process)
        return process, process.stdout.readline().strip()

    yield start_process
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def get_worker_id(url):
    return int(httpx.get(url, timeout=90, trust_env=False).text)


def test_workers_that_import_slowly_are_not_killed(start_supervisor):
    process, url = start_supervisor("time.sleep(12)")  # uvicorn allows each of two workers 5 seconds in turn.
    assert get_worker_id(url)
    process.terminate()
    assert "Worker" not in process.communicate(timeout=90)[1]
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("worker_statement", "supervisor_statement", "expected_cause"),
    [
        ("os._exit(7)", "pass", "exited with code 7"),
        ("time.sleep(600)", "supervisor.STARTUP_TIMEOUT_SECONDS = 0.1", "did not respond for 0.1 seconds"),
    ],
)
def test_service_exits_if_no_worker_starts(
    start_supervisor, worker_statement, supervisor_statement, expected_cause
):
    process, _ = start_supervisor(worker_statement, supervisor_statement)
    log = process.communicate(timeout=90)[1]
    assert log.count(f"{expected_cause} during startup") == 6
    assert "no worker started in 6 attempts" in log
    assert process.returncode != 0


def test_failed_workers_are_logged_and_replaced(start_supervisor):
    process, url = start_supervisor()
    for _ in range(3):  # The third request needs a replacement worker.
        worker_id = get_worker_id(url)
        os.kill(worker_id, signal.SIGKILL)
        assert f"Worker {worker_id} exited with code -9" in process.stderr.readline()


def test_serving_worker_has_a_shorter_timeout_than_a_starting_one(monkeypatch):
    monkeypatch.setattr(supervisor, "HEALTH_CHECK_TIMEOUT_SECONDS", 0)
    parent_connection, worker_connection = multiprocessing.Pipe()
    process = SimpleNamespace(exitcode=None, parent_conn=parent_connection)
    health = supervisor._WorkerHealth()
    assert supervisor._detect_failure(process, health) is None
    assert worker_connection.recv() == b"ping"
    worker_connection.send(True)
    supervisor._detect_failure(process, health)
    assert supervisor._detect_failure(process, health) == "did not respond for 0 seconds"
