"""The training loop that all networks share."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from veinkit.core.errors import VeinkitError
from veinkit.core.manifest import hash_json
from veinkit.training.allocator import retain_freed_memory
from veinkit.training.checkpoint import Checkpoint
from veinkit.training.run import LearningCurves, Run

VALIDATION_METRIC = "validation error"  # The only metric that selects an epoch.


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The settings of the optimizer, which is Adam, or AdamW if there is a weight decay.

    Attributes:
        epochs: The number of epochs, at least 1.
        learning_rate: The learning rate, or its peak if `annealed`.
        weight_decay: The decoupled weight decay.
        annealed: Whether the learning rate has a cosine warmup and a cosine decay to zero.
        warmup_fraction: The fraction of the steps that the warmup takes, if `annealed`.
        max_gradient_norm: The norm to which a larger gradient is scaled down, or None for no clipping.
        use_bfloat16: Whether to compute in bfloat16 on hardware that supports it natively.

    Raises:
        VeinkitError: `epochs` or `learning_rate` is out of range.
    """

    epochs: int
    learning_rate: float
    weight_decay: float = 0.0
    annealed: bool = False
    warmup_fraction: float = 0.15
    max_gradient_norm: float | None = None
    use_bfloat16: bool = False

    def __post_init__(self) -> None:
        if not self.epochs >= 1:
            raise VeinkitError(f"epochs must be at least 1, got {self.epochs}.")
        if not 0 < self.learning_rate < math.inf:
            raise VeinkitError(f"learning_rate must be positive and finite, got {self.learning_rate}.")

    def compute_learning_rate(self, completed_fraction: float) -> float:
        """Return the learning rate after `completed_fraction` (0 to 1) of all steps."""
        if not self.annealed:
            return self.learning_rate
        if completed_fraction < self.warmup_fraction:
            phase = completed_fraction / self.warmup_fraction
        else:
            phase = 1 + (completed_fraction - self.warmup_fraction) / (1 - self.warmup_fraction)
        return self.learning_rate * ((1 - math.cos(math.pi * phase)) / 2)

    def to_dict(self) -> dict[str, float]:
        """Return the settings under the keys that bundles store."""
        return {
            "epochs": self.epochs,
            "learning_rate": self.learning_rate,
            "weight_decay": self.weight_decay,
            "annealed": self.annealed,
            "halved": self.use_bfloat16,
        }


class TrainingTask(ABC):
    """The samples and the objective on which a network is trained.

    Attributes:
        name: Identifies the task in progress reports and error messages.
        cache_key: A JSON value that changes with the samples, the network or the loss. It selects the
            checkpoint.
        steps_per_epoch: The number of batches that `iter_batches` yields.
    """

    name: str
    cache_key: object
    steps_per_epoch: int

    @abstractmethod
    def iter_batches(self, rng: Generator) -> Iterator[np.ndarray]:
        """Yield the sample indices of each step of one epoch, shuffled with `rng`."""

    @abstractmethod
    def compute_loss(
        self, network: nn.Module, batch: np.ndarray, rng: Generator, completed_fraction: float
    ) -> Tensor:
        """Compute the loss of one step.

        Args:
            network: The network, in training mode.
            batch: The sample indices from `iter_batches`.
            rng: The generator for the augmentation.
            completed_fraction: The progress of the whole training, from 0 to 1.

        Returns:
            The scalar loss.
        """

    def compute_metrics(self, network: nn.Module) -> dict[str, float]:
        """Return the metrics of `network` that the learning curves record after each epoch."""
        return {}


