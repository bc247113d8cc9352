"""One stream of the network in "Fingervein Verification using Convolutional Multi-Head Attention Network"."""

from torch import Tensor, nn
from torch.nn import functional as F

from veinkit.core.errors import VeinkitError

CHANNEL_COUNT = 32
HEAD_COUNT = 4
KEY_CHANNEL_COUNT = 64
KERNEL_SIZES = (7, 5, 3, 3, 3)  # For each convolution module.
PUBLISHED_MODULE_COUNT = 3  # These leave a 3 x 3 feature map, so further modules have a stride of 1.


class GrayscaleConvolution(nn.Conv2d):
    """A convolution of three identical channels, computed from one at a third of the cost."""

    def forward(self, images: Tensor) -> Tensor:
        """Convolve single-channel `images`, with the output and the gradients of three copies of them."""
        return self._conv_forward(images, self.weight.sum(1, keepdim=True), self.bias)


class SelfAttention(nn.Module):
    """Multi-head self-attention."""

    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Linear(CHANNEL_COUNT, 3 * KEY_CHANNEL_COUNT)
        self.join = nn.Linear(KEY_CHANNEL_COUNT, CHANNEL_COUNT)

    def forward(self, tokens: Tensor) -> Tensor:
        """Return the attention output for `tokens` (N, tokens, channels), in the same shape."""
        queries, keys, values = self.project(tokens).unflatten(2, (3, HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        return self.join(F.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2))


class VeinAtnNet(nn.Module):
    """Convolution modules followed by self-attention.

    Args:
        modules: The number of convolution modules, from 1 to 5.
        attention: "pooled", as published, pools before the attention. There is then only one token, and
            queries and keys have no effect. With "positions", each position of the last feature map is
            a token, and the pooling comes last.

    Raises:
        VeinkitError: `modules` or `attention` is invalid.
    """

    shape = (224, 224)

    def __init__(self, modules: int = PUBLISHED_MODULE_COUNT, attention: str = "pooled") -> None:
        super().__init__()
        if not 1 <= modules <= len(KERNEL_SIZES):
            raise VeinkitError(f"modules must be between 1 and {len(KERNEL_SIZES)}, got {modules}.")
        if attention not in ("pooled", "positions"):
            raise VeinkitError(f"attention must be 'pooled' or 'positions', got {attention!r}.")
        self.convolutions = nn.Sequential(*(_build_convolution_module(index) for index in range(modules)))
        self.attention = SelfAttention()
        self.norm = nn.LayerNorm(CHANNEL_COUNT)
        self._is_pooled = attention == "pooled"

    def forward(self, images: Tensor) -> Tensor:
        """Return the embeddings (N, 32) of `images` (N, 1, H, W)."""
        tokens = self.convolutions(images - 0.5).flatten(2).transpose(1, 2)
        if self._is_pooled:
            tokens = tokens.mean(1, keepdim=True)
        return self.norm(self.attention(tokens).mean(1))


def _build_convolution_module(index: int) -> nn.Sequential:
    """The paper applies ReLU before the pooling. The two commute, and this order is faster."""
    kernel_size = KERNEL_SIZES[index]
    stride = 2 if index < PUBLISHED_MODULE_COUNT else 1
    convolution_class = GrayscaleConvolution if index == 0 else nn.Conv2d
    in_channels = 3 if index == 0 else CHANNEL_COUNT
    return nn.Sequential(
        convolution_class(in_channels, CHANNEL_COUNT, kernel_size, stride, padding=kernel_size // 2),
        nn.GroupNorm(1, CHANNEL_COUNT),
        nn.MaxPool2d(3, stride, padding=2 - stride),
        nn.ReLU(),
    )
