"""Estimation and removal of a sensor's fixed pattern, such as a smudge on its glass.

A single image cannot distinguish a smudge from tissue. The smudge, however, stays at the same pixels while
the fingers change, so it remains in the mean high-pass response of different fingers.
"""

import io
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from veinkit.imaging.enhance import BLACK_INTENSITY, SATURATION_INTENSITY
from veinkit.imaging.segmentation import Contour

GRID_LENGTH = 160  # Pixels on the longer side of the grid to which frames are resized.
# The following values were tuned on the odd subjects of SDUMLA-HMT, FV-USM and VERA, with added smudges.
HIGH_PASS_SIGMA = 8.0  # Grid pixels. The descriptor ignores anything broader.
BAND_PASS_SIGMAS = (0.8, 4.0)  # Grid pixels. The band in which a fixed pattern is detected.
BASELINE_SHIFT = 6  # Grid pixels. At this shift only the edges and joints of different fingers correlate.
EDGE_MARGIN = 0.1  # The fraction of the finger's width that is ignored at each edge.
MAX_RESPONSE = 0.3  # Log intensity.
MAX_SAMPLE_COUNT = 20  # Older samples decay, so that the estimate follows the state of the glass.
RECENT_SAMPLE_COUNT = 7  # A finger contributes again only after this many others.
# A pattern is detected once this many consecutive frames contain it. Repeated presentations of one finger
# resemble a pattern too, but the first presentation of any other finger does not.
MEASUREMENT_COUNT = 8
MIN_PATTERN_STRENGTH = 0.1  # Clean sensors have up to 0.06, and a smudge of 2% about 0.15.
MAX_CLEAN_STRENGTH = 0.07  # The lower limit keeps a faint smudge from being reported again and again.
# Two frames of this strength suffice if all recent samples are of known subjects, which are then different.
OBVIOUS_PATTERN_STRENGTH = 0.3
MIN_THUMBNAIL_DISTANCE = 0.05  # RMS log intensity. Closer thumbnails show the same finger in the same pose.
THUMBNAIL_LENGTH = 20

UNKNOWN_SUBJECT = 0


@dataclass(frozen=True, eq=False)
class PatternSample:
    """The part of one frame from which a fixed pattern is estimated. It is biometric data.

    Attributes:
        response: The high-pass response of the log intensity on the grid, zero outside `mask`.
        mask: 1 where the grid shows a well-exposed finger, and 0 elsewhere.
        thumbnail: The coarse log intensity of the finger's bounding box, without row and column means.
    """

    response: np.ndarray
    mask: np.ndarray
    thumbnail: np.ndarray

    @classmethod
    def from_frame(cls, frame: np.ndarray, contour: Contour) -> Self:
        """Return the sample of the finger at `contour` in the float32 `frame`."""
        scale = GRID_LENGTH / max(frame.shape)
        size = (max(1, round(frame.shape[1] * scale)), max(1, round(frame.shape[0] * scale)))
        grid = cv2.resize(frame, size, interpolation=cv2.INTER_AREA)
        margin = EDGE_MARGIN * (contour.bottom - contour.top)
        interior = replace(contour, top=contour.top + margin, bottom=contour.bottom - margin)
        finger_mask = np.zeros(grid.shape, np.uint8)
        cv2.fillPoly(finger_mask, [interior.to_polygon(grid.shape).round().astype(np.int32)], (1,))
        is_well_exposed = (grid > BLACK_INTENSITY) & (grid < SATURATION_INTENSITY)
        mask = (finger_mask * is_well_exposed).astype(np.float32)

        log_intensity = np.log(grid + 1)
        high_pass = log_intensity - _blur_within_mask(log_intensity, mask, HIGH_PASS_SIGMA)
        response = np.clip(high_pass, -MAX_RESPONSE, MAX_RESPONSE) * mask
        x, y, width, height = cv2.boundingRect(finger_mask)
        bounding_box = log_intensity[y : y + max(height, 1), x : x + max(width, 1)]
        return cls(response, mask, compute_thumbnail(contour.rotate_to_horizontal(bounding_box)))

    @cached_property
    def band_pass(self) -> np.ndarray:
        """The response in the band of `BAND_PASS_SIGMAS`."""
        return _apply_band_pass(self.response, self.mask)

    @cached_property
    def local_rms(self) -> np.ndarray:
        """The local root mean square of `band_pass`."""
        return np.sqrt(_blur_within_mask(self.band_pass**2, self.mask, BAND_PASS_SIGMAS[1]) + 1e-7)

    def normalize(self, band_pass: np.ndarray) -> np.ndarray:
        """Return `band_pass` in units of `local_rms` and clipped, so that no rim or reflection dominates."""
        return np.clip(band_pass / self.local_rms, -2, 2) * self.mask


