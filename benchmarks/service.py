"""Compare the throughput of `verify` over HTTP and in the library, with 10,000 fingers enrolled.

    python benchmarks/service.py DATA --work DIRECTORY [--seconds 300] [--clients 32] [--workers N]

DATA holds `sdumla/`. The library, the service and the clients use the same frames and cores. One request in
ten is an impostor attempt.
"""

import argparse
import asyncio
import itertools
import json
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import httpx
from distractors import add_distractors, load_distractor_codes
from speed.timing import read_status_megabytes, start_service

import veinkit
from veinkit.core.concurrency import get_cpu_count, map_threads
from veinkit.datasets import Dataset, read_dataset
from veinkit.datasets.dataset import group_by_finger
from veinkit.gallery.storage.encryption_keys import use_temporary_key

GALLERY_FINGER_COUNT = 10_000
REAL_FINGER_COUNT = 120
INTERVAL_COUNT = 5  # Each interval prints one line.
ROUNDS_PER_INTERVAL = 3  # The library and the service alternate, because a shared machine's speed drifts.
LIBRARY_ROUND_SECONDS = 4
WARM_UP_SECONDS = 4


class Attempt(NamedTuple):
    """A verification attempt, and the library's decision on it."""

    subject: str
    image: bytes
    expected_match: bool


# An encoded HTTP request, and the expected value of `match` in its response.
type Requests = Iterator[tuple[bytes, bool]]


def enroll_and_build_attempts(gallery: veinkit.Gallery, dataset: Dataset) -> list[Attempt]:
    """Enroll fingers of `dataset` in `gallery`, each as its own subject, and return attempts for them."""
    claims = []
    fingers = itertools.islice(group_by_finger(dataset.captures).items(), REAL_FINGER_COUNT)
    for index, (subject, captures) in enumerate(fingers):
        image = captures[3].path.read_bytes()
        try:
            gallery.enroll(subject, [capture.path for capture in captures[:3]], check_duplicates=False)
            if gallery.verify(subject, image):
                claims.append((subject, image))
        except veinkit.EnrollmentRefused, veinkit.UnusableImage:
            continue
        if index % 9 == 8:
            other_subject, _ = claims[-8]
            claims.append((other_subject, image))
    return [Attempt(subject, image, gallery.verify(subject, image).match) for subject, image in claims]


def measure_library_throughput(gallery: veinkit.Gallery, attempts: Sequence[Attempt]) -> float:
    """Return the verifications per second of `gallery` on all cores, cycling through `attempts`."""
    deadline = time.perf_counter() + LIBRARY_ROUND_SECONDS
    pending = itertools.takewhile(lambda _: time.perf_counter() < deadline, itertools.cycle(attempts))
    decisions = map_threads(
        lambda attempt: gallery.verify(attempt.subject, attempt.image), pending, get_cpu_count() + 1
    )
    return sum(1 for _ in decisions) / LIBRARY_ROUND_SECONDS


def encode_request(url: str, api_key: str, attempt: Attempt) -> bytes:
    """Return `attempt` as a raw HTTP request. Encoding it once keeps the clients' CPU usage low."""
    request = httpx.Request(
        "POST",
        f"{url}/v1/verify",
        headers={"Authorization": f"Bearer {api_key}"},
        data={"subject": attempt.subject},
        files={"image": attempt.image},
    )
    headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    return f"POST /v1/verify HTTP/1.1\r\n{headers}\r\n".encode() + request.read()


