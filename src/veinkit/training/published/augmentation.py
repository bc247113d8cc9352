"""Augmentation of batches of shape (N, 1, H, W) with intensities from 0 to 1, on the batch's device."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

# The nine variants of the VeinAtnNet paper. Variant 0 is the original, and each noise level is a variant.
HORIZONTAL_FLIP = 1
VERTICAL_FLIP = 2
TRANSLATION = 3
ROTATION = 4
SCALING = 5
FIRST_NOISE_VARIANT = 6
NINE_FOLD_VARIANT_COUNT = 9

# The paper does not specify the magnitudes.
MAX_SHIFT_FRACTION = 0.05
MAX_ROTATION_RADIANS = np.radians(5)
MAX_SCALE_CHANGE = 0.1
NOISE_STANDARD_DEVIATIONS = np.array([2, 4, 8]) / 255


def augment_nine_fold(images: Tensor, variants: np.ndarray, rng: Generator) -> Tensor:
    """Apply the augmentation of the VeinAtnNet paper in place.

    Args:
        images: The batch.
        variants: For each image, a variant from 0 to 8: the original, two reflections, a translation,
            a rotation, a scaling and three noise levels.
        rng: The generator for the geometric parameters. The noise comes from PyTorch's generator.

    Returns:
        `images`.
    """
    for variant, axis in ((HORIZONTAL_FLIP, 3), (VERTICAL_FLIP, 2)):
        indices = np.flatnonzero(variants == variant)
        images[indices] = images[indices].flip(axis)

    indices = np.flatnonzero(np.isin(variants, (TRANSLATION, ROTATION, SCALING)))
    if len(indices):
        # One row for each parameter of `_warp_affine`. A variant changes only its own parameters.
        is_active = variants[indices] == [[TRANSLATION], [TRANSLATION], [ROTATION], [SCALING]]
        limits = [[MAX_SHIFT_FRACTION], [MAX_SHIFT_FRACTION], [MAX_ROTATION_RADIANS], [MAX_SCALE_CHANGE]]
        parameters = np.where(is_active, rng.uniform(-1, 1, is_active.shape) * limits, 0)
        images[indices] = _warp_affine(images[indices], *parameters)

    indices = np.flatnonzero(variants >= FIRST_NOISE_VARIANT)
    originals = images[indices]
    sigmas = _to_batch_factors(NOISE_STANDARD_DEVIATIONS[variants[indices] - FIRST_NOISE_VARIANT], images)
    images[indices] = (originals + torch.randn_like(originals) * sigmas).clamp_(0, 1)
    return images


def augment_pose(images: Tensor, variants: np.ndarray, rng: Generator) -> Tensor:
    """Simulate another presentation with a random shift, rotation, scale and brightness.

    Args:
        images: The batch.
        variants: Ignored, since every image is augmented alike.
        rng: The generator for the parameters.

    Returns:
        The augmented batch.
    """
    # The distribution has heavy tails: most poses are near the mean, and the outliers cause the errors.
    longitudinal, transverse, rotation, scale = rng.laplace(size=(4, len(images))).clip(-4, 4)
    warped = _warp_affine(
        images, 0.06 * longitudinal, 0.07 * transverse, np.radians(2) * rotation, 0.04 * scale
    )
    return warped.mul_(_to_batch_factors(rng.uniform(0.85, 1.15, len(images)), images))


def _to_batch_factors(values: np.ndarray, images: Tensor) -> Tensor:
    """Return one value per image as a tensor that broadcasts against `images`."""
    return images.new_tensor(values)[:, None, None, None]


def _warp_affine(
    images: Tensor,
    longitudinal_shifts: np.ndarray,
    transverse_shifts: np.ndarray,
    angles: np.ndarray,
    scale_changes: np.ndarray,
) -> Tensor:
    """Warp each image. Shifts are fractions of the image's width and height, and angles are in radians."""
    height, width = images.shape[2:]
    cosines = np.cos(angles) * (1 + scale_changes)
    sines = np.sin(angles) * (1 + scale_changes)
    matrices = np.array(
        [
            [cosines, -sines * height / width, 2 * longitudinal_shifts],
            [sines * width / height, cosines, 2 * transverse_shifts],
        ]
    ).transpose(2, 0, 1)
    grid = F.affine_grid(images.new_tensor(matrices), list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)
