"""Classification heads: a network's last layer, and the loss that trains it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class Softmax(nn.Module):
    """A body followed by a dense layer, trained with cross-entropy.

    The head of a user's `Recipe` is a subclass that overrides `smoothing`, `mirrored`, `loss` or
    `last_layer`. Renaming one of them would silently disable that override.

    Args:
        body: The network whose embedding becomes the template.
        embedding_size: The length of that embedding.
        class_count: The number of training fingers.

    Attributes:
        smoothing: The label smoothing.
        mirrored: Whether the mirror image of each finger is an additional class, numbered after the fingers.
    """

    smoothing = 0.0
    mirrored = False

    def __init__(self, body: nn.Module, embedding_size: int, class_count: int) -> None:
        super().__init__()
        self.body = body
        self.dense = nn.Linear(embedding_size, class_count)
        self.class_count = class_count

    def forward(self, images: Tensor) -> Tensor:
        """Return the class logits of `images` (N, 1, H, W)."""
        return self.dense(self.body(images))

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """Return the mean loss of `images` (N, 1, H, W) with their class `labels` (N,)."""
        return F.cross_entropy(self(images), labels, label_smoothing=self.smoothing)

    def last_layer(self) -> Tensor:
        """Return one row for each finger, with its weights followed by its bias."""
        return torch.cat([self.dense.weight, self.dense.bias[:, None]], 1)


class SmoothedSoftmax(Softmax):
    """Cross-entropy with label smoothing."""

    smoothing = 0.1


class BinarySoftmax(Softmax):
    """The loss in the VeinAtnNet paper: the sum of the binary cross-entropies of all softmax outputs."""

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """Return the mean loss of `images` with their class `labels`."""
        log_probabilities = F.log_softmax(self(images), 1)
        log_complements = torch.log1p(-log_probabilities.exp().clamp(max=1 - 1e-6))
        is_target = F.one_hot(labels, self.class_count).bool()
        return -torch.where(is_target, log_probabilities, log_complements).sum(1).mean()


class CosFace(Softmax):
    """A cosine margin loss (Wang et al., 2018) plus a batch-hard triplet loss, for unit-length embeddings."""

    mirrored = True
    scale = 30.0
    margin = 0.2
    triplet_weight = 4.0

    def __init__(self, body: nn.Module, embedding_size: int, class_count: int) -> None:
        super().__init__(body, embedding_size, class_count)
        self.dense = nn.Linear(embedding_size, 2 * class_count, bias=False)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """Return the mean loss of `images` with their class `labels`."""
        embeddings = self.body(images)
        cosines = embeddings @ F.normalize(self.dense.weight).T
        logits = self.scale * (cosines - self.margin * F.one_hot(labels, 2 * self.class_count))
        similarities = embeddings @ embeddings.T
        is_genuine = labels[:, None] == labels
        hardest_impostors = similarities.masked_fill(is_genuine, -1).amax(1)
        hardest_genuines = similarities.masked_fill(~is_genuine, 1).amin(1)
        triplet_loss = F.relu(hardest_impostors - hardest_genuines + self.margin).mean()
        return F.cross_entropy(logits, labels) + self.triplet_weight * triplet_loss

    def last_layer(self) -> Tensor:
        """Return the scaled unit weights of each finger and a zero bias, without the mirrored classes."""
        return F.pad(self.scale * F.normalize(self.dense.weight[: self.class_count]), (0, 1))
