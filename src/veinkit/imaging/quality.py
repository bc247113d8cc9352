"""Exposure checks, which reject unusable frames, and quality assessment of the usable ones."""

from dataclasses import dataclass

import cv2
import numpy as np

from veinkit.core.errors import UnusableImage
from veinkit.imaging.enhance import BLACK_INTENSITY, SATURATION_INTENSITY, compute_exposure_mask, vein_detail
from veinkit.imaging.roi import MIN_PRECROPPED_AREA, UnwrappedRoi
from veinkit.imaging.segmentation import Contour, compute_median

MIN_INTENSITY_RANGE = 3  # Between the 1st and the 99th percentile of a frame.
MIN_GLARE_FRACTION = 0.15  # Of a frame's pixels, saturated.
MIN_WELL_EXPOSED_FRACTION = 0.2  # Of the unwrapped ROI.
SPARSITY_MARGIN_ROWS = 6  # Of the unwrapped ROI. They contain the finger's edges.

ADVICE = {
    "too-dark": "Increase the illumination.",
    "saturated": "Reduce the illumination or the exposure time.",
    "blurred": "Hold the finger still, and check the focus.",
    "noisy": "Increase the illumination and reduce the gain.",
    "faint": "Vein contrast is low. Press less, warm the finger, and clean the glass.",
    "out-of-view": "Center the whole finger in the field of view.",
}
# Each range maps a measure to a score from 0 to 1. Tuned on the odd subjects of SDUMLA-HMT and FV-USM.
LOG_SNR_RANGE = (0.0, 1.2)  # The response at vein scale over that at the finest scale, which is noise.
LOG_SHARPNESS_RANGE = (-1.0, -0.7)  # The response of thin veins over that of wide veins.
VEIN_LOGIT_RANGE = (-4.0, 10.0)
# A capture beyond one of these limits has a defect.
MAX_BADLY_EXPOSED_FRACTION = 0.15  # Of the finger's pixels.
MIN_SNR_SCORE = 0.3
MIN_SHARPNESS_SCORE = 0.85
MIN_VEIN_SCORE = 0.5
MIN_COLUMN_FRACTION = 0.5  # Of the ROI's columns, on the finger.
MAX_BORDER_FRACTION = 0.5  # Of the finger's length, at the frame's border.


@dataclass(frozen=True)
class Quality:
    """The quality of a capture.

    Attributes:
        value: From 0 (worst) to 1 (best). It ranks captures, and is not a probability.
        reasons: The capture's defects, as keys of `ADVICE`.
    """

    value: float
    reasons: tuple[str, ...] = ()

    @property
    def advice(self) -> str:
        """The instructions that correct the defects in `reasons`."""
        return " ".join(ADVICE[reason] for reason in self.reasons)

    def __str__(self) -> str:
        if not self.reasons:
            return f"{self.value:.2f}"
        return f"{self.value:.2f} ({', '.join(self.reasons)}). {self.advice}"


def check_frame_exposure(resized_frame: np.ndarray) -> None:
    """Raise `UnusableImage` if `resized_frame`, from `resize_for_segmentation`, is blank or saturated."""
    intensities = np.sort(resized_frame[1::3, 1::3], None)
    outlier_count = len(intensities) // 100
    min_intensity = intensities[outlier_count]
    max_intensity = intensities[-1 - outlier_count]
    if min_intensity >= SATURATION_INTENSITY:
        raise _build_saturation_error()
    if max_intensity <= BLACK_INTENSITY or max_intensity - min_intensity < MIN_INTENSITY_RANGE:
        raise UnusableImage("blank", "the frame is blank. Check that the lamp is on and the lens is clear.")


def check_glare(image: np.ndarray) -> None:
    """Raise `UnusableImage` if much of `image`, in which no finger is evident, is saturated.

    The message names both causes, since a saturated finger looks like the lamp of an empty sensor.
    """
    if (image >= SATURATION_INTENSITY).mean() >= MIN_GLARE_FRACTION:
        raise UnusableImage(
            "no-finger",
            "no finger found, and much of the frame is saturated. "
            "Present a finger, or reduce the illumination.",
        )


