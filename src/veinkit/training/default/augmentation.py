"""Online augmentation of the segmentation network's frames."""

import numpy as np
from numpy.random import Generator

from veinkit.imaging.enhance import compute_segmentation_channels
from veinkit.synthesis.random_fields import generate_smooth_noise
from veinkit.synthesis.sensor_artifacts import SensorArtifacts


def augment_frames(
    rng: Generator, frames: np.ndarray, masks: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Change the intensities of frames, mirror them, and rotate them by multiples of 90 degrees.

    Args:
        rng: The random number generator.
        frames: N square frames that were resized for segmentation.
        masks: The finger's uint8 soft mask in each frame.

    Returns:
        The network's inputs (N, 3, size, size), the soft masks from 0 to 1 (N, 1, size, size), and whether
        each finger is vertical.
    """
    quarter_turns = rng.integers(4, size=len(frames))
    inputs = []
    rotated_masks = []
    for frame, mask, turn_count in zip(frames, masks / np.float32(255), quarter_turns, strict=True):
        layers = np.stack([_augment_intensities(rng, frame, mask), mask])
        row_step = rng.choice([-1, 1])
        rotated_frame, rotated_mask = np.rot90(layers[:, ::row_step], turn_count, (1, 2))
        inputs.append(compute_segmentation_channels(np.ascontiguousarray(rotated_frame)))
        rotated_masks.append(rotated_mask[None])
    return np.stack(inputs), np.stack(rotated_masks), quarter_turns % 2 == 1


def _augment_intensities(rng: Generator, frame: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Add a gamma change, and at random shadows on the finger, clipping and sensor artifacts."""
    frame = 255 * (frame / np.float32(255)) ** rng.uniform(0.7, 1.4)
    if rng.random() < 0.5:
        shadows = generate_smooth_noise(rng, frame.shape, int(rng.integers(4, 12)), int(rng.integers(3, 7)))
        frame *= np.exp(rng.uniform(0.2, 1.2) * mask * np.minimum(shadows + 0.3, 0.4))
    if rng.random() < 0.3:
        frame = np.maximum(frame, rng.uniform(0, 0.4) * np.average(frame, weights=mask + 1e-3))
    if rng.random() < 0.2:
        frame = np.minimum(frame, rng.uniform(1.1, 1.8) * np.average(frame, weights=mask + 1e-3))
    if rng.random() < 0.3:
        frame = SensorArtifacts.generate(rng, (len(frame), len(frame))).apply_to(frame)
    return np.clip(frame, 0, 255).astype(np.float32)
