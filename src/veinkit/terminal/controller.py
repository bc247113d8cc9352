"""Identify each presentation, and run the operator's program after a match."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from veinkit.core.errors import VeinkitError
from veinkit.terminal.frame_selection import Presentation

PROGRAM_TIMEOUT_SECONDS = 30
STDERR_FILE_DESCRIPTOR = 2


@dataclass(frozen=True)
class PresentationResult:
    """The outcome of one presentation at the terminal.

    Attributes:
        time: When the decision was made, in UTC.
        subject: The name of the identified subject, or None after a non-match or an error.
        error: The message of the error that prevented a decision, if any.
    """

    time: datetime
    subject: str | None
    error: str | None = None

    def to_dict(self) -> dict[str, object]:
        """Return the JSON object that `veinkit watch` prints. It has an "error" key only after an error."""
        fields: dict[str, object] = {
            "time": self.time.isoformat(timespec="seconds"),
            "match": self.subject is not None,
            "subject": self.subject,
        }
        if self.error is not None:
            fields["error"] = self.error
        return fields


def identify_presentations(
    presentations: Iterable[Presentation], identify_frame: Callable[[np.ndarray], str | None]
) -> Iterator[PresentationResult]:
    """Yield the result of each presentation.

    Args:
        presentations: The output of `select_presentations`.
        identify_frame: Returns the name of the subject that a frame matches, or None. A `VeinkitError`
            that it raises rejects that presentation and does not end the iteration.
    """
    for presentation in presentations:
        try:
            subject = identify_frame(presentation.frame)
        except VeinkitError as error:
            result = PresentationResult(datetime.now(UTC), subject=None, error=str(error))
        else:
            result = PresentationResult(datetime.now(UTC), subject)
        yield result


def find_program(name: str) -> str:
    """Return the path of the executable `name`, or raise `VeinkitError` if there is none."""
    path = shutil.which(name)
    if path is None:
        raise VeinkitError(f"{name}: no such program. It runs without a shell, so put arguments in a script.")
    return path


def run_match_program(program: str, subject: str) -> None:
    """Run `program` with `VEINKIT_SUBJECT` set to `subject`, and wait until it exits.

    The program inherits no other `VEINKIT_*` variable, because those hold keys. Its standard output is
    redirected to standard error, so that it cannot be mistaken for a result.

    Raises:
        VeinkitError: The program cannot be started, exits with an error, or exceeds its timeout.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VEINKIT_")}
    try:
        subprocess.run(
            [program],
            env={**environment, "VEINKIT_SUBJECT": subject},
            stdin=subprocess.DEVNULL,
            stdout=STDERR_FILE_DESCRIPTOR,
            timeout=PROGRAM_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        raise VeinkitError(str(error)) from error
