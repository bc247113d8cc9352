"""Render raw frames of a synthetic finger on a synthetic sensor."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from veinkit.synthesis.finger import Finger
from veinkit.synthesis.pose import Pose
from veinkit.synthesis.random_fields import apply_gaussian_blur, generate_smooth_noise
from veinkit.synthesis.sensor import Sensor
from veinkit.synthesis.texture import PIXELS_PER_MM, PIXELS_PER_RADIAN, TEXTURE_HEIGHT

# For each absorption layer. Deeper veins move less when the finger rolls, and more when the lamp moves.
ROLL_FRACTIONS = (0.85, 0.94, 0.98, 1.0)
PARALLAX_PIXELS = (0.9, 0.4, 0.2, 0.3)  # Standard deviations, in texture pixels.


@dataclass(frozen=True, eq=False)
class SyntheticSample:
    """A frame and its ground truth.

    Attributes:
        frame: The uint8 image.
        mask: The fraction of each pixel that shows the finger.
    """

    frame: np.ndarray
    mask: np.ndarray


def render_finger(
    rng: Generator, finger: Finger, sensor: Sensor, pose: Pose | None = None
) -> SyntheticSample:
    """Render one capture.

    Args:
        rng: The generator from which this capture's illumination and noise are sampled.
        finger: The finger to capture.
        sensor: The sensor that captures it.
        pose: The finger's pose, or None for a random one.

    Returns:
        The frame and its ground truth.
    """
    pose = pose or Pose.generate(rng)
    longitudinal, transverse, mask = _project_finger(finger, sensor, pose)
    shape = sensor.shape
    roll = (pose.roll + pose.twist * (longitudinal / PIXELS_PER_MM - sensor.center_mm)) * PIXELS_PER_RADIAN
    # Skin is elastic, so each presentation deforms it slightly.
    columns = longitudinal + 0.9 * generate_smooth_noise(rng, shape, 3, 6)
    rows = (
        TEXTURE_HEIGHT / 2
        + np.arcsin(0.98 * transverse) * PIXELS_PER_RADIAN
        + 0.7 * generate_smooth_noise(rng, shape, 3, 6)
    )

    def sample_texture(texture: np.ndarray, texture_rows: np.ndarray) -> np.ndarray:
        return cv2.remap(texture, columns, texture_rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    absorption = np.zeros(shape, np.float32)
    layers = zip(finger.absorption_layers, ROLL_FRACTIONS, PARALLAX_PIXELS, strict=True)
    for layer, roll_fraction, parallax in layers:
        perfusion = rng.uniform(0.5, 1.3) * np.exp(0.35 * generate_smooth_noise(rng, shape, 2, 5))
        absorption += perfusion * sample_texture(layer, rows + roll_fraction * roll + rng.normal(0, parallax))
    log_intensity = _generate_log_illumination(rng, sensor, transverse)
    log_intensity += sensor.joint_contrast * sample_texture(finger.log_transmittance, rows + 0.5 * roll)
    log_intensity -= sensor.vein_contrast * finger.contrast * absorption * (1 - 0.5 * transverse**2)
    log_intensity -= float(np.average(log_intensity, weights=mask + 1e-6))  # Automatic exposure.
    tissue = sensor.exposure * rng.uniform(0.7, 1.3) * np.exp(log_intensity)

    halo = cv2.resize(mask * tissue, (32, 32), interpolation=cv2.INTER_AREA)
    halo = cv2.resize(apply_gaussian_blur(halo, rng.uniform(1, 3)), shape[::-1])
    scene = sensor.background * rng.uniform(0.7, 1.4) + sensor.halo_fraction * halo
    scene += mask * (tissue - scene)
    return SyntheticSample(
        frame=_simulate_camera(rng, sensor, scene),
        mask=mask * sensor.aperture_mask,
    )


def render_empty_sensor(rng: Generator, sensor: Sensor) -> np.ndarray:
    """Return a uint8 frame of `sensor` without a finger."""
    return _simulate_camera(rng, sensor, sensor.background * rng.uniform(0.5, 2.5))


def _project_finger(finger: Finger, sensor: Sensor, pose: Pose) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pixel's texture column, its transverse position (-1 to 1), and the finger's soft mask."""
    height, width = sensor.shape
    height_mm, width_mm = sensor.field_of_view
    y = np.linspace(-height_mm / 2, height_mm / 2, height, dtype=np.float32)[:, None]
    x = np.linspace(-width_mm / 2, width_mm / 2, width, dtype=np.float32)
    tilt = pose.tilt * sensor.pose_gain
    scale = pose.scale * (1 + pose.pitch * x)
    columns = (sensor.center_mm + pose.longitudinal_shift - (x + tilt * y) / scale) * PIXELS_PER_MM
    axis_distance_mm = (y - tilt * x - pose.transverse_shift * sensor.pose_gain - pose.bend * x**2) / scale
    foreshortening = float(np.hypot(np.cos(pose.roll), finger.aspect_ratio * np.sin(pose.roll)))
    half_width_mm = foreshortening * cv2.remap(
        finger.half_width[None], columns, np.zeros_like(columns), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
    )
    pixel_size_mm = width_mm / width
    mask = np.clip(0.5 + (half_width_mm - np.abs(axis_distance_mm)) / pixel_size_mm, 0, 1) * (columns > 0)
    return columns, np.clip(axis_distance_mm / (half_width_mm + 1e-3), -1, 1), mask


def _generate_log_illumination(rng: Generator, sensor: Sensor, transverse: np.ndarray) -> np.ndarray:
    """Return the logarithm of the finger's illumination in one capture."""
    shape = sensor.shape
    axis_distance = np.abs(transverse)
    log_illumination = sensor.log_illumination + 0.13 * generate_smooth_noise(rng, shape, 2, 5)
    log_illumination += rng.normal(0, sensor.shading_sigma) * transverse
    log_illumination += rng.uniform(0, 0.05) * generate_smooth_noise(rng, shape, 5, 9)
    log_illumination += (sensor.edge_falloff + rng.normal(0, 0.12)) * axis_distance**2
    leakage = sensor.edge_leakage * np.exp(0.35 * generate_smooth_noise(rng, shape, 3, 6))
    return log_illumination + np.minimum(leakage, 2) * np.exp(sensor.edge_leakage_decay * (axis_distance - 1))


def _simulate_camera(rng: Generator, sensor: Sensor, scene: np.ndarray) -> np.ndarray:
    """Apply defocus, pixel gain, noise, quantization and compression to `scene`."""
    blur_sigma = sensor.defocus_mm * rng.uniform(0.7, 1.5) * sensor.shape[1] / sensor.field_of_view[1]
    image = apply_gaussian_blur(np.minimum(scene, 500) * sensor.aperture_mask, blur_sigma) * sensor.pixel_gain
    white_noise = rng.standard_normal(sensor.shape, np.float32)
    noise = apply_gaussian_blur(white_noise, sensor.noise_correlation_pixels)
    image += noise * (sensor.noise_sigma / noise.std()) * np.sqrt(0.2 + image / 120)
    frame = np.clip(image + sensor.black_level, 0, sensor.white_level).round().astype(np.uint8)
    if sensor.jpeg_quality is None:
        return frame
    _, encoded = cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, sensor.jpeg_quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
