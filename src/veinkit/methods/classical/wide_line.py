"""Vein detection by the wide line detector (Huang, Dai, Li, Tang and Li, 2010)."""

from typing import Annotated

import numpy as np
from pydantic import Field

from veinkit.core.config import StoredConfig
from veinkit.core.jit import kernel
from veinkit.imaging.roi import ROI_HEIGHT
from veinkit.methods.classical.base import ClassicalPreprocessingConfig, VeinPatternMethod


class WideLineConfig(StoredConfig):
    """The parameters of `detect_wide_lines`."""

    radius: Annotated[int, Field(ge=1, lt=ROI_HEIGHT // 2)]
    threshold: Annotated[float, Field(ge=-255, le=255)]
    max_similar_count: Annotated[int, Field(alias="most_alike", ge=0, le=ROI_HEIGHT**2)]


class WideLine(VeinPatternMethod[WideLineConfig]):
    """The `wide-line` method."""

    preprocessing_config_class = ClassicalPreprocessingConfig[WideLineConfig]
    default_features = WideLineConfig(radius=7, threshold=0.0, max_similar_count=70)

    def detect_veins(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return `detect_wide_lines` of `image` and `mask`, with the bundle's parameters."""
        return detect_wide_lines(image, mask, **self.features.model_dump())


def detect_wide_lines(
    image: np.ndarray, mask: np.ndarray, *, radius: int, threshold: float, max_similar_count: int
) -> np.ndarray:
    """Select the pixels that are darker than a large part of their circular neighborhood.

    Args:
        image: A grayscale image.
        mask: The boolean mask of the finger.
        radius: The neighborhood's radius in pixels.
        threshold: A neighbor is similar unless its intensity exceeds the center's by more than this.
        max_similar_count: The maximum number of similar neighbors of a vein pixel.

    Returns:
        The boolean vein pattern.
    """
    similar_counts = _count_similar_neighbors(
        np.ascontiguousarray(image, np.float32), radius, np.float32(threshold)
    )
    return np.pad(similar_counts <= max_similar_count, radius) & mask


@kernel
def _count_similar_neighbors(image: np.ndarray, radius: int, threshold: np.float32) -> np.ndarray:
    """Return the counts of the pixels whose whole neighborhood is inside `image`."""
    counts = np.zeros((image.shape[0] - 2 * radius, image.shape[1] - 2 * radius), np.int32)
    for row in range(len(counts)):
        centers = image[row + radius, radius:]
        for dy in range(-radius, radius + 1):
            for dx in range(-radius, radius + 1):
                if dx * dx + dy * dy <= radius * radius:
                    neighbors = image[row + radius + dy, radius + dx :]
                    for column in range(counts.shape[1]):
                        counts[row, column] += neighbors[column] - centers[column] <= threshold
    return counts
