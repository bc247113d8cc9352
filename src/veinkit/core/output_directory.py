"""Write a directory of results without changing any file that veinkit did not create."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from veinkit.core.atomic_io import (
    STAGING_PREFIX,
    create_staging_directory,
    defer_interrupts,
    write_atomically,
)
from veinkit.core.errors import VeinkitError

INVENTORY_FILE_NAME = ".veinkit"  # Holds the directory's result type and the files that belong to the result.
MAX_NAME_LENGTH = 100


@contextmanager
def stage_output_directory(directory: Path, result_type: str) -> Iterator[Path]:
    """Replace the result in `directory` if the block succeeds. Files that the user added are kept.

    Args:
        directory: A new or empty directory, or one with an earlier result of `result_type`.
        result_type: Such as "report" or "bundle". It is stored in the directory's inventory.

    Yields:
        The staging directory in which to write the result's files.

    Raises:
        VeinkitError: `directory` holds something else, or a new file would overwrite one of the user's.
    """
    previous_files = _read_inventory(directory, result_type)
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with create_staging_directory(directory) as staging_directory:
            yield staging_directory
            with defer_interrupts():
                _commit_files(staging_directory, directory, result_type, previous_files)
    finally:
        if is_new and not any(directory.iterdir()):
            directory.rmdir()


@contextmanager
def open_work_directory(directory: Path, result_type: str) -> Iterator[Path]:
    """Provide a directory for the checkpoints of a long job. It is deleted only if the block succeeds.

    Args:
        directory: The job's output directory, as for `stage_output_directory`.
        result_type: As for `stage_output_directory`.

    Yields:
        A path in `directory` that is the same in every run. It may not exist yet.

    Raises:
        VeinkitError: `directory` holds something other than a result of `result_type`.
    """
    _read_inventory(directory, result_type)
    work_directory = directory / f"{STAGING_PREFIX}work"
    yield work_directory
    shutil.rmtree(work_directory, ignore_errors=True)


def create_unique_directory(parent_directory: Path, name: str) -> Path:
    """Create and return a new directory in `parent_directory`, named by a path-safe form of `name`."""
    directory = parent_directory / re.sub(r"[^\w-]+", "_", name or "unnamed")[:MAX_NAME_LENGTH]
    while directory.exists():
        directory = directory.with_name(directory.name + "_")
    directory.mkdir(parents=True)
    return directory


def write_utf8_text(path: Path, text: str) -> None:
    """Write `text` to `path` as UTF-8. Surrogates from undecodable file names are escaped."""
    path.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def _list_files(directory: Path) -> set[str]:
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()}


def _read_inventory(directory: Path, result_type: str) -> set[str]:
    """Return the files of the earlier result in `directory`, as relative paths."""
    if not directory.exists():
        return set()
    if directory.is_dir() and all(path.name.startswith(STAGING_PREFIX) for path in directory.iterdir()):
        return set()
    with suppress(OSError, ValueError, KeyError, TypeError):
        inventory = json.loads((directory / INVENTORY_FILE_NAME).read_bytes())
        if inventory["kind"] == result_type:
            return set(inventory["files"]) & _list_files(directory)
    raise VeinkitError(
        f"{directory}: exists and is not a {result_type} written by veinkit. Choose a new or empty directory."
    )


def _write_inventory(directory: Path, result_type: str, file_names: set[str]) -> None:
    with write_atomically(directory / INVENTORY_FILE_NAME) as staging_path:
        staging_path.write_text(json.dumps({"kind": result_type, "files": sorted(file_names)}) + "\n")


def _commit_files(
    staging_directory: Path, directory: Path, result_type: str, previous_files: set[str]
) -> None:
    staged_files = _list_files(staging_directory)
    for name in staged_files - previous_files:
        if (directory / name).exists():
            raise VeinkitError(f"{directory / name}: veinkit did not write this file. Move it away first.")
    # After a crash between the two inventories, every file is still listed as veinkit's own.
    _write_inventory(directory, result_type, staged_files | previous_files)
    for name in previous_files - staged_files:
        (directory / name).unlink()
        with suppress(OSError):
            (directory / name).parent.rmdir()
    for name in staged_files:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (staging_directory / name).replace(directory / name)
    _write_inventory(directory, result_type, staged_files)
