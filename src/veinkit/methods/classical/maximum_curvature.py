"""Vein detection by maximum curvature of cross-sectional profiles (Miura, Nagasaka and Miyatake, 2007)."""

import math
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from veinkit.core.config import StoredConfig
from veinkit.core.jit import kernel
from veinkit.methods.classical.base import (
    MAX_SIGMA_PIXELS,
    MIN_SIGMA_PIXELS,
    ClassicalPreprocessingConfig,
    VeinPatternMethod,
)

PROFILE_DIRECTIONS = ((0, 1), (1, 0), (1, 1), (-1, 1))  # (row, column)


class MaximumCurvatureConfig(StoredConfig):
    """The parameters of `detect_maximum_curvature`."""

    sigma: Annotated[float, Field(ge=MIN_SIGMA_PIXELS, le=MAX_SIGMA_PIXELS)]


class MaximumCurvature(VeinPatternMethod[MaximumCurvatureConfig]):
    """The `maximum-curvature` method."""

    preprocessing_config_class = ClassicalPreprocessingConfig[MaximumCurvatureConfig]
    default_features = MaximumCurvatureConfig(sigma=2.0)

    def detect_veins(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return `detect_maximum_curvature` of `image` and `mask`, with the bundle's parameters."""
        return detect_maximum_curvature(image, mask, sigma=self.features.sigma)


def detect_maximum_curvature(image: np.ndarray, mask: np.ndarray, *, sigma: float) -> np.ndarray:
    """Select the connected center lines of the valleys in the image's profiles.

    Args:
        image: A grayscale image with intensities from 0 to 255.
        mask: The boolean mask of the finger.
        sigma: The standard deviation of the Gaussian derivative filters in pixels.

    Returns:
        The boolean vein pattern.
    """
    scores = _connect_centers(_score_centers(image / 255, mask, sigma))
    is_candidate = scores > 0
    return scores > np.median(scores[is_candidate]) if is_candidate.any() else is_candidate


def _score_centers(image: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Score the point of maximum curvature in each profile's valleys with the width times that curvature."""
    x = np.arange(-math.ceil(4 * sigma), math.ceil(4 * sigma) + 1)
    gaussian = np.exp(-0.5 * (x / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))
    kernels_by_order = (gaussian, x / sigma**2 * gaussian, (x**2 - sigma**2) / sigma**4 * gaussian)
    image = image.astype(float)
    fx, fy, fxx, fxy, fyy = (
        cv2.sepFilter2D(
            image, -1, kernels_by_order[x_order], kernels_by_order[y_order], borderType=cv2.BORDER_REPLICATE
        )
        for x_order, y_order in ((1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
    )
    scores = np.zeros(image.shape)
    for direction in PROFILE_DIRECTIONS:
        dy, dx = np.array(direction) / math.hypot(*direction)
        _add_valley_scores(_compute_curvature(fx, fy, fxx, fxy, fyy, mask, dy, dx), *direction, scores)
    return scores


@kernel
def _compute_curvature(
    fx: np.ndarray,
    fy: np.ndarray,
    fxx: np.ndarray,
    fxy: np.ndarray,
    fyy: np.ndarray,
    mask: np.ndarray,
    dy: float,
    dx: float,
) -> np.ndarray:
    """Return the profiles' curvature in the unit direction (`dy`, `dx`), from the partial derivatives."""
    curvature = np.empty(fx.shape)
    for y in range(fx.shape[0]):
        for x in range(fx.shape[1]):
            squared_arc_length = 1 + (dx * fx[y, x] + dy * fy[y, x]) ** 2
            second_derivative = dx * dx * fxx[y, x] + 2 * dx * dy * fxy[y, x] + dy * dy * fyy[y, x]
            curvature[y, x] = (
                mask[y, x] * second_derivative / (squared_arc_length * np.sqrt(squared_arc_length))
            )
    return curvature


@kernel
def _add_valley_scores(curvature: np.ndarray, dy: int, dx: int, scores: np.ndarray) -> None:
    """Add to `scores` the score of each run of positive `curvature` in the direction (`dy`, `dx`)."""
    height, width = curvature.shape
    for row in range(height):
        for column in range(width):
            y = row - dy
            x = column - dx
            if curvature[row, column] <= 0 or (0 <= y < height and x >= 0 and curvature[y, x] > 0):
                continue  # No valley starts at this pixel.
            y = row
            x = column
            peak_y = row
            peak_x = column
            valley_width = 0
            while 0 <= y < height and x < width and curvature[y, x] > 0:
                if curvature[y, x] > curvature[peak_y, peak_x]:
                    peak_y = y
                    peak_x = x
                y += dy
                x += dx
                valley_width += 1
            scores[peak_y, peak_x] += valley_width * curvature[peak_y, peak_x]


def _connect_centers(scores: np.ndarray) -> np.ndarray:
    """Score each pixel that has positive `scores` within two pixels on both sides in some direction."""
    height, width = scores.shape

    def get_neighbors(dy: int, dx: int) -> np.ndarray:
        return scores[2 + dy : height - 2 + dy, 2 + dx : width - 2 + dx]

    connected_scores = np.zeros(scores.shape)
    interior = connected_scores[2:-2, 2:-2]
    for dy, dx in PROFILE_DIRECTIONS:
        backward = np.maximum(get_neighbors(-dy, -dx), get_neighbors(-2 * dy, -2 * dx))
        forward = np.maximum(get_neighbors(dy, dx), get_neighbors(2 * dy, 2 * dx))
        np.maximum(interior, np.minimum(backward, forward, out=backward), out=interior)
    return connected_scores
