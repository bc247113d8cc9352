"""Tables of text, formatted for a terminal, a spreadsheet or LaTeX."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from veinkit.core.csv_io import format_csv_row
from veinkit.core.output_directory import write_utf8_text

LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "±": r"$\pm$", "\n": " "}
)


@dataclass(frozen=True)
class Table:
    """A `title`, a `header` of column names, `rows` of the same length, and a `note` for HTML pages."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def to_text(self) -> str:
        """Return the title and the aligned, indented rows."""
        rows = (self.header, *self.rows)
        column_widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [self.title]
        for row in rows:
            padded_cells = (cell.ljust(width) for cell, width in zip(row, column_widths, strict=True))
            lines.append("  " + "  ".join(padded_cells).rstrip())
        return "\n".join(lines)

    def to_csv(self) -> str:
        """Return the header and the rows as CSV text."""
        return "".join(format_csv_row(row, allow_negative_numbers=True) for row in (self.header, *self.rows))

    def to_latex(self) -> str:
        """Return a `tabular` environment that requires no LaTeX package."""
        column_alignments = "l" * len(self.header)
        lines = [
            rf"\begin{{tabular}}{{{column_alignments}}}",
            r"\hline",
            _format_latex_row(self.header),
            r"\hline",
            *map(_format_latex_row, self.rows),
            r"\hline",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"

    def write(self, stem_path: Path) -> None:
        """Write the table to `stem_path` with the suffixes `.csv` and `.tex`."""
        write_utf8_text(stem_path.with_suffix(".csv"), self.to_csv())
        write_utf8_text(stem_path.with_suffix(".tex"), self.to_latex())


def _format_latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cell.translate(LATEX_ESCAPES) for cell in cells) + r" \\"
