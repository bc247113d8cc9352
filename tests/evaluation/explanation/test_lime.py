import numpy as np

from veinkit.core.progress import ignore_progress
from veinkit.evaluation.explanation.lime import Superpixels, compute_lime_weights


def test_the_highest_weight_is_in_the_only_patch_that_affects_the_score():
    superpixels = Superpixels.from_image(np.random.default_rng(0).uniform(90, 110, (60, 160)))
    patch = np.s_[28:32, 40:44]
    weights = compute_lime_weights(
        superpixels, lambda image: image[patch].std(), sample_count=200, seed=0, progress=ignore_progress
    )
    assert weights.argmax() in superpixels.labels[patch]
