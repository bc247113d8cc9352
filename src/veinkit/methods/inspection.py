"""The intermediate results of extraction, and their visualization.

`Recognizer` imports this module, so the functions import what only drawing and saving need.
"""

import base64
import io
import itertools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from veinkit.core.errors import VeinkitError
from veinkit.imaging.quality import Quality
from veinkit.imaging.segmentation import Contour

GAP_PIXELS = 10
CAPTION_HEIGHT_PIXELS = 22
MIN_COLUMN_WIDTH_PIXELS = 120
MAX_PANEL_ASPECT_RATIO = 3
TITLE_FONT_SIZE = 17
CAPTION_FONT_SIZE = 14
BACKGROUND_COLOR = (250, 250, 250)
TEXT_COLOR = (30, 30, 30)
CONTOUR_COLOR = (60, 230, 120)
SUBPIXEL_BITS = 4  # Of the contour's fixed-point coordinates.
PNG_SOFTWARE_TAG = "veinkit"  # Marks the files that `save_png` may overwrite.


@dataclass(frozen=True, eq=False)
class Inspection:
    """The intermediate results from an image to its code.

    Attributes:
        frame: The decoded grayscale frame.
        contour: The finger's contour in the frame.
        steps: The method's own steps as uint8 images, by caption.
        quality: The capture's quality.
    """

    frame: np.ndarray
    contour: Contour
    steps: dict[str, np.ndarray]
    quality: Quality


def draw_panels(inspection: Inspection, height: int) -> dict[str, np.ndarray]:
    """Return the frame, contour and steps of `inspection` as RGB panels up to `height` high, by caption."""
    frame = resize_panel(inspection.frame, height).round().astype(np.uint8)
    brightened = 255 * (frame / max(float(frame.max()), 1)) ** 0.7
    contour_panel = convert_to_rgb(brightened.astype(np.uint8))
    vertices = (2**SUBPIXEL_BITS * inspection.contour.to_polygon(frame.shape)).astype(np.int32)
    cv2.polylines(contour_panel, [vertices], True, CONTOUR_COLOR, 1, cv2.LINE_AA, SUBPIXEL_BITS)
    step_panels = {
        caption: convert_to_rgb(resize_panel(step, height)) for caption, step in inspection.steps.items()
    }
    return {"frame": convert_to_rgb(frame), "contour": contour_panel, **step_panels}


def draw_preview(inspection: Inspection, height: int = 120) -> Image.Image:
    """Return the contour and the first step of `inspection` side by side, `height` pixels high."""
    panels = list(draw_panels(inspection, height).values())[1:3]
    padded_panels = [np.pad(panel, ((0, height - len(panel)), (0, 0), (0, 0))) for panel in panels]
    return Image.fromarray(np.hstack(padded_panels))


def draw_inspections(rows: Mapping[str, Inspection], *, height: int = 200) -> Image.Image:
    """Return a grid with a row of panels, up to `height` pixels high, for each inspection in `rows`."""
    return draw_grid({title: draw_panels(inspection, height) for title, inspection in rows.items()})


def draw_grid(rows: Mapping[str, Mapping[str, np.ndarray]]) -> Image.Image:
    """Arrange panels in a grid.

    Args:
        rows: For each row's title, its RGB panels by caption. An empty title takes no space.

    Returns:
        The RGB image.
    """
    from PIL import ImageDraw, ImageFont

    widths_by_row = ([panel.shape[1] for panel in panels.values()] for panels in rows.values())
    column_widths = [
        max(MIN_COLUMN_WIDTH_PIXELS, *widths) + GAP_PIXELS
        for widths in itertools.zip_longest(*widths_by_row, fillvalue=0)
    ]
    row_heights = []
    for title, panels in rows.items():
        text_line_count = 2 if title else 1
        row_heights.append(
            max(map(len, panels.values())) + GAP_PIXELS + CAPTION_HEIGHT_PIXELS * text_line_count
        )
    *column_lefts, image_width = itertools.accumulate(column_widths, initial=GAP_PIXELS)
    *row_tops, image_height = itertools.accumulate(row_heights, initial=GAP_PIXELS)

    image = Image.new("RGB", (image_width, image_height), BACKGROUND_COLOR)
    canvas = ImageDraw.Draw(image)
    for top, (title, panels) in zip(row_tops, rows.items(), strict=True):
        if title:
            canvas.text((GAP_PIXELS, top), title, TEXT_COLOR, ImageFont.load_default(TITLE_FONT_SIZE))
            top += CAPTION_HEIGHT_PIXELS
        for left, (caption, panel) in zip(column_lefts, panels.items(), strict=False):
            canvas.text((left, top + 2), caption, TEXT_COLOR, ImageFont.load_default(CAPTION_FONT_SIZE))
            image.paste(Image.fromarray(panel), (left, top + CAPTION_HEIGHT_PIXELS))
    return image


def resize_panel(image: np.ndarray, height: int) -> np.ndarray:
    """Return `image` scaled to `height`, or lower if it would exceed `MAX_PANEL_ASPECT_RATIO` in width."""
    scale = min(height / image.shape[0], MAX_PANEL_ASPECT_RATIO * height / image.shape[1])
    size = (max(1, round(image.shape[1] * scale)), max(1, round(image.shape[0] * scale)))
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)


def convert_to_rgb(image: np.ndarray) -> np.ndarray:
    """Return the grayscale or RGB `image` as RGB."""
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)


def encode_data_url(image: Image.Image) -> str:
    """Return `image` as a JPEG data URL."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def save_png(image: Image.Image, path: Path) -> None:
    """Write a PNG file atomically.

    Args:
        image: The image to write.
        path: The destination. Missing parent directories are created. An earlier visualization is replaced,
            but no other non-empty file, since it could be a capture.

    Raises:
        VeinkitError: `path` does not end in .png, or is an existing file that veinkit did not write.
    """
    from PIL.PngImagePlugin import PngInfo

    from veinkit.core.atomic_io import write_atomically

    if path.suffix.lower() != ".png":
        raise VeinkitError(f"{path}: the output is a PNG image, so its name must end in .png.")
    if path.exists() and path.stat().st_size and not _has_software_tag(path):
        raise VeinkitError(f"{path}: the file exists and was not written by veinkit. Choose another name.")
    metadata = PngInfo()
    metadata.add_text("Software", PNG_SOFTWARE_TAG)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as staging_path:
        image.save(staging_path, "PNG", pnginfo=metadata)


def _has_software_tag(path: Path) -> bool:
    with suppress(OSError), Image.open(path, formats=["PNG"]) as image:
        return image.info.get("Software") == PNG_SOFTWARE_TAG
    return False
