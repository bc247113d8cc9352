"""The two deep baselines of the VeinAtnNet paper, which gives only their structure and parameter count."""

from torch import Tensor, nn
from torch.nn import functional as F

from veinkit.training.published.cnn_cbam import Cbam, build_convolution_block


class DeepFusion(nn.Sequential):
    """After Ismail et al.: three convolutions and two dense layers, 467 K parameters at 300 classes."""

    shape = (64, 160)

    def __init__(self) -> None:
        super().__init__(
            build_convolution_block(1, 16, kernel_size=3, pool_size=2),
            build_convolution_block(16, 32, kernel_size=3, pool_size=2),
            build_convolution_block(32, 64, kernel_size=3, pool_size=4),
            nn.Flatten(),
            nn.Linear(64 * 4 * 10, 155),
            nn.ReLU(),
        )


class MultiAttention(nn.Module):
    """After Ma et al.: three convolutions with CBAM, bilinear pooling, 17.8 M parameters at 300 classes."""

    shape = (64, 160)

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        for in_channels, out_channels in ((1, 32), (32, 64), (64, 128)):
            block = build_convolution_block(in_channels, out_channels, kernel_size=3, pool_size=2)
            self.convolutions.append(nn.Sequential(block, Cbam(out_channels)))
        self.dense = nn.Linear(128 * 128, 1060)

    def forward(self, images: Tensor) -> Tensor:
        """Return the embeddings (N, 1060) of `images` (N, 1, H, W)."""
        features = self.convolutions(images).flatten(2)
        bilinear_features = (features @ features.transpose(1, 2)).flatten(1) / features.shape[2]
        # Square-root normalization, scaled to a mean square of 1 to suit the step size of Adam.
        return F.relu(self.dense(128 * F.normalize((bilinear_features + 1e-6).sqrt())))
