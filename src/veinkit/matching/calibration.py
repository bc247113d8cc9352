"""Conversion of a method's uncalibrated similarity to a score that states a false match rate (FMR)."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from veinkit.core.config import StoredConfig

# Far beyond any fitted value. The limits keep float32 scores finite.
MAX_MAGNITUDE = 1e12
Similarity = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]
PositiveValue = Annotated[float, Field(ge=1 / MAX_MAGNITUDE, le=MAX_MAGNITUDE)]


class Calibration(StoredConfig):
    """A strictly increasing function from similarity to score, where a score is -10 log10(FMR).

    The function is linear between the measured knots. Above them it follows an exponential tail of the
    impostor similarities, which is a straight line in scores. Below them it decays towards zero. Scores are
    never clipped.

    Attributes:
        similarities: The similarity of each knot, strictly increasing.
        scores: The score of each knot, positive and strictly increasing.
        tail_slope: The increase in score per unit of similarity above the last knot.
        max_measured_score: The score up to which impostor pairs were counted. Higher ones are extrapolated.
        sources: A description of each dataset that the calibration was fitted to.
    """

    similarities: Annotated[tuple[Similarity, ...], Field(min_length=2)]
    scores: Annotated[tuple[PositiveValue, ...], Field(min_length=2)]
    tail_slope: PositiveValue
    max_measured_score: Annotated[float, Field(alias="supported", ge=0)]
    sources: Annotated[tuple[str, ...], Field(alias="fitted_to")]

    @field_validator("similarities", "scores")
    @classmethod
    def _validate_knot_order(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        for index, (previous, value) in enumerate(pairwise(values), start=1):
            if value <= previous:
                raise ValueError(f"must increase strictly, but {value} at index {index} follows {previous}")
        return values

    @model_validator(mode="after")
    def _validate_knot_count(self) -> Self:
        if len(self.similarities) != len(self.scores):
            raise ValueError(
                "similarities and scores must have the same length, "
                f"got {len(self.similarities)} and {len(self.scores)}"
            )
        return self

    @cached_property
    def _interpolate(self) -> Callable[[np.ndarray], Any]:
        # Converts the knots once. Caching the arrays themselves would make pydantic's `==` raise an error.
        return partial(np.interp, xp=np.array(self.similarities), fp=np.array(self.scores))

    def __call__(self, similarity: np.ndarray) -> np.ndarray:
        """Return the score of each element of `similarity`, in an array of the same shape."""
        excess = np.maximum(similarity - self.similarities[-1], 0)
        deficit = np.maximum(self.similarities[0] - similarity, 0)
        first_slope = (self.scores[1] - self.scores[0]) / (self.similarities[1] - self.similarities[0])
        score = self._interpolate(similarity) + self.tail_slope * excess
        return score / (1 + deficit * first_slope / self.scores[0])

    @classmethod
    def from_lower_envelope(cls, calibrations: Sequence[Self]) -> Self:
        """Combine the calibrations of several datasets conservatively.

        Args:
            calibrations: One or more calibrations of the same method.

        Returns:
            The calibration that assigns each similarity the minimum of their scores.
        """
        # Knots extend 100 score units into each tail. Otherwise the tail with the smallest slope would start
        # from the lower score of another calibration.
        tail_knots = [
            calibration.similarities[-1] + np.arange(10, 101, 10) / calibration.tail_slope
            for calibration in calibrations
        ]
        measured_knots = [np.array(calibration.similarities) for calibration in calibrations]
        knots = np.unique(np.concatenate([*tail_knots, *measured_knots]))
        return cls(
            similarities=knots.tolist(),
            scores=np.min([calibration(knots) for calibration in calibrations], axis=0).tolist(),
            tail_slope=min(calibration.tail_slope for calibration in calibrations),
            max_measured_score=min(calibration.max_measured_score for calibration in calibrations),
            sources=tuple(source for calibration in calibrations for source in calibration.sources),
        )
