"""ROI extraction. The finger is unwrapped as a cylinder, so that a roll becomes a transverse shift."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from veinkit.core.config import StoredConfig
from veinkit.imaging.inpainting import inpaint_artifacts
from veinkit.imaging.segmentation import Contour, compute_median

ROI_HEIGHT = 64
ROI_WIDTH = 160
OVERSAMPLING_FACTOR = 2
MIN_PRECROPPED_AREA = 0.85  # A frame of which the finger fills this fraction is a pre-cropped ROI.
FULL_FRAME_CONTOUR = Contour(False, np.array([0.0, 1.0]), np.zeros(2), np.ones(2))


class UnwrappingConfig(StoredConfig):
    """The part of the finger that the ROI covers. Tuned on the odd subjects of SDUMLA-HMT and FV-USM.

    Attributes:
        half_arc: Radians of the cylinder on each side of its center line.
        width_fraction: The fraction of the finger's width that is sampled.
        max_aspect_ratio: The maximum length in finger widths. A longer frame is trimmed around the finger.
        end_margin: The fraction of the ROI's length that is masked at each end of the finger.
    """

    half_arc: Annotated[float, Field(alias="arc", gt=0, le=math.pi / 2)] = 1.0
    width_fraction: Annotated[float, Field(alias="kept_width", gt=0, le=1.5)] = 0.94
    max_aspect_ratio: Annotated[float, Field(alias="longest", ge=1)] = 4.5
    end_margin: Annotated[float, Field(ge=0, lt=0.5)] = 0.02


@dataclass(frozen=True, eq=False)
class UnwrappedRoi:
    """The unwrapped finger, with its axis horizontal.

    Attributes:
        pixels: The (height, width) intensities from 0 to 255.
        column_mask: For each column, whether it is between the finger's ends.
        in_frame_mask: For each pixel, whether it is inside the frame; True if all are. The others are black.
        contour: The edges in the frame between which the ROI was sampled, from its first to its last column.
    """

    pixels: np.ndarray
    column_mask: np.ndarray
    in_frame_mask: np.ndarray | bool = True
    contour: Contour = FULL_FRAME_CONTOUR


def unwrap_finger(
    frame: np.ndarray,
    contour: Contour,
    config: UnwrappingConfig,
    shape: tuple[int, int] = (ROI_HEIGHT, ROI_WIDTH),
    *,
    artifact_threshold: float | None = None,
) -> UnwrappedRoi:
    """Resample a frame between the finger's edges.

    Args:
        frame: A float32 grayscale frame.
        contour: The finger's contour in `frame`.
        config: The part of the finger to sample.
        shape: The ROI's height and width.
        artifact_threshold: The threshold of `inpaint_artifacts`. None disables inpainting.

    Returns:
        The unwrapped ROI.
    """
    frame = contour.rotate_to_horizontal(frame)
    frame_height, frame_width = frame.shape[:2]
    finger_start = contour.positions[0]
    finger_end = contour.positions[-1]
    finger_width = compute_median(contour.bottom - contour.top)
    # The longitudinal scale comes from the frame, because the contour's length varies between captures.
    length = min(1.0, config.max_aspect_ratio * finger_width * frame_height / frame_width)
    start = min(max((finger_start + finger_end - length) / 2, 0), 1 - length)
    row_count = OVERSAMPLING_FACTOR * shape[0]
    column_count = OVERSAMPLING_FACTOR * shape[1]
    positions = start + length * _get_pixel_centers(column_count) / column_count
    top = np.interp(positions, contour.positions, contour.top)
    bottom = np.interp(positions, contour.positions, contour.bottom)

    # Downscaling a large frame by area first keeps its noise from aliasing.
    width = min(frame_width, round(column_count / length))
    height = min(frame_height, round(row_count / finger_width))
    if (width, height) != (frame_width, frame_height):
        frame = cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)
    column_x, top_y, span_y = np.array(
        [positions * width - 0.5, top * height - 0.5, (bottom - top) * height], np.float32
    )
    map_x = column_x[None].repeat(row_count, 0)
    map_y = top_y + get_transverse_positions(config.half_arc, config.width_fraction, row_count) * span_y
    oversampled = cv2.remap(frame, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    if artifact_threshold is not None:
        oversampled = inpaint_artifacts(oversampled, artifact_threshold)

    column_positions = start + length * _get_pixel_centers(shape[1]) / shape[1]
    margin = config.end_margin * length
    column_mask = (column_positions > finger_start + margin) & (column_positions < finger_end - margin)
    pixels = cv2.resize(oversampled, shape[::-1], interpolation=cv2.INTER_AREA)
    sampled_contour = Contour(contour.is_vertical, positions, top, bottom)
    if top.min() >= 0 and bottom.max() <= 1:
        return UnwrappedRoi(pixels, column_mask, contour=sampled_contour)
    source_y = cv2.resize(map_y, shape[::-1], interpolation=cv2.INTER_AREA)
    in_frame_mask = np.abs(source_y + 0.5 - height / 2) <= height / 2
    return UnwrappedRoi(pixels * in_frame_mask, column_mask, in_frame_mask, sampled_contour)


def extract_roi(
    frame: np.ndarray, contour: Contour, config: UnwrappingConfig, shape: tuple[int, int]
) -> np.ndarray:
    """Extract the ROI of a trained method. A pre-cropped ROI is only resized, and a frame is unwrapped.

    Args:
        frame: A float32 grayscale frame.
        contour: The finger's contour in `frame`.
        config: The part of the finger to sample when unwrapping.
        shape: The ROI's height and width.

    Returns:
        The uint8 intensities, with the finger's axis horizontal.
    """
    if contour.area >= MIN_PRECROPPED_AREA:
        horizontal_frame = contour.rotate_to_horizontal(frame)
        is_downscaled = shape[0] <= horizontal_frame.shape[0] or shape[1] <= horizontal_frame.shape[1]
        interpolation = cv2.INTER_AREA if is_downscaled else cv2.INTER_LINEAR
        pixels = cv2.resize(horizontal_frame, shape[::-1], interpolation=interpolation)
    else:
        pixels = unwrap_finger(frame, contour, config, shape).pixels
    return pixels.round().astype(np.uint8)


@cache
def _get_pixel_centers(pixel_count: int) -> np.ndarray:
    return np.arange(pixel_count) + 0.5


@cache
def get_transverse_positions(half_arc: float, width_fraction: float, row_count: int) -> np.ndarray:
    """Return each row's position from the top edge (0) to the bottom edge (1), as (row_count, 1)."""
    angles = np.linspace(-half_arc, half_arc, row_count)[:, None]
    return (0.5 + 0.5 * width_fraction * np.sin(angles) / np.sin(half_arc)).astype(np.float32)
