"""ResNet-18 (He et al., 2016), with the layer names of its pretrained ImageNet weights."""

import os

import safetensors.torch
from torch import Tensor, nn
from torch.nn import functional as F

from veinkit.core.errors import VeinkitError

IMAGENET_MODEL_ID = "timm/resnet18.a1_in1k"
# Averaged over the three color channels.
IMAGENET_MEAN = 0.449
IMAGENET_STANDARD_DEVIATION = 0.226


class ResidualBlock(nn.Module):
    """The basic block of ResNet. It halves the resolution if `out_channels` is twice `in_channels`."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        # Initialized even if it is unused. Skipping it would change the initial weights of every seed.
        projection = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 1, stride, bias=False), nn.BatchNorm2d(out_channels)
        )
        self.downsample = projection if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        """Return the rectified sum of the shortcut and the residual of `features`."""
        shortcut = self.downsample(features)
        residual = self.bn2(self.conv2(F.relu(self.bn1(self.conv1(features)))))
        return F.relu(shortcut + residual)


class ResNet18(nn.Module):
    """ResNet-18 for grayscale images."""

    shape = (64, 144)

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(ResidualBlock(64, 64), ResidualBlock(64, 64))
        self.layer2 = nn.Sequential(ResidualBlock(64, 128), ResidualBlock(128, 128))
        self.layer3 = nn.Sequential(ResidualBlock(128, 256), ResidualBlock(256, 256))
        self.layer4 = nn.Sequential(ResidualBlock(256, 512), ResidualBlock(512, 512))
        self.neck = nn.BatchNorm1d(512)

    def forward(self, images: Tensor) -> Tensor:
        """Return the unit-length embeddings (N, 512) of `images` (N, 1, H, W)."""
        features = self.bn1(self.conv1((images - IMAGENET_MEAN) / IMAGENET_STANDARD_DEVIATION))
        features = F.relu(F.max_pool2d(features, 3, stride=2, padding=1))
        features = self.layer4(self.layer3(self.layer2(self.layer1(features))))
        return F.normalize(self.neck(features.mean((2, 3))))

    def load_imagenet_weights(self, path: str | None) -> None:
        """Load pretrained weights, and sum the first convolution over their color channels.

        Args:
            path: A safetensors file, or None to download the weights from the Hugging Face Hub.

        Raises:
            VeinkitError: The weights cannot be read, or are not those of a ResNet-18.
        """
        try:
            weights = safetensors.torch.load_file(path or _download_imagenet_weights())
            weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)
            state = {
                key: initial_value if key.startswith("neck.") else weights[key]
                for key, initial_value in self.state_dict().items()
            }
            self.load_state_dict(state)
        except Exception as error:  # The errors of the Hub's client have no common base class.
            raise VeinkitError(
                f"{path or IMAGENET_MODEL_ID}: cannot read ResNet-18 weights ({error}). "
                "Set --weights to a safetensors file, or to random."
            ) from error


def _download_imagenet_weights() -> str:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    return hf_hub_download(IMAGENET_MODEL_ID, "model.safetensors")
