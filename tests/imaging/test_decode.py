import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from veinkit import UnusableImage
from veinkit.imaging.decode import decode_image

INTENSITIES = np.add.outer(np.arange(64), np.arange(96) * 2).astype(np.uint8)


def encode_image(image, image_format, **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [
        *[("BMP", mode) for mode in ("L", "P", "RGB")],
        *[("PNG", mode) for mode in ("L", "LA", "P", "RGB", "RGBA")],
        ("TIFF", "L"),
        ("PPM", "L"),
        ("JPEG", "L"),
        ("WEBP", "RGB"),
    ],
)
def test_file_formats_decode_to_the_same_intensities(image_format, mode):
    options = {"lossless": True} if image_format == "WEBP" else {}
    data = encode_image(Image.fromarray(INTENSITIES).convert(mode), image_format, **options)
    tolerance = 2 if image_format == "JPEG" else 0
    assert np.abs(decode_image(data) - INTENSITIES).max() <= tolerance


@pytest.mark.parametrize("image_format", ["PNG", "TIFF"])
@pytest.mark.parametrize("bit_depth", [10, 12, 16])
def test_high_bit_depths_are_scaled_without_clipping(image_format, bit_depth):
    pixels = (INTENSITIES * ((2**bit_depth - 1) / 255)).round().astype(np.uint16)
    assert np.abs(decode_image(encode_image(Image.fromarray(pixels), image_format)) - INTENSITIES).max() < 0.2


@pytest.mark.parametrize(
    "image",
    [
        INTENSITIES / 255,
        INTENSITIES.astype(np.float32),
        INTENSITIES.astype(np.int64),
        INTENSITIES[..., None],
        np.dstack([INTENSITIES] * 3),
        np.asfortranarray(INTENSITIES),
        Image.fromarray(INTENSITIES),
    ],
)
def test_in_memory_images_decode_to_the_same_intensities(image):
    assert np.abs(decode_image(image) - INTENSITIES).max() < 1e-3


def test_floats_that_overshoot_keep_their_scale(frames):
    intensities = frames[0] * (255 / frames[0].max())
    for full_scale in (1, 255):
        assert np.abs(decode_image((intensities * 1.02 - 2.5) * (full_scale / 255)) - intensities).max() < 3


def test_exif_orientation_is_applied():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    data = encode_image(Image.fromarray(np.rot90(INTENSITIES)), "JPEG", exif=exif, quality=98)
    assert np.abs(decode_image(data) - INTENSITIES).max() <= 2


@pytest.mark.parametrize("image_format", ["BMP", "PNG", "JPEG", "TIFF", "PPM", "WEBP"])
@pytest.mark.parametrize("remaining_fraction", [0.01, 0.5, 0.9])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_truncated_file_is_rejected(frames, image_format, remaining_fraction):
    data = encode_image(Image.fromarray(frames[0]), image_format)
    with pytest.raises(UnusableImage, match="damaged"):
        decode_image(data[: int(remaining_fraction * len(data))])


@pytest.mark.parametrize(
    ("image", "expected_reason"),
    [
        (b"", "empty"),
        (b"plain text", "not-an-image"),
        (b"P5 6000 6000 255 ", "too-large"),
        (b"P5 10000 10000 255 ", "too-large"),
        (b"P5 60000 60000 255 ", "too-large"),
        (INTENSITIES[:31], "too-small"),
        (np.zeros((64, 64, 2)), "not-an-image"),
        (np.zeros(64), "not-an-image"),
        (np.full((64, 64), np.nan), "not-an-image"),
        (np.full((64, 64), -1.0), "not-an-image"),
        (INTENSITIES > 9, "not-an-image"),
        (None, "not-an-image"),
    ],
)
def test_invalid_input_is_rejected_with_its_reason(image, expected_reason):
    with pytest.raises(UnusableImage) as error_info:
        decode_image(image)
    assert error_info.value.reason == expected_reason
