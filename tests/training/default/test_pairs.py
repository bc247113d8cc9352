import numpy as np
import pytest
import torch
from torch.nn import functional as F

from veinkit.training.default.batch_sampler import BatchSampler
from veinkit.training.default.losses import compute_descriptor_loss
from veinkit.training.default.pairs import render_pairs
from veinkit.training.default.real_pairs import align_pairs, build_pair_batch
from veinkit.training.default.tasks import build_renderer
from veinkit.training.default.trainer import DESCRIPTOR_SPEC

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def synthetic_pairs():
    sampler = BatchSampler(0, finger_count=32, fingers_per_sensor=8, device=CPU)
    return render_pairs(build_renderer(64, 0, CPU), sampler)


@pytest.fixture(scope="module")
def matcher_aligned_pairs(recognizer, frames):
    method = recognizer.method
    rois = [
        method.preprocessor.unwrap_and_validate(frame, method.locate(frame)) for frame in np.float32(frames)
    ]
    codes = np.array([np.frombuffer(method.describe(roi), np.uint8) for roi in rois])
    rng = np.random.default_rng(0)
    [genuine_pair] = align_pairs(method, rois[:2], codes[:2], rng)
    return build_pair_batch(rng, 8 * [genuine_pair], CPU)


def correlate_at_anchors(pairs, anchor_positions):
    values = F.grid_sample(pairs.channels[:, :1], anchor_positions, align_corners=False)[:, 0]
    return np.corrcoef(values[0::2][pairs.matched_mask], values[1::2][pairs.matched_mask])[0, 1]


@pytest.mark.parametrize("fixture_name", ["synthetic_pairs", "matcher_aligned_pairs"])
def test_anchors_are_corresponding_points(fixture_name, request):
    pairs = request.getfixturevalue(fixture_name)
    unaligned_positions = pairs.anchor_positions[0::2].repeat_interleave(2, 0)
    unaligned_correlation = correlate_at_anchors(pairs, unaligned_positions)
    assert pairs.matched_mask.float().mean() > 0.4
    assert correlate_at_anchors(pairs, pairs.anchor_positions) > unaligned_correlation + 0.15


@torch.no_grad()
def test_loss_is_low_only_for_the_shipped_descriptor_on_genuine_pairs(synthetic_pairs, recognizer):
    torch.manual_seed(0)
    shipped_network = DESCRIPTOR_SPEC.build_network(recognizer.bundle).eval()
    impostor_channels = synthetic_pairs.channels.clone()
    impostor_channels[1::2] = impostor_channels[1::2].roll(1, 0)
    impostor_pairs = synthetic_pairs._replace(channels=impostor_channels)

    loss = compute_descriptor_loss(shipped_network, synthetic_pairs, 1.0)
    assert loss < 0.6 * compute_descriptor_loss(DESCRIPTOR_SPEC.build_network(None), synthetic_pairs, 1.0)
    assert loss < 0.3 * compute_descriptor_loss(shipped_network, impostor_pairs, 1.0)


def test_sampler_shares_a_value_within_its_scope_only():
    sampler = BatchSampler(0, finger_count=6, fingers_per_sensor=3, device=CPU)
    for scope, expected_run_lengths in {"sensor": 2 * [6], "finger": 6 * [2], "capture": 12 * [1]}.items():
        _, run_lengths = sampler.sample_uniform(scope).unique_consecutive(return_counts=True)
        assert run_lengths.tolist() == expected_run_lengths
