"""Dataset manifests: CSV files with `path` and `subject`, and optionally `finger`, `session` and `split`."""

import os
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from veinkit.core.csv_io import ManifestRow, format_manifest_rows, read_rows
from veinkit.core.errors import DatasetError
from veinkit.datasets.dataset import Capture, Dataset

DATASET_MANIFEST_FILE_NAME = "manifest.csv"
MANIFEST_LAYOUT = "manifest"
REQUIRED_COLUMNS = ("path", "subject")
OPTIONAL_COLUMNS = ("finger", "session", "split")
TYPOGRAPHIC_TO_ASCII = str.maketrans("\u2018\u2019\u2013\u2014", "''--")


def read_manifest(manifest_path: Path) -> Dataset:
    """Read a dataset manifest.

    Args:
        manifest_path: The CSV file. The paths in it are absolute, or relative to its directory.

    Returns:
        A dataset that is named after the manifest's directory. A repeated row counts once.

    Raises:
        DatasetError: The file is malformed or empty, none of its images exists, an image has conflicting
            labels, or two labels differ only typographically.
    """
    captures = tuple(_read_captures(manifest_path))
    if not captures:
        raise DatasetError(f"{manifest_path}: lists no captures.")
    if not any(capture.path.is_file() for capture in captures):
        raise DatasetError(
            f"{manifest_path}: none of its files exists, such as {captures[0].path}. "
            "Paths are relative to the manifest."
        )
    return Dataset(name=manifest_path.resolve().parent.name, layout=MANIFEST_LAYOUT, captures=captures)


def format_manifest(dataset: Dataset) -> str:
    """Return the manifest of `dataset`, with splits. Its paths are absolute, so it can be saved anywhere."""
    rows = (
        ManifestRow(
            capture.path.resolve().as_posix(), capture.subject, capture.finger, capture.session, capture.split
        )
        for capture in dataset.captures
    )
    return format_manifest_rows(rows, include_split=True)


def _read_captures(manifest_path: Path) -> Iterator[Capture]:
    first_rows: dict[str, tuple[int, dict[str, str]]] = {}  # Line number and labels, by image path.
    first_spellings: dict[tuple[str, str], tuple[int, str]] = {}  # Line number and label, by folded label.
    for line_number, row in read_rows(manifest_path, REQUIRED_COLUMNS, OPTIONAL_COLUMNS):
        location = f"{manifest_path}, line {line_number}"
        for column in REQUIRED_COLUMNS:
            if not row[column]:
                raise DatasetError(f"{location}: the required {column} cell is empty.")
        name = row.pop("path").replace("\\", "/")
        labels = {column: normalize("NFC", label) for column, label in row.items()}

        for column, label in labels.items():
            spelling_key = (column, _fold_typography(label))
            first_line_number, first_label = first_spellings.setdefault(spelling_key, (line_number, label))
            if first_label != label:
                raise DatasetError(
                    f"{location}: the {column} {label!r} differs only typographically from {first_label!r} "
                    f"in line {first_line_number}. Make them identical, or clearly different."
                )

        path = _resolve_image_path(manifest_path.parent, name)
        first_line_number, first_labels = first_rows.setdefault(os.path.normpath(path), (line_number, labels))
        if first_labels != labels:
            raise DatasetError(f"{location}: {name} has different labels in line {first_line_number}.")
        if first_line_number == line_number:
            yield Capture(path=path, name=name, **labels)


def _fold_typography(label: str) -> str:
    """Return a key that is equal for labels that differ only in the form of spaces, punctuation or digits."""
    return " ".join(normalize("NFKC", label).translate(TYPOGRAPHIC_TO_ASCII).split())


def _resolve_image_path(directory: Path, name: str) -> Path:
    """Return the path of `name` in `directory`, in a Unicode normalization form that exists if there is one.

    macOS stores file names decomposed (NFD), whereas a spreadsheet writes them composed (NFC).
    """
    if not name.isascii():
        for spelling in (name, normalize("NFC", name), normalize("NFD", name)):
            if (directory / spelling).exists():
                return directory / spelling
    return directory / name
