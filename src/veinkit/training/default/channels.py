"""The input of the vein classifier and the descriptor, computed for a batch on any PyTorch device."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

from veinkit.imaging.enhance import (
    BLACK_INTENSITY,
    HIGH_PASS_GAIN,
    LOCAL_WINDOW_PIXELS,
    LOG_INTENSITY_OFFSET,
    MEAN_SQUARE_OFFSET,
    SATURATION_INTENSITY,
)


def compute_batch_channels(pixels: Tensor, finger_mask: Tensor) -> Tensor:
    """Compute `imaging.enhance.compute_masked_vein_channels` of each ROI, without subtracting the row mean.

    Args:
        pixels: Float32 intensities from 0 to 255, of shape (N, 1, height, width).
        finger_mask: Whether each pixel is on the finger. It broadcasts to the shape of `pixels`.

    Returns:
        The channels, of shape (N, 3, height, width).
    """
    weights = ((pixels > BLACK_INTENSITY) & (pixels < SATURATION_INTENSITY) & finger_mask).float()
    log_intensity = torch.log(pixels + LOG_INTENSITY_OFFSET)
    local_mean = _compute_local_mean(log_intensity * weights) / (_compute_local_mean(weights) + 1e-6)
    high_pass = (log_intensity - local_mean) * weights
    local_rms = torch.sqrt(_compute_local_mean(high_pass**2) + MEAN_SQUARE_OFFSET)
    return torch.cat([high_pass / local_rms, torch.tanh(HIGH_PASS_GAIN * high_pass), weights], 1)


def _compute_local_mean(images: Tensor) -> Tensor:
    height, width = images.shape[2:]
    return _get_box_weights(height, images.device).T @ images @ _get_box_weights(width, images.device)


@cache
def _get_box_weights(size: int, device: torch.device) -> Tensor:
    """Return the (`size`, `size`) matrix of OpenCV's box filter with BORDER_REFLECT."""
    identity = torch.eye(size, device=device)
    radius = LOCAL_WINDOW_PIXELS // 2
    padded = torch.cat([identity[:, :radius].flip(1), identity, identity[:, -radius:].flip(1)], 1)
    return F.avg_pool1d(padded, LOCAL_WINDOW_PIXELS, 1)
