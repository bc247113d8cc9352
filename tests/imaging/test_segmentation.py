import cv2
import numpy as np
import pytest

from veinkit import UnusableImage
from veinkit.imaging.segmentation import fit_contour, resize_for_segmentation

FRAME_HEIGHT = 240


def make_finger_mask(top=70, bottom=171):
    mask = np.zeros((FRAME_HEIGHT, 320), np.float32)
    mask[top:bottom] = 1
    return mask


def fit_mask_contour(mask):
    return fit_contour(resize_for_segmentation(mask), mask.shape)


def test_edges_are_located_with_subpixel_accuracy():
    contour = fit_mask_contour(make_finger_mask())
    assert np.abs(contour.top * FRAME_HEIGHT - 70).max() < 0.1
    assert np.abs(contour.bottom * FRAME_HEIGHT - 171).max() < 0.1


def test_protrusion_and_second_region_do_not_move_the_edges():
    mask = make_finger_mask()
    mask[45:70, 150:165] = 1
    mask[200:230, 20:100] = 1
    contour = fit_mask_contour(mask)
    assert np.abs(contour.top * FRAME_HEIGHT - 70).max() < 1
    assert np.abs(contour.bottom * FRAME_HEIGHT - 171).max() < 1


@pytest.mark.parametrize("rotation_count", range(4))
def test_polygon_covers_the_finger_in_the_original_frame(rotation_count):
    mask = np.rot90(make_finger_mask(top=30, bottom=130), rotation_count)
    contour = fit_mask_contour(mask)
    vertices = contour.to_polygon(mask.shape).round().astype(int)
    polygon_mask = cv2.fillPoly(np.zeros(mask.shape, np.uint8), [vertices], 1)
    assert contour.is_vertical == bool(rotation_count % 2)
    assert (polygon_mask != mask).mean() < 0.01


def test_extrapolation_keeps_a_contour_with_neither_or_both_edges_occluded():
    tapered_mask = make_finger_mask()
    tapered_mask[:90, 160:] = 0
    for mask in (tapered_mask, np.ones((100, 300), np.float32)):
        contour = fit_mask_contour(mask)
        np.testing.assert_array_equal(
            contour.extrapolate_occluded_edges(1).to_polygon(mask.shape), contour.to_polygon(mask.shape)
        )


def test_small_region_is_rejected():
    mask = np.zeros((96, 96), np.float32)
    mask[40:45, 40:60] = 1
    with pytest.raises(UnusableImage, match="no finger"):
        fit_contour(mask, mask.shape)
