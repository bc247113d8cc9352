"""LIME (Ribeiro, Singh and Guestrin, 2016): the contribution of each superpixel of an image to a score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from skimage.segmentation import slic
from sklearn.linear_model import Ridge

from veinkit.core.concurrency import map_threads
from veinkit.core.errors import UnusableImage, VeinkitError
from veinkit.core.progress import ProgressCallback

TARGET_SUPERPIXEL_COUNT = 48
OCCLUSION_PROBABILITY = 0.3  # For each superpixel of a sample. With more, hardly any sample still matches.
KERNEL_WIDTH = 0.25  # In cosine distance from the unoccluded image. This is the default of LIME's authors.


@dataclass(frozen=True, eq=False)
class Superpixels:
    """An image that is segmented into superpixels.

    Attributes:
        image: Float32 intensities, shape (height, width).
        labels: The superpixel index of each pixel, or -1 outside the mask.
        baseline: The replacement for occluded superpixels: the image's illumination, without veins.
    """

    image: np.ndarray
    labels: np.ndarray
    baseline: np.ndarray

    @classmethod
    def from_image(cls, image: np.ndarray, mask: np.ndarray | None = None) -> Self:
        """Return the SLIC superpixels of the grayscale `image`, within the boolean `mask` if one is given."""
        image = image.astype(np.float32)
        labels = slic(
            image,
            TARGET_SUPERPIXEL_COUNT,
            compactness=0.3,
            sigma=1,
            channel_axis=None,
            mask=mask,
            start_label=1,
        )
        if mask is None:
            mask = np.ones(image.shape, bool)
        # A normalized convolution, so that pixels outside the mask do not affect the baseline.
        sigma = np.sqrt(mask.sum() / TARGET_SUPERPIXEL_COUNT) / 2
        pixel_weights = mask.astype(np.float32)
        blurred_image = cv2.GaussianBlur(pixel_weights * image, (0, 0), sigma)
        blurred_weights = cv2.GaussianBlur(pixel_weights, (0, 0), sigma)
        return cls(image, labels - 1, blurred_image / np.maximum(blurred_weights, 1e-6))

    @property
    def count(self) -> int:
        """The number of superpixels."""
        return int(self.labels.max()) + 1

    def map_to_pixels(self, values: np.ndarray) -> np.ndarray:
        """Return a float32 image with one of `values` in each superpixel, and zero outside the mask."""
        return np.append(values, 0).astype(np.float32)[self.labels]

    def occlude(self, is_occluded: np.ndarray) -> np.ndarray:
        """Return the image with the baseline in the superpixels for which `is_occluded` is true."""
        sigma = np.sqrt(self.image.size) / 200  # The border is blurred, since a sharp one resembles a vein.
        soft_mask = cv2.GaussianBlur(self.map_to_pixels(is_occluded), (0, 0), sigma)
        return self.image + soft_mask * (self.baseline - self.image)


def compute_lime_weights(
    superpixels: Superpixels,
    score_image: Callable[[np.ndarray], float],
    *,
    sample_count: int,
    seed: int,
    progress: ProgressCallback,
) -> np.ndarray:
    """Fit a linear model of a score to images in which random superpixels are occluded.

    Args:
        superpixels: The segmented image.
        score_image: Called on several threads. A sample for which it raises `UnusableImage` is discarded.
        sample_count: The number of occluded images to score.
        seed: The seed of the random occlusions.
        progress: Receives progress reports.

    Returns:
        The model's coefficient for each superpixel.

    Raises:
        VeinkitError: The number of usable samples does not exceed the number of superpixels.
    """

    def score_sample(is_occluded: np.ndarray) -> float:
        try:
            return score_image(superpixels.occlude(is_occluded))
        except UnusableImage:
            return np.nan

    occlusions = np.random.default_rng(seed).random((sample_count, superpixels.count)) < OCCLUSION_PROBABILITY
    scores = np.empty(sample_count)
    for index, score in enumerate(map_threads(score_sample, occlusions)):
        scores[index] = score
        progress("Explaining", index + 1, sample_count)
    is_usable = np.isfinite(scores)
    if is_usable.sum() <= superpixels.count:
        raise VeinkitError(
            f"{is_usable.sum()} usable samples cannot explain {superpixels.count} superpixels. "
            "Increase the sample count (--samples)."
        )
    is_visible = ~occlusions[is_usable]
    cosine_distances = 1 - np.sqrt(is_visible.mean(1))
    sample_weights = np.exp(-0.5 * (cosine_distances / KERNEL_WIDTH) ** 2)
    return Ridge().fit(is_visible, scores[is_usable], sample_weights).coef_
