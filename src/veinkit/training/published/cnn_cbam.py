"""The CNN with a convolutional block attention module (CBAM), and the same CNN without it."""

import torch
from torch import Tensor, nn

REDUCTION_RATIO = 16  # The paper does not specify it. This is the value of the authors of CBAM.


class Cbam(nn.Module):
    """Channel attention followed by spatial attention (Woo et al., 2018), for `channel_count` channels."""

    def __init__(self, channel_count: int) -> None:
        super().__init__()
        reduced_count = channel_count // REDUCTION_RATIO
        self.shared = nn.Sequential(
            nn.Linear(channel_count, reduced_count, bias=False),
            nn.ReLU(),
            nn.Linear(reduced_count, channel_count, bias=False),
        )
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward_with_attention(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Refine a feature map.

        Args:
            features: The feature map, of shape (N, C, H, W).

        Returns:
            The refined map, the channel attention (N, C, 1, 1) and the spatial attention (N, 1, H, W).
        """
        channel_logits = self.shared(features.mean((2, 3))) + self.shared(features.amax((2, 3)))
        channel_attention = torch.sigmoid(channel_logits)[..., None, None]
        features = features * channel_attention
        pooled_channels = torch.cat([features.mean(1, keepdim=True), features.amax(1, keepdim=True)], 1)
        spatial_attention = torch.sigmoid(self.spatial(pooled_channels))
        return features * spatial_attention, channel_attention, spatial_attention

    def forward(self, features: Tensor) -> Tensor:
        """Return the refined `features` (N, C, H, W)."""
        return self.forward_with_attention(features)[0]


def build_convolution_block(
    in_channels: int, out_channels: int, *, kernel_size: int, pool_size: int
) -> nn.Sequential:
    """Build a convolution with batch normalization, max pooling and ReLU.

    The papers apply ReLU before the pooling. The two commute, and this order is faster.

    Args:
        in_channels: The number of input channels.
        out_channels: The number of output channels.
        kernel_size: The side of the convolution's kernel.
        pool_size: The side and the stride of the pooling window.

    Returns:
        The block.
    """
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2),
        nn.BatchNorm2d(out_channels),
        nn.MaxPool2d(pool_size),
        nn.ReLU(),
    )


class Cnn(nn.Module):
    """The paper's basic network of two convolution blocks."""

    shape = (81, 333)

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            build_convolution_block(1, 16, kernel_size=5, pool_size=3),
            build_convolution_block(16, 32, kernel_size=5, pool_size=3),
        )

    def forward(self, images: Tensor) -> Tensor:
        """Return the embeddings (N, features) of `images` (N, 1, H, W)."""
        return self.convolutions(images).flatten(1)


class CnnCbam(Cnn):
    """The basic network, followed by CBAM."""

    def __init__(self) -> None:
        super().__init__()
        self.cbam = Cbam(32)

    def forward_with_attention(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the embeddings of `images`, the channel attention and the spatial attention."""
        refined, channel_attention, spatial_attention = self.cbam.forward_with_attention(
            self.convolutions(images)
        )
        return refined.flatten(1), channel_attention, spatial_attention

    def forward(self, images: Tensor) -> Tensor:
        """Return the embeddings (N, features) of `images` (N, 1, H, W)."""
        return self.forward_with_attention(images)[0]