def check_roi_exposure(roi: UnwrappedRoi) -> None:
    """Raise `UnusableImage` if less than `MIN_WELL_EXPOSED_FRACTION` of `roi` is well exposed."""
    if np.count_nonzero(compute_exposure_mask(roi)) >= MIN_WELL_EXPOSED_FRACTION * roi.pixels.size:
        return
    if (roi.pixels >= SATURATION_INTENSITY).sum() > (roi.pixels <= BLACK_INTENSITY).sum():
        raise _build_saturation_error()
    raise UnusableImage(
        "too-dark", "the finger is underexposed. Increase the illumination, and present the whole finger."
    )


def assess_quality(roi: UnwrappedRoi, contour: Contour, vein_logit: float) -> Quality:
    """Estimate how well a capture will match.

    Args:
        roi: The unwrapped ROI, which has passed `check_roi_exposure`.
        contour: The finger's contour in the frame.
        vein_logit: The vein classifier's output for `roi`.

    Returns:
        The quality value and the defects.
    """
    exposure_mask = compute_exposure_mask(roi)
    high_pass = vein_detail(roi)
    fine, medium, coarse = (cv2.GaussianBlur(high_pass, (0, 0), sigma)[exposure_mask] for sigma in (1, 2, 4))
    log_snr = _compute_log_amplitude_ratio(fine - coarse, high_pass[exposure_mask] - fine)
    log_sharpness = _compute_log_amplitude_ratio(fine - medium, medium - coarse)
    snr_score = np.interp(log_snr, LOG_SNR_RANGE, (0, 1))
    sharpness_score = np.interp(log_sharpness, LOG_SHARPNESS_RANGE, (0, 1))
    vein_score = np.interp(vein_logit, VEIN_LOGIT_RANGE, (0, 1))

    finger_pixels = roi.pixels[np.broadcast_to(roi.column_mask & roi.in_frame_mask, exposure_mask.shape)]
    is_at_border = contour.border_fraction > MAX_BORDER_FRACTION and contour.area < MIN_PRECROPPED_AREA
    defects = {
        "too-dark": np.mean(finger_pixels <= 2 * BLACK_INTENSITY) > MAX_BADLY_EXPOSED_FRACTION,
        "saturated": np.mean(finger_pixels >= SATURATION_INTENSITY) > MAX_BADLY_EXPOSED_FRACTION,
        "blurred": sharpness_score < MIN_SHARPNESS_SCORE,
        "noisy": snr_score < MIN_SNR_SCORE,
        "faint": vein_score < MIN_VEIN_SCORE,
        "out-of-view": roi.column_mask.mean() < MIN_COLUMN_FRACTION or is_at_border,
    }
    value = exposure_mask.mean() * snr_score * sharpness_score * vein_score
    return Quality(float(value), tuple(reason for reason, is_present in defects.items() if is_present))


def measure_fine_detail(roi: UnwrappedRoi) -> float:
    """Return the log ratio of vein-scale detail to shading in `roi`: about -1.3, and under -2 if blurred."""
    high_pass = vein_detail(roi)
    mask = compute_exposure_mask(roi)[::2, ::2]
    fine, medium, coarse = (
        cv2.GaussianBlur(high_pass, (0, 0), sigma)[::2, ::2][mask] for sigma in (0.8, 1.6, 3.2)
    )
    return _compute_log_amplitude_ratio(fine - medium, coarse)


def measure_vein_sparsity(vein_channels: np.ndarray) -> float:
    """Measure how much a few dark lines dominate an ROI.

    Args:
        vein_channels: The result of `compute_masked_vein_channels`.

    Returns:
        The negated skewness of the normalized high-pass response: about 0 for a dense pattern or for noise,
        and 0.5 for a few clear veins.
    """
    interior = np.s_[SPARSITY_MARGIN_ROWS:-SPARSITY_MARGIN_ROWS]
    values = cv2.GaussianBlur(vein_channels[0], (0, 0), 1)[interior][vein_channels[2][interior] > 0]
    if not values.size:
        return 0.0
    deviations = values - values.mean()
    squares = deviations * deviations
    return -float(np.mean(squares * deviations) / (np.mean(squares) + 1e-9) ** 1.5)


def _compute_log_amplitude_ratio(numerator: np.ndarray, denominator: np.ndarray) -> float:
    return float(
        np.log((compute_median(np.abs(numerator)) + 1e-6) / (compute_median(np.abs(denominator)) + 1e-6))
    )


def _build_saturation_error() -> UnusableImage:
    return UnusableImage("saturated", f"the image is saturated. {ADVICE['saturated']}")
