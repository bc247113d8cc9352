import cv2
import numpy as np
import pytest

from veinkit.imaging.roi import UnwrappingConfig, unwrap_finger
from veinkit.imaging.segmentation import fit_contour, resize_for_segmentation


@pytest.fixture
def finger_mask():
    mask = np.zeros((240, 320), np.float32)
    mask[70:171] = 1
    return mask


def fit_mask_contour(mask):
    return fit_contour(resize_for_segmentation(mask), mask.shape)


def test_vertical_finger_is_rotated_and_never_mirrored(finger_mask):
    frame = finger_mask * cv2.resize(np.random.default_rng(0).random((20, 30), np.float32), (320, 240))

    def unwrap_rotated_frame(rotation_count):
        contour = fit_mask_contour(np.rot90(finger_mask, rotation_count))
        return unwrap_finger(np.rot90(frame, rotation_count).copy(), contour, UnwrappingConfig()).pixels

    np.testing.assert_allclose(unwrap_rotated_frame(3), unwrap_rotated_frame(0), atol=0.01)
    np.testing.assert_allclose(unwrap_rotated_frame(1), np.rot90(unwrap_rotated_frame(0), 2), atol=0.01)


def test_columns_beyond_the_fingertip_are_masked(finger_mask):
    finger_mask[:, 240:] = 0
    column_mask = unwrap_finger(finger_mask, fit_mask_contour(finger_mask), UnwrappingConfig()).column_mask
    assert column_mask[5:115].all()
    assert not column_mask[120:].any()


@pytest.mark.parametrize("row_step", [1, -1])
def test_occluded_edge_follows_the_opposite_edge_and_pixels_outside_the_frame_are_masked(row_step):
    y, x = np.indices((240, 320))
    transverse_position = (y + 0.15 * x)[::row_step].astype(np.float32)  # The finger spans 0 to 150.
    contour = fit_mask_contour(transverse_position < 150)
    frame = 20 + transverse_position

    uncorrected = unwrap_finger(frame, contour.extrapolate_occluded_edges(0), UnwrappingConfig())
    assert uncorrected.in_frame_mask is True
    assert np.ptp(uncorrected.pixels[32]) > 20

    corrected = unwrap_finger(frame, contour.extrapolate_occluded_edges(1), UnwrappingConfig())
    assert np.ptp(corrected.pixels[32]) < 2
    assert corrected.in_frame_mask[::row_step][-1].all()
    assert not corrected.in_frame_mask[::row_step][:10, -1].any()
    np.testing.assert_array_equal(corrected.pixels > 0, corrected.in_frame_mask)
