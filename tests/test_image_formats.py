"""A capture gives the same decision in every image format, through the library, the CLI and the service.

The tests use one synthetic finger, and ten real fingers if VEINKIT_DATA is set.
"""

import io
import json
import os
import resource
import struct
import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from starlette.testclient import TestClient
from typer.testing import CliRunner

import veinkit
from veinkit.cli.app import app
from veinkit.datasets import read_dataset
from veinkit.datasets.dataset import group_by_finger
from veinkit.gallery.storage.encryption_keys import use_temporary_key
from veinkit.imaging.decode import decode_image
from veinkit.service.app import create_app

REAL_FINGER_COUNTS = {"sdumla": 4, "fv-usm": 4, "raw-samples/utfvp": 1, "raw-samples/mmcbnu": 1}
REAL_FINGER_STRIDE = 37
CLASSICAL_METHODS = ["maximum-curvature", "repeated-line-tracking", "wide-line", "gabor", "lbp"]
# Stored weights, because a barely trained network ranks a color cast differently after each training.
TWO_STREAM_BUNDLE = Path(__file__).parent / "compatibility/fixtures/bundles/two-stream"


def encode_image(pixels, image_format, mode=None, **options):
    image = Image.fromarray(pixels)
    if mode:
        image = image.convert(mode)
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def convert_bit_depth(pixels, bit_depth):
    return (pixels * ((2**bit_depth - 1) / 255)).round().astype(np.uint16)


def encode_high_bit_depth(pixels, extension, bit_depth, channel_count):
    _, data = cv2.imencode(f".{extension}", np.dstack([convert_bit_depth(pixels, bit_depth)] * channel_count))
    return data.tobytes()


def encode_with_exif_orientation(pixels, orientation, rotation_count):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return encode_image(np.rot90(pixels, rotation_count), "JPEG", exif=exif, quality=95)


def encode_with_shuffled_palette(pixels):
    palette_order = np.random.default_rng(0).permutation(256).tolist()
    buffer = io.BytesIO()
    Image.fromarray(pixels).convert("P").remap_palette(palette_order).save(buffer, "PNG")
    return buffer.getvalue()


def encode_rotated_png(pixels, rotation_count):
    return encode_image(np.rot90(pixels, rotation_count), "PNG")


def encode_large_jpeg(pixels):
    scale = 1500 / min(pixels.shape) if max(pixels.shape) < 2 * min(pixels.shape) else 5
    return encode_image(resize_image(pixels, scale), "JPEG", quality=95)


def add_color_cast(pixels):
    return (np.dstack([pixels] * 3) * (1.15, 0.6, 1.05)).clip(0, 255).round().astype(np.uint8)


def resize_image(pixels, scale):
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=interpolation)


def make_read_only_copy(pixels):
    copy = pixels.copy()
    copy.flags.writeable = False
    return copy


# Each table maps a name to a function that converts uint8 pixels. The lossless files and the in-memory
# formats preserve the intensities, apart from the rounding of their bit depth.
LOSSLESS_FILES = {
    **{f"{mode}.BMP": partial(encode_image, image_format="BMP", mode=mode) for mode in ("L", "P", "RGB")},
    **{
        f"{mode}.png": partial(encode_image, image_format="PNG", mode=mode)
        for mode in ("L", "P", "RGB", "RGBA")
    },
    "shuffled palette.png": encode_with_shuffled_palette,
    "gray.Tiff": partial(encode_image, image_format="TIFF", compression="tiff_lzw"),
    "gray.pgm": partial(encode_image, image_format="PPM"),
    "lossless.webp": partial(encode_image, image_format="WEBP", lossless=True),
    "手指 é is a png.jpg": partial(encode_image, image_format="PNG"),
    "no extension": partial(encode_image, image_format="BMP"),
    **{
        f"{bit_depth} bits, {channel_count} channels.{extension}": partial(
            encode_high_bit_depth, extension=extension, bit_depth=bit_depth, channel_count=channel_count
        )
        for bit_depth in (10, 12, 16)
        for extension in ("png", "tif")
        for channel_count in (1, 3)
    },
}
LOSSY_FILES = {
    "gray.JPG": partial(encode_image, image_format="JPEG", quality=95),
    "lossy.webp": partial(encode_image, image_format="WEBP", quality=98),
    **{
        f"exif {orientation}.jpeg": partial(
            encode_with_exif_orientation, orientation=orientation, rotation_count=rotation_count
        )
        for orientation, rotation_count in ((6, 1), (3, 2), (8, 3))
    },
    "color cast.png": lambda pixels: encode_image(add_color_cast(pixels), "PNG"),
    "downscaled.png": lambda pixels: encode_image(resize_image(pixels, 0.5), "PNG"),
    "upscaled.png": lambda pixels: encode_image(resize_image(pixels, 3), "PNG", compress_level=1),
    "large.jpg": encode_large_jpeg,
}
ROTATED_FILES = {
    f"rotated {90 * count}.png": partial(encode_rotated_png, rotation_count=count) for count in (1, 2, 3)
}
IN_MEMORY_FORMATS = {
    "uint8": lambda pixels: pixels,
    "uint16": partial(convert_bit_depth, bit_depth=16),
    "big-endian": lambda pixels: convert_bit_depth(pixels, 12).astype(">u2"),
    "0 to 1": lambda pixels: pixels / 255,
    "0 to 255": np.float32,
    "one channel": lambda pixels: pixels[..., None],
    "RGB": lambda pixels: np.dstack([pixels] * 3),
    "BGR": lambda pixels: np.dstack([pixels] * 3)[..., ::-1],
    "read-only": make_read_only_copy,
    "not contiguous": lambda pixels: pixels.repeat(2, 1)[:, ::2],
    "Pillow": Image.fromarray,
    "bytes": partial(encode_image, image_format="PNG"),
}
LOSSLESS_FORMATS = LOSSLESS_FILES | IN_MEMORY_FORMATS


