"""Random values for a batch of ROIs, which its captures share by sensor or by finger."""

import math
from functools import cache
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from veinkit.imaging.roi import ROI_HEIGHT, ROI_WIDTH

Scope = Literal["sensor", "finger", "capture"]
"""A value is sampled once for each sensor, finger or capture."""


class BatchSampler:
    """Samples one value for each capture of a batch. Results broadcast to (N, C, ROI_HEIGHT, ROI_WIDTH).

    Captures 2i and 2i + 1 show finger i, and consecutive fingers share a sensor.

    Args:
        seed: Determines all values.
        finger_count: The number of fingers, a multiple of `fingers_per_sensor`.
        fingers_per_sensor: The number of consecutive fingers on one sensor.
        device: The device of the results.
    """

    def __init__(
        self, seed: int, *, finger_count: int, fingers_per_sensor: int, device: torch.device
    ) -> None:
        self.device = device
        self.counts: dict[Scope, int] = {
            "sensor": finger_count // fingers_per_sensor,
            "finger": finger_count,
            "capture": 2 * finger_count,
        }
        self._generator = torch.Generator(device).manual_seed(seed)

    def repeat_for_captures(self, values: Tensor) -> Tensor:
        """Repeat `values`, which has one row for each sensor or finger, to one row for each capture."""
        return values.repeat_interleave(self.counts["capture"] // len(values), 0)

    def sample_indices(self, scope: Scope, index_count: int) -> Tensor:
        """Return one index below `index_count` for each member of `scope`, not repeated for captures."""
        return torch.randint(
            index_count, (self.counts[scope],), generator=self._generator, device=self.device
        )

    def sample_uniform(
        self, scope: Scope, low: float = 0.0, high: float = 1.0, channel_count: int = 1
    ) -> Tensor:
        """Return uniform values between `low` and `high`, of shape (N, `channel_count`, 1, 1)."""
        shape = (self.counts[scope], channel_count, 1, 1)
        values = torch.rand(shape, generator=self._generator, device=self.device)
        return self.repeat_for_captures(low + (high - low) * values)

    def sample_log_uniform(self, scope: Scope, low: float, high: float) -> Tensor:
        """Return values between `low` and `high` whose logarithm is uniform, of shape (N, 1, 1, 1)."""
        return self.sample_uniform(scope, math.log(low), math.log(high)).exp()

    def sample_flag(self, scope: Scope, probability: float) -> Tensor:
        """Return 1.0 with the given `probability` and 0.0 otherwise, of shape (N, 1, 1, 1)."""
        return (self.sample_uniform(scope) < probability).float()

    def sample_sign(self, scope: Scope) -> Tensor:
        """Return -1.0 or 1.0 with equal probability, of shape (N, 1, 1, 1)."""
        return 2 * self.sample_flag(scope, 0.5) - 1

    def sample_normal(self, scope: Scope, sigma: float | Tensor = 1.0, channel_count: int = 1) -> Tensor:
        """Return Gaussian values with the standard deviation `sigma`, of shape (N, `channel_count`, 1, 1)."""
        return sigma * self.sample_white_noise(scope, 1, 1, channel_count)

    def sample_white_noise(
        self, scope: Scope, row_count: int, column_count: int, channel_count: int = 1
    ) -> Tensor:
        """Return standard Gaussian values of shape (N, `channel_count`, `row_count`, `column_count`)."""
        shape = (self.counts[scope], channel_count, row_count, column_count)
        return self.repeat_for_captures(torch.randn(shape, generator=self._generator, device=self.device))

    def sample_smooth_noise(
        self, scope: Scope, row_count: int, column_count: int, channel_count: int = 1
    ) -> Tensor:
        """Return the result of `sample_white_noise`, interpolated to the size of an ROI."""
        grid = self.sample_white_noise(scope, row_count, column_count, channel_count)
        row_weights = _get_bicubic_weights(row_count, ROI_HEIGHT, self.device)
        return row_weights.T @ grid @ _get_bicubic_weights(column_count, ROI_WIDTH, self.device)


@cache
def _get_bicubic_weights(input_size: int, output_size: int, device: torch.device) -> Tensor:
    """Return the (`input_size`, `output_size`) matrix of bicubic resizing, which is faster to multiply by."""
    identity = torch.eye(input_size, device=device)[:, None, None]
    return F.interpolate(identity, (1, output_size), mode="bicubic")[:, 0, 0]
