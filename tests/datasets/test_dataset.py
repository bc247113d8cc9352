import pytest

from veinkit import DatasetError
from veinkit.datasets import read_dataset


def test_odd_and_even_select_all_fingers_of_a_subject_by_its_number(tmp_path, create_files):
    dataset = read_dataset(create_files(tmp_path, "p3/a/1.png", "p3/b/1.png", "p10/a/1.png", "p5/a/1.png"))
    assert dataset.select("odd").subjects == ["p3", "p5"]
    assert dataset.select("even").subjects == ["p10"]
    assert dataset.select("odd").counts["fingers"] == 3


def test_subjects_without_numbers_are_selected_by_index(tmp_path, create_files):
    dataset = read_dataset(create_files(tmp_path, "ana/1.png", "bo/1.png", "cy/1.png"))
    assert dataset.select("even").subjects == ["bo"]


def test_an_excluded_capture_is_listed_as_skipped(tmp_path, create_files):
    dataset = read_dataset(create_files(tmp_path, "a/1.png", "b/1.png")).exclude_captures(["a/1.png"])
    assert [capture.name for capture in dataset.captures] == ["b/1.png"]
    assert [file.name for file in dataset.skipped] == ["a/1.png"]


def test_excluding_an_unknown_capture_is_an_error(tmp_path, create_files):
    dataset = read_dataset(create_files(tmp_path, "a/1.png", "b/1.png"))
    with pytest.raises(DatasetError, match=r"a/2\.png"):
        dataset.exclude_captures(["a/2.png"])


def test_selecting_an_unknown_session_lists_the_available_ones(make_dataset):
    with pytest.raises(DatasetError, match="Available sessions: 1, 2"):
        make_dataset(2).select_sessions(["3"])
