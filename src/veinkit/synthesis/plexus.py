"""Synthetic veins as a plexus: a connected, mostly longitudinal mesh whose calibers follow its blood flow."""

import cv2
import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve
from scipy.spatial import Voronoi

from veinkit.synthesis.random_fields import apply_gaussian_blur, generate_smooth_noise, sample_log_uniform
from veinkit.synthesis.texture import TEXTURE_HEIGHT, TEXTURE_SHAPE, TEXTURE_WIDTH

OVERSAMPLING_FACTOR = 2
SUBPIXEL_BITS = 4
MARGIN_PIXELS = 24  # By which the mesh extends beyond the texture.
TRUNK_INTENSITY = 200  # With which a vein of caliber 1 is drawn.


def generate_plexus(rng: Generator, spacing: float, elongation: float, trunk_width: float) -> np.ndarray:
    """Draw a random plexus.

    Args:
        rng: The random number generator.
        spacing: The transverse distance between veins, in texture pixels.
        elongation: The length of a mesh cell divided by its width.
        trunk_width: The diameter of a main vein, in texture pixels.

    Returns:
        A texture of absorption, from 0 to about 1.
    """
    nodes, edges = _generate_mesh(rng, spacing, elongation)
    flows = _solve_flows(rng, nodes, edges)
    # Tension that rises with the flow straightens the trunks, and leaves side branches at an angle.
    for _ in range(rng.integers(2, 6)):
        directions = nodes[edges[:, 1]] - nodes[edges[:, 0]]
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        forces = directions / (lengths + 2) * np.sqrt(flows)[:, None]
        np.add.at(nodes, edges[:, 0], 0.12 * spacing * forces)
        np.add.at(nodes, edges[:, 1], -0.12 * spacing * forces)
    calibers = np.minimum(flows, 2) ** rng.uniform(0.25, 0.5) * np.exp(rng.normal(0, 0.15, len(edges)))

    canvas = np.zeros((OVERSAMPLING_FACTOR * TEXTURE_HEIGHT, OVERSAMPLING_FACTOR * TEXTURE_WIDTH), np.uint8)
    points = (nodes * OVERSAMPLING_FACTOR * 2**SUBPIXEL_BITS).astype(int).tolist()
    invisible_count = int(rng.uniform(0, 0.35) * len(edges))
    for index in np.argsort(calibers)[invisible_count:]:
        start, end = (points[node] for node in edges[index])
        thickness = max(1, round(OVERSAMPLING_FACTOR * trunk_width * calibers[index]))
        intensity = min(255, int(TRUNK_INTENSITY * calibers[index]))
        cv2.line(canvas, start, end, (intensity,), thickness, cv2.LINE_AA, SUBPIXEL_BITS)
    texture = cv2.resize(canvas, TEXTURE_SHAPE[::-1], interpolation=cv2.INTER_AREA)
    return _add_tortuosity(rng, texture / np.float32(TRUNK_INTENSITY))


def apply_depth(rng: Generator, texture: np.ndarray, blur_sigma: float) -> np.ndarray:
    """Return `texture` blurred by about `blur_sigma` pixels and faded, by random fields from `rng`."""
    depth = 1 / (1 + np.exp(-1.5 * generate_smooth_noise(rng, TEXTURE_SHAPE, 6, 10)))
    shallow = apply_gaussian_blur(texture, 0.7 * blur_sigma)
    deep = apply_gaussian_blur(texture, 1.5 * blur_sigma)
    contrast = np.exp(rng.uniform(0.15, 0.5) * generate_smooth_noise(rng, TEXTURE_SHAPE, 8, 14))
    return (shallow * (1 - depth) + deep * depth) * contrast


def _generate_mesh(rng: Generator, spacing: float, elongation: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (x, y) nodes of a stretched Voronoi mesh, and its edges as pairs of node indices."""
    cell_size = np.array([spacing * elongation, spacing])
    extent = (np.array(TEXTURE_SHAPE[::-1]) + 2 * MARGIN_PIXELS) / cell_size
    grid = np.stack(np.meshgrid(*(np.arange(-2, length + 2) for length in extent)), -1)
    grid[..., 0] += rng.random((len(grid), 1))
    mesh = Voronoi(grid.reshape(-1, 2) + rng.normal(0, rng.uniform(0.35, 0.8), (grid.size // 2, 2)))
    edges = np.array(mesh.ridge_vertices)
    is_inside = ((mesh.vertices > -1) & (mesh.vertices < extent + 1)).all(1)
    edges = edges[(edges >= 0).all(1) & is_inside[edges].all(1)]
    used_nodes, edges = np.unique(edges, return_inverse=True)
    return mesh.vertices[used_nodes] * cell_size - MARGIN_PIXELS, edges.reshape(-1, 2)


def _solve_flows(rng: Generator, nodes: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each edge's relative flow from fingertip to hand. Conductance adapts to it, forming trunks."""
    start, end = edges.T
    lengths = np.linalg.norm(nodes[start] - nodes[end], axis=1) + 1
    conductances = np.exp(rng.normal(0, rng.uniform(0.5, 1.2), len(edges)))
    is_source = nodes[:, 0] < 0
    is_boundary = is_source | (nodes[:, 0] > TEXTURE_WIDTH)
    adaptation_exponent = rng.uniform(0.5, 1.0)
    for _ in range(2):
        adjacency = sparse.coo_array((conductances / lengths, (start, end)), (len(nodes), len(nodes)))
        system = csgraph.laplacian(adjacency + adjacency.T) + sparse.diags_array(1e-6 + 10.0 * is_boundary)
        pressures = spsolve(system.tocsc(), 10.0 * is_source)
        flows = np.abs(pressures[start] - pressures[end]) * conductances / lengths
        flows = flows / np.quantile(flows, 0.85) + 1e-3
        conductances = flows**adaptation_exponent
    return flows


def _add_tortuosity(rng: Generator, texture: np.ndarray) -> np.ndarray:
    def generate_field(row_count: int, column_count: int) -> np.ndarray:
        return generate_smooth_noise(rng, TEXTURE_SHAPE, row_count, column_count)

    y, x = np.indices(TEXTURE_SHAPE, np.float32)
    tortuosity = sample_log_uniform(rng, 0.4, 1.6)
    y += tortuosity * (generate_field(12, 22) + 0.35 * generate_field(22, 50))
    y += rng.uniform(1, 5) * generate_field(4, 7)
    x += tortuosity * generate_field(14, 26)
    x -= rng.uniform(0, 0.3) * x * (x / TEXTURE_WIDTH - 1)  # The mesh is denser near the fingertip.
    return cv2.remap(texture, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
