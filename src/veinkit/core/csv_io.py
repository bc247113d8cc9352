"""Read and write CSV files that users also edit in spreadsheet applications."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from veinkit.core.errors import DatasetError

# A spreadsheet may evaluate a cell with one of these prefixes. The apostrophe is the escape character.
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "'")
DELIMITERS = ",;\t"
QUOTED_CHARACTERS = DELIMITERS + '"\r\n'
NEGATIVE_NUMBER_PATTERN = re.compile(r"-[\d.]+%?")

MANIFEST_COLUMNS = ("path", "subject", "finger", "session")
MANIFEST_SPLIT_COLUMN = "split"


class ManifestRow(NamedTuple):
    """One capture in a dataset manifest. `path` is absolute, or relative to the manifest's directory."""

    path: str
    subject: str
    finger: str = ""
    session: str = ""
    split: str = ""


def escape_cell(text: str) -> str:
    """Return `text` as a CSV cell that a spreadsheet does not evaluate. Distinct texts stay distinct."""
    if text.startswith(FORMULA_PREFIXES):
        text = "'" + text
    if any(character in text for character in QUOTED_CHARACTERS):
        return '"' + text.replace('"', '""') + '"'
    return text


def format_csv_row(cells: Iterable[str], *, allow_negative_numbers: bool = False) -> str:
    """Format one row of a CSV file.

    Args:
        cells: The unescaped text of each cell.
        allow_negative_numbers: Whether a cell such as "-1.5%" stays unescaped, so that a spreadsheet
            parses it as a number.

    Returns:
        The escaped, comma-separated cells, with a trailing newline.
    """
    escaped_cells = (
        cell if allow_negative_numbers and NEGATIVE_NUMBER_PATTERN.fullmatch(cell) else escape_cell(cell)
        for cell in cells
    )
    return ",".join(escaped_cells) + "\n"


def format_manifest_rows(
    rows: Iterable[ManifestRow], *, include_header: bool = True, include_split: bool = False
) -> str:
    """Format a dataset manifest, or a part of one.

    Args:
        rows: One row for each capture.
        include_header: Whether to start with the column names. Pass False to append to a manifest.
        include_split: Whether to write the `split` column.

    Returns:
        The CSV text.
    """
    columns = (*MANIFEST_COLUMNS, MANIFEST_SPLIT_COLUMN) if include_split else MANIFEST_COLUMNS
    header = format_csv_row(columns) if include_header else ""
    return header + "".join(format_csv_row(row[: len(columns)]) for row in rows)


def read_rows(
    path: Path, required_columns: Sequence[str], optional_columns: Sequence[str] = ()
) -> Iterator[tuple[int, dict[str, str]]]:
    """Read a UTF-8 CSV file whose delimiter is a comma, a semicolon or a tab.

    Args:
        path: The file. Lines above the header, such as a spreadsheet's title, are ignored.
        required_columns: Lowercase names that the header must contain.
        optional_columns: Lowercase names that are read if the header contains them.

    Yields:
        The line number, and the unescaped cells by column name, of each non-empty row.

    Raises:
        DatasetError: The file is not CSV in UTF-8, its header is missing or repeats a requested column,
            or a row has more cells than the header.
    """
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            header_line_number, delimiter, header = _find_header(path, file, required_columns)
            column_indices = _index_columns(path, header, (*required_columns, *optional_columns))
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            for row in reader:
                cells = [cell.strip() for cell in row]
                line_number = header_line_number + reader.line_num
                if any(cells[len(header) :]):
                    raise DatasetError(
                        f"{path}, line {line_number}: the row has more cells than the header has columns "
                        f"({len(header)}). Quote any value that contains {delimiter!r}."
                    )
                if any(cells):
                    cells += [""] * (len(header) - len(cells))
                    values = {name: _unescape_cell(cells[index]) for name, index in column_indices.items()}
                    yield line_number, values
    except UnicodeDecodeError, csv.Error:
        raise DatasetError(
            f"{path}: not a CSV file in UTF-8. Check the path, or save the file as CSV UTF-8."
        ) from None


def _find_header(path: Path, file: TextIO, required_columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """Read `file` up to its header, and return the header's line number, delimiter and column names."""
    for line_number, line in enumerate(file, 1):
        for delimiter in DELIMITERS:
            header = [cell.strip().lower() for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if all(name in header for name in required_columns):
                return line_number, delimiter, header
    raise DatasetError(f"{path}: no header with the columns {' and '.join(required_columns)}.")


def _index_columns(path: Path, header: list[str], column_names: Sequence[str]) -> dict[str, int]:
    """Return the index in `header` of each of `column_names` that it contains."""
    for name in column_names:
        if header.count(name) > 1:
            raise DatasetError(f"{path}: the header has a duplicate column {name!r}. Remove or rename one.")
    return {name: header.index(name) for name in column_names if name in header}


def _unescape_cell(text: str) -> str:
    """Remove the apostrophe that `escape_cell` prepends. The CSV reader has already removed the quotes."""
    if text.startswith("'") and text[1:].startswith(FORMULA_PREFIXES):
        return text[1:]
    return text
