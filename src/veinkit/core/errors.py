"""The exceptions that veinkit raises for expected failures."""

from typing import Literal

Reason = Literal[
    "missing",
    "unreadable",
    "empty",
    "not-an-image",
    "damaged",
    "too-small",
    "too-large",
    "blank",
    "saturated",
    "too-dark",
    "no-finger",
    "no-veins",
]
EnrollmentReason = Literal["captures-differ", "other-finger", "duplicate", "limit", "low-quality", "exists"]


class VeinkitError(Exception):
    """The base class of expected failures. A message names the input, the cause and what to do."""


class UnusableImage(VeinkitError):
    """An image from which no template can be extracted: a failure to acquire.

    Attributes:
        reason: A stable identifier for programs.
        cause: A human-readable explanation, with advice.
        source: The name of the input, such as its path.
    """

    def __init__(self, reason: Reason, cause: str, source: str = "image") -> None:
        super().__init__(reason, cause, source)
        self.reason = reason
        self.cause = cause
        self.source = source

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"

    def with_source(self, source: str) -> UnusableImage:
        """Return a copy that names `source`. It has no traceback, which would keep the frame in memory."""
        return UnusableImage(self.reason, self.cause, source)


class TemplateError(VeinkitError):
    """A template that is damaged, too new, or made by another extractor."""


class BundleError(VeinkitError):
    """A model bundle that is missing, damaged or too new."""


class NotCalibrated(VeinkitError):
    """A decision was requested from a method that has no calibration."""


class DatasetError(VeinkitError):
    """A dataset that cannot be read, or that does not suit the protocol."""


class GalleryError(VeinkitError):
    """A gallery that is missing, damaged or too new."""


class GalleryUnavailable(GalleryError):
    """A database that is unreachable, locked or full. A retry may succeed."""


class GalleryKeyError(GalleryError):
    """An encryption key that is missing, wrong or unsafe."""


class BadName(VeinkitError):
    """A name that is empty, too long, or not one line of text."""


class UnknownSubject(VeinkitError):
    """A subject, or a finger of a subject, that is not enrolled."""

    reason = "unknown"


class EnrollmentRefused(VeinkitError):
    """Captures that violate an enrollment rule. `reason` is a stable identifier, and `cause` the message."""

    def __init__(self, reason: EnrollmentReason, cause: str) -> None:
        super().__init__(reason, cause)
        self.reason = reason
        self.cause = cause

    def __str__(self) -> str:
        return self.cause
