"""Inpainting of sensor artifacts (dust, scratches, overlaid text), which have more contrast than any vein."""

import cv2
import numpy as np

from veinkit.core.jit import kernel

# Tuned on the odd subjects of SDUMLA-HMT, with and without artifacts.
ARTIFACT_THRESHOLD = 5.5  # The contrast of an artifact, as a multiple of the reference contrast.
REFERENCE_CONTRAST_QUANTILE = 0.7
MEDIAN_STRIDE_PIXELS = 4  # Between the samples of the median filter.
BACKGROUND_WEIGHT = 1.6  # The background estimate counts as this many clean pixels.
INPAINTING_RADIUS_PIXELS = 4


def inpaint_artifacts(image: np.ndarray, threshold: float) -> np.ndarray:
    """Detect sensor artifacts and replace them with the mean of the clean pixels around them.

    Args:
        image: A float32 image of the finger, about 128 pixels high.
        threshold: The contrast above which a pixel is an artifact, as a multiple of the image's contrast
            at `REFERENCE_CONTRAST_QUANTILE`.

    Returns:
        An inpainted copy of `image`.
    """
    height, width = image.shape
    # Subsample without averaging, which would blur dense text into a band that survives the median filter.
    offset = MEDIAN_STRIDE_PIXELS // 2
    subsampled = np.ascontiguousarray(image[offset::MEDIAN_STRIDE_PIXELS, offset::MEDIAN_STRIDE_PIXELS])
    background = cv2.resize(cv2.medianBlur(subsampled, 5), (width, height))
    contrast = cv2.absdiff(image, background) / (background + 8)
    sorted_contrasts = np.sort(contrast[::3, ::3], None)
    reference_contrast = sorted_contrasts[int(REFERENCE_CONTRAST_QUANTILE * len(sorted_contrasts))] + 1e-3
    is_artifact = contrast > threshold * reference_contrast
    artifact_mask = cv2.dilate(is_artifact.view(np.uint8), np.ones((3, 3), np.uint8))
    return _inpaint_pixels(image, background, artifact_mask, np.flatnonzero(artifact_mask.view(bool)))


@kernel
def _inpaint_pixels(
    image: np.ndarray, background: np.ndarray, artifact_mask: np.ndarray, flat_indices: np.ndarray
) -> np.ndarray:
    """Set the pixels at `flat_indices` to the mean of their clean neighbors and `background`."""
    height, width = image.shape
    radius = INPAINTING_RADIUS_PIXELS
    inpainted = image.copy()
    for flat_index in flat_indices:
        y, x = divmod(flat_index, width)
        weighted_sum = BACKGROUND_WEIGHT * background[y, x]
        total_weight = BACKGROUND_WEIGHT
        for row in range(max(y - radius, 0), min(y + radius + 1, height)):
            for column in range(max(x - radius, 0), min(x + radius + 1, width)):
                weight = 1 - artifact_mask[np.uint64(row), np.uint64(column)]
                weighted_sum += weight * image[np.uint64(row), np.uint64(column)]
                total_weight += weight
        inpainted[y, x] = weighted_sum / total_weight
    return inpainted
