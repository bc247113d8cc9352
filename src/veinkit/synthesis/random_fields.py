"""Random fields and distributions from which synthetic fingers and sensors are built."""

import cv2
import numpy as np
from numpy.random import Generator


def generate_smooth_noise(
    rng: Generator, shape: tuple[int, ...], row_count: int, column_count: int
) -> np.ndarray:
    """Interpolate a grid of independent Gaussian values.

    Args:
        rng: The random number generator.
        shape: The height and width of the result.
        row_count: The number of rows in the grid.
        column_count: The number of columns in the grid.

    Returns:
        A float32 field with a standard deviation of about 1.
    """
    grid = rng.standard_normal((row_count, column_count), np.float32)
    return cv2.resize(grid, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)


def apply_gaussian_blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """Return `image` convolved with a Gaussian kernel whose standard deviation is `sigma` pixels."""
    return cv2.GaussianBlur(image, (0, 0), sigma)


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a value between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_or_zero(rng: Generator, probability: float, high: float) -> float:
    """Return a uniform value between 0 and `high` with the given `probability`, and 0 otherwise."""
    return rng.uniform(0, high) if rng.random() < probability else 0.0
