"""Measure the time and peak memory of `veinkit evaluate` on 100 million pairs.

    python benchmarks/large.py DATA --work DIRECTORY [EVALUATE_OPTION...]

DATA holds `sdumla/` and `fv-usm-recropped/`. Their images and mirrored copies stand in for 2,000 fingers, so
the error rates are meaningless.
"""

import argparse
from pathlib import Path

from PIL import Image, ImageOps
from speed.timing import VEINKIT_COMMAND, format_duration, measure_process

from veinkit.core.csv_io import ManifestRow, format_manifest_rows
from veinkit.datasets import read_dataset

IMAGE_COUNT = 14_200


def write_large_dataset(data_directory: Path, output_directory: Path) -> int:
    """Write a manifest and mirrored images to `output_directory`, and return the number of images."""
    output_directory.mkdir(parents=True, exist_ok=True)
    rows = [
        ManifestRow(str(capture.path.resolve()), f"{name} {capture.subject}", capture.finger)
        for name in ("sdumla", "fv-usm-recropped")
        for capture in read_dataset(data_directory / name).captures
    ]
    for index, row in enumerate(rows[: IMAGE_COUNT - len(rows)]):
        mirrored_path = output_directory / f"{index}.bmp"
        with Image.open(row.path) as image:
            ImageOps.flip(image).save(mirrored_path)
        rows.append(ManifestRow(str(mirrored_path), f"mirrored {row.subject}", row.finger))
    (output_directory / "manifest.csv").write_text(format_manifest_rows(rows), encoding="utf-8")
    return len(rows)


def main() -> None:
    """Build the dataset and evaluate it, passing unknown options on to `veinkit evaluate`."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("--work", type=Path, required=True, metavar="DIRECTORY", help="receives the output")
    arguments, evaluate_options = parser.parse_known_args()

    dataset_directory = arguments.work.resolve() / "large"
    report_directory = arguments.work / "large-report"
    image_count = write_large_dataset(arguments.data_directory, dataset_directory)
    usage = measure_process(
        *VEINKIT_COMMAND, "evaluate", dataset_directory, "--out", report_directory, *evaluate_options
    )
    pair_count = image_count * (image_count - 1) // 2
    print(f"{pair_count:,} pairs: {format_duration(usage.seconds)}, {usage.peak_megabytes:.0f} MB")


if __name__ == "__main__":
    main()
