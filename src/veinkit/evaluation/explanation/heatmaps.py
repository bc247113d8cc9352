"""Draw explanations as heatmaps."""

from collections.abc import Mapping

import cv2
import numpy as np
from PIL import Image

from veinkit.evaluation.explanation.attribution import ClassExplanation, Explanation
from veinkit.methods.inspection import convert_to_rgb, draw_grid, resize_panel

DEFAULT_PANEL_HEIGHT_PIXELS = 220
TOP_SUPERPIXEL_COUNT = 8  # The superpixels that the third panel highlights.
BAR_CHART_HEIGHT_PIXELS = 100
BAR_COLUMN_MASK = (1, 1, 1, 1, 1, 1, 0, 0)  # The pixel columns of one bar, and the gap after it.
BAR_INTENSITY = 65
BAR_BACKGROUND_INTENSITY = 235


def draw_match_explanation(
    explanations: Mapping[str, Explanation], height: int = DEFAULT_PANEL_HEIGHT_PIXELS
) -> Image.Image:
    """Return an image with a row of panels of `height` pixels for each of `explanations`, by row title."""
    return draw_grid({title: _draw_panels(explanations[title], height) for title in explanations})


def draw_class_explanation(
    explanation: ClassExplanation, height: int = DEFAULT_PANEL_HEIGHT_PIXELS
) -> Image.Image:
    """Return an image with a row of panels of `height` pixels for each stream of `explanation`.

    A network with CBAM gets another row with its attention weights.
    """
    rows = {}
    for name, stream_explanation in explanation.streams.items():
        title = f"The {name} stream gives {explanation.finger} a score of {stream_explanation.score:.3f}"
        rows[title] = _draw_panels(stream_explanation, height)
    if explanation.spatial_attention is not None and explanation.channel_attention is not None:
        image = next(iter(explanation.streams.values())).superpixels.image
        rows["CBAM"] = _draw_attention_panels(
            image, explanation.spatial_attention, explanation.channel_attention, height
        )
    return draw_grid(rows)


def _draw_panels(explanation: Explanation, height: int) -> dict[str, np.ndarray]:
    superpixels = explanation.superpixels
    weights = explanation.weights
    min_positive_weight = np.finfo(float).tiny
    is_top = weights >= max(np.sort(weights)[-TOP_SUPERPIXEL_COUNT:][0], min_positive_weight)
    heatmap = superpixels.map_to_pixels(np.maximum(weights, 0) / max(weights.max(), min_positive_weight))
    brightness = 0.15 + 0.85 * superpixels.map_to_pixels(is_top)
    highlighted_image = _stretch_contrast(superpixels.image) * brightness
    panels = {
        "image": convert_to_rgb(superpixels.image.astype(np.uint8)),
        "LIME weights: red is highest": _overlay_heatmap(superpixels.image, heatmap),
        "top superpixels": convert_to_rgb(highlighted_image.astype(np.uint8)),
    }
    return {caption: resize_panel(panel, height) for caption, panel in panels.items()}


def _draw_attention_panels(
    image: np.ndarray, spatial_attention: np.ndarray, channel_attention: np.ndarray, height: int
) -> dict[str, np.ndarray]:
    min_attention = spatial_attention.min()
    max_attention = spatial_attention.max()
    normalized_attention = np.interp(spatial_attention, (min_attention, max_attention), (0, 1))
    overlay = _overlay_heatmap(image, cv2.resize(normalized_attention, image.shape[::-1]))
    row_values = np.linspace(1, 0, BAR_CHART_HEIGHT_PIXELS)[:, None]
    is_bar = row_values < np.kron(channel_attention, BAR_COLUMN_MASK)
    bar_chart = np.where(is_bar, BAR_INTENSITY, BAR_BACKGROUND_INTENSITY).astype(np.uint8)
    return {
        f"spatial attention, {min_attention:.2f} to {max_attention:.2f}": resize_panel(overlay, height),
        "channel attention, 0 to 1": resize_panel(convert_to_rgb(bar_chart), height // 2),
    }


def _stretch_contrast(image: np.ndarray) -> np.ndarray:
    return np.interp(image, np.quantile(image, [0.005, 0.995]), (0, 255))


def _overlay_heatmap(image: np.ndarray, heatmap: np.ndarray) -> np.ndarray:
    """Blend the grayscale `image` with `heatmap`, whose values are between 0 and 1, into an RGB image."""
    colors = cv2.applyColorMap((255 * heatmap).astype(np.uint8), cv2.COLORMAP_JET)[..., ::-1]
    return (0.6 * _stretch_contrast(image)[..., None] + 0.4 * colors).astype(np.uint8)
