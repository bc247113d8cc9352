"""Time and memory of each single-image operation in the library, the command line and the service."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import httpx
from PIL import Image
from timing import (
    VEINKIT_COMMAND,
    ResourceUsage,
    format_table,
    format_usage,
    measure_median_seconds,
    measure_process,
    read_peak_megabytes,
    start_service,
)
from workloads import measure_in_new_process, write_subset_manifest

import veinkit
from veinkit.datasets import Capture, read_dataset
from veinkit.gallery.importing import import_dataset

REPEAT_COUNT = 15
GALLERY_FINGER_COUNT = 100
GALLERY_OPERATIONS = ("enroll", "verify", "identify")


@dataclass(frozen=True)
class ImagePair:
    """Two image files of one finger. `label` describes their format, and is also the subject's name."""

    label: str
    probe: Path
    reference: Path


def measure_single_images(data_directory: Path, work_directory: Path) -> str:
    """Return the Markdown table of all operations on resized images from `data_directory`."""
    sdumla = read_dataset(data_directory / "sdumla").select("even")
    fv_usm = read_dataset(data_directory / "fv-usm-recropped").select("even")
    gallery_path = work_directory / "single-image.db"
    with veinkit.Gallery.open(gallery_path, create=True) as gallery:
        manifest_path = write_subset_manifest(sdumla, work_directory, GALLERY_FINGER_COUNT)
        import_dataset(gallery, read_dataset(manifest_path))
        api_key = gallery.api_keys.add("benchmark", "admin")

    # Each pair shows a different finger that is not enrolled yet, so no enrollment is a duplicate.
    image_pairs = [
        _write_image_pair("60 x 180 PNG", fv_usm.captures[-12:-10], (60, 180), "png", work_directory),
        _write_image_pair("5-megapixel JPEG", sdumla.captures[-24:-22], (2592, 1944), "jpg", work_directory),
        _write_image_pair("5-megapixel PNG", sdumla.captures[-36:-34], (2592, 1944), "png", work_directory),
    ]
    rows = []
    for pair in image_pairs:
        for operation in ("extract", "compare", *GALLERY_OPERATIONS):
            library_cell = format_usage(
                measure_in_new_process(_measure_library, operation, pair, gallery_path)
            )
            command_cell = ""
            http_cell = ""
            if operation != "extract":
                command_cell = format_usage(_measure_command(operation, pair, gallery_path))
            if operation in GALLERY_OPERATIONS:
                http_cell = format_usage(_measure_http(operation, pair, gallery_path, api_key))
            rows.append([f"`{operation}`", pair.label, library_cell, command_cell, http_cell])
            print(rows[-1], flush=True)
    return format_table(["feature", "image", "library", "command", "HTTP"], rows)


def _write_image_pair(
    label: str, captures: Sequence[Capture], size: tuple[int, int], extension: str, work_directory: Path
) -> ImagePair:
    """Resize two `captures` to `size`, keeping their landscape or portrait orientation."""
    paths = [work_directory / f"{label} {role}.{extension}" for role in ("probe", "reference")]
    for capture, path in zip(captures, paths, strict=True):
        with Image.open(capture.path) as image:
            is_landscape = image.width > image.height
            image.resize(sorted(size, reverse=is_landscape), Image.Resampling.BICUBIC).save(path)
    return ImagePair(label, *paths)


def _measure_repeated_call(function: Callable[[], object]) -> float:
    return measure_median_seconds(lambda _: function(), range(REPEAT_COUNT))


def _measure_library(operation: str, pair: ImagePair, gallery_path: Path) -> float:
    recognizer = veinkit.load()
    if operation == "extract":
        return _measure_repeated_call(lambda: recognizer.extract(pair.probe))
    if operation == "compare":
        return _measure_repeated_call(
            lambda: recognizer.compare(recognizer.extract(pair.probe), recognizer.extract(pair.reference))
        )
    with veinkit.Gallery.open(gallery_path) as gallery:
        calls: dict[str, Callable[[], object]] = {
            "enroll": lambda: gallery.enroll(pair.label, pair.reference, replace=True),
            "verify": lambda: gallery.verify(pair.label, pair.probe),
            "identify": lambda: gallery.identify(pair.probe),
        }
        return _measure_repeated_call(calls[operation])


def _measure_command(operation: str, pair: ImagePair, gallery_path: Path) -> ResourceUsage:
    """Return the faster of two runs of the command."""
    arguments: dict[str, list[object]] = {
        "compare": [pair.probe, pair.reference],
        "enroll": [pair.label, pair.reference, "--replace", "--gallery", gallery_path],
        "verify": [pair.label, pair.probe, "--gallery", gallery_path],
        "identify": [pair.probe, "--gallery", gallery_path],
    }
    return min(measure_process(*VEINKIT_COMMAND, operation, *arguments[operation]) for _ in range(2))


def _measure_http(operation: str, pair: ImagePair, gallery_path: Path, api_key: str) -> ResourceUsage:
    fields = {"subject": pair.label, "replace": "true"}
    if operation == "enroll":
        files = {"images": pair.reference.read_bytes()}
    else:
        files = {"image": pair.probe.read_bytes()}
    with (
        start_service(gallery_path, "--workers", "1") as (url, pid),
        httpx.Client(headers={"Authorization": f"Bearer {api_key}"}, timeout=60, trust_env=False) as client,
    ):
        seconds = _measure_repeated_call(
            lambda: client.post(f"{url}/v1/{operation}", data=fields, files=files).raise_for_status()
        )
        return ResourceUsage(seconds, read_peak_megabytes(pid))
