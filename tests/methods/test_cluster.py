"""Tests with a real Dask scheduler and worker processes on the loopback interface."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager

import dask.config
import numpy as np
import pytest
from distributed import Client
from typer.testing import CliRunner

import veinkit
from veinkit.cli.app import app
from veinkit.datasets import read_dataset
from veinkit.evaluation.evaluating import evaluate
from veinkit.methods.cluster import Cluster

STARTUP_TIMEOUT_SECONDS = 120


@contextmanager
def run_dask_cluster(work_directory, worker_count, *scheduler_options):
    """Yield the scheduler's address and the worker processes."""
    processes = []

    def start_process(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--scheduler-file", "scheduler.json"]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(command, cwd=work_directory, stderr=subprocess.DEVNULL))

    try:
        start_process("scheduler", "--port", "0", *scheduler_options)
        for _ in range(worker_count):
            start_process("worker", "--nthreads", "1", "--no-nanny", "--local-directory", ".")
        scheduler_file = work_directory / "scheduler.json"
        with Client(
            scheduler_file=scheduler_file, timeout=STARTUP_TIMEOUT_SECONDS, set_as_default=False
        ) as client:
            client.wait_for_workers(worker_count, timeout=STARTUP_TIMEOUT_SECONDS)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask_cluster(tmp_path_factory):
    with run_dask_cluster(tmp_path_factory.mktemp("dask"), 2) as address_and_workers:
        yield address_and_workers


def run_json_command(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_commands_give_the_same_results_on_a_cluster_and_locally(dask_cluster, mutable_dataset, tmp_path):
    shutil.copy(mutable_dataset / "002/left-index/1-01.png", mutable_dataset / "duplicate.png")
    with (mutable_dataset / "manifest.csv").open("a") as manifest:
        manifest.write("duplicate.png,duplicate,left,1\n")
        manifest.write("missing.png,duplicate,right,1\n")
        manifest.write("manifest.csv,duplicate,middle,1\n")

    def run_commands(name, *options):
        gallery_options = ("--gallery", tmp_path / f"{name}.db")
        run_json_command("evaluate", mutable_dataset, "--no-cache", "--out", tmp_path / name, *options)
        return (
            [(tmp_path / name / file_name).read_bytes() for file_name in ("scores.csv", "metrics.json")],
            run_json_command("import", mutable_dataset, "--no-check-duplicates", *gallery_options, *options),
            run_json_command("duplicates", *gallery_options, *options),
        )

    address, _ = dask_cluster
    cluster_results = run_commands("cluster", "--scheduler", address)
    assert cluster_results == run_commands("local")
    _, import_result, duplicates = cluster_results
    assert import_result["enrolled"] == 25
    assert len(import_result["skipped"]) == 2
    assert [(pair["subject"], pair["other_subject"]) for pair in duplicates] == [("002", "duplicate")]


def test_scores_equal_the_local_scores_when_a_worker_is_killed_halfway(
    dask_cluster, recognizer, synthetic_dataset, monkeypatch
):
    monkeypatch.setattr("veinkit.evaluation.scoring.TILE_SIZE", 12)
    address, worker_processes = dask_cluster
    dataset = read_dataset(synthetic_dataset)
    methods = {"default": recognizer}

    def kill_worker_halfway(stage, completed_count, total_count):
        if stage == "Comparing" and completed_count > total_count / 2:
            worker_processes[0].kill()

    with Cluster(address) as cluster:
        cluster_result = evaluate(dataset, methods, workers=cluster, progress=kill_worker_halfway).results[
            "default"
        ]
    assert worker_processes[0].wait(10) != 0
    local_result = evaluate(dataset, methods).results["default"]
    np.testing.assert_array_equal(cluster_result.comparisons.scores, local_result.comparisons.scores)


def test_documented_settings_enable_tls(recognizer, synthetic_dataset, tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -keyout key.pem -out certificate.pem"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    certificate_path = str(tmp_path / "certificate.pem")
    key_path = str(tmp_path / "key.pem")
    settings = {"REQUIRE_ENCRYPTION": "True", "TLS__CA_FILE": certificate_path}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        settings |= {f"TLS__{role}__CERT": certificate_path, f"TLS__{role}__KEY": key_path}
    for name, value in settings.items():
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__{name}", value)
    paths = [capture.path for capture in read_dataset(synthetic_dataset).captures[:2]]
    with (
        # Dask reads the environment only when it is imported.
        dask.config.set(dask.config.merge(dask.config.config, dask.config.collect_env())),
        run_dask_cluster(tmp_path, 1, "--protocol", "tls") as (address, _),
        Cluster(address) as cluster,
    ):
        assert address.startswith("tls://")
        assert list(cluster.extract(recognizer, paths)) == recognizer.extract_many(paths)


@pytest.mark.parametrize("address", ["tcp://scheduler.invalid:8786", "scheduler.invalid:8786"])
def test_remote_address_without_tls_is_rejected_before_connecting(address, monkeypatch):
    monkeypatch.setattr("distributed.Client", lambda *_, **__: pytest.fail("Cluster attempted a connection"))
    with pytest.raises(veinkit.VeinkitError, match="unencrypted"):
        Cluster(address)
