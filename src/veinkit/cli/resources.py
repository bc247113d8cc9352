"""Open the dataset, gallery, executor or camera that a command's options name."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import veinkit
from veinkit.cli.output import print_notice
from veinkit.core.errors import VeinkitError
from veinkit.core.protocols import SubjectSelection

if TYPE_CHECKING:
    import numpy as np

    from veinkit.datasets import Dataset
    from veinkit.methods.executor import JobExecutor


def load_dataset(
    path: Path,
    variant: str | None = None,
    subject_selection: SubjectSelection = "all",
    sessions: str | None = None,
    excluded_captures: list[str] | None = None,
) -> Dataset:
    """Read and filter a dataset, and print its size and its skipped files to standard error.

    Args:
        path: A dataset directory, or a CSV manifest.
        variant: The value of `--variant`.
        subject_selection: The value of `--subjects`.
        sessions: Comma-separated session names, or None for all sessions.
        excluded_captures: The paths, relative to the dataset, of captures to exclude.

    Returns:
        The filtered dataset.

    Raises:
        DatasetError: The dataset cannot be read, or a filter does not apply to it.
    """
    from veinkit.datasets import read_dataset

    dataset = read_dataset(path, variant=variant)
    dataset = dataset.exclude_captures(excluded_captures or []).select(subject_selection)
    if sessions is not None:
        dataset = dataset.select_sessions(session.strip() for session in sessions.split(","))
    print_notice(f"Found {dataset.describe()}")
    for reason, file_count in Counter(file.reason for file in dataset.skipped).items():
        example_name = next(file.name for file in dataset.skipped if file.reason == reason)
        print_notice(f"  skipped {file_count:,}, such as {example_name}: {reason}")
    return dataset


def open_executor(
    scheduler_address: str | None, *, confidential: bool = True
) -> AbstractContextManager[JobExecutor]:
    """Return the Dask cluster at `scheduler_address`, or the local executor if it is None.

    `confidential` is passed to `Cluster`, which raises `VeinkitError` if it cannot connect.
    """
    if scheduler_address is None:
        from veinkit.methods.executor import LOCAL_EXECUTOR

        return nullcontext(LOCAL_EXECUTOR)
    from veinkit.methods.cluster import Cluster

    return Cluster(scheduler_address, confidential=confidential)


def open_gallery(location: str | None, *, create: bool = False, method: str | None = None) -> veinkit.Gallery:
    """Return `Gallery.open(location, create=create, method=method)`. Print the key's path if it is new."""
    gallery = veinkit.Gallery.open(location, create=create, method=method)
    if gallery.created:
        status = gallery.status()
        print_notice(f"Created the gallery {status.location}")
        print_notice(
            f"Its encryption key is in {status.key}. "
            "Back up the key separately: the gallery cannot be read without it."
        )
    return gallery


def acquire_captures(
    camera_device: str, capture_count: int, recognizer: veinkit.Recognizer
) -> Iterator[np.ndarray]:
    """Yield the best frame of each of `capture_count` presentations, and print instructions for the subject.

    Args:
        camera_device: The value of `--camera`.
        capture_count: The number of frames to yield. The finger must be lifted between them.
        recognizer: Assesses the quality of the frames.

    Raises:
        VeinkitError: The device cannot be read, or its video ends before `capture_count` presentations.
    """
    from veinkit.terminal.camera import read_frames
    from veinkit.terminal.frame_selection import select_presentations

    presentations = select_presentations(read_frames(camera_device), recognizer, print_notice)
    acquired_count = 0
    for presentation in islice(presentations, capture_count):
        acquired_count += 1
        print_notice(f"Capture {acquired_count} of {capture_count}: quality {presentation.quality}")
        yield presentation.frame
    if acquired_count < capture_count:
        raise VeinkitError(
            f"{camera_device}: the video ended after {acquired_count} of {capture_count} captures."
        )
