"""The anatomy of a synthetic finger: its shape, joints and veins."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
from numpy.random import Generator

from veinkit.synthesis.plexus import apply_depth, generate_plexus
from veinkit.synthesis.random_fields import apply_gaussian_blur, generate_smooth_noise, sample_log_uniform
from veinkit.synthesis.texture import PIXELS_PER_MM, TEXTURE_HEIGHT, TEXTURE_SHAPE, TEXTURE_WIDTH

RANDOM_WALK_FRACTION = 0.15  # Of the fingers, whose deep and middle veins are random walks and no plexus.
VESSEL_STEP_PIXELS = 4.0  # The length of one step of a vessel's random walk.


@dataclass(frozen=True, eq=False)
class Finger:
    """One synthetic identity, which is constant across captures.

    Attributes:
        half_width: Half the finger's width in mm, for each column of the texture.
        aspect_ratio: The depth of the cross-section divided by its width. A rolled finger looks narrower.
        log_transmittance: The texture of the logarithm of the tissue's transmittance.
        absorption_layers: The textures of absorption by deep, middle and shallow veins, and by the skin.
        contrast: The factor by which all absorption is multiplied.
    """

    half_width: np.ndarray
    aspect_ratio: float
    log_transmittance: np.ndarray
    absorption_layers: tuple[np.ndarray, ...]
    contrast: float

    @classmethod
    def generate(cls, rng: Generator) -> Self:
        """Return a random finger, sampled with `rng`."""
        positions_mm = np.arange(TEXTURE_WIDTH, dtype=np.float32) / PIXELS_PER_MM
        distal_joint_mm = rng.uniform(20, 28)
        joints_mm = (distal_joint_mm, distal_joint_mm + rng.uniform(20, 29))
        finger = cls(
            half_width=_generate_half_width(rng, positions_mm, joints_mm),
            aspect_ratio=rng.uniform(0.8, 1.0),
            log_transmittance=_generate_log_transmittance(rng, positions_mm, joints_mm),
            absorption_layers=(
                2.6 * _generate_vessels(rng, rng.integers(4, 12), 60, 0.25, 0.10, rng.uniform(2.0, 4.2)),
                1.3 * _generate_vessels(rng, rng.integers(6, 22), 35, 0.45, 0.18, rng.uniform(1.1, 2.2)),
                0.55 * _generate_vessels(rng, rng.integers(3, 40), 14, 0.9, 0.3, rng.uniform(0.7, 1.2)),
                _generate_skin(rng, joints_mm),
            ),
            contrast=sample_log_uniform(rng, 0.65, 1.5),
        )
        if rng.random() < RANDOM_WALK_FRACTION:
            return finger
        return replace(finger, absorption_layers=_generate_plexus_layers(rng, *finger.absorption_layers[2:]))

    def to_veinless_phantom(self) -> Self:
        """Return a homogeneous object of this finger's shape, without veins or joints."""
        return replace(self, contrast=0.0, log_transmittance=np.zeros_like(self.log_transmittance))


def _evaluate_gaussian(positions: np.ndarray, center: float | np.ndarray, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * ((positions - center) / sigma) ** 2)


def _generate_half_width(
    rng: Generator, positions_mm: np.ndarray, joints_mm: tuple[float, float]
) -> np.ndarray:
    profile = 1 + rng.uniform(0.001, 0.007) * (np.minimum(positions_mm, 70) - 35)
    profile += 0.012 * generate_smooth_noise(rng, (1, len(positions_mm)), 1, 10)[0]
    for joint_mm, max_widening in zip(joints_mm, (0.05, 0.1), strict=True):
        widening = rng.uniform(0, max_widening)
        profile += widening * _evaluate_gaussian(positions_mm, joint_mm, rng.uniform(3, 7))
    tip_length_mm = rng.uniform(7, 13)
    tip_profile = np.sqrt(1 - np.clip(1 - positions_mm / tip_length_mm, 0, 1) ** 2)
    return (rng.uniform(6.8, 9.8) * profile * tip_profile).astype(np.float32)


def _generate_log_transmittance(
    rng: Generator, positions_mm: np.ndarray, joints_mm: tuple[float, float]
) -> np.ndarray:
    """Joints have a higher transmittance than bone, and the nail has a lower one."""
    texture = rng.uniform(0.02, 0.12) * generate_smooth_noise(rng, TEXTURE_SHAPE, 5, 10)
    nail_absorption = rng.uniform(0, 1.4)
    texture -= nail_absorption * _evaluate_gaussian(positions_mm, rng.uniform(2, 10), rng.uniform(4, 10))
    column_shape = (TEXTURE_HEIGHT, 1)
    for joint_mm in joints_mm:
        center_mm = joint_mm + 1.2 * generate_smooth_noise(rng, column_shape, 5, 1)
        amplitude = rng.uniform(0.1, 0.7) * np.exp(0.25 * generate_smooth_noise(rng, column_shape, 6, 1))
        texture += amplitude * _evaluate_gaussian(positions_mm, center_mm, rng.uniform(3, 7))
        gap_amplitude = rng.uniform(-0.04, 0.09)
        gap_center_mm = center_mm + rng.normal(0, 2)
        texture += gap_amplitude * _evaluate_gaussian(positions_mm, gap_center_mm, rng.uniform(0.8, 2))
    return texture


