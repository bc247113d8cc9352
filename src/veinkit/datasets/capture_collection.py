"""Record camera frames as a dataset."""

import csv
import os
from pathlib import Path

import numpy as np
from PIL import Image

from veinkit.core.atomic_io import defer_interrupts
from veinkit.core.csv_io import MANIFEST_COLUMNS, ManifestRow, format_manifest_rows
from veinkit.core.errors import VeinkitError
from veinkit.datasets.manifest import DATASET_MANIFEST_FILE_NAME
from veinkit.imaging.decode import decode_image


class CaptureCollection:
    """A directory of numbered images with the manifest that labels them.

    No file is ever overwritten. New files have mode 0600, whatever the directory's mode and the umask.
    """

    def __init__(self, directory: Path) -> None:
        """Open a collection.

        Args:
            directory: A new or empty directory, or an existing collection. It is created on first use.

        Raises:
            VeinkitError: `directory` has other contents.
        """
        self._directory = directory
        self._manifest_path = directory / DATASET_MANIFEST_FILE_NAME
        if directory.exists() and any(directory.iterdir()) and self._read_header() != MANIFEST_COLUMNS:
            raise VeinkitError(
                f"{directory}: is not a capture directory, and is not empty. Choose a new or empty directory."
            )

    def add_capture(self, frame: np.ndarray, *, subject: str, finger: str, session: str) -> Path:
        """Save a frame as a grayscale PNG file, and append it to the manifest.

        Args:
            frame: The camera frame.
            subject: The subject's identifier.
            finger: The finger's identifier.
            session: The session's identifier.

        Returns:
            The path of the new image.
        """
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        image_path = self._find_unused_path()
        row = ManifestRow(image_path.name, subject, finger, session)
        with (
            defer_interrupts(),
            open(
                self._manifest_path, "a", encoding="utf-8", newline="", opener=_open_private_file
            ) as manifest_file,
            open(image_path, "xb", opener=_open_private_file) as image_file,
        ):
            Image.fromarray(decode_image(frame).round().astype(np.uint8)).save(image_file, "PNG")
            manifest_file.write(format_manifest_rows([row], include_header=manifest_file.tell() == 0))
        return image_path

    def _find_unused_path(self) -> Path:
        image_number = 1
        while (path := self._directory / f"{image_number:06}.png").exists():
            image_number += 1
        return path

    def _read_header(self) -> tuple[str, ...]:
        if not self._manifest_path.is_file():
            return ()
        with self._manifest_path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            return tuple(next(csv.reader(file), ()))


def _open_private_file(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
