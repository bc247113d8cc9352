"""Genuine pairs of real ROIs, whose correspondence comes from the matcher's alignment."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from veinkit.imaging.roi import ROI_HEIGHT, ROI_WIDTH, UnwrappedRoi
from veinkit.matching.elastic.code_layout import CODE_BYTES, CODE_ROWS
from veinkit.methods.default.method import Default
from veinkit.training.default.channels import compute_batch_channels
from veinkit.training.default.pairs import PairBatch, build_anchor_grid, normalize_shifts

MAX_PAIRS_PER_FINGER = 40
CELL_SIZE_PIXELS = ROI_HEIGHT / CODE_ROWS
# Longitudinal and transverse. Pre-cropped ROIs of the same finger differ by this much.
MAX_SCALE_CHANGES = np.array([0.7, 0.45])


class RealPair(NamedTuple):
    """Two `rois` of one finger, and the `corresponding_points` of the first one's anchors in the second."""

    rois: tuple[UnwrappedRoi, UnwrappedRoi]
    corresponding_points: Tensor


def align_pairs(
    method: Default, rois: Sequence[UnwrappedRoi], codes: np.ndarray, rng: Generator
) -> list[RealPair]:
    """Align the captures of one finger with each other.

    Args:
        method: The method whose matcher aligns the codes.
        rois: The finger's ROIs.
        codes: The code of each ROI, one per row.
        rng: Selects at most `MAX_PAIRS_PER_FINGER` pairs.

    Returns:
        The selected pairs that match in the same orientation.
    """
    anchors = build_anchor_grid()
    row_count, column_count = anchors.shape[:2]
    index_pairs = rng.permutation(list(itertools.combinations(range(len(rois)), 2)))[:MAX_PAIRS_PER_FINGER]
    pairs = []
    for first, second in index_pairs:
        # At a low similarity the best alignment path is often random, and would teach false correspondences.
        similarity = method.compare(codes[[second]], codes[[first]])[0, 0]
        if similarity < method.matcher.config.symmetric_comparison_threshold:
            continue
        block_shifts = method.matcher.align_blocks(codes[second, :CODE_BYTES], codes[first, :CODE_BYTES])
        if block_shifts is None:
            continue
        anchor_shifts = torch.from_numpy(
            cv2.resize(block_shifts.astype(np.float32), (column_count, row_count))
        )
        points = anchors + normalize_shifts(CELL_SIZE_PIXELS * anchor_shifts)
        pairs.append(RealPair((rois[first], rois[second]), points))
    return pairs


def build_pair_batch(rng: Generator, pairs: Sequence[RealPair], device: torch.device) -> PairBatch:
    """Stack real pairs, enlarge one capture of each, and mirror the batch at random.

    Args:
        rng: The generator for the augmentation.
        pairs: Pairs of at least two different fingers on one sensor.
        device: The device of the result.

    Returns:
        The augmented batch.
    """
    rois = [roi for pair in pairs for roi in pair.rois]
    layers = np.array([np.broadcast_arrays(roi.pixels, roi.column_mask) for roi in rois], np.float32)
    anchors = build_anchor_grid()
    positions = torch.stack([points for pair in pairs for points in (anchors, pair.corresponding_points)])

    # All captures get the same signs, so that impostors still share the sensor's pattern.
    scale_factors = np.tile(rng.choice([-1.0, 1.0], 2), (len(rois), 1))
    enlarged_indices = 2 * np.arange(len(pairs)) + rng.integers(2, size=len(pairs))
    scale_factors[enlarged_indices] *= 1 + MAX_SCALE_CHANGES * rng.random((len(pairs), 2)) ** 2
    factors = torch.from_numpy(scale_factors).float().to(device)
    transforms = F.pad(torch.diag_embed(1 / factors), (0, 1))
    grid = F.affine_grid(transforms, [len(rois), 1, ROI_HEIGHT, ROI_WIDTH], align_corners=False)
    scaled_layers = F.grid_sample(torch.from_numpy(layers).to(device), grid, "bilinear", "border", False)
    pixels, finger_mask = scaled_layers.split(1, 1)
    positions = positions.to(device) * factors[:, None, None]
    return PairBatch(
        channels=compute_batch_channels(pixels, finger_mask > 0.5),
        anchor_positions=positions,
        matched_mask=positions.unflatten(0, (-1, 2)).abs().amax((1, 4)) < 1,
        fingers_per_sensor=len(pairs),
    )
