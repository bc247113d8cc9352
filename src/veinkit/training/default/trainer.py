"""Train the default method's networks on synthetic fingers, which a seed determines."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import nn

from veinkit.core.bundle import Bundle
from veinkit.core.errors import BundleError, VeinkitError
from veinkit.imaging.roi import ROI_HEIGHT, ROI_WIDTH
from veinkit.imaging.segmentation import SEGMENTATION_SIZE
from veinkit.methods.default.generation_2 import DefaultGeneration2
from veinkit.training.checkpoint import serialize_tensors
from veinkit.training.default.batch_sampler import BatchSampler
from veinkit.training.default.channels import compute_batch_channels
from veinkit.training.default.networks import Descriptor, SegmentationNetwork, VeinClassifier
from veinkit.training.default.quantization import quantize_model
from veinkit.training.default.tasks import (
    DescriptorTask,
    SegmentationTask,
    SyntheticTask,
    VeinClassifierTask,
    build_renderer,
)
from veinkit.training.export import export_onnx
from veinkit.training.loop import Schedule, count_parameters, fit_network
from veinkit.training.run import Run

METHOD_NAME = "default"
QUANTIZATION_SAMPLE_COUNT = 32
SEGMENTATION_SCHEDULE = Schedule(
    epochs=1, learning_rate=4e-3, weight_decay=0.02, annealed=True, use_bfloat16=True
)
VEIN_CLASSIFIER_SCHEDULE = replace(SEGMENTATION_SCHEDULE, warmup_fraction=0.08, max_gradient_norm=5.0)
DESCRIPTOR_SCHEDULE = replace(VEIN_CLASSIFIER_SCHEDULE, learning_rate=5e-3)


@dataclass(frozen=True, kw_only=True)
class Stage:
    """The `sample_count` of a task's bank and its `step_count`, at a scale of 1."""

    sample_count: int
    step_count: int


@dataclass(frozen=True, kw_only=True)
class NetworkSpec:
    """One network of the default method, and its training.

    Attributes:
        stored_name: The stem of its files in a bundle, and its key in `trained_on`.
        network_class: Builds the untrained network.
        input_shape: The channel count, height and width of its input.
        task_class: Its samples and its loss.
        schedule: The settings of its optimizer, apart from the epochs.
        initial_stage: Its training from random weights.
        fine_tuning_stage: Its training from a base bundle.
        fine_tuning_learning_rate: Replaces the learning rate of `schedule` in that stage.
    """

    stored_name: str
    network_class: Callable[[], nn.Module]
    input_shape: tuple[int, ...]
    task_class: type[SyntheticTask]
    schedule: Schedule
    initial_stage: Stage
    fine_tuning_stage: Stage
    fine_tuning_learning_rate: float

    def build_network(self, base: Bundle | None) -> nn.Module:
        """Build the network for training.

        Args:
            base: The bundle that provides the initial weights, or None for random weights.

        Returns:
            The network.

        Raises:
            BundleError: `base` is of another method or generation, or lacks the weights for training.
        """
        network = self.network_class()
        if base is None:
            return network
        if (base.method, base.pipeline) != (METHOD_NAME, DefaultGeneration2.pipeline):
            raise BundleError(
                f"cannot fine-tune a bundle of {base.method}, pipeline {base.pipeline}. The base must be a "
                f"bundle of {METHOD_NAME}, pipeline {DefaultGeneration2.pipeline} (generation 2). "
                f"--from {METHOD_NAME} selects the built-in one."
            )
        weights = safetensors.torch.load(base.get_file(f"{self.stored_name}.safetensors"))
        # A parametrized weight has a longer key during training than in the stored file.
        network.load_state_dict(
            {key: weights[re.sub(r"parametrizations\.|\.original", "", key)] for key in network.state_dict()}
        )
        return network

    def export_network(self, network: nn.Module) -> dict[str, bytes]:
        """Return the bundle files of the trained `network`. A descriptor loses its parametrizations."""
        if isinstance(network, Descriptor):
            network.remove_parametrizations()
            model = quantize_model(export_onnx(network, self.input_shape), _generate_quantization_inputs())
        else:
            model = export_onnx(network, self.input_shape)
        return {
            f"{self.stored_name}.onnx": model,
            f"{self.stored_name}.safetensors": serialize_tensors(network.state_dict()),
        }


