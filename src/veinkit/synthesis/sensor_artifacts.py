"""Sensor artifacts that appear at the same position in every frame."""

import string
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from veinkit.synthesis.random_fields import apply_gaussian_blur, sample_log_uniform

ARTIFACT_PROBABILITY = 0.35  # For each type of artifact.
TEXT_CHARACTERS = string.ascii_letters + 4 * string.digits + " :-"  # Overlays consist largely of digits.


@dataclass(frozen=True, eq=False)
class SensorArtifacts:
    """An affine transform of each pixel's intensity.

    Attributes:
        gain: The factor for each pixel.
        offset: The intensity that is then added to each pixel.
    """

    gain: np.ndarray
    offset: np.ndarray

    @classmethod
    def generate(cls, rng: Generator, shape: tuple[int, int]) -> Self:
        """Sample a combination of dust, scratches, a text overlay and fixed-pattern noise.

        Args:
            rng: The random number generator.
            shape: The height and width of the images. Artifacts are supersampled and then averaged.

        Returns:
            The artifacts, which may be none.
        """
        supersampled_shape = (round(shape[0] * rng.uniform(1.5, 3)), round(shape[1] * rng.uniform(1.5, 3)))
        gain = np.ones(supersampled_shape, np.float32)
        offset = np.zeros(supersampled_shape, np.float32)
        for generate_mask in (_generate_dust_mask, _generate_scratch_mask, _generate_text_mask):
            if rng.random() < ARTIFACT_PROBABILITY:
                mask = generate_mask(rng, supersampled_shape)
                intensity = rng.choice([0, 0, 255, 255, rng.uniform(0, 255)])
                gain *= 1 - mask
                offset = offset * (1 - mask) + mask * intensity
        if rng.random() < ARTIFACT_PROBABILITY:
            noise = _generate_fixed_pattern_noise(rng, supersampled_shape) * sample_log_uniform(rng, 1.5, 10)
            if rng.random() < 0.4:
                gain = gain * (1 + noise / 110)
            else:
                offset = offset + noise
        return cls(
            gain=cv2.resize(gain, shape[::-1], interpolation=cv2.INTER_AREA),
            offset=cv2.resize(offset, shape[::-1], interpolation=cv2.INTER_AREA),
        )

    def apply_to(self, image: np.ndarray) -> np.ndarray:
        """Return `image` with these artifacts, as float32 intensities from 0 to 255."""
        return np.clip(image * self.gain + self.offset, 0, 255).astype(np.float32)


def _sample_point(rng: Generator, shape: tuple[int, int], margin_fraction: float = 0.0) -> tuple[int, int]:
    """Return (x, y) coordinates that lie outside the image by at most `margin_fraction` of its size."""
    y, x = rng.uniform(-margin_fraction, 1 + margin_fraction, 2) * shape
    return int(x), int(y)


def _generate_dust_mask(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, np.float32)
    max_radius = rng.uniform(2, 7)
    opacity = sample_log_uniform(rng, 0.08, 0.9)
    for _ in range(int(sample_log_uniform(rng, 8, 150))):
        radius = int(rng.uniform(0.5, max_radius))
        cv2.circle(mask, _sample_point(rng, shape), radius, opacity * rng.uniform(0.4, 1), -1)
    return apply_gaussian_blur(mask, sample_log_uniform(rng, 0.4, 2.5))


def _generate_scratch_mask(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, np.float32)
    opacity = sample_log_uniform(rng, 0.08, 0.8)
    for _ in range(int(sample_log_uniform(rng, 2, 20))):
        start = _sample_point(rng, shape, 0.3)
        end = _sample_point(rng, shape, 0.3)
        cv2.line(mask, start, end, opacity * rng.uniform(0.4, 1), int(rng.integers(1, 3)))
    return apply_gaussian_blur(mask, sample_log_uniform(rng, 0.3, 1.2))


def _generate_text_mask(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    for _ in range(rng.integers(1, 4)):
        text = "".join(rng.choice(list(TEXT_CHARACTERS), rng.integers(5, 25)))
        x, y = _sample_point(rng, shape)
        font_scale = rng.uniform(0.3, 1)
        thickness = int(rng.integers(1, 3))
        cv2.putText(
            mask, text, (x // 2, y), cv2.FONT_HERSHEY_SIMPLEX, font_scale, 255, thickness, cv2.LINE_AA
        )
    opacity = np.float32(min(1, rng.uniform(0.2, 2)))
    return mask / np.float32(255) * opacity


def _generate_fixed_pattern_noise(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return noise of unit standard deviation: per pixel, and sometimes also per column or per row."""
    noise = apply_gaussian_blur(rng.standard_normal(shape, np.float32), sample_log_uniform(rng, 0.2, 0.8))
    for line_shape in ((1, shape[1]), (shape[0], 1)):
        is_present = rng.random() < 0.3
        # Sampled even if it is absent. Skipping it would change every seeded training.
        line_noise = rng.uniform(0, 0.6) * rng.standard_normal(line_shape, np.float32)
        if is_present:
            noise += line_noise
    return noise / noise.std()
