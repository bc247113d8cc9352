"""Assign captures to the splits `train`, `validation`, `enroll` and `test` according to a protocol."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import assert_never, get_args

import numpy as np

from veinkit.core.errors import DatasetError
from veinkit.core.protocols import ProtocolName
from veinkit.datasets.dataset import Capture, Dataset, group_by_finger

SplitAssignments = Iterator[tuple[Capture, str]]

SPLIT_NAMES = ("train", "validation", "enroll", "test")
# Relative sizes, of a finger's captures. The first group receives the rounding remainder.
RANDOM_SPLIT_PROPORTIONS = {"train": 70, "test": 30}
FV300_PROPORTIONS = {"train": 70, "validation": 12, "test": 10}
# Relative sizes, of the subjects.
OPEN_SET_PROPORTIONS = {"train": 50, "validation": 10, "enrolled": 20, "non-enrolled": 20}
UTFVP_MAX_TRAINING_SUBJECT = 10
UTFVP_MAX_VALIDATION_SUBJECT = 28


def assign_splits(dataset: Dataset, protocol: ProtocolName, *, seed: int = 0) -> Dataset:
    """Set the `split` of each capture according to a protocol.

    Args:
        dataset: The captures to assign.
        protocol: The protocol's name.
        seed: The seed of the protocols that split randomly.

    Returns:
        A dataset without the captures that the protocol does not use.

    Raises:
        DatasetError: `protocol` is unknown, or `dataset` does not meet its requirements.
    """
    if protocol not in get_args(ProtocolName):
        raise DatasetError(f"unknown protocol {protocol!r}. Available: {', '.join(get_args(ProtocolName))}.")
    return apply_splits(dataset, dict(_apply_protocol(dataset, protocol, np.random.default_rng(seed))))


def apply_splits(dataset: Dataset, splits: Mapping[Capture, str]) -> Dataset:
    """Return `dataset` with only the captures in `splits`, each with its `split` set from that mapping."""
    captures = tuple(
        replace(capture, split=splits[capture]) for capture in dataset.captures if capture in splits
    )
    return replace(dataset, captures=captures)


def _apply_protocol(dataset: Dataset, protocol: ProtocolName, rng: np.random.Generator) -> SplitAssignments:
    match protocol:
        case "all-pairs":
            return ((capture, "test") for capture in dataset.captures)
        case "cross-session":
            return _split_by_session(dataset)
        case "random-split":
            return _split_within_fingers(dataset, RANDOM_SPLIT_PROPORTIONS, rng)
        case "fv300":
            return _split_within_fingers(dataset, FV300_PROPORTIONS, rng)
        case "open-set":
            return _split_open_set(dataset, rng)
        case "nom":
            return _split_nom(dataset)
        case "given":
            return _read_given_splits(dataset)
        case _:
            assert_never(protocol)


def _split_by_session(dataset: Dataset) -> SplitAssignments:
    first_session, second_session = _get_first_two_sessions(dataset)
    for capture in dataset.captures:
        if capture.session == first_session:
            yield capture, "train"
        elif capture.session == second_session:
            yield capture, "test"


def _split_within_fingers(
    dataset: Dataset, proportions: Mapping[str, int], rng: np.random.Generator
) -> SplitAssignments:
    for captures in group_by_finger(dataset.captures).values():
        yield from _partition_randomly(captures, proportions, rng).items()


def _split_open_set(dataset: Dataset, rng: np.random.Generator) -> SplitAssignments:
    """Partition the subjects. Every capture of a non-enrolled subject is a probe."""
    subjects = dataset.subjects
    if len(subjects) < len(OPEN_SET_PROPORTIONS):
        raise DatasetError(
            f"{dataset.name}: open-set needs at least {len(OPEN_SET_PROPORTIONS)} subjects, "
            f"got {len(subjects)}."
        )
    subject_groups = _partition_randomly(subjects, OPEN_SET_PROPORTIONS, rng)
    sessions = dataset.sessions
    for captures in group_by_finger(dataset.captures).values():
        group = subject_groups[captures[0].subject]
        enrollment_captures = _select_enrollment_captures(captures, sessions)
        for capture in captures:
            if group in ("train", "validation"):
                yield capture, group
            elif group == "enrolled" and capture in enrollment_captures:
                yield capture, "enroll"
            else:
                yield capture, "test"


def _select_enrollment_captures(captures: list[Capture], sessions: list[str]) -> list[Capture]:
    """Return a finger's `captures` of its first session, or the first half if it has only one session."""
    first_session = min((capture.session for capture in captures), key=sessions.index)
    first_session_captures = [capture for capture in captures if capture.session == first_session]
    if len(first_session_captures) < len(captures):
        return first_session_captures
    return captures[: max(1, len(captures) // 2)]


def _split_nom(dataset: Dataset) -> SplitAssignments:
    """Apply the "normal operation mode" protocol of UTFVP or VERA."""
    if dataset.layout not in ("UTFVP", "VERA"):
        raise DatasetError(f"{dataset.name}: only UTFVP and VERA have a nom protocol. Use cross-session.")
    first_session, _ = _get_first_two_sessions(dataset)
    for capture in dataset.captures:
        if dataset.layout == "UTFVP" and int(capture.subject) <= UTFVP_MAX_TRAINING_SUBJECT:
            yield capture, "train"
        elif dataset.layout == "UTFVP" and int(capture.subject) <= UTFVP_MAX_VALIDATION_SUBJECT:
            yield capture, "validation"
        elif capture.session == first_session:
            yield capture, "enroll"
        else:
            yield capture, "test"


def _read_given_splits(dataset: Dataset) -> SplitAssignments:
    for capture in dataset.captures:
        if capture.split.lower() not in SPLIT_NAMES:
            raise DatasetError(
                f"{capture.name}: invalid split {capture.split!r}. The protocol `given` needs a manifest "
                f"whose split column contains one of {', '.join(SPLIT_NAMES)}."
            )
        yield capture, capture.split.lower()


def _get_first_two_sessions(dataset: Dataset) -> list[str]:
    sessions = dataset.sessions
    if "" in sessions or len(sessions) < 2:
        raise DatasetError(
            f"{dataset.name}: cross-session needs two sessions, and a session label on every capture. "
            "Use all-pairs."
        )
    return sessions[:2]


def _partition_randomly[Item](
    items: Sequence[Item], proportions: Mapping[str, int], rng: np.random.Generator
) -> dict[Item, str]:
    """Map each of `items` to a random group. The first group receives the remainder, and is never empty."""
    first_group, *other_groups = proportions
    group_labels: list[str] = []
    for group in reversed(other_groups):
        group_size = max(1, round(len(items) * proportions[group] / sum(proportions.values())))
        available_count = len(items) - len(group_labels) - 1
        group_labels += [group] * min(group_size, available_count)
    group_labels += [first_group] * (len(items) - len(group_labels))
    shuffled_items = (items[index] for index in rng.permutation(len(items)))
    return dict(zip(shuffled_items, group_labels, strict=True))
