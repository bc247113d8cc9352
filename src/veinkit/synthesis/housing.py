"""The static parts of a synthetic sensor's frames: the background, the aperture and the pixel gain."""

import cv2
import numpy as np
from numpy.random import Generator

from veinkit.synthesis.random_fields import (
    apply_gaussian_blur,
    generate_smooth_noise,
    sample_log_uniform,
    sample_or_zero,
)


def generate_background(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return the intensities of a dark or saturated housing with walls, finger rests and lamps.

    The result has the given `shape`, and its values may exceed 255.
    """
    height, width = shape
    intensity = rng.uniform(180, 600) if rng.random() < 0.25 else sample_log_uniform(rng, 1, 70)
    background = intensity * np.exp(rng.uniform(0, 0.6) * generate_smooth_noise(rng, shape, 3, 3))
    texture_amplitude = sample_or_zero(rng, 0.4, 0.15)
    background *= np.exp(texture_amplitude * generate_smooth_noise(rng, shape, *rng.integers(6, 60, 2)))
    for _ in range(rng.poisson(2.5)):
        is_horizontal = rng.random() < 0.6
        mask = _generate_bar_mask(rng, shape) if is_horizontal else _generate_bar_mask(rng, (width, height)).T
        bar = sample_log_uniform(rng, 2, 300) * np.exp(0.5 * generate_smooth_noise(rng, shape, 3, 4))
        background += mask * (bar - background)
    lamps = np.zeros(shape, np.float32)
    for _ in range(rng.poisson(1.5)):
        center = _sample_pixel(rng, shape)
        radii = (1 + int(rng.uniform(0, 0.04) * width), 1 + int(rng.uniform(0, 0.02) * width))
        cv2.ellipse(lamps, center, radii, 0, 0, 360, rng.uniform(0, 255), -1)
    return background + apply_gaussian_blur(lamps, rng.uniform(0.5, 3))


def generate_aperture_mask(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return a soft mask of `shape` that is 0 where the housing occludes the frame's ends, and 1 between."""
    height, width = shape
    start = rng.uniform(-0.1, 0.2)
    end = rng.uniform(0.8, 1.1)
    edge_width = sample_log_uniform(rng, 0.003, 0.04)
    return np.tile(_compute_soft_interval(width, start, end, edge_width), (height, 1))


def generate_pixel_gain(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return the gain of each pixel of `shape`, with vignetting, dust, scratches and fixed-pattern noise."""
    height, width = shape
    y = np.linspace(-1, 1, height, dtype=np.float32)
    x = np.linspace(-1, 1, width, dtype=np.float32)
    log_gain = -sample_or_zero(rng, 0.6, 0.6) * (x**2 + 0.5 * y[:, None] ** 2)
    artifacts = np.zeros(shape, np.float32)
    for _ in range(int(sample_or_zero(rng, 0.5, 40))):
        cv2.circle(artifacts, _sample_pixel(rng, shape), int(rng.integers(0, 3)), rng.normal(-0.08, 0.12), -1)
    for _ in range(int(sample_or_zero(rng, 0.2, 5))):
        cv2.line(artifacts, _sample_pixel(rng, shape), _sample_pixel(rng, shape), rng.normal(0, 0.06))
    log_gain += apply_gaussian_blur(artifacts, rng.uniform(0.5, 1.6))
    log_gain += sample_or_zero(rng, 0.3, 0.008) * rng.standard_normal(shape, np.float32)
    log_gain += sample_or_zero(rng, 0.2, 0.006) * rng.standard_normal((1, width), np.float32)
    return np.exp(log_gain)


def _sample_pixel(rng: Generator, shape: tuple[int, int]) -> tuple[int, int]:
    """Return the (x, y) coordinates of a random pixel."""
    return int(rng.integers(shape[1])), int(rng.integers(shape[0]))


def _generate_bar_mask(rng: Generator, shape: tuple[int, int]) -> np.ndarray:
    """Return the soft mask of a random horizontal bar."""
    height, width = shape
    top = rng.uniform(-0.05, 1)
    thickness = sample_log_uniform(rng, 0.008, 0.2)
    left, right = (-1.0, 2.0) if rng.random() < 0.6 else np.sort(rng.uniform(-0.2, 1.2, 2)).tolist()
    edge_width = sample_log_uniform(rng, 0.003, 0.03)
    return np.outer(
        _compute_soft_interval(height, top, top + thickness, edge_width),
        _compute_soft_interval(width, left, right, edge_width),
    )


def _compute_soft_interval(length: int, start: float, end: float, edge_width: float) -> np.ndarray:
    """Return `length` values that are 1 between `start` and `end`. Positions are fractions of `length`."""
    positions = np.linspace(0, 1, length, dtype=np.float32)
    return np.clip(0.5 + np.minimum(positions - start, end - positions) / edge_width, 0, 1)
