"""Block histograms of uniform local binary patterns (Ojala, Pietikäinen and Mäenpää, 2002)."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from veinkit.core.bundle import Bundle
from veinkit.core.config import StoredConfig
from veinkit.imaging.enhance import compute_exposure_mask
from veinkit.imaging.roi import ROI_HEIGHT, ROI_WIDTH, UnwrappedRoi
from veinkit.methods.classical.base import (
    MAX_SIGMA_PIXELS,
    MIN_SIGMA_PIXELS,
    ClassicalMethod,
    ClassicalPreprocessingConfig,
)
from veinkit.methods.settings import EmptyConfig

NEIGHBOR_OFFSETS = ((0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1))  # (row, column)
BIN_COUNT = 59  # The 58 patterns with at most two circular bit transitions, and bin 0 for all others.

_PATTERNS = np.arange(256, dtype=np.uint8)
_IS_UNIFORM = np.bitwise_count(_PATTERNS ^ (_PATTERNS << 1 | _PATTERNS >> 7)) <= 2
BIN_BY_PATTERN = np.where(_IS_UNIFORM, np.cumsum(_IS_UNIFORM), 0)


class LbpConfig(StoredConfig):
    """The parameters of `compute_histograms`."""

    sigma: Annotated[float, Field(ge=MIN_SIGMA_PIXELS, le=MAX_SIGMA_PIXELS)]
    radius: Annotated[int, Field(ge=1, lt=ROI_HEIGHT // 2)]
    block_size: Annotated[int, Field(alias="block", ge=1, le=ROI_HEIGHT)]


class LocalBinaryPatterns(ClassicalMethod[LbpConfig, EmptyConfig]):
    """The `lbp` method. The dot product of two codes is the Bhattacharyya coefficient of their histograms."""

    preprocessing_config_class = ClassicalPreprocessingConfig[LbpConfig]
    matching_config_class = EmptyConfig
    default_features = LbpConfig(sigma=1.0, radius=3, block_size=16)

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        block_size = self.features.block_size
        self.code_bytes = (ROI_HEIGHT // block_size) * (ROI_WIDTH // block_size) * BIN_COUNT

    def describe(self, finger: UnwrappedRoi) -> bytes:
        """Return the square roots of the normalized histograms of the unwrapped ROI `finger`, as uint8."""
        counts = compute_histograms(
            finger.pixels, compute_exposure_mask(finger), **self.features.model_dump()
        )
        frequencies = counts / np.maximum(counts.sum(1, keepdims=True), 1)
        return np.round(255 * np.sqrt(frequencies)).astype(np.uint8).tobytes()

    def compare(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Return the cosine similarities of the codes `probes` (rows) and `references` (columns)."""
        probes = probes.astype(np.float32)
        references = references.astype(np.float32)
        norm_products = np.outer(np.linalg.norm(probes, axis=1), np.linalg.norm(references, axis=1))
        return probes @ references.T / np.maximum(norm_products, 1)

    def draw_code(self, code: bytes) -> np.ndarray:
        """Return `code` as an image with a row for each bin and a column for each block."""
        return np.frombuffer(code, np.uint8).reshape(-1, BIN_COUNT).T.copy()


def compute_histograms(
    image: np.ndarray, mask: np.ndarray, *, sigma: float, radius: int, block_size: int
) -> np.ndarray:
    """Count the local binary patterns in each block.

    Args:
        image: A grayscale image.
        mask: The boolean mask of the pixels to count.
        sigma: The standard deviation of the initial Gaussian smoothing in pixels.
        radius: The distance of the neighbors in pixels.
        block_size: The side of a block in pixels.

    Returns:
        The (block count, `BIN_COUNT`) counts, with the blocks in row-major order.
    """
    image = cv2.GaussianBlur(image, (0, 0), sigma)
    height, width = image.shape
    padded = np.pad(image, radius, "edge")
    patterns = np.zeros(image.shape, int)
    for bit_index, (dy, dx) in enumerate(NEIGHBOR_OFFSETS):
        neighbors = padded[radius * (1 + dy) :, radius * (1 + dx) :][:height, :width]
        patterns |= (neighbors >= image) << bit_index
    row_count = height // block_size
    column_count = width // block_size
    y, x = np.indices(image.shape)
    block_indices = y * row_count // height * column_count + x * column_count // width
    bin_indices = block_indices * BIN_COUNT + BIN_BY_PATTERN[patterns]
    counts = np.bincount(bin_indices[mask], minlength=row_count * column_count * BIN_COUNT)
    return counts.reshape(-1, BIN_COUNT)
