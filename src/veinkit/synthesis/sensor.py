"""A synthetic sensor: its geometry, illumination, camera and defects."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from veinkit.synthesis.housing import generate_aperture_mask, generate_background, generate_pixel_gain
from veinkit.synthesis.random_fields import generate_smooth_noise, sample_log_uniform, sample_or_zero


@dataclass(frozen=True, eq=False, kw_only=True)
class Sensor:
    """The imaging conditions that all subjects share. The finger is horizontal, with its tip on the right.

    Attributes:
        field_of_view: The transverse and longitudinal size of the frame, in mm.
        center_mm: The distance from the fingertip to the center of the frame.
        pose_gain: The fraction of a finger's tilt and transverse shift that appears in the frame.
        background: The intensities of the housing.
        aperture_mask: A soft mask that is 0 where the housing occludes the scene.
        pixel_gain: The gain of each pixel.
        log_illumination: The logarithm of the illumination of the finger, for each pixel.
        exposure: The intensity of typical tissue.
        edge_falloff: The log intensity at the finger's edges, relative to its axis.
        edge_leakage: The log intensity of the illumination that leaks around the edges.
        edge_leakage_decay: The rate at which the leakage decays toward the axis.
        halo_fraction: The fraction of the finger's radiance that falls on the background.
        shading_sigma: The standard deviation of the transverse gradient of the log intensity.
        joint_contrast: The factor of the finger's log transmittance.
        vein_contrast: The factor of the finger's absorption.
        defocus_mm: The standard deviation of the optical blur.
        noise_sigma: The standard deviation of the camera's noise, in intensity units.
        noise_correlation_pixels: The correlation length of that noise.
        black_level: The intensity offset.
        white_level: The maximum intensity. Some cameras saturate below 255.
        jpeg_quality: The quality of the JPEG compression, or None for no compression.
    """

    field_of_view: tuple[float, float]
    center_mm: float
    pose_gain: float
    background: np.ndarray
    aperture_mask: np.ndarray
    pixel_gain: np.ndarray
    log_illumination: np.ndarray
    exposure: float
    edge_falloff: float
    edge_leakage: float
    edge_leakage_decay: float
    halo_fraction: float
    shading_sigma: float
    joint_contrast: float
    vein_contrast: float
    defocus_mm: float
    noise_sigma: float
    noise_correlation_pixels: float
    black_level: float
    white_level: float
    jpeg_quality: int | None

    @property
    def shape(self) -> tuple[int, ...]:
        """The height and width of a frame, in pixels."""
        return self.pixel_gain.shape

    @classmethod
    def generate(cls, rng: Generator, *, pre_cropped: bool = False, width: int = 320) -> Self:
        """Sample a random sensor.

        Args:
            rng: The random number generator.
            pre_cropped: Whether frames are pre-cropped ROIs, which show only the inside of the finger.
            width: The width of a frame, in pixels.

        Returns:
            The sensor.
        """
        field_of_view = _sample_field_of_view(rng, pre_cropped)
        shape = (round(width * field_of_view[0] / field_of_view[1]), width)
        has_aperture = not pre_cropped and rng.random() < 0.25
        background = generate_background(rng, shape)
        exposure = sample_log_uniform(rng, 35, 170)
        edge_falloff = rng.uniform(-0.9, 0.5)
        if rng.random() < 0.6:
            # A bright background illuminates the finger's sides, which lowers the contrast of its edges.
            log_background_ratio = np.log(min(np.median(background), 255) / exposure)
            edge_falloff = max(edge_falloff, rng.uniform(0.4, 1) * log_background_ratio)
        return cls(
            field_of_view=field_of_view,
            center_mm=rng.uniform(28, 42) if pre_cropped else rng.uniform(22, 44),
            pose_gain=0.5 if pre_cropped else 1.0,
            background=background,
            aperture_mask=generate_aperture_mask(rng, shape) if has_aperture else np.ones(shape, np.float32),
            pixel_gain=generate_pixel_gain(rng, shape),
            log_illumination=(
                rng.uniform(0.03, 0.3) * generate_smooth_noise(rng, shape, 2, int(rng.integers(3, 7)))
            ),
            exposure=exposure,
            edge_falloff=float(edge_falloff),
            edge_leakage=sample_or_zero(rng, 0.65, 1.6),
            edge_leakage_decay=sample_log_uniform(rng, 3, 24),
            halo_fraction=sample_or_zero(rng, 0.7, 0.6),
            shading_sigma=sample_log_uniform(rng, 0.05, 0.5),
            joint_contrast=rng.uniform(0.3, 1.1),
            vein_contrast=sample_log_uniform(rng, 0.04, 0.5),
            defocus_mm=rng.uniform(0.06, 0.35),
            noise_sigma=sample_log_uniform(rng, 0.4, 2.5),
            noise_correlation_pixels=rng.uniform(0.3, 1.0),
            black_level=sample_or_zero(rng, 0.5, 16),
            white_level=255 - sample_or_zero(rng, 0.5, 1) ** 2 * 80,
            jpeg_quality=int(rng.integers(70, 98)) if rng.random() < 0.25 else None,
        )


def _sample_field_of_view(rng: Generator, pre_cropped: bool) -> tuple[float, float]:
    if pre_cropped:
        return rng.uniform(9, 17), rng.uniform(34, 56)
    length_mm = rng.uniform(42, 75) if rng.random() < 0.8 else rng.uniform(75, 120)
    max_aspect_ratio = 1.0 if length_mm < 60 else 0.8
    return max(21.0, length_mm * rng.uniform(0.35, max_aspect_ratio)), length_mm