def _generate_plexus_layers(rng: Generator, shallow: np.ndarray, skin: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return a deep and a middle plexus, then the textures `shallow` and `skin`, with random strengths."""
    spacing = sample_log_uniform(rng, 9, 20)
    elongation = sample_log_uniform(rng, 2.4, 6.5)
    deep = generate_plexus(rng, spacing * rng.uniform(1.3, 2), elongation, rng.uniform(2, 4))
    middle = generate_plexus(rng, spacing, elongation, sample_log_uniform(rng, 1.6, 3.5))
    layers = (
        sample_log_uniform(rng, 0.08, 1.0) * apply_depth(rng, deep, rng.uniform(2.2, 4.5)),
        1.1 * apply_depth(rng, middle, sample_log_uniform(rng, 0.8, 1.9)),
        sample_log_uniform(rng, 0.05, 1.0) * shallow,
        sample_log_uniform(rng, 0.1, 1.0) * skin,
    )
    return tuple(layer.astype(np.float32) for layer in layers)


def _generate_vessels(
    rng: Generator,
    vessel_count: int | np.integer,
    max_step_count: int,
    direction_sigma: float,
    turn_sigma: float,
    blur_sigma: float,
) -> np.ndarray:
    """Draw branching random walks that are mostly longitudinal, and whose contrast varies with depth.

    Args:
        rng: The random number generator.
        vessel_count: The number of walks, without their branches.
        max_step_count: The maximum length of a walk.
        direction_sigma: The standard deviation of a walk's initial angle to the finger's axis, in radians.
        turn_sigma: The standard deviation of the change of that angle in each step, in radians.
        blur_sigma: The scattering by the tissue above the vessels, in texture pixels.

    Returns:
        A texture of absorption.
    """
    texture = np.zeros(TEXTURE_SHAPE, np.uint8)
    pending_walks = [
        (rng.uniform(-40, TEXTURE_WIDTH), rng.uniform(0, TEXTURE_HEIGHT), max_step_count)
        for _ in range(vessel_count)
    ]
    while pending_walks:
        x, y, step_limit = pending_walks.pop()
        step_count = max(3, int(step_limit * rng.uniform(0.4, 1)))
        angles = rng.normal(0, direction_sigma) + np.cumsum(rng.normal(0, turn_sigma, step_count))
        step = VESSEL_STEP_PIXELS if rng.random() < 0.7 else -VESSEL_STEP_PIXELS
        path = np.cumsum(step * np.stack([np.cos(angles), np.sin(angles)], 1), 0) + np.array([x, y])
        absorption = int(rng.uniform(90, 255))
        thickness = int(rng.integers(1, 3))
        # OpenCV takes subpixel coordinates in fixed point, here with 4 fractional bits.
        cv2.polylines(texture, [(path * 16).astype(np.int32)], False, absorption, thickness, cv2.LINE_AA, 4)
        if step_count > 10:
            branch_points = path[rng.integers(step_count, size=rng.poisson(0.9))]
            pending_walks += [(x, y, step_count // 2) for x, y in branch_points]
    depth_modulation = np.exp(0.25 * generate_smooth_noise(rng, TEXTURE_SHAPE, 8, 16))
    return apply_gaussian_blur(texture / np.float32(255), blur_sigma) * depth_modulation


def _generate_skin(rng: Generator, joints_mm: tuple[float, float]) -> np.ndarray:
    """Return a texture of absorption with creases over the joints, and mottling."""
    creases = np.zeros(TEXTURE_SHAPE, np.float32)
    for joint_mm in joints_mm:
        for _ in range(rng.integers(0, 6)):
            x = joint_mm * PIXELS_PER_MM + rng.normal(0, 6)
            end_rows = rng.uniform(-30, TEXTURE_HEIGHT + 30, 2)
            start, end = ((int(x + rng.normal(0, 3)), int(y)) for y in end_rows)
            cv2.line(creases, start, end, rng.uniform(-0.8, 0.5))
    coarse_mottling = rng.uniform(0.03, 0.15) * generate_smooth_noise(rng, TEXTURE_SHAPE, 16, 34)
    fine_mottling = 0.03 * generate_smooth_noise(rng, TEXTURE_SHAPE, 46, 100)
    return apply_gaussian_blur(creases, 0.9) + coarse_mottling + fine_mottling