@retain_freed_memory()
def fit_network(network: nn.Module, task: TrainingTask, schedule: Schedule, run: Run) -> LearningCurves:
    """Train a network in place, and resume from a matching checkpoint if there is one.

    Args:
        network: The network. It ends in evaluation mode, with the weights of the epoch with the lowest
            validation error, or of the last epoch if `task` has no validation.
        task: The samples and the objective.
        schedule: The settings of the optimizer.
        run: The seed, device, checkpoint directory and progress callback.

    Returns:
        The "loss", the "seconds" and the task's metrics of each epoch.

    Raises:
        VeinkitError: The device is unavailable, the checkpoint is corrupt, or the loss is not finite.
    """
    device = select_device(run.device)
    rng = np.random.default_rng(run.seed)
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=schedule.weight_decay, fused=True)
    checkpoint = Checkpoint(_build_checkpoint_path(task, schedule, run), network, optimizer, rng)
    curves, best_weights = checkpoint.restore()
    batch_norm_momentums = {
        layer: layer.momentum
        for layer in network.modules()
        if isinstance(layer, _BatchNorm) and layer.momentum
    }
    step_count = schedule.epochs * task.steps_per_epoch
    use_bfloat16 = schedule.use_bfloat16 and _has_native_bfloat16(device)
    for epoch in range(len(curves.get("loss", ())), schedule.epochs):
        torch.manual_seed(hash((run.seed, epoch)))
        start_time = time.perf_counter()
        loss_sum = torch.zeros((), device=device)
        network.train()
        for step, batch in enumerate(task.iter_batches(rng), epoch * task.steps_per_epoch):
            completed_fraction = (step + 0.5) / step_count
            optimizer.param_groups[0]["lr"] = schedule.compute_learning_rate(completed_fraction)
            # Running statistics start as cumulative means. Otherwise their initial values would still
            # dominate at the end of a short training.
            for layer, momentum in batch_norm_momentums.items():
                layer.momentum = max(momentum, 1 / (step + 1))
            with torch.autocast(device.type, torch.bfloat16, enabled=use_bfloat16):
                loss = task.compute_loss(network, batch, rng, completed_fraction)
            optimizer.zero_grad()
            loss.backward()
            if schedule.max_gradient_norm is not None:
                nn.utils.clip_grad_norm_(network.parameters(), schedule.max_gradient_norm)
            optimizer.step()
            loss_sum += loss.detach()
            run.progress(f"Training {task.name}", step + 1, step_count)
        mean_loss = loss_sum.item() / task.steps_per_epoch
        if not math.isfinite(mean_loss):
            raise VeinkitError(
                f"{task.name}: the loss is not finite in epoch {epoch + 1} ({mean_loss}). "
                "Lower the learning rate."
            )
        with torch.no_grad():
            metrics = {"loss": mean_loss, **task.compute_metrics(network.eval())}
        metrics["seconds"] = time.perf_counter() - start_time
        for name, value in metrics.items():
            curves.setdefault(name, []).append(value)
        if VALIDATION_METRIC in metrics and metrics[VALIDATION_METRIC] <= min(curves[VALIDATION_METRIC]):
            best_weights = {key: tensor.to("cpu", copy=True) for key, tensor in network.state_dict().items()}
        checkpoint.save(curves, best_weights)
    if best_weights:
        network.load_state_dict(best_weights)
    network.eval()
    return curves


def select_device(name: str) -> torch.device:
    """Resolve a device name.

    Args:
        name: "auto" for CUDA if it is available and the CPU otherwise, or a PyTorch device name.

    Returns:
        The device.

    Raises:
        VeinkitError: PyTorch cannot allocate a tensor on the device.
    """
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise VeinkitError(f"cannot train on the device {name!r}: {str(error).splitlines()[0]}") from None


def get_device(network: nn.Module) -> torch.device:
    """Return the device that holds the parameters of `network`."""
    return next(network.parameters()).device


def count_parameters(network: nn.Module) -> int:
    """Return the number of scalar parameters of `network`."""
    return sum(parameter.numel() for parameter in network.parameters())


def _build_checkpoint_path(task: TrainingTask, schedule: Schedule, run: Run) -> Path | None:
    if run.checkpoints is None:
        return None
    digest = hash_json([task.cache_key, asdict(schedule), run.seed])
    return run.checkpoints / f"{digest[:24]}.checkpoint"


def _has_native_bfloat16(device: torch.device) -> bool:
    """Native bfloat16 doubles the speed, and emulated bfloat16 is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()
