import subprocess
import sys

import pytest

from veinkit import DatasetError
from veinkit.datasets import read_dataset

MANIFEST_TEXT = "path,subject,finger,session\nimages/a.png,007,left,1\nimages/b.png,7,left,2\n"


def read_manifest_text(directory, text, encoding="utf-8"):
    """Save `text` as a manifest beside the file `images/a.png`, and read it."""
    (directory / "images").mkdir(exist_ok=True)
    (directory / "images/a.png").touch()
    (directory / "list.csv").write_bytes(text.encode(encoding))
    return read_dataset(directory / "list.csv")


@pytest.mark.parametrize(
    "text",
    [
        MANIFEST_TEXT,
        "\ufeff" + MANIFEST_TEXT.replace("\n", "\r\n"),
        MANIFEST_TEXT.replace(",", ";"),
        MANIFEST_TEXT.replace(",", "\t"),
        MANIFEST_TEXT.replace(",", ", "),
        MANIFEST_TEXT.replace("path,subject", " Path ,SUBJECT"),
        MANIFEST_TEXT.replace("/", "\\"),
        MANIFEST_TEXT.replace("\n", "\n,,,\n\n"),
        "Our captures,,,\n\n" + MANIFEST_TEXT,
    ],
)
def test_every_csv_dialect_gives_the_same_captures(tmp_path, text):
    captures = read_manifest_text(tmp_path, text).captures
    assert [(capture.path, capture.identity, capture.session) for capture in captures] == [
        (tmp_path / "images/a.png", "007/left", "1"),
        (tmp_path / "images/b.png", "7/left", "2"),
    ]


def test_an_empty_cell_between_tabs_keeps_its_column(tmp_path):
    dataset = read_manifest_text(tmp_path, "path\tsubject\tfinger\tsession\nimages/a.png\tana\t\t2\n")
    [capture] = dataset.captures
    assert (capture.finger, capture.session) == ("", "2")


def test_a_slash_in_a_label_does_not_merge_two_fingers(tmp_path):
    dataset = read_manifest_text(tmp_path, "path,subject,finger\nimages/a.png,a/b,\nimages/b.png,a,b\n")
    assert dataset.counts["fingers"] == 2


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("file,id\na.png,1\n", "no header"),
        ("path,subject\n", "no captures"),
        ("path,subject,subject\nimages/a.png,1,2\n", "duplicate column 'subject'"),
        ("path,subject\nimages/a.png,1\nimages/b.png,\n", "line 3: the required subject cell is empty"),
        ("path,subject\nimages/a.png,Doe, Jo\n", "more cells"),
        ("path,subject\nmissing/a.png,1\n", "none of its files"),
        ('path,subject\nimages/a.png,"ana\nimages/b.png,bo\n', "not a CSV"),
    ],
)
def test_an_invalid_manifest_is_rejected_with_its_cause(tmp_path, text, expected_message):
    with pytest.raises(DatasetError, match=expected_message):
        read_manifest_text(tmp_path, text)


def test_an_encoding_other_than_utf8_is_rejected(tmp_path):
    with pytest.raises(DatasetError, match="UTF-8"):
        read_manifest_text(tmp_path, MANIFEST_TEXT, "utf-16")


def test_a_path_is_resolved_in_either_unicode_normalization_form(tmp_path):
    image_path = tmp_path / "Jose\u0301.png"
    image_path.touch()
    (tmp_path / "manifest.csv").write_text("path,subject\nJos\u00e9.png,a\n", encoding="utf-8")
    assert read_dataset(tmp_path).captures[0].path.samefile(image_path)


def test_a_duplicate_row_counts_once(tmp_path):
    dataset = read_manifest_text(tmp_path, "path,subject\nimages/a.png,007\n./images/a.png,007\n")
    assert len(dataset.captures) == 1


def test_conflicting_labels_of_one_file_are_rejected(tmp_path):
    with pytest.raises(DatasetError, match=r"line 3: images/a\.png has different labels in line 2"):
        read_manifest_text(tmp_path, "path,subject\nimages/a.png,007\nimages/a.png,7\n")


@pytest.mark.parametrize("spelling", ["O'Neil\u00a07", "O\u2019Neil 7", "O'Neil \uff17", "O'Neil  7"])
def test_subjects_that_differ_only_typographically_are_rejected(tmp_path, spelling):
    with pytest.raises(DatasetError, match=r"line 3: the subject .* differs only typographically"):
        read_manifest_text(tmp_path, f"path,subject\na.png,O'Neil 7\nb.png,{spelling}\n")


def test_reading_a_manifest_does_not_import_opencv(tmp_path):
    read_manifest_text(tmp_path, MANIFEST_TEXT)
    script = (
        "import sys; from veinkit.datasets import read_dataset; "
        "read_dataset(sys.argv[1]); print('cv2' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "list.csv"], text=True)
    assert output.strip() == "False"
