import pytest

from veinkit.core.csv_io import ManifestRow, escape_cell, format_csv_row, format_manifest_rows, read_rows


@pytest.mark.parametrize(
    ("text", "expected_cell"), [("=1+1", "'=1+1"), ("'=1+1", "''=1+1"), ('a,"b', '"a,""b"'), ("007", "007")]
)
def test_a_cell_is_never_a_formula(text, expected_cell):
    assert escape_cell(text) == expected_cell


def test_a_formatted_row_is_read_back_unchanged(tmp_path):
    values = {"a": "=1+1", "b": 'x,"y', "c": "'-1", "d": ""}
    path = tmp_path / "rows.csv"
    path.write_text(format_csv_row(values.keys()) + format_csv_row(values.values()))
    assert list(read_rows(path, list(values))) == [(2, values)]


def test_negative_numbers_are_escaped_unless_allowed():
    assert format_csv_row(["-1.5%", "-1+A1"]) == "'-1.5%,'-1+A1\n"
    assert format_csv_row(["-1.5%", "-1+A1"], allow_negative_numbers=True) == "-1.5%,'-1+A1\n"


def test_the_manifest_header_and_the_split_column_are_optional():
    rows = [ManifestRow("a.png", "007", "left", "1", "train")]
    assert format_manifest_rows(rows) == "path,subject,finger,session\na.png,007,left,1\n"
    assert format_manifest_rows(rows, include_header=False) == "a.png,007,left,1\n"
    assert (
        format_manifest_rows(rows, include_split=True)
        == "path,subject,finger,session,split\na.png,007,left,1,train\n"
    )
