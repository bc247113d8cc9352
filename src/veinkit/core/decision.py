"""A comparison decision, and the threshold for a target false-match rate (FMR)."""

import math
from dataclasses import dataclass

from veinkit.core.errors import VeinkitError

DEFAULT_FMR = 1e-4


@dataclass(frozen=True)
class Decision:
    """The result of a 1:1 comparison. It is truthy only for a match.

    Attributes:
        match: Whether the probe was accepted.
        score: -10 log10 of the FMR at the probe's similarity. 40 corresponds to an FMR of 1e-4.
        threshold: The minimum score for a match.
    """

    match: bool
    score: float
    threshold: float

    def __bool__(self) -> bool:
        return self.match


def compute_threshold(fmr: float, *, comparison_count: int = 1) -> float:
    """Return the score threshold that limits the total FMR of `comparison_count` comparisons to `fmr`.

    Raises:
        VeinkitError: `fmr` is not between 0 and 1.
    """
    if not 0 < fmr < 1:
        raise VeinkitError(f"fmr must be between 0 and 1 (exclusive), such as 1e-4; got {fmr}.")
    return 10 * (math.log10(comparison_count) - math.log10(fmr))