async def generate_load(url: str, requests: Requests, client_count: int, seconds: float) -> Counter[str]:
    """Send `requests` from `client_count` connections for `seconds`, and count the responses by outcome."""
    outcomes: Counter[str] = Counter()
    deadline = time.perf_counter() + seconds

    async def run_client() -> None:
        reader, writer = await asyncio.open_connection(httpx.URL(url).host, httpx.URL(url).port)
        while time.perf_counter() < deadline:
            request, expected_match = next(requests)
            writer.write(request)
            headers = await reader.readuntil(b"\r\n\r\n")
            [content_length] = re.findall(rb"content-length: (\d+)", headers)
            response = json.loads(await reader.readexactly(int(content_length)))
            if "reason" in response:
                outcomes[response["reason"]] += 1
            elif response["match"] == expected_match:
                outcomes["correct"] += 1
            else:
                outcomes["incorrect"] += 1
        writer.close()

    await asyncio.gather(*(run_client() for _ in range(client_count)))
    return outcomes


def list_resident_megabytes(pid: int) -> list[int]:
    """Return the resident memory of process `pid` and of each of its descendants."""
    megabytes = [int(read_status_megabytes("VmRSS", pid))]
    for child_pid in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        megabytes += list_resident_megabytes(int(child_pid))
    return megabytes


def measure_interval(
    gallery: veinkit.Gallery,
    attempts: Sequence[Attempt],
    url: str,
    requests: Requests,
    *,
    client_count: int,
    seconds: float,
) -> str:
    """Alternate between the library and `seconds` of HTTP load in total, and return a summary."""
    outcomes: Counter[str] = Counter()
    library_throughput = 0.0
    http_throughput = 0.0
    for _ in range(ROUNDS_PER_INTERVAL):
        library_throughput += measure_library_throughput(gallery, attempts) / ROUNDS_PER_INTERVAL
        start_time = time.perf_counter()
        round_outcomes = asyncio.run(
            generate_load(url, requests, client_count, seconds / ROUNDS_PER_INTERVAL)
        )
        elapsed_seconds = time.perf_counter() - start_time
        http_throughput += round_outcomes["correct"] / elapsed_seconds / ROUNDS_PER_INTERVAL
        outcomes += round_outcomes
    return (
        f"HTTP: {http_throughput:.0f} requests/s, {http_throughput / library_throughput:.0%} "
        f"of the library's {library_throughput:.0f}; {dict(outcomes)}"
    )


def main() -> None:
    """Build a gallery, serve it on loopback, and print the throughput and memory of each interval."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("--work", type=Path, required=True, metavar="DIRECTORY", help="caches distractors")
    parser.add_argument("--seconds", type=int, default=300, help="total duration of the HTTP load")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--workers", type=int, default=get_cpu_count())
    arguments = parser.parse_args()

    codes = load_distractor_codes(arguments.work, GALLERY_FINGER_COUNT)
    dataset = read_dataset(arguments.data_directory / "sdumla").select("even")
    service_options = ["--workers", str(arguments.workers), "--failures-an-hour", "1000000"]
    with use_temporary_key(), tempfile.TemporaryDirectory(dir=arguments.work) as directory:
        gallery_path = Path(directory) / "gallery.db"
        with veinkit.Gallery.open(gallery_path, create=True) as gallery:
            attempts = enroll_and_build_attempts(gallery, dataset)
            add_distractors(gallery, codes, GALLERY_FINGER_COUNT)
            api_key = gallery.api_keys.add("door", "terminal")
            with start_service(gallery_path, *service_options) as (url, pid):
                requests = itertools.cycle(
                    [(encode_request(url, api_key, attempt), attempt.expected_match) for attempt in attempts]
                )
                httpx.get(f"{url}/health", timeout=60, trust_env=False)
                for _ in range(2):  # Reconnecting reaches the workers that were still starting.
                    asyncio.run(generate_load(url, requests, arguments.clients, WARM_UP_SECONDS))
                interval_seconds = arguments.seconds / INTERVAL_COUNT
                for _ in range(INTERVAL_COUNT):
                    summary = measure_interval(
                        gallery,
                        attempts,
                        url,
                        requests,
                        client_count=arguments.clients,
                        seconds=interval_seconds,
                    )
                    megabytes = list_resident_megabytes(pid)
                    print(f"{summary}; {sum(megabytes)} MB, per process {megabytes}", flush=True)


if __name__ == "__main__":
    main()
