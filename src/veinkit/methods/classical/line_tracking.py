"""Vein detection by repeated line tracking (Miura, Nagasaka and Miyatake, 2004)."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from veinkit.core.config import StoredConfig
from veinkit.core.jit import kernel
from veinkit.imaging.roi import ROI_HEIGHT
from veinkit.methods.classical.base import ClassicalPreprocessingConfig, VeinPatternMethod

# The probabilities that a step must follow the track's heading on that axis. Other steps are unconstrained.
LONGITUDINAL_STEP_PROBABILITY = 0.5
TRANSVERSE_STEP_PROBABILITY = 0.25
STEP_OFFSETS = np.array([(dy, dx) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dy or dx])


def _compute_margin(profile_distance: int, profile_width: int) -> int:
    """Return the width of the image's border in which a profile would leave the image."""
    return math.ceil(profile_distance + profile_width / 2)


class LineTrackingConfig(StoredConfig):
    """The parameters of `track_lines`."""

    track_count: Annotated[int, Field(alias="walks", ge=1)]
    profile_distance: Annotated[int, Field(alias="distance", ge=0, le=ROI_HEIGHT)]
    profile_width: Annotated[int, Field(alias="profile", ge=2, le=ROI_HEIGHT)]
    seed: Annotated[int, Field(ge=0)]

    @model_validator(mode="after")
    def _validate_margin(self) -> Self:
        if 2 * _compute_margin(self.profile_distance, self.profile_width) >= ROI_HEIGHT:
            raise ValueError(f"distance + profile / 2 must be at most {ROI_HEIGHT // 2 - 1}")
        return self


class RepeatedLineTracking(VeinPatternMethod[LineTrackingConfig]):
    """The `repeated-line-tracking` method."""

    preprocessing_config_class = ClassicalPreprocessingConfig[LineTrackingConfig]
    default_features = LineTrackingConfig(track_count=1000, profile_distance=1, profile_width=13, seed=0)

    def detect_veins(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return `track_lines` of `image` and `mask`, with the bundle's parameters."""
        return track_lines(image, mask, **self.features.model_dump())


def track_lines(
    image: np.ndarray,
    mask: np.ndarray,
    *,
    track_count: int,
    profile_distance: int,
    profile_width: int,
    seed: int,
) -> np.ndarray:
    """Select the pixels that many random tracks visit.

    Each step of a track moves to the neighbor whose cross-sectional profile has the deepest valley. As in the
    reference implementation, a track ends only when it has no unvisited neighbor to move to.

    Args:
        image: A grayscale image.
        mask: The boolean mask of the finger.
        track_count: The number of tracks.
        profile_distance: The distance in pixels from a neighbor to its profile.
        profile_width: The width of a profile in pixels.
        seed: The seed of the start points and headings.

    Returns:
        The boolean vein pattern.
    """
    margin = _compute_margin(profile_distance, profile_width)
    trackable_mask = np.pad(mask[margin:-margin, margin:-margin], margin)
    rng = np.random.default_rng(seed)
    start_points = rng.permutation(np.argwhere(trackable_mask))[:track_count]
    valley_depths = _compute_valley_depths(image.astype(np.float32), profile_distance, profile_width // 2)
    visit_counts = _count_visits(valley_depths, trackable_mask, start_points, rng)
    is_visited = visit_counts > 0
    return visit_counts > np.median(visit_counts[is_visited]) if is_visited.any() else is_visited


def _compute_valley_depths(image: np.ndarray, profile_distance: int, half_width: int) -> np.ndarray:
    """Return the depth of the profile in each step's direction, as (row, column, step)."""

    def shift_image(offset: np.ndarray) -> np.ndarray:
        return np.roll(image, tuple(-offset), (0, 1))  # It wraps only in the margin, which no track enters.

    depths = []
    for step in STEP_OFFSETS:
        center = step * (1 + profile_distance)
        normal = np.round(np.array([step[1], -step[0]]) * half_width / np.hypot(*step)).astype(int)
        depths.append(shift_image(center + normal) + shift_image(center - normal) - 2 * shift_image(center))
    return np.dstack(depths)


@kernel
def _count_visits(
    valley_depths: np.ndarray, trackable_mask: np.ndarray, start_points: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    visit_counts = np.zeros(trackable_mask.shape, np.int32)
    last_track = np.full(trackable_mask.shape, -1, np.int32)
    for track in range(len(start_points)):
        y, x = start_points[track]
        heading_y = -1 if rng.random() < 0.5 else 1
        heading_x = -1 if rng.random() < 0.5 else 1
        while True:
            random_value = rng.random()
            best_step = -1
            for step in range(len(STEP_OFFSETS)):
                dy = STEP_OFFSETS[step, 0]
                dx = STEP_OFFSETS[step, 1]
                if random_value < LONGITUDINAL_STEP_PROBABILITY:
                    is_allowed = dx == heading_x
                elif random_value < LONGITUDINAL_STEP_PROBABILITY + TRANSVERSE_STEP_PROBABILITY:
                    is_allowed = dy == heading_y
                else:
                    is_allowed = True
                if not (
                    is_allowed and trackable_mask[y + dy, x + dx] and last_track[y + dy, x + dx] != track
                ):
                    continue
                if best_step < 0 or valley_depths[y, x, step] > valley_depths[y, x, best_step]:
                    best_step = step
            if best_step < 0:
                break
            visit_counts[y, x] += 1
            last_track[y, x] = track
            y += STEP_OFFSETS[best_step, 0]
            x += STEP_OFFSETS[best_step, 1]
    return visit_counts
