"""Training samples for the default method's networks, rendered from synthetic fingers and sensors."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from veinkit.core.errors import UnusableImage
from veinkit.imaging.inpainting import ARTIFACT_THRESHOLD
from veinkit.imaging.roi import ROI_HEIGHT, ROI_WIDTH, UnwrappedRoi, UnwrappingConfig, unwrap_finger
from veinkit.imaging.segmentation import Contour, fit_contour, resize_for_segmentation
from veinkit.synthesis import Finger, Pose, Sensor, SyntheticSample, render_empty_sensor, render_finger
from veinkit.synthesis.clutter import render_clutter
from veinkit.synthesis.housing import generate_background
from veinkit.synthesis.random_fields import (
    apply_gaussian_blur,
    generate_smooth_noise,
    sample_log_uniform,
    sample_or_zero,
)
from veinkit.synthesis.sensor_artifacts import SensorArtifacts

PRE_CROPPED_FRACTION = 0.3
SEGMENTATION_FRAME_WIDTH = 192
FRAMES_PER_FINGER = 8
SHORT_FIELD_OF_VIEW_RANGE_MM = (28, 42)
# Fainter veins would teach the vein classifier to accept noise.
MIN_VEIN_SNR = 2.5
VEIN_CONTRAST_RANGE = (0.025, 0.6)
CONTOUR_ERROR_RANGE = (0.005, 0.03)  # Fractions of the finger's width.


class SegmentationSamples(NamedTuple):
    """Stacked `frames` that were resized for segmentation, and the finger's soft `masks`. Both are uint8."""

    frames: np.ndarray
    masks: np.ndarray


class VeinClassifierSample(NamedTuple):
    """The float16 `pixels` and the `column_mask` of an `UnwrappedRoi`, and the scalar label `has_veins`."""

    pixels: np.ndarray
    column_mask: np.ndarray
    has_veins: np.ndarray


def generate_segmentation_samples(rng: Generator) -> SegmentationSamples:
    """Return `FRAMES_PER_FINGER` frames on different sensors, most with the same finger, using `rng`."""
    finger = Finger.generate(rng)
    scenes = [_generate_scene(rng, finger) for _ in range(FRAMES_PER_FINGER)]
    return SegmentationSamples(
        frames=np.array([resize_for_segmentation(frame).round() for frame, _ in scenes], np.uint8),
        masks=np.array([resize_for_segmentation(255 * mask).round() for _, mask in scenes], np.uint8),
    )


def generate_vein_classifier_sample(rng: Generator) -> VeinClassifierSample:
    """Return the ROI of a finger, or of something that segmentation may mistake for one, using `rng`."""
    while True:
        selector = rng.random()
        sensor = Sensor.generate(rng, pre_cropped=rng.random() < PRE_CROPPED_FRACTION)
        if selector < 0.45:
            min_contrast = max(VEIN_CONTRAST_RANGE[0], MIN_VEIN_SNR * sensor.noise_sigma / sensor.exposure)
            sensor = replace(
                sensor, vein_contrast=sample_log_uniform(rng, min_contrast, VEIN_CONTRAST_RANGE[1])
            )
            finger = Finger.generate(rng)
        elif selector < 0.63:
            sensor = replace(sensor, noise_sigma=sample_log_uniform(rng, 0.05, 4))
            finger = Finger.generate(rng).to_veinless_phantom()
        else:
            frame = render_empty_sensor(rng, sensor) if selector < 0.82 else render_clutter(rng, sensor.shape)
            roi = unwrap_finger(frame.astype(np.float32), _sample_straight_contour(rng), UnwrappingConfig())
            return VeinClassifierSample(roi.pixels.astype(np.float16), roi.column_mask, np.array(False))
        try:
            roi = _unwrap_sample(rng, render_finger(rng, finger, sensor))
        except UnusableImage:
            continue
        has_veins = np.array(finger.contrast > 0)
        return VeinClassifierSample(roi.pixels.astype(np.float16), roi.column_mask, has_veins)


def generate_anatomy_sample(rng: Generator) -> tuple[np.ndarray]:
    """Return the stacked float16 absorption layers and log transmittance of a finger, sampled with `rng`."""
    finger = Finger.generate(rng)
    return (np.array([*finger.absorption_layers, finger.log_transmittance], np.float16),)


def generate_artifact_sample(rng: Generator) -> tuple[np.ndarray]:
    """Return the stacked float16 gain and offset of the sensor artifacts in an ROI, sampled with `rng`."""
    artifacts = SensorArtifacts.generate(rng, (ROI_HEIGHT, ROI_WIDTH))
    return (np.array([artifacts.gain, artifacts.offset], np.float16),)


