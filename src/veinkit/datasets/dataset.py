"""Datasets of labeled captures."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from veinkit.core.errors import DatasetError
from veinkit.core.protocols import SubjectSelection

DIGEST_LENGTH = 24  # Hexadecimal digits. Bundles store digests of this length.


@dataclass(frozen=True, kw_only=True)
class Capture:
    """An image file and its labels. A label that the dataset does not provide is empty.

    Attributes:
        path: The image file.
        name: The path relative to the dataset's directory, with forward slashes.
        subject: The subject's identifier.
        finger: The finger's identifier within the subject.
        session: The session's identifier.
        split: "train", "validation", "enroll" or "test", from a manifest or a protocol.
    """

    path: Path
    name: str
    subject: str
    finger: str = ""
    session: str = ""
    split: str = ""

    @property
    def identity(self) -> str:
        """The finger's identifier within the dataset. Two fingers of one subject are different identities."""
        labels = (self.subject, self.finger) if self.finger else (self.subject,)
        return "/".join(label.replace("%", "%25").replace("/", "%2F") for label in labels)

    @cached_property
    def digest(self) -> str:
        """A hash of the file's contents, unchanged by a move or a rename. Empty if the file is unreadable."""
        try:
            with self.path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
        except OSError:
            return ""


@dataclass(frozen=True)
class SkippedFile:
    """A file that is not used: its `name` relative to the dataset's directory, and the `reason`."""

    name: str
    reason: str


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """An immutable collection of captures.

    Attributes:
        name: The name of the dataset's directory.
        layout: A published dataset's name, "folders", "manifest" or "score file".
        captures: The labeled images.
        skipped: The files that are not used.
        selection: The subject selection that `select` has applied.
    """

    name: str
    layout: str
    captures: tuple[Capture, ...]
    skipped: tuple[SkippedFile, ...] = ()
    selection: SubjectSelection = "all"

    @property
    def subjects(self) -> list[str]:
        """The distinct subject identifiers, in natural order."""
        return sorted({capture.subject for capture in self.captures}, key=get_natural_sort_key)

    @property
    def sessions(self) -> list[str]:
        """The distinct session identifiers, in natural order."""
        return sorted({capture.session for capture in self.captures}, key=get_natural_sort_key)

    @property
    def counts(self) -> dict[str, int]:
        """The numbers of "subjects", "fingers", "sessions" and "images"."""
        return {
            "subjects": len(self.subjects),
            "fingers": len({capture.identity for capture in self.captures}),
            "sessions": len(self.sessions),
            "images": len(self.captures),
        }

    def describe(self) -> str:
        """Return one line with the dataset's name, layout, subject selection and counts."""
        counts = ", ".join(f"{name}: {count:,}" for name, count in self.counts.items())
        selection = "" if self.selection == "all" else f", {self.selection} subjects"
        return f"{self.name} ({self.layout} layout{selection}); {counts}"

    def select(self, subjects: SubjectSelection) -> Self:
        """Select subjects by the parity of the first number in their identifiers.

        If any identifier contains no number, all subjects are numbered from 1 in natural order.

        Args:
            subjects: "all", "odd" or "even".

        Returns:
            A dataset with every capture of the selected subjects.

        Raises:
            DatasetError: `subjects` is invalid, or selects no subject.
        """
        if subjects == "all":
            return self
        if subjects not in ("odd", "even"):
            raise DatasetError(f"subjects must be 'all', 'odd' or 'even', got {subjects!r}.")
        remainder = 1 if subjects == "odd" else 0
        subject_numbers = _number_subjects(self.subjects)
        captures = tuple(
            capture for capture in self.captures if subject_numbers[capture.subject] % 2 == remainder
        )
        if not captures:
            raise DatasetError(f"{self.name}: no subject has an {subjects} number.")
        return replace(self, captures=captures, selection=subjects)

    def select_sessions(self, sessions: Iterable[str]) -> Self:
        """Return a dataset with the captures of `sessions`. Raise `DatasetError` if one is unknown."""
        requested_sessions = set(sessions)
        if unknown_sessions := requested_sessions - set(self.sessions):
            available_sessions = ", ".join(filter(None, self.sessions)) or "none"
            raise DatasetError(
                f"{self.name} has no session {min(unknown_sessions)!r}. "
                f"Available sessions: {available_sessions}."
            )
        captures = tuple(capture for capture in self.captures if capture.session in requested_sessions)
        return replace(self, captures=captures)

    def get_split(self, split: str) -> tuple[Capture, ...]:
        """Return the captures that are assigned to `split`, such as "train"."""
        return tuple(capture for capture in self.captures if capture.split == split)

    def exclude_captures(self, names: Iterable[str]) -> Self:
        """Remove captures by name.

        Args:
            names: Paths relative to the dataset's directory, with forward or backward slashes.

        Returns:
            A dataset that lists these captures as skipped.

        Raises:
            DatasetError: No capture has one of the `names`.
        """
        excluded_names = {name.replace("\\", "/") for name in names}
        if unknown_names := excluded_names - {capture.name for capture in self.captures}:
            raise DatasetError(
                f"{self.name} has no capture {min(unknown_names)}. "
                "Give its path relative to the dataset's directory."
            )
        captures = tuple(capture for capture in self.captures if capture.name not in excluded_names)
        excluded_files = tuple(SkippedFile(name, "excluded on request") for name in sorted(excluded_names))
        return replace(self, captures=captures, skipped=self.skipped + excluded_files)


def get_natural_sort_key(text: str) -> tuple[list[str | int], str]:
    """Return a sort key that compares the numbers in `text` by value, so that "2" precedes "10"."""
    tokens = re.split(r"(\d+)", text)  # Numbers are at the odd indices.
    return [int(token) if index % 2 else token for index, token in enumerate(tokens)], text


def find_identical_files(captures: Iterable[Capture]) -> list[list[Capture]]:
    """Return the groups of `captures` whose files are byte-identical. Every file must be readable."""
    captures_by_digest = defaultdict(list)
    for capture in captures:
        captures_by_digest[capture.digest].append(capture)
    return [group for group in captures_by_digest.values() if len(group) > 1]


def group_by_finger(captures: Iterable[Capture]) -> dict[str, list[Capture]]:
    """Return `captures` grouped by `Capture.identity`, in their original order."""
    captures_by_finger = defaultdict(list)
    for capture in captures:
        captures_by_finger[capture.identity].append(capture)
    return captures_by_finger


def _number_subjects(subjects: list[str]) -> dict[str, int]:
    """Map each subject to the first number in its identifier, or to its 1-based index if any has none."""
    numbers = {subject: int(match[0]) for subject in subjects if (match := re.search(r"\d+", subject))}
    if len(numbers) == len(subjects):
        return numbers
    return {subject: number for number, subject in enumerate(subjects, 1)}
