"""The interface between `train` and the trainers that the method registry names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from veinkit.core.bundle import Bundle
from veinkit.datasets.dataset import Capture, Dataset, group_by_finger
from veinkit.training.run import Changes, Run


@dataclass(frozen=True, kw_only=True)
class TrainingRequest:
    """The input of a trainer.

    Attributes:
        method: The method's name, or the import path or entry point of a network.
        dataset: The dataset, with its splits assigned.
        changes: Overrides of the method's settings.
        base: The bundle to fine-tune, if any.
        watch_test: Whether to record the test error after each epoch.
        run: The seed, device, checkpoint directory and progress callback.
    """

    method: str
    dataset: Dataset
    changes: Changes
    base: Bundle | None
    watch_test: bool
    run: Run

    @property
    def training_captures(self) -> Sequence[Capture]:
        """The captures of the training split."""
        return self.dataset.get_split("train")

    @property
    def class_names(self) -> list[str]:
        """The identities of the training split's fingers, in the order of their labels."""
        return list(group_by_finger(self.training_captures))


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """The output of a trainer.

    Attributes:
        bundle: The uncalibrated bundle. `train` adds the provenance to its `trained_on`.
        class_names: The identities of the classes, or nothing if the method has no classes.
        base: The bundle that was fine-tuned, if any. The new bundle inherits its training sources.
    """

    bundle: Bundle
    class_names: Sequence[str] = ()
    base: Bundle | None = None


Trainer = Callable[[TrainingRequest], TrainingResult]
