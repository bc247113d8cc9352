"""Decoding of paths, encoded bytes, arrays and Pillow images to grayscale frames."""

import io
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from veinkit.core.errors import UnusableImage

ImageSource = str | os.PathLike[str] | bytes | np.ndarray | Image.Image

SUPPORTED_FORMATS = ("BMP", "PNG", "JPEG", "TIFF", "PPM", "WEBP")
MIN_SIDE_PIXELS = 32
MAX_PIXEL_COUNT = 25_000_000
MIN_DRAFT_SIDE_PIXELS = 720  # Sufficient, since unwrapping samples the finger's width at 128 pixels.
MAX_OVERSHOOT_FRACTION = 0.15  # Resizing or sharpening takes float intensities beyond black and white.
CAMERA_BIT_DEPTHS = (8, 10, 12, 14, 16)  # Cameras store these in the low bits of a 16-bit word.

# MAX_PIXEL_COUNT is below Pillow's limit, so every image that Pillow warns about is rejected.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning, module="PIL.Image", append=True)


def get_source_name(image: ImageSource) -> str:
    """Return the name of `image` in error messages: its path, or "image" if it is in memory."""
    return os.fspath(image) if isinstance(image, str | os.PathLike) else "image"


def decode_image(image: ImageSource) -> np.ndarray:
    """Convert an image to a grayscale frame.

    Args:
        image: A path, the bytes of an image file, an array or a Pillow image.

    Returns:
        A float32 (height, width) array of intensities from 0 to 255.

    Raises:
        UnusableImage: The input is missing, damaged, not an image, too small or too large.
    """
    if isinstance(image, np.ndarray):
        return _convert_to_grayscale(_split_array_channels(image))
    if isinstance(image, Image.Image):
        return _convert_to_grayscale(_split_pillow_channels(image))
    with _open_image(image) as pillow_image:
        # A large JPEG then decodes at a half to an eighth of its size.
        pillow_image.draft(None, (MIN_DRAFT_SIDE_PIXELS, MIN_DRAFT_SIDE_PIXELS))
        return _convert_to_grayscale(_split_pillow_channels(pillow_image))


def check_header(path: Path) -> UnusableImage | None:
    """Return the error that `decode_image` would raise for `path` before reading pixels, or None."""
    try:
        with _open_image(path):
            return None
    except UnusableImage as error:
        return error.with_source(get_source_name(path))


@contextmanager
def _open_image(image: str | os.PathLike[str] | bytes) -> Iterator[Image.Image]:
    # For example, a camera that delivered no frame returns None.
    if not isinstance(image, str | os.PathLike | bytes | bytearray | memoryview):
        raise UnusableImage(
            "not-an-image", f"expected a path, bytes or an array, got {type(image).__name__}."
        )
    try:
        with Path(image).open("rb") if isinstance(image, str | os.PathLike) else io.BytesIO(image) as file:
            yield _read_header(file if file.seekable() else io.BytesIO(file.read()))
    except FileNotFoundError:
        raise UnusableImage("missing", "no such file. Check the path.") from None
    except OSError as error:
        raise UnusableImage("unreadable", f"cannot be read: {error.strerror}.") from None


def _read_header(file: BinaryIO) -> Image.Image:
    if not file.read(1):
        raise UnusableImage("empty", "the file is empty. Capture or copy it again.")
    try:
        image = Image.open(file, formats=SUPPORTED_FORMATS)
    except UnidentifiedImageError:
        raise UnusableImage(
            "not-an-image", "not an image, or its header is damaged. Use BMP, PNG, JPEG, TIFF, PGM or WebP."
        ) from None
    except Image.DecompressionBombError, Image.DecompressionBombWarning:
        raise _build_too_large_error() from None
    except Exception as error:  # Pillow's readers raise many exception types on invalid data.
        raise _build_damaged_error(error) from None
    _check_size(image.height, image.width)
    return image


