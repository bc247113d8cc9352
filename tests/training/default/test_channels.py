import numpy as np
import torch

from veinkit.imaging.enhance import compute_masked_vein_channels
from veinkit.imaging.roi import ROI_WIDTH, UnwrappedRoi
from veinkit.training.default.channels import compute_batch_channels


def test_batch_channels_equal_the_channels_of_recognition(recognizer, frames):
    frame = np.float32(frames[0])
    preprocessor = recognizer.method.preprocessor
    pixels = preprocessor.unwrap_and_validate(frame, recognizer.method.locate(frame)).pixels
    pixels[:20, 30:50] = 255
    pixels[40:, 100:140] = 0
    roi = UnwrappedRoi(pixels, np.arange(ROI_WIDTH) > 12)

    [channels] = compute_batch_channels(
        torch.from_numpy(pixels)[None, None], torch.from_numpy(roi.column_mask)
    )
    np.testing.assert_allclose(
        channels, compute_masked_vein_channels(roi, subtract_row_mean=False), atol=2e-3
    )
    np.testing.assert_allclose(channels, preprocessor.compute_channels(roi), atol=2e-3)
