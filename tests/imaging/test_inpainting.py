import cv2
import numpy as np

from veinkit.imaging.inpainting import ARTIFACT_THRESHOLD, inpaint_artifacts


def test_inpainting_removes_text_and_dust_and_preserves_a_vein():
    y, x = np.indices((128, 320))
    vein = 12 * np.exp(-((y - 40 - x / 20) ** 2) / 50)
    clean_image = np.float32(120 + x / 10 - vein + np.random.default_rng(0).normal(0, 1.5, y.shape)).round()
    canvas = clean_image.astype(np.uint8)
    cv2.putText(canvas, "CAM 01", (30, 100), 0, 0.6, 255)
    cv2.circle(canvas, (250, 90), 3, 60, -1)
    degraded_image = np.float32(canvas)

    assert np.abs(degraded_image - clean_image).max() > 100
    assert np.abs(inpaint_artifacts(degraded_image, ARTIFACT_THRESHOLD) - clean_image).max() < 12
    assert np.abs(inpaint_artifacts(clean_image, ARTIFACT_THRESHOLD) - clean_image).mean() < 0.05
