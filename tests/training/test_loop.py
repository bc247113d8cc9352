from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from veinkit import VeinkitError
from veinkit.training.loop import VALIDATION_METRIC, Schedule, TrainingTask, fit_network, get_device
from veinkit.training.run import Run

SCHEDULE = Schedule(epochs=4, learning_rate=0.01, annealed=True)


class DenoisingTask(TrainingTask):
    """Uses the generators of NumPy and PyTorch, reports `metric_curves`, and records each epoch's weights."""

    name = "denoising"
    cache_key = "denoising"
    steps_per_epoch = 5

    def __init__(self, metric_curves=None):
        self.metric_curves = metric_curves or {}
        self.weights_by_epoch = []

    def iter_batches(self, rng):
        return iter(rng.normal(size=(self.steps_per_epoch, 2, 3, 6, 6)))

    def compute_loss(self, network, batch, rng, completed_fraction):
        images = torch.tensor(batch, dtype=torch.float32, device=get_device(network))
        return (network(images + 0.1 * torch.randn_like(images)) - images).square().mean()

    def compute_metrics(self, network):
        epoch = len(self.weights_by_epoch)
        self.weights_by_epoch.append(network[0].weight.clone())
        return {name: curve[epoch] for name, curve in self.metric_curves.items()}


def train_network(task=None, device="cpu", **run_options):
    """Return the network and its curves. Channels-last changes the memory layout of its weights."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3))
    curves = fit_network(network, task or DenoisingTask(), SCHEDULE, Run(device=device, **run_options))
    return network, curves


def compute_losses(**options):
    _, curves = train_network(**options)
    return curves["loss"]


def interrupt_at_step_13(stage, completed_count, total_count):
    if completed_count == 13:
        raise KeyboardInterrupt


def test_seed_determines_the_losses():
    losses = compute_losses()
    assert losses[-1] < losses[0]
    assert compute_losses() == losses
    assert compute_losses(seed=1) != losses


def test_resumed_run_equals_an_uninterrupted_run(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train_network(checkpoints=tmp_path, progress=interrupt_at_step_13)
    steps = []
    network, curves = train_network(checkpoints=tmp_path, progress=lambda _, step, __: steps.append(step))

    expected_network, expected_curves = train_network()
    assert steps == list(range(11, 21))
    assert curves["loss"] == expected_curves["loss"]
    torch.testing.assert_close(network.state_dict(), expected_network.state_dict(), rtol=0, atol=0)


def test_corrupt_checkpoint_is_reported_only_to_the_run_with_its_seed(tmp_path):
    train_network(checkpoints=tmp_path)
    [path] = tmp_path.iterdir()
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)

    assert compute_losses(checkpoints=tmp_path, seed=1) == compute_losses(seed=1)
    with pytest.raises(VeinkitError, match="checkpoint is corrupt"):
        train_network(checkpoints=tmp_path)


@pytest.mark.parametrize(("metric_name", "expected_epoch"), [(VALIDATION_METRIC, 1), ("test error", 3)])
def test_only_the_validation_error_selects_the_epoch(metric_name, expected_epoch, tmp_path):
    task = DenoisingTask({metric_name: [0.5, 0.1, 0.3, 0.4]})
    network, _ = train_network(task, checkpoints=tmp_path)
    restored_network, _ = train_network(checkpoints=tmp_path)
    assert network[0].weight.equal(task.weights_by_epoch[expected_epoch])
    assert restored_network[0].weight.equal(task.weights_by_epoch[expected_epoch])


@pytest.mark.parametrize("warmup_fraction", [0.08, 0.5])
def test_learning_rate_peaks_at_the_end_of_the_warmup(warmup_fraction):
    schedule = replace(SCHEDULE, warmup_fraction=warmup_fraction)
    fractions = (0, warmup_fraction / 2, warmup_fraction, (1 + warmup_fraction) / 2, 1)
    assert list(map(schedule.compute_learning_rate, fractions)) == pytest.approx([0, 0.005, 0.01, 0.005, 0])


def test_gradients_are_clipped_before_the_optimizer_step():
    def compute_weight_change(max_gradient_norm):
        network = nn.Sequential(nn.Conv2d(3, 3, 1))
        initial_weights = network[0].weight.clone()
        schedule = replace(SCHEDULE, max_gradient_norm=max_gradient_norm)
        fit_network(network, DenoisingTask(), schedule, Run(device="cpu"))
        return (network[0].weight - initial_weights).abs().max()

    # Adam is invariant to the gradient's scale, unless it is below Adam's epsilon of 1e-8.
    assert compute_weight_change(1e-12) < 1e-4 < 1e-2 < compute_weight_change(None)


def test_unavailable_device_is_an_error():
    with pytest.raises(VeinkitError, match="cuda:99"):
        train_network(device="cuda:99")


def test_non_finite_loss_is_an_error(monkeypatch):
    monkeypatch.setattr(DenoisingTask, "iter_batches", lambda *_: iter(np.full((5, 2, 3, 6, 6), np.nan)))
    with pytest.raises(VeinkitError, match="loss is not finite"):
        train_network()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_auto_selects_cuda_and_resumes_on_it(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train_network(device="auto", checkpoints=tmp_path, progress=interrupt_at_step_13)
    network, curves = train_network(device="auto", checkpoints=tmp_path)
    assert get_device(network).type == "cuda"
    assert curves["loss"] == pytest.approx(compute_losses(device="auto"), rel=1e-3)
