"""The training tasks of the default method's networks on synthetic fingers, which a seed determines."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from veinkit.core.concurrency import map_threads
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.training.default import losses, samples
from veinkit.training.default.augmentation import augment_frames
from veinkit.training.default.batch_sampler import BatchSampler
from veinkit.training.default.channels import compute_batch_channels
from veinkit.training.default.pairs import render_pairs
from veinkit.training.default.roi_renderer import ARTIFACT_SENSOR_FRACTION, RoiRenderer
from veinkit.training.loop import TrainingTask, get_device, select_device
from veinkit.training.run import Run

MAX_STEPS_PER_EPOCH = 200
FINGERS_PER_SENSOR = 8
MIN_SAMPLE_COUNT = 16
SEGMENTATION_BATCH_SIZE = 32
DESCRIPTOR_PAIRS_PER_BATCH = 64  # A multiple of `FINGERS_PER_SENSOR`.
# Each batch of the vein classifier has this many rendered ROIs, and as many that were unwrapped from frames.
CLASSIFIER_ROIS_PER_SOURCE = 2 * FINGERS_PER_SENSOR
CLASSIFIER_SAMPLES_PER_BANK_FINGER = 4
RENDERED_VEIN_FRACTION = 0.6
BANK_FINGERS_PER_ARTIFACT_SAMPLE = 4
SEED_NAMESPACE = 2**31  # Separates the fingers and sensors of training from those of `veinkit synth`.

SampleGenerator = Callable[[Generator], tuple[np.ndarray, ...]]

# A generator's index is part of the seed of its samples.
SAMPLE_DISPLAY_NAMES: dict[SampleGenerator, str] = {
    samples.generate_segmentation_samples: "frames",
    samples.generate_vein_classifier_sample: "ROIs",
    samples.generate_anatomy_sample: "fingers",
    samples.generate_artifact_sample: "sensor artifacts",
}


class SyntheticTask(TrainingTask):
    """Random batches from a bank of synthetic samples, which is generated on first use.

    Args:
        sample_count: The size of the bank. It is raised to `MIN_SAMPLE_COUNT`.
        step_count: The total number of steps. It is raised to at least 2, and to whole epochs.
        run: Provides the seed of the samples, the device and the progress callback.
        initial_weights_id: A JSON value that identifies the initial weights. It only enters the cache key.
    """

    batch_size: int

    def __init__(
        self, sample_count: int, step_count: int, run: Run, initial_weights_id: object = None
    ) -> None:
        self._run = run
        step_count = max(2, step_count)
        self.sample_count = max(MIN_SAMPLE_COUNT, sample_count)
        self.epoch_count = math.ceil(step_count / MAX_STEPS_PER_EPOCH)
        self.steps_per_epoch = min(step_count, MAX_STEPS_PER_EPOCH)
        self.cache_key = [
            self.name,
            self.sample_count,
            self.steps_per_epoch,
            self.batch_size,
            initial_weights_id,
        ]

    def iter_batches(self, rng: Generator) -> Iterator[np.ndarray]:
        """Yield the indices of distinct samples for each step, chosen with `rng`."""
        for _ in range(self.steps_per_epoch):
            yield rng.choice(self.sample_count, min(self.batch_size, self.sample_count), replace=False)

    def _build_renderer(self, finger_count: int) -> RoiRenderer:
        return build_renderer(
            finger_count, self._run.seed, select_device(self._run.device), self._run.progress
        )


class SegmentationTask(SyntheticTask):
    """Rotated, mirrored and augmented frames. A sample is a frame."""

    name = "the segmentation network"
    batch_size = SEGMENTATION_BATCH_SIZE

    def compute_loss(
        self, network: nn.Module, batch: np.ndarray, rng: Generator, completed_fraction: float
    ) -> Tensor:
        """Return the loss of `network` on the frames whose indices are in `batch`."""
        frames, masks = self._bank
        arrays = augment_frames(rng, frames[batch], masks[batch])
        return losses.compute_segmentation_loss(network, *_to_tensors(get_device(network), *arrays))

    @cached_property
    def _bank(self) -> list[np.ndarray]:
        finger_count = math.ceil(self.sample_count / samples.FRAMES_PER_FINGER)
        fields = _generate_bank(
            samples.generate_segmentation_samples, finger_count, self._run.seed, self._run.progress
        )
        return [field.reshape(-1, *field.shape[2:]) for field in fields]


class VeinClassifierTask(SyntheticTask):
    """ROIs with and without veins: half of them rendered directly, and half samples that come from frames."""

    name = "the vein classifier"
    batch_size = CLASSIFIER_ROIS_PER_SOURCE

    def compute_loss(
        self, network: nn.Module, batch: np.ndarray, rng: Generator, completed_fraction: float
    ) -> Tensor:
        """Return the loss of `network` on the ROIs at the indices `batch`, and as many rendered ones."""
        device = get_device(network)
        sampler = _build_sampler(rng, len(batch) // 2, device)
        pixels, column_masks, sample_labels = _to_tensors(device, *(field[batch] for field in self._bank))
        with torch.autocast(device.type, enabled=False):
            rendered_labels = sampler.sample_flag("capture", RENDERED_VEIN_FRACTION)
            rois = self._renderer.render_rois(sampler, vein_gain=rendered_labels)
            artifacts = self._renderer.sample_artifacts(sampler, "capture", pixels[:, None])
            pixels = pixels[:, None] + sampler.sample_flag("capture", ARTIFACT_SENSOR_FRACTION) * artifacts
            rendered_channels = compute_batch_channels(rois.pixels, rois.finger_mask)
            sample_channels = compute_batch_channels(pixels.clamp(0, 255), column_masks[:, None, None] > 0)
        inputs = torch.cat([rendered_channels, sample_channels])[:, :2]
        for axis in (2, 3):
            is_flipped = torch.from_numpy(rng.random((len(inputs), 1, 1, 1)) < 0.5).to(device)
            inputs = torch.where(is_flipped, inputs.flip(axis), inputs)
        labels = torch.cat([rendered_labels.flatten(), sample_labels])
        return losses.compute_vein_classifier_loss(network, inputs, labels)

    @cached_property
    def _bank(self) -> list[np.ndarray]:
        return _generate_bank(
            samples.generate_vein_classifier_sample, self.sample_count, self._run.seed, self._run.progress
        )

    @cached_property
    def _renderer(self) -> RoiRenderer:
        return self._build_renderer(self.sample_count // CLASSIFIER_SAMPLES_PER_BANK_FINGER)


class DescriptorTask(SyntheticTask):
    """Genuine pairs that are rendered anew in each step. A sample is the anatomy of a finger."""

    name = "the descriptor"
    batch_size = DESCRIPTOR_PAIRS_PER_BATCH

    def compute_loss(
        self, network: nn.Module, batch: np.ndarray, rng: Generator, completed_fraction: float
    ) -> Tensor:
        """Return the loss of `network` on about `len(batch)` pairs, whose fingers the renderer combines."""
        device = get_device(network)
        sampler = _build_sampler(rng, len(batch) - len(batch) % FINGERS_PER_SENSOR, device)
        with torch.autocast(device.type, enabled=False):
            pairs = render_pairs(self._renderer, sampler)
        return losses.compute_descriptor_loss(network, pairs, completed_fraction)

    @cached_property
    def _renderer(self) -> RoiRenderer:
        return self._build_renderer(self.sample_count)


def build_renderer(
    finger_count: int, seed: int, device: torch.device, progress: ProgressCallback = ignore_progress
) -> RoiRenderer:
    """Generate the banks of a renderer.

    Args:
        finger_count: The number of fingers in the anatomy bank. The artifact bank grows with it.
        seed: Determines both banks.
        device: The device on which the banks are stored and the ROIs are rendered.
        progress: Receives the progress of the generation.

    Returns:
        The renderer.
    """
    artifact_count = math.ceil(finger_count / BANK_FINGERS_PER_ARTIFACT_SAMPLE)
    [anatomy] = _generate_bank(samples.generate_anatomy_sample, finger_count, seed, progress)
    [artifacts] = _generate_bank(samples.generate_artifact_sample, artifact_count, seed, progress)
    return RoiRenderer(torch.from_numpy(anatomy).to(device), torch.from_numpy(artifacts).to(device))


def _generate_bank(
    generate_sample: SampleGenerator, sample_count: int, seed: int, progress: ProgressCallback
) -> list[np.ndarray]:
    """Return one array for each field of a sample, with the samples on its first axis."""
    generator_index = list(SAMPLE_DISPLAY_NAMES).index(generate_sample)
    rngs = (
        np.random.default_rng([seed, SEED_NAMESPACE, generator_index, index]) for index in range(sample_count)
    )
    fields: list[np.ndarray] = []
    for index, sample in enumerate(map_threads(generate_sample, rngs)):
        if not fields:
            fields = [np.empty((sample_count, *value.shape), value.dtype) for value in sample]
        for field, value in zip(fields, sample, strict=True):
            field[index] = value
        progress(f"Generating {SAMPLE_DISPLAY_NAMES[generate_sample]}", index + 1, sample_count)
    return fields


def _build_sampler(rng: Generator, finger_count: int, device: torch.device) -> BatchSampler:
    seed = int(rng.integers(2**63))
    return BatchSampler(seed, finger_count=finger_count, fingers_per_sensor=FINGERS_PER_SENSOR, device=device)


def _to_tensors(device: torch.device, *arrays: np.ndarray) -> list[Tensor]:
    return [torch.from_numpy(array).to(device).float() for array in arrays]