@dataclass(frozen=True, eq=False)
class FixedPattern:
    """The state of one sensor. It is immutable. It derives from fingers, so it is biometric data.

    Attributes:
        mean_response: The running mean of the samples' responses.
        sample_counts: The number of samples in that mean, for each pixel.
        strengths: For each recent frame, the fraction of its detail that the earlier mean predicted.
        subject_ids: The subjects of the recent samples, or `UNKNOWN_SUBJECT`.
        thumbnails: The thumbnails of the recent samples.
        is_detected: Whether the pattern is strong enough to be removed and reported.
    """

    mean_response: np.ndarray
    sample_counts: np.ndarray
    strengths: tuple[float, ...] = ()
    subject_ids: tuple[int, ...] = ()
    thumbnails: tuple[np.ndarray, ...] = ()
    is_detected: bool = False

    @classmethod
    def from_shape(cls, grid_shape: tuple[int, ...]) -> Self:
        """Return the state of an unused sensor whose samples have a response of `grid_shape`."""
        return cls(np.zeros(grid_shape, np.float32), np.zeros(grid_shape, np.uint8))

    def add_sample(self, sample: PatternSample, subject_id: int = UNKNOWN_SUBJECT) -> Self:
        """Update the estimate with an uncorrected frame.

        Args:
            sample: The frame's sample. If its grid has another shape, the estimate starts again.
            subject_id: A positive number that identifies the subject, if known.

        Returns:
            The new state. A finger that contributed recently is not added, because its own veins would
            become the pattern. It can still show that a detected pattern is gone. If nothing changes, the
            result is `self`.
        """
        if sample.response.shape != self.mean_response.shape:
            return self.from_shape(sample.response.shape).add_sample(sample, subject_id)
        strength = self._measure_strength(sample)
        if self._is_recent(sample, subject_id):
            shows_clean_glass = self.is_detected and strength < MAX_CLEAN_STRENGTH
            return self._add_strength(strength, subject_id) if shows_clean_glass else self
        sample_counts = np.minimum(self.sample_counts + sample.mask.astype(np.uint8), MAX_SAMPLE_COUNT)
        step = sample.mask * (sample.response - self.mean_response) / np.maximum(sample_counts, 1)
        return replace(
            self._add_strength(strength, subject_id),
            mean_response=self.mean_response + step,
            sample_counts=sample_counts,
            subject_ids=(*self.subject_ids, subject_id)[-RECENT_SAMPLE_COUNT:],
            thumbnails=(*self.thumbnails, sample.thumbnail)[-RECENT_SAMPLE_COUNT:],
        )

    def correct_frame(self, frame: np.ndarray, sample: PatternSample) -> np.ndarray:
        """Divide a frame by the pattern, to the extent that the frame contains it.

        The pattern's gain is fitted to each frame. A fixed gain would add the inverse pattern to every frame
        after the glass has been cleaned.

        Args:
            frame: A float32 frame.
            sample: The sample of `frame`.

        Returns:
            The corrected frame, or `frame` itself if no pattern is detected.
        """
        if not self.is_detected or sample.response.shape != self.mean_response.shape:
            return frame
        pattern = sample.normalize(self._weighted_band_pass)
        covariance = _compute_peak_covariance(sample.normalize(sample.band_pass), pattern)
        gain = covariance / max(_compute_peak_covariance(pattern, pattern), 1e-9)
        log_gain = cv2.resize(
            -max(gain, 0.0) * self._weighted_response, frame.shape[::-1], interpolation=cv2.INTER_LINEAR
        )
        # Saturated pixels stay saturated, so that they remain masked.
        return np.where(frame < SATURATION_INTENSITY, np.minimum(frame * np.exp(log_gain), 255), frame)

    def to_bytes(self) -> bytes:
        """Return the state as an unencrypted NumPy archive."""
        buffer = io.BytesIO()
        np.savez(
            buffer,
            mean_response=self.mean_response.astype("<f2"),
            sample_counts=self.sample_counts,
            strengths=np.array(self.strengths, "<f8"),
            subject_ids=np.array(self.subject_ids, "<i8"),
            thumbnails=np.array(self.thumbnails, "<f2"),
            is_detected=self.is_detected,
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Return the state that `to_bytes` stored in `data`."""
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return cls(
                mean_response=arrays["mean_response"].astype(np.float32),
                sample_counts=arrays["sample_counts"],
                strengths=tuple(arrays["strengths"].tolist()),
                subject_ids=tuple(arrays["subject_ids"].tolist()),
                thumbnails=tuple(arrays["thumbnails"].astype(np.float32)),
                is_detected=bool(arrays["is_detected"]),
            )

    @cached_property
    def _weighted_response(self) -> np.ndarray:
        """The mean response, reduced where few samples contribute, since it then consists of their veins."""
        counts = self.sample_counts.astype(np.float32)
        return self.mean_response * counts / (counts + 2)

    @cached_property
    def _weighted_band_pass(self) -> np.ndarray:
        return _apply_band_pass(self._weighted_response, (self.sample_counts > 0).astype(np.float32))

    def _measure_strength(self, sample: PatternSample) -> float:
        pattern = _apply_band_pass(self.mean_response, (self.sample_counts > 0).astype(np.float32))
        detail = sample.normalize(sample.band_pass)
        energy = float(np.square(detail).sum())
        return _compute_peak_covariance(detail, sample.normalize(pattern)) / (energy + 1e-9)

    def _add_strength(self, strength: float, subject_id: int) -> Self:
        strengths = (*self.strengths, strength)[-MEASUREMENT_COUNT:]  # That of the very first frame is 0.
        if self.is_detected:
            is_detected = max(np.median(strengths), strength) >= MAX_CLEAN_STRENGTH
        else:
            are_subjects_known = UNKNOWN_SUBJECT not in (*self.subject_ids, subject_id)
            is_obvious = are_subjects_known and min(strengths[-2:]) >= OBVIOUS_PATTERN_STRENGTH
            is_detected = is_obvious or min(strengths) >= MIN_PATTERN_STRENGTH
        return replace(self, strengths=strengths, is_detected=bool(is_detected))

    def _is_recent(self, sample: PatternSample, subject_id: int) -> bool:
        if subject_id != UNKNOWN_SUBJECT and subject_id in self.subject_ids:
            return True
        distances = (np.std(sample.thumbnail - thumbnail) for thumbnail in self.thumbnails)
        return any(distance < MIN_THUMBNAIL_DISTANCE for distance in distances)


def compute_thumbnail(log_intensity: np.ndarray) -> np.ndarray:
    """Return the coarse shading of a horizontal finger, which changes with the finger and with its pose.

    Args:
        log_intensity: The float32 log intensity of the finger.

    Returns:
        An (8, `THUMBNAIL_LENGTH`) array without row and column means, which depend mostly on the lamp.
    """
    thumbnail = cv2.resize(log_intensity, (THUMBNAIL_LENGTH, 8), interpolation=cv2.INTER_AREA)
    thumbnail = thumbnail - thumbnail.mean(0)
    return thumbnail - thumbnail.mean(1, keepdims=True)


def _blur_within_mask(image: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image * mask, (0, 0), sigma) / (cv2.GaussianBlur(mask, (0, 0), sigma) + 1e-6)


def _apply_band_pass(response: np.ndarray, mask: np.ndarray) -> np.ndarray:
    fine, coarse = (_blur_within_mask(response, mask, sigma) for sigma in BAND_PASS_SIGMAS)
    return (fine - coarse) * mask


def _compute_peak_covariance(first: np.ndarray, second: np.ndarray) -> float:
    """Return the dot product of two images, less its mean at `BASELINE_SHIFT` in the more similar axis."""
    baselines = []
    for image, other in ((first, second), (first.T, second.T)):
        forward = np.sum(image[BASELINE_SHIFT:] * other[:-BASELINE_SHIFT])
        backward = np.sum(image[:-BASELINE_SHIFT] * other[BASELINE_SHIFT:])
        baselines.append((forward + backward) / 2)
    return float(np.sum(first * second) - max(baselines))
