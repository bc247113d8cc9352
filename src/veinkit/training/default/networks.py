"""The default method's networks: segmentation, vein classification and description.

The attribute names of these modules are the keys of the safetensors files in stored bundles.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

BORDER_CELL_COUNT = 3  # Masked at each end of the code, where the receptive field includes padding.
DESCRIPTOR_FINE_CHANNEL_COUNT = 32
DESCRIPTOR_COARSE_CHANNEL_COUNT = 64
DESCRIPTOR_COARSE_BLOCK_COUNT = 4


class SegmentationNetwork(nn.Module):
    """An encoder-decoder that segments the finger and classifies its orientation."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_build_block(3, 16, kernel_size=4, stride=2), _build_block(16, 16))
        self.middle = nn.Sequential(_build_block(16, 32, kernel_size=4, stride=2), _build_block(32, 32))
        self.coarse = nn.Sequential(
            _build_block(32, 48, kernel_size=4, stride=2),
            *(_build_block(48, 48, dilation=dilation) for dilation in (1, 2, 4)),
        )
        self.context = nn.Sequential(_build_block(4 * 48, 48, kernel_size=1), _build_block(48, 32))
        self.up_middle = _build_block(32, 16)
        self.up_fine = _build_block(16, 16)
        self.cover = nn.Sequential(nn.Conv2d(16, 4, 1), nn.PixelShuffle(2))  # The mask head.
        self.upright = nn.Linear(48, 1)  # The orientation head.

    def forward(self, scene: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mask logits (N, 1, 96, 96) and the vertical logit (N, 1) of `scene` (N, 3, 96, 96)."""
        fine = self.fine(scene)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        means = [coarse.mean(axes, keepdim=True).expand_as(coarse) for axes in (2, 3, (2, 3))]
        features = self.context(torch.cat([coarse, *means], 1))
        features = self.up_middle(middle + F.interpolate(features, scale_factor=2.0, mode="bilinear"))
        features = self.up_fine(fine + F.interpolate(features, scale_factor=2.0, mode="bilinear"))
        return self.cover(features), self.upright(coarse.mean((2, 3)))


class VeinClassifier(nn.Module):
    """A binary classifier of whether an ROI shows veins."""

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _build_block(2, 16, kernel_size=6, stride=2),
            _build_block(16, 32, kernel_size=4, stride=2),
            _build_block(32, 32),
            _build_block(32, 48, kernel_size=4, stride=2),
            _build_block(48, 48),
        )
        self.head = nn.Sequential(nn.Linear(48, 32), nn.ReLU(), nn.Linear(32, 1))

    def forward(self, veins: Tensor) -> Tensor:
        """Return the vein logit (N, 1) of the vein channels `veins` (N, 2, 64, 160)."""
        return self.head(self.body(veins).mean((2, 3)))


class Descriptor(nn.Module):
    """A dense descriptor with eight features for each cell of the code.

    Most layers work at half the code's resolution, where a wide layer costs little.

    The weights are tied so that a 180-degree rotation of the input reverses the output's rows, columns
    and channels. One code therefore serves both directions in which the finger can point.
    """

    def __init__(self) -> None:
        super().__init__()
        fine_count = DESCRIPTOR_FINE_CHANNEL_COUNT
        coarse_count = DESCRIPTOR_COARSE_CHANNEL_COUNT
        self.stem = _build_block(2, fine_count, kernel_size=8, stride=2)
        self.fine = _build_block(fine_count, fine_count)
        self.down = _build_block(fine_count, coarse_count, kernel_size=4, stride=2)
        self.body = nn.ModuleList(
            _build_block(coarse_count, coarse_count) for _ in range(DESCRIPTOR_COARSE_BLOCK_COUNT)
        )
        self.up = _build_block(coarse_count, fine_count, kernel_size=1)
        self.merge = _build_block(fine_count, fine_count)
        self.head = nn.Conv2d(fine_count, 8, 1, bias=False)
        self.balance = nn.BatchNorm2d(8, affine=False)
        for layer in list(self.modules()):
            if isinstance(layer, nn.Conv2d):
                axes = (0, 2, 3) if layer is self.stem[0] else (0, 1, 2, 3)
                parametrize.register_parametrization(layer, "weight", _FlipSymmetry(*axes))
            elif isinstance(layer, nn.BatchNorm2d) and layer.affine:
                for name in ("weight", "bias"):
                    parametrize.register_parametrization(layer, name, _FlipSymmetry(0))

    def forward(self, masked_veins: Tensor) -> tuple[Tensor, Tensor]:
        """Describe a batch of ROIs.

        Args:
            masked_veins: The two vein channels and their mask, of shape (N, 3, 64, 160).

        Returns:
            The features (N, 8, 32, 80), and the mask of the valid cells (N, 1, 32, 80).
        """
        fine = self.stem(masked_veins[:, :2])
        fine = fine + self.fine(fine)
        coarse = self.down(fine)
        for block in self.body:
            coarse = coarse + block(coarse)
        # On CUDA, autocast interpolates in float32.
        features = fine + F.interpolate(self.up(coarse), scale_factor=2.0).to(fine.dtype)
        features = features + self.merge(features)
        mask = -F.max_pool2d(-masked_veins[:, 2:], 2)
        mask = F.pad(mask[..., BORDER_CELL_COUNT:-BORDER_CELL_COUNT], (BORDER_CELL_COUNT, BORDER_CELL_COUNT))
        features = self.head(features).float() * mask
        # Row and column means encode edges and joints, which all fingers on a sensor share. Invalid cells
        # are excluded, or training would fill them so that the means encode a cell's position.
        for axis in (3, 2):
            means = features.sum(axis, keepdim=True) / mask.sum(axis, keepdim=True).clamp(min=1)
            features = (features - means) * mask
        return self.balance(features) * mask, mask

    def remove_parametrizations(self) -> None:
        """Prepare for export: symmetrize the running statistics, and make the tied weights plain tensors."""
        for layer in list(self.modules()):
            if isinstance(layer, nn.BatchNorm2d):
                for statistic in (layer.get_buffer("running_mean"), layer.get_buffer("running_var")):
                    statistic.copy_(_FlipSymmetry(0)(statistic))
            if parametrize.is_parametrized(layer):
                for name in list(layer.get_submodule("parametrizations")._modules):
                    parametrize.remove_parametrizations(layer, name)


class _FlipSymmetry(nn.Module):
    """A parametrization that makes a tensor invariant under the simultaneous reversal of `axes`."""

    def __init__(self, *axes: int) -> None:
        super().__init__()
        self.axes = axes

    def forward(self, tensor: Tensor) -> Tensor:
        return (tensor + tensor.flip(self.axes)) / 2


def _build_block(
    in_channels: int, out_channels: int, *, kernel_size: int = 3, stride: int = 1, dilation: int = 1
) -> nn.Sequential:
    padding = dilation * ((kernel_size - 1) // 2)
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(out_channels), nn.ReLU())
