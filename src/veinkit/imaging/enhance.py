"""Illumination normalization and vein enhancement, which produce the inputs of the networks."""

from collections.abc import Callable

import cv2
import numpy as np

from veinkit.imaging.roi import UnwrappedRoi

# A pixel is well exposed if its intensity is strictly between these.
BLACK_INTENSITY = 8
SATURATION_INTENSITY = 250
LOCAL_WINDOW_PIXELS = 17  # In the unwrapped ROI; wider than any vein.
LOG_INTENSITY_OFFSET = 4  # Added before the logarithm, which limits the noise of dark pixels.
MEAN_SQUARE_OFFSET = 1e-5  # Added before the square root of the local RMS, which is a divisor.
HIGH_PASS_GAIN = 25  # Of the vein channel that has a fixed scale.


def compute_segmentation_channels(resized_frame: np.ndarray) -> np.ndarray:
    """Compute the segmentation network's input.

    Args:
        resized_frame: The result of `resize_for_segmentation`.

    Returns:
        A (3, height, width) array: relative intensity, absolute intensity and high-pass response.
    """
    log_intensity = np.log(resized_frame + 6)
    high_pass = log_intensity - _compute_local_mean(log_intensity, 5)
    return np.array([log_intensity - log_intensity.mean(), resized_frame / 128 - 1, np.tanh(12 * high_pass)])


def compute_exposure_mask(roi: UnwrappedRoi) -> np.ndarray:
    """Return the boolean mask of the pixels of `roi` that are on the finger, neither black nor saturated."""
    return (roi.pixels > BLACK_INTENSITY) & (roi.pixels < SATURATION_INTENSITY) & roi.column_mask


def vein_detail(finger: UnwrappedRoi) -> np.ndarray:
    """Compute the high-pass response of an unwrapped ROI, in which veins are negative.

    Args:
        finger: The unwrapped ROI.

    Returns:
        The log intensity minus its local mean, in the shape of `finger.pixels`. It is zero where the ROI
        is not well exposed.
    """
    weights = compute_exposure_mask(finger).astype(np.float32)
    return _compute_high_pass(finger.pixels, weights, subtract_row_mean=True)


def compute_vein_channels(roi: UnwrappedRoi) -> np.ndarray:
    """Return the vein classifier's input: the first two of `compute_masked_vein_channels(roi)`."""
    return compute_masked_vein_channels(roi)[:2]


def compute_masked_vein_channels(roi: UnwrappedRoi, *, subtract_row_mean: bool = True) -> np.ndarray:
    """Compute the descriptor network's input.

    Args:
        roi: The unwrapped ROI.
        subtract_row_mean: Whether to remove what is constant along the finger, such as edges and glare.
            This also leaves a negative copy of each long vein in the rest of its rows.

    Returns:
        A float32 (3, height, width) array: the high-pass response divided by its local RMS, the high-pass
        response on a fixed scale, and the exposure mask.
    """
    weights = compute_exposure_mask(roi).astype(np.float32)
    high_pass = _compute_high_pass(roi.pixels, weights, subtract_row_mean=subtract_row_mean)
    mean_square = np.maximum(_compute_local_mean(high_pass**2, LOCAL_WINDOW_PIXELS), 0)
    local_rms = np.sqrt(mean_square + MEAN_SQUARE_OFFSET)
    return np.array([high_pass / local_rms, np.tanh(HIGH_PASS_GAIN * high_pass), weights], np.float32)


def apply_clahe(image: np.ndarray) -> np.ndarray:
    """Return the uint8 `image` after contrast-limited adaptive histogram equalization (MATLAB's defaults)."""
    return cv2.createCLAHE(2.5, (8, 8)).apply(image)


def enhance_veins(image: np.ndarray) -> np.ndarray:
    """Remove the uneven illumination that the lamp and the joints cause.

    Args:
        image: A uint8 ROI.

    Returns:
        The band-pass response at a vein's width divided by its local RMS, as a uint8 image.
    """
    log_intensity = np.log(image.astype(np.float32) + 4)
    sigma = len(image) / 10
    smoothed = cv2.GaussianBlur(log_intensity, (0, 0), sigma / 7)
    band_pass = smoothed - cv2.GaussianBlur(log_intensity, (0, 0), sigma)
    local_rms = np.sqrt(cv2.GaussianBlur(band_pass**2, (0, 0), 2 * sigma) + 1e-5)
    return np.clip(128 + 45 * band_pass / local_rms, 0, 255).astype(np.uint8)


STREAM_TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "plain": np.asarray,
    "clahe": apply_clahe,
    "veins": enhance_veins,
}
"""The function from a uint8 ROI to a stream's input, by stream name."""


def _compute_high_pass(pixels: np.ndarray, weights: np.ndarray, *, subtract_row_mean: bool) -> np.ndarray:
    log_intensity = np.log(pixels + LOG_INTENSITY_OFFSET)
    local_weight = _compute_local_mean(weights, LOCAL_WINDOW_PIXELS) + 1e-6
    local_mean = _compute_local_mean(log_intensity * weights, LOCAL_WINDOW_PIXELS) / local_weight
    high_pass = (log_intensity - local_mean) * weights
    if not subtract_row_mean:
        return high_pass
    return high_pass - weights * high_pass.sum(1, keepdims=True) / (weights.sum(1, keepdims=True) + 1e-6)


def _compute_local_mean(image: np.ndarray, window_size: int) -> np.ndarray:
    return cv2.blur(image, (window_size, window_size), borderType=cv2.BORDER_REFLECT)
