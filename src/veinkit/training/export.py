"""Export a trained network to ONNX."""

import io
import logging
import warnings
from contextlib import redirect_stdout
from typing import Any

import torch
from torch import nn


def export_onnx(network: nn.Module, input_shape: tuple[int, ...]) -> bytes:
    """Export a network for inference on one image at a time.

    Args:
        network: The network. It is moved to the CPU and switched to evaluation mode. The parameter
            names of its `forward` become the model's input names.
        input_shape: The channel count, height and width of the image.

    Returns:
        The serialized ONNX model.
    """
    network.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It warns about missing optional libraries.
    # Some versions of onnxscript print to standard output, which is reserved for the command's result.
    with warnings.catch_warnings(action="ignore", category=FutureWarning), redirect_stdout(io.StringIO()):
        program = torch.onnx.export(network, (torch.zeros(1, *input_shape),), opset_version=18, verbose=False)
    assert program is not None
    model: Any = program.model_proto
    # The exporter records local source paths in the metadata of every protobuf message.
    graph = model.graph
    messages = (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer)
    for message in messages:
        message.ClearField("metadata_props")
        message.ClearField("doc_string")
    return model.SerializeToString()
