"""Atomic file writes, which an error, an interrupt or a power failure never leaves half done."""

import os
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STAGING_PREFIX = ".veinkit-partial-"


@contextmanager
def create_staging_directory(parent_directory: Path) -> Iterator[Path]:
    """Yield a new directory with mode 0700 in `parent_directory`, and delete it with its contents on exit."""
    with tempfile.TemporaryDirectory(
        prefix=STAGING_PREFIX, dir=parent_directory, ignore_cleanup_errors=True
    ) as directory:
        yield Path(directory)


@contextmanager
def write_atomically(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Create a file or a directory that appears at `path` complete, or not at all.

    Args:
        path: The destination. Its parent directory must exist.
        overwrite: Whether to replace an existing file. False works for files only, and needs hard links.

    Yields:
        A staging path that does not exist yet. Create the file or directory there. If the block raises
        no exception, it is flushed to disk and moved to `path`, with the permissions that it was given.

    Raises:
        FileExistsError: `path` exists and `overwrite` is False.
        OSError: The file system rejects the write.
    """
    parent_directory = path.absolute().parent
    with create_staging_directory(parent_directory) as staging_directory:
        staging_path = staging_directory / "output"
        yield staging_path
        for file_path in [staging_path, *staging_path.rglob("*")]:
            if file_path.is_file():
                _flush_to_disk(file_path, os.O_RDWR)
        if overwrite:
            staging_path.replace(path)
        else:
            path.hardlink_to(staging_path)
    if os.name == "posix":  # Windows flushes directory entries itself.
        _flush_to_disk(parent_directory, os.O_RDONLY)


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Delay SIGINT (Ctrl-C) until the block has ended. Outside the main thread this has no effect."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    pending_signals: list[int] = []
    previous_handler = signal.signal(signal.SIGINT, lambda number, _: pending_signals.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        if pending_signals:
            signal.raise_signal(signal.SIGINT)


def _flush_to_disk(path: Path, open_flags: int) -> None:
    descriptor = os.open(path, open_flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
