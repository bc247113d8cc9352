"""Select the probes and the references of an evaluation."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from veinkit.core.errors import DatasetError
from veinkit.core.protocols import ProtocolName
from veinkit.datasets.dataset import Capture, Dataset, group_by_finger
from veinkit.datasets.splits import assign_splits

EnrollmentSize = int | Literal["all"] | None
"""The number of captures in a reference. None means 1 under `cross-session` and `nom`, and otherwise all."""

# Under these protocols, a finger yields as many references as its enrollment captures fill.
MULTI_REFERENCE_PROTOCOLS = ("cross-session", "nom")


@dataclass(frozen=True, kw_only=True)
class ComparisonPlan:
    """The comparisons of an evaluation: every probe against every reference.

    Attributes:
        protocol: The protocol that assigned the splits.
        dataset: The dataset, with the `split` of each capture set.
        probes: The captures of the `test` split.
        references: Groups of one or more captures of one finger.
    """

    protocol: ProtocolName
    dataset: Dataset
    probes: tuple[Capture, ...]
    references: tuple[tuple[Capture, ...], ...]

    @property
    def is_symmetric(self) -> bool:
        """Whether the probes are also the references. Each unordered pair then counts once."""
        return self.references[0][0].split == "test"

    @property
    def is_closed_set(self) -> bool:
        """Whether the references are the training captures of a classifier."""
        return self.references[0][0].split == "train"

    @property
    def reference_captures(self) -> list[Capture]:
        """The captures of all references, in order."""
        return [capture for reference in self.references for capture in reference]

    @cached_property
    def enrollment_size(self) -> int:
        """The maximum number of captures in a reference."""
        return max(map(len, self.references))

    @property
    def gallery_indices(self) -> list[int]:
        """The identification gallery of each reference. Gallery k contains each finger's kth reference."""
        reference_counts: Counter[str] = Counter()
        indices = []
        for reference in self.references:
            indices.append(reference_counts[reference[0].identity])
            reference_counts[reference[0].identity] += 1
        return indices


def build_comparison_plan(
    dataset: Dataset, protocol: ProtocolName = "all-pairs", *, enroll: EnrollmentSize = None, seed: int = 0
) -> ComparisonPlan:
    """Split a dataset according to a protocol, and select its probes and references.

    Args:
        dataset: The captures to compare.
        protocol: The protocol's name.
        enroll: The number of captures in a reference.
        seed: The seed of the protocols that split randomly.

    Returns:
        The plan.

    Raises:
        DatasetError: `protocol` or `enroll` does not suit `dataset`.
    """
    return build_plan_from_splits(assign_splits(dataset, protocol, seed=seed), protocol, enroll=enroll)


def build_plan_from_splits(
    dataset: Dataset, protocol: ProtocolName, *, enroll: EnrollmentSize = None
) -> ComparisonPlan:
    """Select the probes and references of a dataset whose splits are assigned.

    The probes are the `test` split. The references come from the `enroll` split; if that is empty, from the
    `train` split, provided that it contains a tested finger; otherwise they are the probes themselves.

    Args:
        dataset: Captures with their `split` set.
        protocol: The protocol that assigned the splits.
        enroll: The number of captures in a reference.

    Returns:
        The plan.

    Raises:
        DatasetError: There are no probes or no references, or `enroll` is out of range.
    """
    probes = dataset.get_split("test")
    if not probes:
        raise DatasetError(f"{dataset.name}: {protocol} leaves no image to test. Add images to the dataset.")
    if enrollment_captures := _get_enrollment_captures(dataset, probes):
        references = _group_into_references(dataset.name, enrollment_captures, protocol, enroll)
    elif protocol not in ("all-pairs", "given"):
        raise DatasetError(f"{dataset.name}: {protocol} leaves no enrolled finger to test.")
    elif enroll not in (None, 1):
        raise DatasetError(
            f"all-pairs compares single images, got enroll={enroll}. Use cross-session to enroll several."
        )
    else:
        references = tuple((probe,) for probe in probes)
    return ComparisonPlan(protocol=protocol, dataset=dataset, probes=probes, references=references)


def _get_enrollment_captures(dataset: Dataset, probes: tuple[Capture, ...]) -> tuple[Capture, ...]:
    if enrollment_captures := dataset.get_split("enroll"):
        return enrollment_captures
    training_captures = dataset.get_split("train")
    if {probe.identity for probe in probes} & {capture.identity for capture in training_captures}:
        return training_captures
    return ()


def _group_into_references(
    dataset_name: str, captures: tuple[Capture, ...], protocol: ProtocolName, enroll: EnrollmentSize
) -> tuple[tuple[Capture, ...], ...]:
    """Group `captures` by finger into references. A finger with too few captures gets one smaller one."""
    captures_by_finger = group_by_finger(captures)
    max_capture_count = max(map(len, captures_by_finger.values()))
    allows_multiple_references = protocol in MULTI_REFERENCE_PROTOCOLS
    if isinstance(enroll, int):
        reference_size = enroll
    elif enroll is None and allows_multiple_references:
        reference_size = 1
    else:
        reference_size = max_capture_count
    if not 1 <= reference_size <= max_capture_count:
        raise DatasetError(
            f"{dataset_name}: cannot enroll {reference_size} captures. "
            f"A finger has up to {max_capture_count} enrollment captures."
        )

    references = []
    for finger_captures in captures_by_finger.values():
        reference_count = max(len(finger_captures) // reference_size, 1) if allows_multiple_references else 1
        for start in range(0, reference_count * reference_size, reference_size):
            references.append(tuple(finger_captures[start : start + reference_size]))
    return tuple(references)