@pytest.fixture(
    scope="module",
    params=[
        ("synthetic", 0),
        *((name, index) for name, count in REAL_FINGER_COUNTS.items() for index in range(count)),
    ],
    ids=str,
)
def captures(request, frames):
    """The uint8 pixels of a probe, of a reference of the same finger, and of an impostor."""
    dataset_name, sample_index = request.param
    if dataset_name == "synthetic":
        return frames[1], frames[0], frames[2]
    if "VEINKIT_DATA" not in os.environ:
        pytest.skip("VEINKIT_DATA is not set")
    dataset = read_dataset(Path(os.environ["VEINKIT_DATA"]) / dataset_name)
    fingers = list(group_by_finger(dataset.captures).values())
    finger_index = REAL_FINGER_STRIDE * sample_index
    selected_captures = (fingers[finger_index][1], fingers[finger_index][0], fingers[finger_index + 1][0])
    return tuple(decode_image(capture.path).round().astype(np.uint8) for capture in selected_captures)


def get_score_tolerance(format_name):
    """Rounding to 12 bits flips about 1% of a code's bits, which changes real scores by up to 4%."""
    return 0.05 if format_name in LOSSLESS_FORMATS else 0.2


def test_lossless_formats_preserve_intensities_to_10_bit_precision(captures):
    probe, _, _ = captures
    for name, convert_pixels in LOSSLESS_FORMATS.items():
        assert np.abs(decode_image(convert_pixels(probe)) - probe).max() < 0.13, name


def test_every_format_gives_the_same_decision_through_every_interface(captures, recognizer, tmp_path):
    probe, reference, impostor = captures
    reference_path = tmp_path / "reference.png"
    reference_path.write_bytes(encode_image(reference, "PNG"))
    scores = {}
    with use_temporary_key(), veinkit.Gallery.open(tmp_path / "gallery.db", create=True) as gallery:
        gallery.enroll("ana", reference)
        gallery.enroll("bo", impostor)
        expected_score = gallery.verify("ana", probe).score
        headers = {"Authorization": f"Bearer {gallery.api_keys.add('operator', 'admin')}"}
        with TestClient(create_app(gallery), headers=headers) as client:
            for name, encode_pixels in (LOSSLESS_FILES | LOSSY_FILES | ROTATED_FILES).items():
                path = tmp_path / name
                path.write_bytes(encode_pixels(probe))
                decision = gallery.verify("ana", path)
                assert decision.match, name
                assert not gallery.verify("bo", path).match, name
                cli_result = CliRunner().invoke(app, ["compare", str(path), str(reference_path), "--json"])
                files = {"image": (name, path.read_bytes())}
                response = client.post("/v1/verify", data={"subject": "ana"}, files=files)
                for result in (json.loads(cli_result.stdout), response.json()):
                    assert result["match"], name
                    assert result["score"] == pytest.approx(decision.score, abs=0.1), name
                scores[name] = decision.score
        for name, convert_pixels in IN_MEMORY_FORMATS.items():
            scores[name] = gallery.verify("ana", convert_pixels(probe)).score
        assert not gallery.verify("ana", probe[::-1]).match
    assert scores == {name: pytest.approx(expected_score, rel=get_score_tolerance(name)) for name in scores}


@pytest.mark.parametrize(
    "method", [*CLASSICAL_METHODS, "cbam_bundle", TWO_STREAM_BUNDLE], ids=lambda method: Path(method).name
)
def test_uncalibrated_methods_score_every_format_above_an_impostor(captures, method, request):
    recognizer = veinkit.load(request.getfixturevalue(method) if method == "cbam_bundle" else method)
    original, _, impostor = captures
    formats = LOSSLESS_FORMATS | LOSSY_FILES
    images = [impostor, *(convert_pixels(original) for convert_pixels in formats.values())]
    probes = [recognizer.extract(image) for image in images]
    impostor_score, *scores = recognizer.score_matrix(probes, [recognizer.extract(original)])[:, 0]
    assert [name for name, score in zip(formats, scores, strict=True) if not score > impostor_score] == []


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS")
def test_oversized_image_is_rejected_by_its_header_within_a_memory_limit(tmp_path):
    def build_png_chunk(chunk_type, data):
        checksum = zlib.crc32(chunk_type + data)
        return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum)

    header_chunk = build_png_chunk(b"IHDR", struct.pack(">IIBBBBB", 12_000, 12_000, 16, 6, 0, 0, 0))
    data_chunk = build_png_chunk(b"IDAT", zlib.compress(bytes(10**6)))
    (tmp_path / "oversized.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header_chunk + data_chunk)
    process = subprocess.run(
        [sys.executable, "-m", "veinkit", "compare", "oversized.png", "oversized.png"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)),
    )
    assert process.returncode == 2
    assert process.stderr == "error: oversized.png: larger than 25 megapixels. Scale it down.\n"
