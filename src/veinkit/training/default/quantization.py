"""Quantization of the descriptor's inner layers to 8-bit integers, which makes them 1.5 times as fast."""

import io
import logging
import tempfile
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnx

import veinkit.methods.onnx_model  # noqa: F401  It configures ONNX Runtime before the first import.

# Of the activations that the 8-bit range covers. Tuned for the fewest flipped bits on the odd subjects.
CALIBRATION_PERCENTILE = 99.9


def quantize_model(model: bytes, calibration_inputs: Iterable[np.ndarray]) -> bytes:
    """Quantize a model statically, except for its first and last convolution.

    The weights are limited to 7 bits, so that the accumulation overflows on no processor.

    Args:
        model: The serialized float ONNX model.
        calibration_inputs: Typical inputs, without a batch axis. They determine the activation ranges.

    Returns:
        The serialized quantized model.
    """
    from onnxruntime import quantization

    graph = onnx.load_from_string(model).graph
    convolution_names = [node.name for node in graph.node if node.op_type == "Conv"]
    input_feeds = ({graph.input[0].name: image[None]} for image in calibration_inputs)

    class CalibrationInputReader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(input_feeds, None)

    with tempfile.TemporaryDirectory() as directory, redirect_stdout(io.StringIO()):
        float_path = Path(directory) / "float.onnx"
        quantized_path = Path(directory) / "quantized.onnx"
        float_path.write_bytes(model)
        null_handler = logging.NullHandler()  # The quantizer logs recommendations to the root logger.
        logging.getLogger().addHandler(null_handler)
        try:
            quantization.quantize_static(
                float_path,
                quantized_path,
                CalibrationInputReader(),
                quant_format=quantization.QuantFormat.QOperator,
                op_types_to_quantize=["Conv", "Add", "Relu"],
                nodes_to_exclude=[convolution_names[0], convolution_names[-1]],
                per_channel=True,
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                calibrate_method=quantization.CalibrationMethod.Percentile,
                extra_options={"CalibPercentile": CALIBRATION_PERCENTILE},
            )
        finally:
            logging.getLogger().removeHandler(null_handler)
        return quantized_path.read_bytes()
