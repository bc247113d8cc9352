"""Synthetic images without a finger: a room, a printed page, an uncovered lamp or camera noise."""

import cv2
import numpy as np
from numpy.random import Generator

from veinkit.synthesis.random_fields import apply_gaussian_blur, generate_smooth_noise, sample_log_uniform


def render_clutter(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return a uint8 image of `shape` that shows random shapes, text, stripes, noise, shading or a lamp."""
    base_intensity = sample_log_uniform(rng, 15, 240)
    scene = base_intensity * np.exp(rng.uniform(0, 0.4) * generate_smooth_noise(rng, shape, 2, 2))
    # Shapes are listed twice, which doubles their probability.
    patterns = (_add_shapes, _add_shapes, _add_text_lines, _add_stripes, _add_noise, _add_shading, _add_lamp)
    add_pattern = patterns[rng.integers(len(patterns))]
    add_pattern(rng, scene)
    scene = apply_gaussian_blur(scene, rng.uniform(0.3, 1.5))
    noise = rng.normal(0, sample_log_uniform(rng, 0.05, 8), shape)
    return np.clip(scene + noise, 0, 255).round().astype(np.uint8)


def _add_shapes(rng: Generator, scene: np.ndarray) -> None:
    for _ in range(int(sample_log_uniform(rng, 2, 200))):
        origin = rng.integers(0, scene.shape[::-1])
        size = 1 + (sample_log_uniform(rng, 0.02, 0.3) * len(scene) * rng.uniform(0.6, 1.4, 2)).astype(int)
        intensity = rng.uniform(0, 255)
        if rng.random() < 0.5:
            cv2.ellipse(scene, origin.tolist(), size.tolist(), rng.uniform(0, 180), 0, 360, intensity, -1)
        else:
            cv2.rectangle(scene, origin.tolist(), (origin + size).tolist(), intensity, -1)
    scene *= np.exp(rng.uniform(0, 0.25) * generate_smooth_noise(rng, scene.shape, *rng.integers(4, 50, 2)))


def _add_text_lines(rng: Generator, scene: np.ndarray) -> None:
    intensity = rng.uniform(0, 255)
    line_height = int(rng.integers(8, 40))
    for top in range(0, len(scene), line_height):
        for left in range(0, int(scene.shape[1] * rng.uniform(0.3, 1)), line_height // 2):
            glyph = rng.uniform(0, (0.4 * line_height, 0.6 * line_height), (4, 2)) + np.array([left, top])
            cv2.polylines(scene, [glyph.astype(np.int32)], False, intensity, 1 + line_height // 20)


def _add_stripes(rng: Generator, scene: np.ndarray) -> None:
    y, x = np.indices(scene.shape) / sample_log_uniform(rng, 1, 12)
    angle = rng.uniform(0, np.pi) if rng.random() < 0.5 else 0
    waves = np.sin(x * np.cos(angle) + y * np.sin(angle))
    if rng.random() < 0.5:
        waves *= np.sin(y * np.cos(angle) - x * np.sin(angle))
    scene *= np.exp(sample_log_uniform(rng, 0.05, 1) * np.tanh(sample_log_uniform(rng, 1, 30) * waves))


def _add_noise(rng: Generator, scene: np.ndarray) -> None:
    grid_size = int(sample_log_uniform(rng, 30, len(scene) + 30))
    amplitude = sample_log_uniform(rng, 0.03, 0.8)
    scene *= np.exp(amplitude * generate_smooth_noise(rng, scene.shape, grid_size, grid_size))


def _add_shading(rng: Generator, scene: np.ndarray) -> None:
    scene *= np.exp(rng.uniform(0, 0.6) * generate_smooth_noise(rng, scene.shape, *rng.integers(1, 5, 2)))


def _add_lamp(rng: Generator, scene: np.ndarray) -> None:
    height, width = scene.shape
    y = np.linspace(-1, 1, height) + rng.normal(0, 0.2)
    x = np.linspace(-1, 1, width) + rng.normal(0, 0.2)
    scene *= np.exp(-rng.uniform(0, 3) * x**2 - sample_log_uniform(rng, 0.2, 8) * y[:, None] ** 2)
