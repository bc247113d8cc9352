"""Execution of batch jobs on a Dask cluster."""

import functools
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from cryptography.fernet import Fernet

import veinkit
from veinkit.core.addresses import is_loopback
from veinkit.core.bundle import Bundle
from veinkit.core.errors import UnusableImage, VeinkitError
from veinkit.core.imports import require_extra
from veinkit.core.template import Template
from veinkit.imaging.decode import check_header
from veinkit.methods.executor import BATCH_SIZE, JobExecutor
from veinkit.methods.method import Method
from veinkit.methods.recognizer import Recognizer

CONNECT_TIMEOUT_SECONDS = 30  # For the scheduler, and for the first worker.
MAX_PENDING_JOBS_PER_THREAD = 2
MAX_BATCH_BYTES = 2**23  # A batch ends with the file that exceeds this.


class Cluster(JobExecutor):
    """Runs jobs on Dask workers. Use it as a context manager, or call `close`.

    Workers need no shared disk: they receive images and templates as arguments, which Dask keeps in memory.
    Dask may spill results to disk, so results are encrypted with a key that is sent with the arguments.
    """

    def __init__(self, address: str, *, confidential: bool = True) -> None:
        """Connect to a scheduler.

        Args:
            address: The scheduler's address.
            confidential: Whether to require TLS for every scheduler and worker address except loopback.

        Raises:
            VeinkitError: The `cluster` extra is missing, `address` lacks TLS, or the connection fails.
        """
        require_extra("cluster", "--scheduler")
        from distributed import Client

        self._address = address
        self._is_confidential = confidential
        self._check_encryption([address])
        try:
            self._client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise VeinkitError(f"{address}: cannot connect to a Dask scheduler: {error}") from None

    def close(self) -> None:
        """Disconnect from the scheduler."""
        self._client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def map[Result](
        self, job: Callable[..., Result], recognizer: Recognizer, arguments: Iterable[tuple[Any, ...]]
    ) -> Iterator[Result]:
        """Run `job` on the workers, as `JobExecutor.map` does locally. Dask reruns a lost worker's jobs.

        Raises:
            VeinkitError: There is no worker, a worker lacks TLS or has another version, or a job is aborted.
        """
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        key = Fernet.generate_key()
        pending_jobs: deque[Any] = deque()

        def receive_next_result() -> Result:
            return pickle.loads(Fernet(key).decrypt(pending_jobs.popleft().result()))

        try:
            max_pending_jobs = self._query_max_pending_jobs()
            # A task can be recomputed, whereas scattered data is lost with the only worker that holds it.
            bundle_future = self._submit_task(bytes, recognizer.bundle.pack())
            recognizer_arguments = (veinkit.__version__, type(recognizer.method), bundle_future)
            for job_count, job_arguments in enumerate(arguments, 1):
                pending_jobs.append(
                    self._submit_task(_run_job, job, *recognizer_arguments, pickle.dumps(job_arguments), key)
                )
                if job_count % max_pending_jobs == 0:  # Workers may have joined or left.
                    max_pending_jobs = self._query_max_pending_jobs()
                while len(pending_jobs) >= max_pending_jobs:
                    yield receive_next_result()
            while pending_jobs:
                yield receive_next_result()
        except (CancelledError, KilledWorker, ConnectionError) as error:
            raise VeinkitError(f"{self._address}: the cluster aborted a job: {error}") from None

    def extract(self, recognizer: Recognizer, paths: Sequence[Path]) -> Iterator[Template | UnusableImage]:
        """Extract `paths` as `JobExecutor.extract` does. A file with an unusable header is never sent."""
        header_errors = [check_header(path) for path in paths]
        valid_paths = [path for path, error in zip(paths, header_errors, strict=True) if error is None]
        results = super().extract(recognizer, valid_paths)
        return (next(results) if error is None else error for error in header_errors)

    def _build_batches(
        self, recognizer: Recognizer, paths: Sequence[Path]
    ) -> Iterator[Sequence[Path | bytes]]:
        batch: list[bytes] = []
        for path in paths:
            batch.append(path.read_bytes())
            if len(batch) == BATCH_SIZE or sum(map(len, batch)) > MAX_BATCH_BYTES:
                yield batch
                batch = []
        if batch:
            yield batch

    def _submit_task(self, function: Callable[..., bytes], *arguments: object) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False)

    def _query_max_pending_jobs(self) -> int:
        """Wait for a worker, check all workers for TLS, and return the number of jobs to keep in flight."""
        try:
            self._client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
        except TimeoutError:
            raise VeinkitError(
                f"{self._address}: the scheduler has no workers after {CONNECT_TIMEOUT_SECONDS} seconds. "
                "Start one with `dask worker`."
            ) from None
        thread_counts = self._client.nthreads()  # By worker address.
        self._check_encryption(thread_counts)
        return MAX_PENDING_JOBS_PER_THREAD * max(sum(thread_counts.values()), 1)

    def _check_encryption(self, addresses: Iterable[str]) -> None:
        if not self._is_confidential:
            return
        for address in addresses:
            url = urlsplit(address if "://" in address else f"tcp://{address}")
            if url.scheme not in ("tls", "inproc") and not is_loopback(url.hostname or ""):
                raise VeinkitError(
                    f"{address}: biometric data would be sent unencrypted. Use tls:// addresses."
                )


def _run_job(
    job: Callable[..., object],
    client_version: str,
    method_class: type[Method],
    packed_bundle: bytes,
    pickled_arguments: bytes,
    key: bytes,
) -> bytes:
    """Run `job` on a worker, and return its pickled result encrypted with `key`."""
    recognizer = _load_recognizer(client_version, method_class, packed_bundle)
    return Fernet(key).encrypt(pickle.dumps(job(recognizer, *pickle.loads(pickled_arguments))))


@functools.lru_cache(2)
def _load_recognizer(client_version: str, method_class: type[Method], packed_bundle: bytes) -> Recognizer:
    if client_version != veinkit.__version__:
        raise VeinkitError(
            f"a worker has veinkit {veinkit.__version__}. Install version {client_version} on all workers."
        )
    bundle = Bundle.unpack(packed_bundle, "the client's bundle")
    return Recognizer(method_class(bundle), bundle, threads=1)
