import numpy as np
import pytest
import torch

from veinkit.training.published.augmentation import NOISE_STANDARD_DEVIATIONS, augment_nine_fold

BACKGROUND = 0.4
BLOB_CENTER = complex(0.5, 0.3)


def test_nine_fold_augmentation_produces_the_published_variants():
    y, x = torch.meshgrid(torch.linspace(-1, 1, 200), torch.linspace(-1, 1, 200), indexing="ij")
    squared_distances = (x - BLOB_CENTER.real) ** 2 + (y - BLOB_CENTER.imag) ** 2
    image = BACKGROUND + 0.4 * torch.exp(-squared_distances / 0.01)
    variants = augment_nine_fold(image.repeat(9, 1, 1, 1), np.arange(9), np.random.default_rng(1))[:, 0]

    def compute_centroid_ratio(variant):
        """Return a complex number whose magnitude is the blob's scaling and whose angle is its rotation."""
        weights = (variant - BACKGROUND) / (variant - BACKGROUND).sum()
        return complex((weights * x).sum(), (weights * y).sum()) / BLOB_CENTER

    assert variants[0].equal(image)
    assert variants[1].equal(image.flip(1))
    assert variants[2].equal(image.flip(0))
    translation, rotation, scaling = map(compute_centroid_ratio, variants[3:6])
    assert abs(translation - 1) > 0.01
    assert abs(rotation) == pytest.approx(1, abs=1e-3)
    assert abs(np.angle(rotation)) > 3e-3
    assert np.angle(scaling) == pytest.approx(0, abs=1e-3)
    assert abs(abs(scaling) - 1) > 3e-3
    np.testing.assert_allclose((variants[6:] - image).std((1, 2)), NOISE_STANDARD_DEVIATIONS, rtol=0.05)
