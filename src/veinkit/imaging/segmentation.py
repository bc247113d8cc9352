"""Finger segmentation: from the segmentation network's soft mask to a contour of two smooth edges."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from veinkit.core.errors import UnusableImage
from veinkit.core.jit import kernel

SEGMENTATION_SIZE = 96  # The side in pixels of the segmentation network's square input and output.
MIN_AREA_FRACTION = 0.02  # Of the frame.
# In a synthetic empty sensor, a shadow can be segmented as a small finger, but with low confidence.
SMALL_AREA_FRACTION = 0.4
MIN_SMALL_REGION_CONFIDENCE = 0.92
MAX_SMALL_REGION_BORDER_FRACTION = 0.7  # Of the region's length.
MIN_COLUMN_WIDTH_FRACTION = 0.7  # Of the median width. A narrower column is at or beyond the fingertip.

# Distances from the frame's border, as fractions of its height. Between them, occlusion is interpolated.
MAX_OCCLUDED_EDGE_DISTANCE = 0.01
MIN_VISIBLE_EDGE_DISTANCE = 0.03

EDGE_POLYNOMIAL_DEGREE = 6
EDGE_FIT_ITERATION_COUNT = 4
EDGE_RESIDUAL_SCALE = 0.004  # The residual that halves a point's weight, as a fraction of the frame's height.


@dataclass(frozen=True, eq=False)
class Contour:
    """A finger's two edges. Coordinates are fractions of the frame's size after `rotate_to_horizontal`.

    Attributes:
        is_vertical: Whether the finger's axis is vertical in the original frame.
        positions: Increasing longitudinal coordinates, from one end of the finger to the other.
        top: The top edge's transverse coordinate at each position.
        bottom: The bottom edge's transverse coordinate at each position.
    """

    is_vertical: bool
    positions: np.ndarray
    top: np.ndarray
    bottom: np.ndarray

    @property
    def area(self) -> float:
        """The fraction of the frame that the finger covers."""
        return float(np.trapezoid(self.bottom - self.top, self.positions))

    @property
    def border_fraction(self) -> float:
        """The fraction of the finger's length at which the frame's border occludes an edge."""
        is_occluded = (self.top < MAX_OCCLUDED_EDGE_DISTANCE) | (self.bottom > 1 - MAX_OCCLUDED_EDGE_DISTANCE)
        return int(np.count_nonzero(is_occluded)) / len(self.top)

    def extrapolate_occluded_edges(self, occluded_edge_fraction: float) -> Contour:
        """Move an edge that the frame's border occludes beyond the border, to follow the opposite edge.

        Args:
            occluded_edge_fraction: The fraction of the finger's narrowing that is attributed to occlusion.

        Returns:
            The corrected contour. Positions at which both edges or neither are occluded do not change.
        """
        if min(self.top.min(), 1 - self.bottom.max()) >= MIN_VISIBLE_EDGE_DISTANCE:
            return self
        top_occlusion, bottom_occlusion = np.interp(
            [self.top, 1 - self.bottom], (MAX_OCCLUDED_EDGE_DISTANCE, MIN_VISIBLE_EDGE_DISTANCE), (1, 0)
        )
        widths = self.bottom - self.top
        occluded_widths = occluded_edge_fraction * (widths.max() - widths)
        return replace(
            self,
            top=self.top - occluded_widths * top_occlusion * (1 - bottom_occlusion),
            bottom=self.bottom + occluded_widths * bottom_occlusion * (1 - top_occlusion),
        )

    def rotate_to_horizontal(self, frame: np.ndarray) -> np.ndarray:
        """Return `frame`, rotated if necessary so that the finger is horizontal. It is never mirrored."""
        return cv2.rotate(frame, cv2.ROTATE_90_COUNTERCLOCKWISE) if self.is_vertical else frame

    def to_polygon(self, frame_shape: tuple[int, ...]) -> np.ndarray:
        """Return the vertices as rows of (x, y) pixel coordinates in the original frame of `frame_shape`."""
        longitudinal = np.concatenate([self.positions, self.positions[::-1]])
        transverse = np.concatenate([self.top, self.bottom[::-1]])
        x = 1 - transverse if self.is_vertical else longitudinal
        y = longitudinal if self.is_vertical else transverse
        return np.stack([x * frame_shape[1], y * frame_shape[0]], 1) - 0.5


def resize_for_segmentation(frame: np.ndarray) -> np.ndarray:
    """Return `frame` as a float32 square of side `SEGMENTATION_SIZE`, regardless of its aspect ratio."""
    return cv2.resize(
        np.asarray(frame, np.float32), (SEGMENTATION_SIZE, SEGMENTATION_SIZE), interpolation=cv2.INTER_AREA
    )


def fit_contour(
    soft_mask: np.ndarray, frame_shape: tuple[int, ...], *, vertical_logit: float = 0.0
) -> Contour:
    """Fit a contour to the largest region of a soft mask.

    Args:
        soft_mask: The fraction of each pixel of the resized frame that the finger covers.
        frame_shape: The original frame's shape. The finger's axis is the region's longer side in that frame.
        vertical_logit: Positive for a vertical finger. It decides the axis only if the region is nearly
            square, as in a resized pre-cropped ROI.

    Returns:
        The finger's contour.

    Raises:
        UnusableImage: The mask contains no plausible finger.
    """
    region = _select_largest_component(soft_mask > 0.5)
    area = np.count_nonzero(region) / region.size
    if area < MIN_AREA_FRACTION:
        raise _build_no_finger_error()
    if area < SMALL_AREA_FRACTION and compute_median(soft_mask[region]) < MIN_SMALL_REGION_CONFIDENCE:
        raise _build_no_finger_error()
    _, _, box_width, box_height = cv2.boundingRect(region.view(np.uint8))
    aspect_ratio = box_height * frame_shape[0] / (box_width * frame_shape[1])
    is_nearly_square = 0.8 < aspect_ratio < 1.25
    is_vertical = bool(vertical_logit > 0 if is_nearly_square else aspect_ratio > 1)
    soft_mask = np.float32(soft_mask) * cv2.dilate(region.view(np.uint8), np.ones((3, 3), np.uint8))
    if is_vertical:
        region = np.rot90(region)
        soft_mask = np.rot90(soft_mask)

    widths = region.sum(0)
    columns = np.flatnonzero(widths > MIN_COLUMN_WIDTH_FRACTION * compute_median(widths[widths > 0]))
    if len(columns) < 2 * EDGE_POLYNOMIAL_DEGREE:
        raise _build_no_finger_error()
    positions = np.arange(columns[0], columns[-1] + 2) / SEGMENTATION_SIZE
    top, bottom = _fit_edges(
        np.ascontiguousarray(region), np.ascontiguousarray(soft_mask), columns, positions
    )
    if (bottom - top).min() < 2 / SEGMENTATION_SIZE:
        raise _build_no_finger_error()
    contour = Contour(is_vertical, positions, top, bottom)
    # The strip between the sensor's housing and the frame's border has only one real edge.
    if contour.border_fraction > MAX_SMALL_REGION_BORDER_FRACTION and contour.area < SMALL_AREA_FRACTION:
        raise _build_no_finger_error()
    return contour


def compute_median(values: np.ndarray) -> float:
    """Return the median of the one-dimensional `values`. It is faster than `np.median` on short arrays."""
    sorted_values = np.sort(values)
    count = len(sorted_values)
    return float(sorted_values[count // 2] + sorted_values[(count - 1) // 2]) / 2


def _select_largest_component(mask: np.ndarray) -> np.ndarray:
    label_count, labels = cv2.connectedComponents(mask.view(np.uint8))
    return mask if label_count <= 2 else labels == int(np.bincount(labels[mask]).argmax())


def _build_no_finger_error() -> UnusableImage:
    return UnusableImage(
        "no-finger", "no finger found. Check that the lamp is on and the finger is in the field of view."
    )


@kernel
def _fit_edges(
    region: np.ndarray, soft_mask: np.ndarray, columns: np.ndarray, positions: np.ndarray
) -> np.ndarray:
    """Fit the top and bottom edges to `columns`. Return them at `positions`, as fractions of the mask."""
    size = len(region)
    points = np.empty((3, len(columns)))  # Rows: top edge, bottom edge, normalized longitudinal coordinate.
    center = (columns[0] + columns[-1] + 1) / 2
    length = columns[-1] - columns[0]
    for point_index, column in enumerate(columns):
        first_row = 0
        last_row = size - 1
        while not region[first_row, column]:
            first_row += 1
        while not region[last_row, column]:
            last_row -= 1
        # Summing the soft mask around each end of the column locates the edge with subpixel accuracy.
        top = first_row + 2.0
        bottom = last_row - 1.0
        for row in range(size):
            top -= soft_mask[row, column] * (row < first_row + 2)
            bottom += soft_mask[row, column] * (row > last_row - 2)
        points[0, point_index] = top / size
        points[1, point_index] = bottom / size
        points[2, point_index] = (column + 0.5 - center) / length
    edges = np.empty((2, len(positions)))
    for edge_index in range(2):
        coefficients = _fit_robust_polynomial(points[2], points[edge_index])
        for index in range(len(positions)):
            value = _evaluate_polynomial(coefficients, (positions[index] * size - center) / length)
            edges[edge_index, index] = min(max(value, 0), 1)
    return edges


@kernel
def _fit_robust_polynomial(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Fit `y` over `x` by iteratively reweighted least squares. Return coefficients, lowest power first."""
    term_count = EDGE_POLYNOMIAL_DEGREE + 1
    # The normal equations. The last row is their right-hand side, and after elimination their solution.
    system = np.zeros((term_count + 1, term_count))
    for iteration in range(EDGE_FIT_ITERATION_COUNT):
        moments = np.zeros(2 * term_count)
        right_side = np.zeros(2 * term_count)
        for index in range(len(x)):
            if iteration:
                residual = y[index] - _evaluate_polynomial(system[term_count], x[index])
                term = 1 / (1 + (residual / EDGE_RESIDUAL_SCALE) ** 2)
            else:
                term = 1.0
            for power in range(2 * term_count):
                moments[power] += term
                right_side[power] += term * y[index]
                term *= x[index]
        for row in range(term_count + 1):
            for column in range(term_count):
                system[row, column] = moments[row + column] if row < term_count else right_side[column]
        # Gauss-Jordan elimination, since Numba's solver would import SciPy. The matrix is positive definite.
        for pivot in range(term_count):
            for row in range(term_count, pivot - 1, -1):
                system[row, pivot] /= system[pivot, pivot]
                for column in range(term_count):
                    system[row, column] -= system[row, pivot] * system[pivot, column] * (column != pivot)
    return system[term_count]


@kernel
def _evaluate_polynomial(coefficients: np.ndarray, x: float) -> float:
    value = 0.0
    for power in range(EDGE_POLYNOMIAL_DEGREE, -1, -1):
        value = value * x + coefficients[power]
    return value
