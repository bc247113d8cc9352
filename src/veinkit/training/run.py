"""The options of a training run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from veinkit.core.progress import ProgressCallback, ignore_progress

LearningCurves = dict[str, list[float]]
"""For each metric's name, its value after each epoch."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """How a training is executed.

    Attributes:
        seed: Determines the splits, the initial weights and the augmentation.
        device: "auto" for CUDA if it is available, or a PyTorch device name such as "cpu" or "cuda:1".
        checkpoints: The directory from which an interrupted run resumes, or None for no checkpoints.
        progress: Receives the progress of each stage.
    """

    seed: int = 0
    device: str = "auto"
    checkpoints: Path | None = None
    progress: ProgressCallback = ignore_progress


@dataclass(frozen=True, kw_only=True)
class Changes:
    """Overrides of a method's published settings. None keeps the published value.

    Bundles store the names of the overridden fields.

    Attributes:
        recipe: "tuned" trains the same network with veinkit's own recipe.
        epochs: The number of epochs.
        learning_rate: The learning rate, or its peak in an annealed schedule.
        modules: The number of VeinAtnNet's convolution modules.
        attention: Whether VeinAtnNet attends over the pooled feature map or over its positions.
        streams: The names of the streams to train.
        weights: The initial weights of ResNet-18: a safetensors file, or "random".
    """

    recipe: Literal["tuned"] | None = None
    epochs: int | None = None
    learning_rate: float | None = None
    modules: int | None = None
    attention: Literal["pooled", "positions"] | None = None
    streams: tuple[str, ...] | None = None
    weights: str | None = None

    def get_overrides(self) -> dict[str, Any]:
        """Return the fields that are not None, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}
