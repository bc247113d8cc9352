"""Vein detection by the maximum response of a bank of even Gabor filters."""

import math
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from veinkit.core.config import StoredConfig
from veinkit.imaging.roi import ROI_WIDTH
from veinkit.methods.classical.base import (
    MAX_SIGMA_PIXELS,
    MIN_SIGMA_PIXELS,
    ClassicalPreprocessingConfig,
    VeinPatternMethod,
)


class GaborConfig(StoredConfig):
    """The parameters of `detect_gabor_lines`."""

    wavelength: Annotated[float, Field(ge=2, le=ROI_WIDTH)]
    sigma: Annotated[float, Field(ge=MIN_SIGMA_PIXELS, le=MAX_SIGMA_PIXELS)]
    orientation_count: Annotated[int, Field(alias="orientations", ge=1, le=180)]
    vein_fraction: Annotated[float, Field(alias="share", gt=0, lt=1)]


class Gabor(VeinPatternMethod[GaborConfig]):
    """The `gabor` method."""

    preprocessing_config_class = ClassicalPreprocessingConfig[GaborConfig]
    default_features = GaborConfig(wavelength=10.0, sigma=3.5, orientation_count=8, vein_fraction=0.4)

    def detect_veins(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return `detect_gabor_lines` of `image` and `mask`, with the bundle's parameters."""
        return detect_gabor_lines(image, mask, **self.features.model_dump())


def detect_gabor_lines(
    image: np.ndarray,
    mask: np.ndarray,
    *,
    wavelength: float,
    sigma: float,
    orientation_count: int,
    vein_fraction: float,
) -> np.ndarray:
    """Select the pixels with the strongest response to a dark line at any orientation.

    Args:
        image: A grayscale image.
        mask: The boolean mask of the finger.
        wavelength: The filters' wavelength in pixels.
        sigma: The standard deviation of the filters' Gaussian envelope in pixels.
        orientation_count: The number of evenly spaced orientations.
        vein_fraction: The fraction of the masked pixels to select.

    Returns:
        The boolean vein pattern.
    """
    kernel_size = 2 * math.ceil(3 * sigma) + 1
    gaussian_kernel = cv2.getGaussianKernel(kernel_size, sigma) @ cv2.getGaussianKernel(kernel_size, sigma).T
    responses = []
    for angle in np.arange(orientation_count) * np.pi / orientation_count:
        gabor_kernel = cv2.getGaborKernel((kernel_size, kernel_size), sigma, angle, wavelength, 1, 0)
        # Removing the DC component makes the response independent of the local mean intensity.
        responses.append(cv2.filter2D(image, cv2.CV_32F, gaussian_kernel * gabor_kernel.sum() - gabor_kernel))
    max_response = np.max(responses, 0)
    return mask & (max_response > np.quantile(max_response[mask], 1 - vein_fraction))
