"""The losses of the default method's networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from veinkit.training.default.pairs import PairBatch

ORIENTATION_LOSS_WEIGHT = 0.05
LABEL_SMOOTHING = 0.002
PATCH_SIZE_ANCHORS = 8
PATCH_STRIDE_ANCHORS = 4
CELLS_PER_ANCHOR = 2
IMPOSTOR_PATCH_STRIDE_CELLS = (1, 4)  # Transverse and longitudinal.
MIN_PATCH_VISIBLE_FRACTION = 0.7
MIN_PATCH_NORM = 14.0  # A patch with few valid cells is normalized to less than unit length.
EXCLUDED_LOGIT = -1e4
# Tuned on the odd subjects of SDUMLA-HMT and FV-USM, and on VERA.
TEMPERATURE = 0.04
IMPOSTOR_LOSS_WEIGHT = 6.0


def compute_segmentation_loss(
    network: nn.Module, inputs: Tensor, masks: Tensor, is_vertical: Tensor
) -> Tensor:
    """Return the cross-entropy of the outputs for `inputs`, given the true soft `masks` and `is_vertical`."""
    mask_logits, vertical_logits = network(inputs)
    # The weight excludes frames without a finger, which have no orientation.
    orientation_loss = F.binary_cross_entropy_with_logits(
        vertical_logits[:, 0].float(), is_vertical, weight=masks.amax((1, 2, 3))
    )
    mask_loss = F.binary_cross_entropy_with_logits(mask_logits.float(), masks)
    return mask_loss + ORIENTATION_LOSS_WEIGHT * orientation_loss


def compute_vein_classifier_loss(network: nn.Module, inputs: Tensor, has_veins: Tensor) -> Tensor:
    """Return the cross-entropy of the vein logits of `inputs`, given the labels `has_veins` (0.0 or 1.0)."""
    logits = network(inputs.contiguous(memory_format=torch.channels_last))[:, 0].float()
    return F.binary_cross_entropy_with_logits(logits, has_veins.clamp(LABEL_SMOOTHING, 1 - LABEL_SMOOTHING))


def compute_descriptor_loss(network: nn.Module, pairs: PairBatch, completed_fraction: float) -> Tensor:
    """Compute a loss that is low if only genuine pairs have similar codes, even on the same sensor.

    Args:
        network: The descriptor.
        pairs: The genuine pairs. Different pairs on one sensor are each other's impostors.
        completed_fraction: The progress of the training, from 0 to 1. It steepens the soft binarization.

    Returns:
        The scalar loss.
    """
    features, cell_masks = network(pairs.channels.contiguous(memory_format=torch.channels_last))
    # The temperature would amplify the rounding errors of bfloat16.
    with torch.autocast(features.device.type, enabled=False):
        codes = torch.tanh(features.float() * (2 + 2 * completed_fraction)).contiguous()
        contrastive_loss = _compute_patch_contrastive_loss(codes, cell_masks.float(), pairs)
        impostor_similarity = _compute_impostor_similarity(codes, pairs.fingers_per_sensor)
    return contrastive_loss + IMPOSTOR_LOSS_WEIGHT * impostor_similarity


def _compute_patch_contrastive_loss(codes: Tensor, cell_masks: Tensor, pairs: PairBatch) -> Tensor:
    """A patch must match its corresponding patch better than any position of an impostor."""
    finger_count = pairs.fingers_per_sensor
    # The matcher shifts by whole cells, so it will compare the nearest cell.
    aligned = F.grid_sample(
        torch.cat([codes, cell_masks], 1), pairs.anchor_positions, "nearest", "border", False
    )
    aligned_codes, aligned_masks = aligned.unflatten(0, (-1, 2)).split(codes.shape[1], 2)
    visible_masks = aligned_masks.amin(1, keepdim=True).detach() * pairs.matched_mask[:, None, None]
    visible_fractions = F.avg_pool2d(visible_masks[:, 0], PATCH_SIZE_ANCHORS, PATCH_STRIDE_ANCHORS)
    is_visible = visible_fractions.flatten(1) > MIN_PATCH_VISIBLE_FRACTION

    patches = _extract_patches((aligned_codes * visible_masks).flatten(0, 1), (PATCH_STRIDE_ANCHORS,) * 2, 1)
    patches = patches.unflatten(0, (-1, finger_count, 2))  # (sensor, finger, capture, patch, feature)
    genuine_logits = patches.prod(2, keepdim=True).sum(-1) / TEMPERATURE
    references = _extract_patches(codes[1::2], IMPOSTOR_PATCH_STRIDE_CELLS, CELLS_PER_ANCHOR)
    references = references.unflatten(0, (-1, finger_count))  # (sensor, finger, position, feature)
    logits = patches.flatten(1, 3) @ references.flatten(1, 2).transpose(1, 2) / TEMPERATURE
    logits_by_finger = logits.view(*patches.shape[:4], finger_count, -1).logsumexp(-1)
    is_same_finger = torch.eye(finger_count, dtype=torch.bool, device=codes.device)[:, None, None]
    impostor_logits = logits_by_finger.masked_fill(is_same_finger, EXCLUDED_LOGIT).logsumexp(-1)
    patch_losses = F.softplus(impostor_logits - genuine_logits).mean(2).flatten(0, 1)
    return (patch_losses * is_visible).sum() / is_visible.sum().clamp(min=1)


def _extract_patches(codes: Tensor, stride: tuple[int, int], dilation: int) -> Tensor:
    """Return the normalized patches of `codes`, of shape (N, patches, features)."""
    span = dilation * (PATCH_SIZE_ANCHORS - 1) + 1
    patches = codes.unfold(2, span, stride[0]).unfold(3, span, stride[1])[..., ::dilation, ::dilation]
    patches = patches.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)
    return F.normalize(patches, dim=2, eps=MIN_PATCH_NORM)


def _compute_impostor_similarity(codes: Tensor, fingers_per_sensor: int) -> Tensor:
    """Return the mean similarity of different fingers on the same sensor, without alignment.

    It measures how much the codes encode the sensor or the position instead of the finger.
    """
    unit_codes = F.normalize(codes.flatten(1)).unflatten(0, (-1, 2 * fingers_per_sensor))
    finger_indices = torch.arange(2 * fingers_per_sensor, device=codes.device) // 2
    is_impostor = finger_indices[:, None] != finger_indices
    similarities = unit_codes @ unit_codes.transpose(1, 2)
    return ((similarities * is_impostor).sum(2) / is_impostor.sum(1)).relu().mean()
