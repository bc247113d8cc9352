import numpy as np
import pytest

from veinkit.matching.miura import compute_similarities


def compute_naive_similarity(probe, reference, transverse_margin, longitudinal_margin):
    height, width = reference.shape
    interior = reference[
        transverse_margin : height - transverse_margin, longitudinal_margin : width - longitudinal_margin
    ]
    shifts = np.ndindex(2 * longitudinal_margin + 1, 2 * transverse_margin + 1)
    windows = [probe[y : y + interior.shape[0], x : x + interior.shape[1]] for x, y in shifts]
    best_window = max(windows, key=lambda window: (window & interior).sum())
    return (best_window & interior).sum() / max(best_window.sum() + interior.sum(), 1)


@pytest.mark.parametrize(
    ("shape", "transverse_margin", "longitudinal_margin"),
    [((64, 160), 12, 20), ((150, 31), 3, 0), ((64, 9), 0, 2)],
)
def test_kernel_agrees_with_naive_implementation(shape, transverse_margin, longitudinal_margin):
    margins = {"transverse_margin": transverse_margin, "longitudinal_margin": longitudinal_margin}
    patterns = np.random.default_rng(0).random((4, *shape)) < 0.2
    patterns[1] = np.roll(patterns[0], (transverse_margin, -longitudinal_margin), (0, 1))
    patterns[3] = False
    expected = [
        [compute_naive_similarity(probe, reference, **margins) for reference in patterns]
        for probe in patterns
    ]

    similarities = compute_similarities(patterns, patterns, **margins)

    np.testing.assert_allclose(similarities, expected, atol=1e-6)
    assert similarities[1, 0] == 0.5


def test_margin_that_leaves_no_interior_is_rejected():
    patterns = np.zeros((1, 8, 16), bool)
    with pytest.raises(ValueError, match="transverse_margin = 4"):
        compute_similarities(patterns, patterns, transverse_margin=4, longitudinal_margin=0)


def test_patterns_of_different_shapes_are_rejected():
    patterns = np.zeros((1, 8, 16), bool)
    with pytest.raises(ValueError, match=r"got \(7, 16\) and \(8, 16\)"):
        compute_similarities(patterns[:, :7], patterns, transverse_margin=1, longitudinal_margin=1)
