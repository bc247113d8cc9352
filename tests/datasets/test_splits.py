from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veinkit import DatasetError
from veinkit.datasets import read_dataset
from veinkit.datasets.comparison_plan import build_comparison_plan
from veinkit.datasets.manifest import format_manifest
from veinkit.datasets.splits import assign_splits


def get_split_subjects(plan, split):
    return {capture.subject for capture in plan.dataset.get_split(split)}


def get_paths_and_identities(captures):
    return [(capture.path, capture.identity) for capture in captures]


@given(
    protocol=st.sampled_from(["cross-session", "random-split", "fv300", "open-set"]),
    subject_count=st.integers(4, 12),
    sample_count=st.integers(1, 5),
    seed=st.integers(0, 99),
)
def test_splits_are_disjoint_and_reproducible(make_dataset, protocol, subject_count, sample_count, seed):
    dataset = make_dataset(subject_count, sample_count=sample_count)
    plan = build_comparison_plan(dataset, protocol, seed=seed)
    names = [capture.name for capture in plan.dataset.captures]
    assert len(set(names)) == len(names) == subject_count * 4 * sample_count
    non_test_names = {capture.name for capture in plan.dataset.captures if capture.split != "test"}
    assert non_test_names >= {capture.name for capture in plan.reference_captures}
    assert plan.probes
    assert non_test_names.isdisjoint(probe.name for probe in plan.probes)
    assert plan == build_comparison_plan(dataset, protocol, seed=seed)


@pytest.mark.parametrize(
    ("protocol", "sample_count", "expected_counts"),
    [
        ("random-split", 6, {"train": 8, "test": 4}),
        ("random-split", 3, {"train": 4, "test": 2}),
        ("fv300", 46, {"train": 70, "validation": 12, "test": 10}),
    ],
)
def test_every_finger_is_split_in_the_published_proportions(
    make_dataset, protocol, sample_count, expected_counts
):
    dataset = make_dataset(3, sample_count=sample_count)
    plan = build_comparison_plan(dataset, protocol)
    assert Counter((capture.identity, capture.split) for capture in plan.dataset.captures) == {
        (f"{subject}/{finger}", split): count
        for subject in "123"
        for finger in "01"
        for split, count in expected_counts.items()
    }
    assert plan.is_closed_set
    assert [len(reference) for reference in plan.references] == [expected_counts["train"]] * 6
    assert plan.probes != build_comparison_plan(dataset, protocol, seed=1).probes


@pytest.mark.parametrize("session_count", [1, 2])
def test_open_set_separates_subjects_and_enrolls_half_of_the_test_subjects(make_dataset, session_count):
    plan = build_comparison_plan(make_dataset(50, session_count=session_count, sample_count=4), "open-set")
    subjects = {split: get_split_subjects(plan, split) for split in ("train", "validation", "enroll", "test")}
    assert [len(split_subjects) for split_subjects in subjects.values()] == [25, 5, 10, 20]
    assert subjects["enroll"] < subjects["test"]
    assert len(subjects["train"] | subjects["validation"] | subjects["test"]) == 50
    assert not plan.is_closed_set
    assert [len(reference) for reference in plan.references] == [2 * session_count] * 20
    enrolled_probe_sessions = {probe.session for probe in plan.probes if probe.subject in subjects["enroll"]}
    assert enrolled_probe_sessions == {str(session_count)}


def test_nom_splits_utfvp_by_subject_number(make_dataset):
    plan = build_comparison_plan(make_dataset(60, sample_count=2, layout="UTFVP"), "nom")
    for split, numbers in (("train", range(1, 11)), ("validation", range(11, 29)), ("test", range(29, 61))):
        assert get_split_subjects(plan, split) == set(map(str, numbers))
    assert len(plan.references) == len(plan.probes) == 32 * 2 * 2


def test_nom_splits_vera_by_session(make_dataset):
    plan = build_comparison_plan(make_dataset(5, sample_count=1, layout="VERA"), "nom")
    assert [reference[0].session for reference in plan.references] == ["1"] * 10
    assert {probe.session for probe in plan.probes} == {"2"}


def test_nom_rejects_other_datasets(make_dataset):
    with pytest.raises(DatasetError, match="only UTFVP and VERA"):
        assign_splits(make_dataset(5), "nom")


def test_given_requires_a_split_column(make_dataset):
    with pytest.raises(DatasetError, match="split column"):
        assign_splits(make_dataset(2), "given")


@pytest.mark.parametrize("protocol", ["all-pairs", "random-split", "open-set"])
def test_a_saved_split_restores_the_same_pairs_and_labels(small_dataset, tmp_path, protocol):
    dataset = read_dataset(small_dataset)
    captures = tuple(replace(capture, subject=f'=1,"{capture.subject}') for capture in dataset.captures)
    plan = build_comparison_plan(replace(dataset, captures=captures), protocol, seed=5)
    manifest_text = format_manifest(plan.dataset)
    assert manifest_text.count("=1,") == manifest_text.count("'=1,") == len(captures)

    (tmp_path / "split.csv").write_text(manifest_text)
    restored_plan = build_comparison_plan(read_dataset(tmp_path / "split.csv"), "given")
    assert get_paths_and_identities(restored_plan.probes) == get_paths_and_identities(plan.probes)
    assert [get_paths_and_identities(reference) for reference in restored_plan.references] == [
        get_paths_and_identities(reference) for reference in plan.references
    ]
