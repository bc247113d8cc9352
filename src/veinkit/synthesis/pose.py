"""The position and deformation of a finger in one presentation."""

from dataclasses import dataclass, replace
from typing import Self

from numpy.random import Generator

# Of each field of `Pose`, at a variability of 1. The order is the order of sampling.
STANDARD_DEVIATIONS = {
    "longitudinal_shift": 1.8,
    "transverse_shift": 0.9,
    "roll": 0.14,
    "twist": 0.001,
    "tilt": 0.035,
    "bend": 0.0005,
    "scale": 0.015,
    "pitch": 0.0005,
}


@dataclass(frozen=True, kw_only=True)
class Pose:
    """The pose of a finger. The defaults describe a straight, centered finger.

    Attributes:
        longitudinal_shift: In mm.
        transverse_shift: In mm.
        roll: The rotation about the finger's axis, in radians.
        twist: The change of roll per longitudinal mm, in radians.
        tilt: The rotation in the image plane, in radians.
        bend: The transverse displacement in mm, per squared longitudinal mm.
        scale: The magnification, which is above 1 when the finger is nearer to the camera.
        pitch: The change of scale per longitudinal mm.
    """

    longitudinal_shift: float = 0.0
    transverse_shift: float = 0.0
    roll: float = 0.0
    twist: float = 0.0
    tilt: float = 0.0
    bend: float = 0.0
    scale: float = 1.0
    pitch: float = 0.0

    @classmethod
    def generate(cls, rng: Generator, *, variability: float = 1.0) -> Self:
        """Return a random pose. A `variability` above 1 models a less consistent subject."""
        return cls().perturb(rng, variability=variability)

    def perturb(self, rng: Generator, *, variability: float = 1.0) -> Self:
        """Return this pose plus Gaussian noise of `variability` times `STANDARD_DEVIATIONS`."""
        values = {
            name: getattr(self, name) + rng.normal(0, variability * standard_deviation)
            for name, standard_deviation in STANDARD_DEVIATIONS.items()
        }
        return replace(self, **values)