def _split_pillow_channels(image: Image.Image) -> Sequence[np.ndarray]:
    _check_size(image.height, image.width)
    try:
        # Pillow keeps only the high byte of 16-bit color, which has four values for a 10-bit camera.
        if isinstance(image, ImageFile) and "RGB" in image.mode and ";16" in str(image.tile[:1]):
            return _split_array_channels(_decode_16_bit_color(image))
        if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
            image = ImageOps.exif_transpose(image)
        # Pillow's conversions clip intensities above 255, so grayscale modes go to NumPy unconverted.
        if image.mode in ("L", "I", "F") or image.mode.startswith("I;16"):
            return [np.asarray(image)]
        channels = (image if image.mode == "RGB" else image.convert("RGBA")).split()
        return [np.asarray(channel) for channel in channels[:3]]
    except Exception as error:
        raise _build_damaged_error(error) from None


def _decode_16_bit_color(image: ImageFile) -> np.ndarray:
    assert image.fp is not None
    image.fp.seek(0)
    pixels = cv2.imdecode(np.frombuffer(image.fp.read(), np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise ValueError("OpenCV cannot decode the pixel data")
    return pixels


def _split_array_channels(pixels: np.ndarray) -> Sequence[np.ndarray]:
    if pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UnusableImage(
            "not-an-image",
            f"expected an array of shape (height, width) with 1, 3 or 4 channels, got {pixels.shape}.",
        )
    if pixels.dtype.kind not in "uif":
        raise UnusableImage("not-an-image", f"expected an integer or float array, got dtype {pixels.dtype}.")
    _check_size(*pixels.shape[:2])
    if pixels.dtype == np.uint8:
        return cv2.split(np.ascontiguousarray(pixels))[:3]
    return np.unstack(np.atleast_3d(pixels), axis=2)[:3]


def _convert_to_grayscale(channels: Sequence[np.ndarray]) -> np.ndarray:
    """Return the unweighted mean of `channels`, which is the same for RGB and BGR order."""
    is_8_bit = channels[0].dtype == np.uint8
    scale = 1.0 if is_8_bit else 255 / _infer_full_scale(channels)
    grayscale = channels[0].astype(np.float32, order="C")
    for channel in channels[1:]:
        cv2.accumulate(channel if is_8_bit else channel.astype(np.float32), grayscale)
    grayscale /= np.float32(len(channels) / scale)
    return grayscale if is_8_bit else grayscale.clip(0, 255)


def _infer_full_scale(channels: Sequence[np.ndarray]) -> float:
    """Return the intensity of white at the smallest bit depth that contains the values of `channels`."""
    extremes = np.array([(channel.min(), channel.max()) for channel in channels], float)
    minimum = extremes.min()
    maximum = extremes.max()
    is_float = channels[0].dtype.kind == "f"
    overshoot = MAX_OVERSHOOT_FRACTION if is_float else 0
    bit_depths = (1, *CAMERA_BIT_DEPTHS) if is_float else CAMERA_BIT_DEPTHS
    for bit_depth in bit_depths:
        full_scale = 2**bit_depth - 1
        if maximum <= full_scale * (1 + overshoot) and -overshoot * maximum <= minimum:  # False for NaN.
            return full_scale
    raise UnusableImage("not-an-image", "the image contains NaN, or intensities outside 0 to 65535.")


def _check_size(height: int, width: int) -> None:
    if min(height, width) < MIN_SIDE_PIXELS:
        raise UnusableImage(
            "too-small",
            f"{width} x {height} pixels is too small. Each side needs at least {MIN_SIDE_PIXELS} pixels.",
        )
    if height * width > MAX_PIXEL_COUNT:
        raise _build_too_large_error()


def _build_too_large_error() -> UnusableImage:
    return UnusableImage("too-large", f"larger than {MAX_PIXEL_COUNT // 10**6} megapixels. Scale it down.")


def _build_damaged_error(cause: Exception) -> UnusableImage:
    return UnusableImage("damaged", f"the image is truncated or damaged ({cause}). Capture or copy it again.")
