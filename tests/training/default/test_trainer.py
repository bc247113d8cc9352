from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

import veinkit
from veinkit.methods.onnx_model import OnnxModel
from veinkit.training.default.networks import Descriptor
from veinkit.training.default.trainer import (
    DESCRIPTOR_SPEC,
    NETWORK_SPECS,
    SEGMENTATION_SPEC,
    VEIN_CLASSIFIER_SPEC,
    train_default,
)
from veinkit.training.loop import fit_network
from veinkit.training.run import Run

GENERATION_1_EXTRACTOR = "40859d8736df2ca4842f27df16f27c75"


@pytest.fixture(scope="module")
def trained_bundle():
    return train_default(scale=0.0003)


@pytest.fixture(params=["shipped", "trained"])
def bundle(request, recognizer):
    return recognizer.bundle if request.param == "shipped" else request.getfixturevalue("trained_bundle")


def get_spec_name(spec):
    return spec.network_class.__name__


def generate_random_input(shape):
    """Return Gaussian noise. If there is a third channel, it is a binary mask."""
    image = np.random.default_rng(0).standard_normal(shape, np.float32)
    image[2:] = image[2:] > -2
    return image


def run_onnx_and_pytorch(bundle, spec, image):
    """Return an (ONNX, PyTorch) pair of arrays for each output of the network."""
    network = spec.network_class().eval()
    if isinstance(network, Descriptor):
        network.remove_parametrizations()
    network.load_state_dict(safetensors.torch.load(bundle.files[f"{spec.stored_name}.safetensors"]))
    with torch.no_grad():
        pytorch_outputs = network(torch.from_numpy(image)[None])
    if not isinstance(pytorch_outputs, tuple):
        pytorch_outputs = (pytorch_outputs,)
    onnx_outputs = OnnxModel(bundle.files[f"{spec.stored_name}.onnx"])(image)
    return zip(onnx_outputs, [output[0].numpy() for output in pytorch_outputs], strict=True)


@pytest.mark.parametrize("spec", [SEGMENTATION_SPEC, VEIN_CLASSIFIER_SPEC], ids=get_spec_name)
def test_onnx_outputs_equal_pytorch_outputs(bundle, spec):
    for actual, expected in run_onnx_and_pytorch(bundle, spec, generate_random_input(spec.input_shape)):
        np.testing.assert_allclose(actual, expected, atol=2e-3, rtol=1e-3)


def test_quantized_descriptor_keeps_the_signs_of_pytorch_outputs(bundle, recognizer, frames):
    frame = np.float32(frames[0])
    _, channels, _ = recognizer.method.preprocessor.process_finger(frame, recognizer.method.locate(frame))
    for actual, expected in run_onnx_and_pytorch(bundle, DESCRIPTOR_SPEC, channels):
        assert np.mean((actual > 0) == (expected > 0)) > 0.95


def test_180_degree_rotation_reverses_the_descriptor_output(bundle):
    descriptor = OnnxModel(bundle.files["descriptor.onnx"])
    image = generate_random_input(DESCRIPTOR_SPEC.input_shape)
    features, _ = descriptor(image)
    rotated_features, _ = descriptor(image[:, ::-1, ::-1].copy())
    assert np.mean((rotated_features > 0) == (features[::-1, ::-1, ::-1] > 0)) > 0.99


def test_bundle_contains_no_source_paths(bundle):
    assert not any(b"networks.py" in data or b"site-packages" in data for data in bundle.files.values())


def test_trained_bundle_is_uncalibrated_and_has_the_shipped_settings(trained_bundle, recognizer):
    assert veinkit.load(trained_bundle).calibration is None
    assert trained_bundle.pipeline == 3
    assert trained_bundle.preprocessing == recognizer.bundle.preprocessing
    assert trained_bundle.matching == recognizer.bundle.matching


def test_training_from_a_base_keeps_its_settings_and_starts_from_its_weights(recognizer, trained_bundle):
    base = replace(
        recognizer.bundle,
        preprocessing={**recognizer.bundle.preprocessing, "least_vein_odds": -3.0},
        matching={**recognizer.bundle.matching, "window": 3},
    )
    bundle = train_default(scale=0.0001, base=base)
    assert (bundle.preprocessing, bundle.matching) == (base.preprocessing, base.matching)
    assert bundle.calibration is None
    assert bundle.trained_on["descriptor"] == [*base.trained_on["descriptor"], {"examples": 16, "steps": 2}]
    for name, curves in bundle.trained_on["curves"].items():
        assert curves["loss"][0] < trained_bundle.trained_on["curves"][name]["loss"][0]


def test_generation_1_is_rejected_as_a_base():
    with pytest.raises(veinkit.BundleError, match=r"pipeline 2\. .*generation 2"):
        train_default(scale=0.0001, base=veinkit.load(GENERATION_1_EXTRACTOR).bundle)


def train_small_network(spec, epoch_count, run, step_count=2):
    """Return the mean loss of each epoch, on the smallest bank."""
    torch.manual_seed(0)
    task = spec.task_class(sample_count=1, step_count=step_count, run=run)
    return fit_network(spec.network_class(), task, replace(spec.schedule, epochs=epoch_count), run)["loss"]


@pytest.mark.parametrize("spec", NETWORK_SPECS, ids=get_spec_name)
def test_training_reduces_the_loss(spec):
    losses = train_small_network(spec, 5, Run(), step_count=8)
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize("spec", NETWORK_SPECS, ids=get_spec_name)
def test_resumed_training_equals_an_uninterrupted_one(spec, tmp_path):
    def interrupt_at_step_3(stage, completed_count, total_count):
        if stage.startswith("Training") and completed_count == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_small_network(spec, 2, Run(device="cpu", checkpoints=tmp_path, progress=interrupt_at_step_3))
    losses = train_small_network(spec, 2, Run(device="cpu", checkpoints=tmp_path))
    assert losses == train_small_network(spec, 2, Run(device="cpu"))