def _generate_scene(rng: Generator, finger: Finger) -> tuple[np.ndarray, np.ndarray]:
    """Return a frame and its soft mask, at random with defocus, saturated ends, rotation and borders."""
    frame, mask = _render_scene(rng, finger)
    frame = frame.astype(np.float32)
    width = frame.shape[1]
    if rng.random() < 0.15:
        frame = apply_gaussian_blur(frame, width * sample_log_uniform(rng, 0.006, 0.03))
    if rng.random() < 0.1:
        positions = np.linspace(0, 1, width, dtype=np.float32)
        start = rng.uniform(-0.1, 0.35)
        end = rng.uniform(0.65, 1.1)
        edge_width = sample_log_uniform(rng, 0.003, 0.1)
        visibility = np.clip(0.5 + np.minimum(positions - start, end - positions) / edge_width, 0, 1)
        frame = 255 + visibility * (frame - 255)
        mask = mask * visibility
    if rng.random() < 0.25:
        return _rotate_and_pad(rng, frame, mask)
    return frame, mask


def _render_scene(rng: Generator, finger: Finger) -> tuple[np.ndarray, np.ndarray]:
    """Return a frame with clutter, an empty sensor or the horizontal `finger`, and its soft mask."""
    selector = rng.random()
    if selector < 0.07:
        height = int(rng.integers(SEGMENTATION_FRAME_WIDTH // 2, SEGMENTATION_FRAME_WIDTH + 1))
        frame = render_clutter(rng, (height, SEGMENTATION_FRAME_WIDTH))
        return frame, np.zeros(frame.shape, np.float32)
    if selector < 0.12:
        frame = render_empty_sensor(rng, Sensor.generate(rng, width=SEGMENTATION_FRAME_WIDTH))
        return frame, np.zeros(frame.shape, np.float32)
    pre_cropped = rng.random() < PRE_CROPPED_FRACTION
    sensor = Sensor.generate(rng, pre_cropped=pre_cropped, width=SEGMENTATION_FRAME_WIDTH)
    height_mm, length_mm = sensor.field_of_view
    # In a flatter frame, a shorter field of view would cut off the finger's edges.
    if (pre_cropped or height_mm > 0.65 * length_mm) and rng.random() < 0.3:
        short_length_mm = rng.uniform(*SHORT_FIELD_OF_VIEW_RANGE_MM)
        sensor = replace(sensor, field_of_view=(short_length_mm * height_mm / length_mm, short_length_mm))
    sample = render_finger(rng, finger, sensor, Pose.generate(rng, variability=rng.uniform(0.5, 2.5)))
    return sample.frame, sample.mask


def _rotate_and_pad(rng: Generator, frame: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rotate `frame` and `mask` by up to 45 degrees, shrink them, and fill the border with a background."""
    height, width = frame.shape
    angle_degrees = rng.uniform(-45, 45) if rng.random() < 0.6 else 0.0
    scale = rng.uniform(0.4, 1.0) if rng.random() < 0.7 else 1.0
    padded_height = int(rng.integers(height, max(height, width) + 1))
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle_degrees, scale)
    shift = rng.uniform(-0.4, 0.4, 2) * (1 - scale) * (width, padded_height)
    matrix[:, 2] += np.array([0, (padded_height - height) / 2]) + shift
    frame, mask, coverage = (
        cv2.warpAffine(image.astype(np.float32), matrix, (width, padded_height))
        for image in (frame, mask, np.ones_like(mask))
    )
    background: np.ndarray | np.number
    if rng.random() < 0.3:
        background = generate_background(rng, (padded_height, width))
    else:
        background = rng.choice([0, 0, 255, rng.uniform(0, 255)])
    return np.clip(frame + (1 - coverage) * background, 0, 255), mask


def _sample_straight_contour(rng: Generator) -> Contour:
    positions = np.array([sample_or_zero(rng, 0.3, 0.3), 1 - sample_or_zero(rng, 0.3, 0.3)])
    top_margin = sample_or_zero(rng, 0.6, 0.35) * rng.uniform(0.7, 1.3, 2)
    bottom_margin = sample_or_zero(rng, 0.6, 0.35) * rng.uniform(0.7, 1.3, 2)
    return Contour(is_vertical=False, positions=positions, top=top_margin, bottom=1 - bottom_margin)


def _unwrap_sample(rng: Generator, sample: SyntheticSample) -> UnwrappedRoi:
    """Unwrap a frame, using the true contour plus a typical segmentation error."""
    contour = fit_contour(resize_for_segmentation(sample.mask), sample.frame.shape)
    error_sigma = rng.uniform(*CONTOUR_ERROR_RANGE) * np.median(contour.bottom - contour.top)

    def perturb_edge(edge: np.ndarray) -> np.ndarray:
        return np.clip(edge + error_sigma * generate_smooth_noise(rng, (1, len(edge)), 1, 4)[0], 0, 1)

    contour = replace(contour, top=perturb_edge(contour.top), bottom=perturb_edge(contour.bottom))
    frame = sample.frame.astype(np.float32)
    return unwrap_finger(frame, contour, UnwrappingConfig(), artifact_threshold=ARTIFACT_THRESHOLD)
