"""Inference of exported networks, without PyTorch."""

import os

import numpy as np

# veinkit opens no connection that the user did not request. ONNX Runtime reads this when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime


class OnnxModel:
    """An ONNX model with one input. It runs on the calling thread, and threads may share it.

    Attributes:
        input_shape: The declared (batch, channels, height, width). A dynamic size is a name or None.
    """

    def __init__(self, model: bytes) -> None:
        """Create an inference session from the serialized `model`."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 3  # Errors only.
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        model_input = self._session.get_inputs()[0]
        self._input_name = model_input.name
        self.input_shape: tuple[int | str | None, ...] = tuple(model_input.shape)

    def __call__(self, channels: np.ndarray) -> list[np.ndarray]:
        """Return each output, without its batch axis, for `channels`: float32 (count, height, width)."""
        return [output[0] for output in self._session.run(None, {self._input_name: channels[None]})]