SEGMENTATION_SPEC = NetworkSpec(
    stored_name="locator",
    network_class=SegmentationNetwork,
    input_shape=(3, SEGMENTATION_SIZE, SEGMENTATION_SIZE),
    task_class=SegmentationTask,
    schedule=SEGMENTATION_SCHEDULE,
    initial_stage=Stage(sample_count=66_000, step_count=14_000),
    fine_tuning_stage=Stage(sample_count=20_000, step_count=4_000),
    fine_tuning_learning_rate=2e-3,
)
VEIN_CLASSIFIER_SPEC = NetworkSpec(
    stored_name="gate",
    network_class=VeinClassifier,
    input_shape=(2, ROI_HEIGHT, ROI_WIDTH),
    task_class=VeinClassifierTask,
    schedule=VEIN_CLASSIFIER_SCHEDULE,
    initial_stage=Stage(sample_count=16_000, step_count=10_200),
    fine_tuning_stage=Stage(sample_count=8_000, step_count=3_000),
    fine_tuning_learning_rate=4e-3,
)
DESCRIPTOR_SPEC = NetworkSpec(
    stored_name="descriptor",
    network_class=Descriptor,
    input_shape=(3, ROI_HEIGHT, ROI_WIDTH),
    task_class=DescriptorTask,
    schedule=DESCRIPTOR_SCHEDULE,
    initial_stage=Stage(sample_count=4_000, step_count=3_000),
    fine_tuning_stage=Stage(sample_count=4_000, step_count=3_000),
    fine_tuning_learning_rate=2e-3,
)
NETWORK_SPECS = (SEGMENTATION_SPEC, VEIN_CLASSIFIER_SPEC, DESCRIPTOR_SPEC)


def train_default(
    *, scale: float = 1.0, epochs: int | None = None, base: Bundle | None = None, run: Run = Run()
) -> Bundle:
    """Train the three networks of the default method on synthetic fingers.

    Args:
        scale: Multiplies the numbers of samples and steps.
        epochs: Overrides the number of epochs that `scale` implies.
        base: A bundle of the default method to fine-tune, or None to start from random weights.
        run: The seed, device, checkpoint directory and progress callback.

    Returns:
        An uncalibrated bundle of generation 2, with the settings of `base` or else of the built-in bundle.

    Raises:
        VeinkitError: `scale` or the seed is out of range, or training fails.
        BundleError: As for `NetworkSpec.build_network`.
    """
    if not 0 < scale < math.inf:
        raise VeinkitError(f"scale must be positive and finite, got {scale}.")
    if run.seed < 0:
        raise VeinkitError(f"seed must be at least 0, got {run.seed}.")
    files: dict[str, bytes] = {}
    trained_on: dict[str, Any] = {"data": "generated fingers only", **(base.trained_on if base else {})}
    trained_on |= {"seed": run.seed, "parameters": 0, "curves": {}}
    for spec in NETWORK_SPECS:
        torch.manual_seed(run.seed)
        network = spec.build_network(base)
        stage = spec.fine_tuning_stage if base else spec.initial_stage
        task = spec.task_class(
            sample_count=round(scale * stage.sample_count),
            step_count=round(scale * stage.step_count),
            run=run,
            initial_weights_id=base.extractor if base else None,
        )
        learning_rate = spec.fine_tuning_learning_rate if base else spec.schedule.learning_rate
        schedule = replace(spec.schedule, epochs=epochs or task.epoch_count, learning_rate=learning_rate)
        trained_on["curves"][spec.stored_name] = fit_network(network, task, schedule, run)
        stage_record = {"examples": task.sample_count, "steps": task.steps_per_epoch * schedule.epochs}
        trained_on[spec.stored_name] = [*trained_on.get(spec.stored_name, ()), stage_record]
        files |= spec.export_network(network)
        trained_on["parameters"] += count_parameters(network)
    return replace(base or DefaultGeneration2.ready(), calibration=None, trained_on=trained_on, files=files)


def _generate_quantization_inputs() -> np.ndarray:
    """Return descriptor inputs that each come from another sensor."""
    device = torch.device("cpu")
    sampler = BatchSampler(0, finger_count=QUANTIZATION_SAMPLE_COUNT, fingers_per_sensor=1, device=device)
    rois = build_renderer(QUANTIZATION_SAMPLE_COUNT, 0, device).render_rois(sampler)
    return compute_batch_channels(rois.pixels[::2], rois.finger_mask[::2]).numpy()
