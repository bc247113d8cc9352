"""The descriptor's training data: genuine pairs of ROIs, and their correspondence at a grid of anchors."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from veinkit.imaging.roi import ROI_HEIGHT, ROI_WIDTH
from veinkit.training.default.batch_sampler import BatchSampler
from veinkit.training.default.channels import compute_batch_channels
from veinkit.training.default.roi_renderer import RoiRenderer

ANCHOR_STEP_PIXELS = 4
ALIGNMENT_ERROR_PIXELS = 0.5  # Between the matcher's alignment path and the true correspondence.
CORRESPONDENCE_ITERATION_COUNT = 8
MAX_CORRESPONDENCE_ERROR_PIXELS = 0.5  # In the texture.


class PairBatch(NamedTuple):
    """N genuine pairs of different fingers. Captures 2i and 2i + 1 form pair i.

    Attributes:
        channels: The descriptor's inputs, of shape (2N, 3, ROI_HEIGHT, ROI_WIDTH).
        anchor_positions: Each anchor's (x, y) in each ROI, from -1 to 1, of shape (2N, rows, columns, 2).
        matched_mask: Whether the anchor lies inside both ROIs, of shape (N, rows, columns).
        fingers_per_sensor: The number of consecutive pairs that share a sensor, at least 2. It divides N.
    """

    channels: Tensor
    anchor_positions: Tensor
    matched_mask: Tensor
    fingers_per_sensor: int


def build_anchor_grid() -> Tensor:
    """Return the (x, y) positions, from -1 to 1, at which two ROIs are compared, as (rows, columns, 2)."""
    # An anchor is the center of a code cell, which is 2 x 2 pixels.
    x, y = (
        (torch.arange(0, size, ANCHOR_STEP_PIXELS) + 1) / size * 2 - 1 for size in (ROI_WIDTH, ROI_HEIGHT)
    )
    return torch.stack(torch.meshgrid(x, y, indexing="xy"), -1)


def normalize_shifts(pixel_shifts: Tensor) -> Tensor:
    """Convert `pixel_shifts`, which has x and y on its last axis, to the unit of the anchor positions."""
    return pixel_shifts * pixel_shifts.new_tensor([2 / ROI_WIDTH, 2 / ROI_HEIGHT])


def render_pairs(renderer: RoiRenderer, sampler: BatchSampler) -> PairBatch:
    """Return the synthetic pairs that `renderer` renders with the size and the random values of `sampler`."""
    rois = renderer.render_rois(sampler)
    anchor_positions, matched_mask = _find_corresponding_points(rois.skin_coordinates)
    errors = sampler.sample_smooth_noise("capture", 3, 8, 2)[
        1::2, :, ::ANCHOR_STEP_PIXELS, ::ANCHOR_STEP_PIXELS
    ]
    anchor_positions[1::2] += normalize_shifts(ALIGNMENT_ERROR_PIXELS * errors.permute(0, 2, 3, 1))
    return PairBatch(
        channels=compute_batch_channels(rois.pixels, rois.finger_mask),
        anchor_positions=anchor_positions,
        matched_mask=matched_mask,
        fingers_per_sensor=sampler.counts["finger"] // sampler.counts["sensor"],
    )


def _find_corresponding_points(skin_coordinates: Tensor) -> tuple[Tensor, Tensor]:
    """Find the points of each second ROI that have the skin coordinates of the first ROI's anchors.

    Returns:
        The `anchor_positions` and the `matched_mask` of a `PairBatch`.
    """
    first = skin_coordinates[0::2]
    second = skin_coordinates[1::2]
    anchors = build_anchor_grid().to(first.device).expand(len(first), -1, -1, -1)
    target_coordinates = F.grid_sample(first, anchors, "bilinear", "border", False)
    # Skin coordinates are nearly linear in pixel coordinates, so iteration with a constant slope converges.
    x_slopes = (second[:, 0, :, -1] - second[:, 0, :, 0]).mean(1) / 2
    y_slopes = (second[:, 1, -1] - second[:, 1, 0]).mean(1) / 2
    slopes = torch.stack([x_slopes, y_slopes], 1)[..., None, None]
    points = anchors
    for _ in range(CORRESPONDENCE_ITERATION_COUNT):
        residuals = target_coordinates - F.grid_sample(second, points, "bilinear", "border", False)
        points = points + 0.8 * (residuals / slopes).permute(0, 2, 3, 1)
    has_converged = residuals.abs().amax(1) < MAX_CORRESPONDENCE_ERROR_PIXELS
    return torch.stack([anchors, points], 1).flatten(0, 1), has_converged & (points.abs().amax(3) < 1)
