from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from veinkit import DatasetError
from veinkit.datasets import Capture, Dataset
from veinkit.datasets.comparison_plan import build_comparison_plan


def make_two_session_dataset(capture_counts, sessions=("1", "2")):
    """Return a dataset in which subject k has one finger, with `capture_counts[k]` captures by session."""
    captures = tuple(
        Capture(path=Path(), name=f"{subject}-{session}-{sample}", subject=str(subject), session=session)
        for subject, session_counts in enumerate(capture_counts)
        for session, capture_count in zip(sessions, session_counts, strict=True)
        for sample in range(capture_count)
    )
    return Dataset(name="dataset", layout="test", captures=captures)


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 3)), max_size=6), st.integers(1, 6))
def test_cross_session_never_mixes_sessions_or_fingers(random_capture_counts, enrollment_size):
    capture_counts = [(6, 1), *random_capture_counts]
    dataset = make_two_session_dataset(capture_counts)
    plan = build_comparison_plan(dataset, "cross-session", enroll=enrollment_size)

    assert len(plan.reference_captures) == len(set(plan.reference_captures))
    assert {capture.session for capture in plan.reference_captures} == {"1"}
    probe_count = sum(second_session_count for _, second_session_count in capture_counts)
    assert [probe.session for probe in plan.probes] == ["2"] * probe_count
    for subject, (first_session_count, _) in enumerate(capture_counts):
        references = [reference for reference in plan.references if reference[0].subject == str(subject)]
        if 0 < first_session_count < enrollment_size:
            expected_sizes = [first_session_count]
        else:
            expected_sizes = [enrollment_size] * (first_session_count // enrollment_size)
        assert [len(reference) for reference in references] == expected_sizes
        assert all(capture.subject == str(subject) for reference in references for capture in reference)


def test_sessions_are_ordered_numerically():
    dataset = make_two_session_dataset([(1, 1)], sessions=("10", "9"))
    assert build_comparison_plan(dataset, "cross-session").probes[0].session == "10"


@pytest.mark.parametrize(
    ("capture_counts", "protocol", "enrollment_size", "expected_message"),
    [
        ([(2, 0)], "cross-session", 1, "two sessions"),
        ([(2, 2)], "cross-session", 3, "up to 2"),
        ([(2, 2)], "all-pairs", 2, "single images"),
        ([(2, 2)], "some-pairs", 1, "unknown protocol"),
        ([(1, 0), (1, 0)], "random-split", None, "no image to test"),
    ],
)
def test_an_unsuitable_protocol_is_rejected(capture_counts, protocol, enrollment_size, expected_message):
    with pytest.raises(DatasetError, match=expected_message):
        build_comparison_plan(make_two_session_dataset(capture_counts), protocol, enroll=enrollment_size)
