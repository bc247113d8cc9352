"""Binarization of the descriptor network's features, which suppresses what all fingers have in common."""

from typing import Annotated

import cv2
import numpy as np
from pydantic import Field

from veinkit.core.config import StoredConfig


class BinarizationConfig(StoredConfig):
    """The local threshold of binarization. Tuned on the odd subjects of SDUMLA-HMT and FV-USM.

    Binarization is not part of training, which would learn to undo it: low-frequency patterns distinguish
    synthetic fingers better than real ones.

    Attributes:
        local_mean_sigma: The standard deviation of the local mean's Gaussian kernel, in code cells.
        local_mean_weight: The fraction of the local mean that is subtracted from each feature. Higher values
            suit sharp images, and lower values noisy ones.
    """

    local_mean_sigma: Annotated[float, Field(alias="surround", ge=0.1, le=40)] = 2.0
    local_mean_weight: Annotated[float, Field(alias="surround_share", ge=0, le=1)] = 0.4


def binarize_features(features: np.ndarray, config: BinarizationConfig) -> np.ndarray:
    """Return whether each of the (channels, rows, columns) `features` exceeds the threshold of `config`."""
    channels_last = np.ascontiguousarray(features.transpose(1, 2, 0))
    local_mean = cv2.GaussianBlur(channels_last, (0, 0), config.local_mean_sigma)
    return (channels_last > config.local_mean_weight * local_mean).transpose(2, 0, 1)
