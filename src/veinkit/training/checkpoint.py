"""Save and restore the complete state of a training run, without pickle."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from numpy.random import Generator
from torch import Tensor, nn

from veinkit.core.atomic_io import write_atomically
from veinkit.core.errors import VeinkitError
from veinkit.training.run import LearningCurves

StateDict = dict[str, Tensor]

CHECKSUM_BYTES = 32
METADATA_KEY = "notes"  # The stored name of the tensor that holds JSON.


@dataclass(frozen=True)
class Checkpoint:
    """A file that consists of a SHA-256 checksum and the safetensors data that it covers.

    Attributes:
        path: The file, or None to disable checkpointing.
        network: The network whose weights are saved and restored.
        optimizer: The optimizer whose state is saved and restored.
        rng: The generator whose state is saved and restored.
    """

    path: Path | None
    network: nn.Module
    optimizer: torch.optim.Optimizer
    rng: Generator

    def save(self, curves: LearningCurves, best_weights: StateDict) -> None:
        """Atomically write the current state, the `curves` so far and the best epoch's `best_weights`."""
        if self.path is None:
            return
        groups = {"network": self.network.state_dict(), "best": best_weights}
        for index, parameter in enumerate(self.network.parameters()):
            groups[f"optimizer {index}"] = self.optimizer.state[parameter]
        tensors = {f"{name}/{key}": tensor for name, group in groups.items() for key, tensor in group.items()}
        metadata = json.dumps({"curves": curves, "rng": self.rng.bit_generator.state})
        tensors[METADATA_KEY] = torch.frombuffer(bytearray(metadata.encode()), dtype=torch.uint8)
        data = serialize_tensors(tensors)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(self.path) as staging_path:
            staging_path.write_bytes(hashlib.sha256(data).digest() + data)

    def restore(self) -> tuple[LearningCurves, StateDict]:
        """Load the saved state into the network, the optimizer and the generator.

        Returns:
            The learning curves and the best epoch's weights. Both are empty if there is no file.

        Raises:
            VeinkitError: The file does not match its checksum.
        """
        if self.path is None or not self.path.exists():
            return {}, {}
        content = self.path.read_bytes()
        data = content[CHECKSUM_BYTES:]
        if hashlib.sha256(data).digest() != content[:CHECKSUM_BYTES]:
            raise VeinkitError(
                f"{self.path}: the checkpoint is corrupt (checksum mismatch). Delete it to restart training."
            )
        tensors = safetensors.torch.load(data)
        self.network.load_state_dict(_select_group(tensors, "network"))
        for index, parameter in enumerate(self.network.parameters()):
            # The fused optimizer iterates in memory order, so the moments need the parameter's layout.
            self.optimizer.state[parameter] = {
                key: value.to(parameter.device) if key == "step" else torch.empty_like(parameter).copy_(value)
                for key, value in _select_group(tensors, f"optimizer {index}").items()
            }
        metadata = json.loads(tensors[METADATA_KEY].numpy().tobytes())
        self.rng.bit_generator.state = metadata["rng"]
        return metadata["curves"], _select_group(tensors, "best")


def serialize_tensors(tensors: StateDict) -> bytes:
    """Return `tensors` in the safetensors format, whatever their device and memory layout."""
    contiguous_tensors = {
        key: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for key, tensor in tensors.items()
    }
    return safetensors.torch.save(contiguous_tensors)


def _select_group(tensors: StateDict, name: str) -> StateDict:
    prefix = f"{name}/"
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
