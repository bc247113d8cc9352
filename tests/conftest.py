"""Fixtures that several test directories use."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import hypothesis
import numpy as np
import psycopg
import pytest
from PIL import Image

import veinkit
from veinkit.datasets import read_dataset
from veinkit.imaging.roi import ROI_HEIGHT, ROI_WIDTH, UnwrappedRoi
from veinkit.matching.elastic.code_layout import CODE_COLUMNS, CODE_ROWS
from veinkit.methods.default.generation_2 import pack_code_with_metadata
from veinkit.synthesis.dataset import generate_working_sensor, render_session, write_dataset

CAPTURE_BIT_ERROR_RATE = 0.05

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def user_home(tmp_path_factory, monkeypatch):
    """A temporary home directory, which isolates each test from the user's key, gallery and cache."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setattr(
        "veinkit.gallery.storage.encryption_keys.user_config_path", lambda *_, **__: home / "config/veinkit"
    )
    monkeypatch.setattr(
        "veinkit.gallery.storage.database.user_data_path", lambda *_, **__: home / "data/veinkit"
    )
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: home / "cache/veinkit")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    for variable in ("VEINKIT_KEY", "VEINKIT_OLD_KEY", "VEINKIT_GALLERY"):
        monkeypatch.delenv(variable, raising=False)
    return home


class PostgresServer:
    """A PostgreSQL server on a loopback port, with its data, log and socket in `work_directory`."""

    def __init__(self, binary_directory, work_directory):
        self._binary_directory = binary_directory
        self._work_directory = work_directory
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL does not run as root.
        if self._user:
            shutil.chown(work_directory, self._user)
        with socket.create_server(("127.0.0.1", 0)) as temporary_socket:
            self.port = temporary_socket.getsockname()[1]
        self._run_program(
            "initdb", "--username=veinkit", "--auth=trust", "--no-sync", "--encoding=UTF8", "--no-locale"
        )
        self.start()

    def start(self):
        """Start the server, and wait until it accepts connections."""
        server_options = f"-h 127.0.0.1 -p {self.port} -k {self._work_directory}"
        self._run_program("pg_ctl", "start", "-l", "log", "-o", server_options)

    def stop(self):
        """Stop the server without a clean shutdown."""
        self._run_program("pg_ctl", "stop", "-m", "immediate")

    def create_database(self):
        """Create an empty database, and return its URL."""
        server_url = f"postgresql://veinkit@127.0.0.1:{self.port}"
        database_name = f"g{uuid.uuid4().hex}"
        with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {database_name}")
        return f"{server_url}/{database_name}"

    def _run_program(self, program, *arguments):
        command = [self._binary_directory / program, "-D", f"{self._work_directory}/data", *arguments]
        subprocess.run(
            command, user=self._user, cwd=self._work_directory, check=True, stdout=subprocess.DEVNULL
        )


@pytest.fixture(scope="session")
def postgres():
    """A running `PostgresServer`. If PostgreSQL is not installed, the test is skipped, or fails in CI."""
    pg_ctl = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    if not pg_ctl:
        if os.environ.get("CI"):
            pytest.fail("the PostgreSQL server is not installed")
        pytest.skip("the PostgreSQL server is not installed")
    with tempfile.TemporaryDirectory() as work_directory:
        server = PostgresServer(Path(pg_ctl).resolve().parent, work_directory)
        yield server
        server.stop()


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """A `location` for `Gallery.open` that holds no gallery yet, on each database backend."""
    if request.param == "sqlite":
        return str(tmp_path / "gallery.db")
    return request.getfixturevalue("postgres").create_database()


@pytest.fixture(scope="session")
def recognizer():
    """The default method's recognizer."""
    return veinkit.load()


