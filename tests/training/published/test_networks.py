import pytest
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional as F

from veinkit import VeinkitError
from veinkit.training.loop import count_parameters
from veinkit.training.published.recipes import build_recipe
from veinkit.training.published.resnet import ResNet18
from veinkit.training.published.veinatnnet import GrayscaleConvolution
from veinkit.training.run import Changes

CLASS_COUNT = 300


def build_network(method, **changes):
    torch.manual_seed(0)
    return build_recipe(method, Changes(**changes)).build_network(CLASS_COUNT)


def list_output_shapes(network):
    """Return the output shape of each convolution and each pooling."""
    features = torch.zeros(1, 1, *network.body.shape)
    shapes = []
    for block in network.body.convolutions:
        for layer in block:
            features = layer(features)
            if isinstance(layer, nn.Conv2d | nn.MaxPool2d):
                shapes.append(tuple(features.shape[1:]))
    return shapes


@pytest.mark.parametrize("method", ["cnn-cbam", "cnn"])
def test_cnn_has_the_published_shapes(method):
    network = build_network(method)
    assert list_output_shapes(network) == [(16, 81, 333), (16, 27, 111), (32, 27, 111), (32, 9, 37)]
    assert [block[0].kernel_size for block in network.body.convolutions] == [(5, 5), (5, 5)]
    assert network.dense.in_features == 32 * 9 * 37


def test_cbam_computes_the_published_equations():
    cbam = build_network("cnn-cbam").body.cbam
    reduction_weights = cbam.shared[0].weight
    expansion_weights = cbam.shared[2].weight
    assert reduction_weights.shape == (2, 32)
    assert cbam.spatial.weight.shape == (1, 2, 7, 7)

    features = torch.randn(2, 32, 9, 37)
    channel_logits = sum(
        F.relu(pooled.flatten(1) @ reduction_weights.T) @ expansion_weights.T
        for pooled in (F.adaptive_avg_pool2d(features, 1), F.adaptive_max_pool2d(features, 1))
    )
    refined = features * torch.sigmoid(channel_logits)[..., None, None]
    pooled_channels = torch.stack([refined.mean(1), refined.max(1).values], 1)
    expected = refined * torch.sigmoid(F.conv2d(pooled_channels, cbam.spatial.weight, padding=3))
    torch.testing.assert_close(cbam(features), expected)


def test_veinatnnet_has_the_published_layers_and_58188_parameters():
    network = build_network("veinatnnet")
    layers = (*network.body.convolutions, network.body.attention, network.body.norm, network.dense)
    assert list(map(count_parameters, layers)) == [4800, 25696, 9312, 8416, 64, 9900]
    assert count_parameters(network) == 58188
    assert count_parameters(build_network("veinatnnet", attention="positions")) == 58188
    assert list_output_shapes(network) == [(32, size, size) for size in (112, 55, 28, 13, 7, 3)]


@pytest.mark.parametrize(("module_count", "expected_size"), [(1, 55), (2, 13), (4, 3), (5, 3)])
def test_module_count_determines_the_last_feature_map(module_count, expected_size):
    shapes = list_output_shapes(build_network("veinatnnet", modules=module_count))
    assert len(shapes) == 2 * module_count
    assert shapes[-1] == (32, expected_size, expected_size)


@pytest.mark.parametrize(("attention", "expects_gradient"), [("pooled", False), ("positions", True)])
def test_queries_and_keys_have_gradients_only_with_attention_over_positions(attention, expects_gradient):
    network = build_network("veinatnnet", attention=attention)
    network.loss(torch.rand(2, 1, 224, 224), torch.tensor([0, 1])).backward()
    query_and_key_gradients = network.body.attention.project.weight.grad[:128]
    assert (query_and_key_gradients.abs().max() > 1e-6) == expects_gradient


def test_grayscale_convolution_equals_a_convolution_of_three_copies():
    convolution = GrayscaleConvolution(3, 8, 7, 2, 3)
    reference = nn.Conv2d(3, 8, 7, 2, 3)
    reference.load_state_dict(convolution.state_dict())
    images = torch.rand(2, 1, 32, 32)
    actual = convolution(images)
    expected = reference(images.repeat(1, 3, 1, 1))
    actual.square().mean().backward()
    expected.square().mean().backward()
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(convolution.weight.grad, reference.weight.grad)


def test_veinatnnet_loss_is_the_published_binary_cross_entropy():
    network = build_network("veinatnnet")
    images = torch.rand(2, 1, 224, 224)
    labels = torch.tensor([3, 7])
    targets = F.one_hot(labels, CLASS_COUNT).float()
    expected = F.binary_cross_entropy(network(images).softmax(1), targets, reduction="sum") / len(images)
    torch.testing.assert_close(network.loss(images, labels), expected)


@pytest.mark.parametrize(
    ("method", "expected_count"), [("deep-fusion", 467_100), ("multi-attention", 17_800_000)]
)
def test_deep_baseline_has_the_published_parameter_count(method, expected_count):
    assert count_parameters(build_network(method)) == pytest.approx(expected_count, rel=0.002)


def test_resnet_loads_color_weights_from_a_file(tmp_path):
    weights = {key: value for key, value in ResNet18().state_dict().items() if not key.startswith("neck")}
    weights |= {"conv1.weight": torch.ones(64, 3, 7, 7), "fc.bias": torch.zeros(1000)}
    path = tmp_path / "weights.safetensors"
    safetensors.torch.save_file(weights, path)

    network = ResNet18()
    network.load_imagenet_weights(str(path))
    assert (network.conv1.weight == 3).all()
    assert network.layer4[1].conv2.weight.equal(weights["layer4.1.conv2.weight"])


def test_resnet_reports_a_missing_weights_file(tmp_path):
    with pytest.raises(VeinkitError, match="--weights"):
        ResNet18().load_imagenet_weights(str(tmp_path / "missing"))