def generate_random_field(seed):
    """Return uniform values of shape (8, CODE_ROWS, CODE_COLUMNS) that are constant in 2 x 2 cells."""
    values = np.random.default_rng(seed).random((8, CODE_ROWS // 2, CODE_COLUMNS // 2))
    return values.repeat(2, axis=1).repeat(2, axis=2)


@pytest.fixture(scope="session")
def make_template(recognizer):
    """A factory of random-bit templates: `make_template(finger, capture, shared_fraction)`.

    `finger` and `capture` are integer seeds. `shared_fraction` is the fraction of a finger's bits that are
    copied from a pattern common to all fingers, which raises impostor scores.
    """

    def build_template(finger, capture=0, shared_fraction=0.0):
        rng = np.random.default_rng(4)  # Equal shading, so that shared bits are not attributed to the sensor.
        is_shared = generate_random_field([2, finger]) < shared_fraction
        bits = np.where(is_shared, generate_random_field(3), generate_random_field([0, finger])) < 0.5
        bits ^= generate_random_field([1, finger, capture]) < CAPTURE_BIT_ERROR_RATE
        mask = np.ones((CODE_ROWS, CODE_COLUMNS), bool)
        roi = UnwrappedRoi(
            rng.uniform(50, 150, (ROI_HEIGHT, ROI_WIDTH)).astype(np.float32), np.ones(ROI_WIDTH, bool)
        )
        return veinkit.Template(recognizer.extractor, pack_code_with_metadata(bits, mask, roi))

    return build_template


@pytest.fixture(scope="session")
def frames():
    """Three synthetic frames: a reference, a genuine probe from another session, and an impostor probe."""
    sensor = generate_working_sensor(1)
    return [
        render_session(sensor, seed=1, subject=subject, finger=0, session=session, capture_count=1)[0]
        for subject, session in ((1, 1), (1, 2), (2, 1))
    ]


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    """The directory of 12 subjects x 2 fingers x 2 sessions x 2 captures. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("synthetic") / "subjects"
    write_dataset(directory, subject_count=12, finger_count=2, capture_count=2, seed=1)
    return directory


@pytest.fixture
def mutable_dataset(synthetic_dataset, tmp_path):
    """A copy of `synthetic_dataset` that the test may modify."""
    return shutil.copytree(synthetic_dataset, tmp_path / "subjects")


@pytest.fixture
def fully_usable_dataset(mutable_dataset):
    """`mutable_dataset` without failures to acquire under the preprocessor of the trained methods.

    Each rejected image is replaced by a shifted copy of an accepted image of the same finger.
    """
    paths = sorted(mutable_dataset.rglob("*.png"))
    results = veinkit.load("lbp").extract_many(paths)
    accepted = [
        path for path, result in zip(paths, results, strict=True) if isinstance(result, veinkit.Template)
    ]
    for shift, path in enumerate(sorted(set(paths) - set(accepted)), 1):
        source = next(candidate for candidate in accepted if candidate.parent == path.parent)
        Image.fromarray(np.roll(np.asarray(Image.open(source)), shift, axis=0)).save(path)
    return mutable_dataset


@pytest.fixture(scope="session")
def small_dataset(tmp_path_factory):
    """The directory of pre-cropped ROIs of 5 subjects x 1 finger x 2 sessions x 3 captures, for training."""
    directory = tmp_path_factory.mktemp("synthetic") / "small"
    write_dataset(directory, subject_count=5, finger_count=1, capture_count=3, seed=2, pre_cropped=True)
    return directory


@pytest.fixture(scope="session")
def cbam_bundle(small_dataset):
    """A cnn-cbam bundle, trained on `small_dataset`."""
    from veinkit.training.run import Changes
    from veinkit.training.training import train

    return train("cnn-cbam", read_dataset(small_dataset), protocol="random-split", changes=Changes(epochs=20))


@pytest.fixture(scope="session")
def two_stream_bundle(small_dataset):
    """A veinatnnet bundle, trained on `small_dataset` for two epochs."""
    from veinkit.training.run import Changes
    from veinkit.training.training import train

    changes = Changes(epochs=2, learning_rate=1e-3)
    return train("veinatnnet", read_dataset(small_dataset), protocol="cross-session", changes=changes)


@pytest.fixture
def start_server():
    """A function that starts `veinkit *arguments --json`, and returns the process and its first JSON line.

    Each process is killed at teardown, with its workers.
    """
    processes = []

    def start_process(*arguments):
        command = [sys.executable, "-m", "veinkit", *map(str, arguments), "--json"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
        processes.append(process)
        return process, json.loads(process.stdout.readline())

    yield start_process
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
