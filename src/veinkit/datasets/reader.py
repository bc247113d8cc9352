"""Detect the layout of a dataset's directory, and read the labels of its captures."""

import os
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from veinkit.core.errors import DatasetError
from veinkit.datasets.dataset import Capture, Dataset, SkippedFile, get_natural_sort_key
from veinkit.datasets.layouts import LAYOUTS, Layout
from veinkit.datasets.manifest import DATASET_MANIFEST_FILE_NAME, read_manifest

DIRECTORY_LAYOUT = "folders"  # One directory for each finger. Bundles and reports store this name.
IMAGE_SUFFIX_PATTERN = re.compile(r"\.(bmp|dib|jfif|jpe|jpeg|jpg|pgm|png|pnm|ppm|tif|tiff|webp)")
MIN_LAYOUT_MATCH_FRACTION = 0.2  # Of a directory's images, for a published layout to be detected.
SPLIT_OR_SESSION_PATTERN = re.compile(
    r"train(ing)?|test(ing)?|val(idation)?|(\d+(st|nd|rd|th))?\W?_?session\W?_?\d*", re.IGNORECASE
)
MANIFEST_HINT = "Describe the dataset in a manifest.csv with the columns path, subject, finger and session."


def read_dataset(path: str | os.PathLike[str], *, variant: str | None = None) -> Dataset:
    """Read a dataset's labels. No image is opened.

    Args:
        path: A manifest, or a directory that contains at any depth a `manifest.csv`, a published dataset,
            or `FINGER/` or `SUBJECT/FINGER/` directories of images.
        variant: The image set to read from a published dataset that has several, such as "raw_data".

    Returns:
        The captures, and the files that were skipped.

    Raises:
        DatasetError: `path` does not exist, its layout is unknown or ambiguous, or `variant` is invalid.
    """
    root = Path(path)
    if not root.exists():
        raise DatasetError(f"{root}: no such directory or manifest. Check the path.")
    dataset = read_manifest(root) if root.is_file() else _read_directory(root, variant)
    if variant is not None and all(layout.name != dataset.layout for layout in LAYOUTS):
        raise DatasetError(f"{dataset.name}: has no variants, but variant {variant!r} was requested.")
    return dataset


def _read_directory(root: Path, variant: str | None) -> Dataset:
    file_names, skipped_files = _list_files(root)
    if manifest_path := _find_manifest(root, file_names):
        return read_manifest(manifest_path)

    image_names = [
        name for name in file_names if IMAGE_SUFFIX_PATTERN.fullmatch(PurePosixPath(name).suffix.lower())
    ]
    if not image_names:
        raise DatasetError(f"{root}: contains no images. If it contains an archive, unpack that first.")
    skipped_files += [SkippedFile(name, "not an image") for name in sorted({*file_names} - {*image_names})]

    # Layouts match absolute paths, because `root` itself may be a session's or a subject's directory.
    absolute_root = root.resolve()
    stem_paths = {name: (absolute_root / name).with_suffix("").as_posix() for name in image_names}
    layout = _detect_layout(root, stem_paths.values())
    if layout is None:
        captures, skipped_images = _label_by_directories(root, image_names)
    else:
        captures, skipped_images = _label_by_layout(root, stem_paths, layout, variant)
    return Dataset(
        name=absolute_root.name,
        layout=DIRECTORY_LAYOUT if layout is None else layout.name,
        captures=tuple(captures),
        skipped=(*skipped_files, *skipped_images),
    )


def _list_files(root: Path) -> tuple[list[str], list[SkippedFile]]:
    """Return the relative paths of the files below `root` in natural order, and the skipped entries.

    Symbolic links are followed, but no directory is visited twice.
    """
    file_names: list[str] = []
    skipped_files: list[SkippedFile] = []
    visited_directories = set()

    def skip_path(path: Path, reason: str) -> None:
        skipped_files.append(SkippedFile(path.relative_to(root).as_posix(), reason))

    for directory_name, subdirectory_names, entry_names in os.walk(
        root, onerror=lambda error: skip_path(Path(error.filename), "cannot be read"), followlinks=True
    ):
        directory = Path(directory_name)
        subdirectory_names.sort(key=lambda name: ((directory / name).is_symlink(), name))
        if directory.resolve() in visited_directories:
            skip_path(directory, "a link to a directory already read")
            subdirectory_names.clear()
            continue
        visited_directories.add(directory.resolve())
        for entry_name in entry_names:
            relative_path = (directory / entry_name).relative_to(root)
            if any(part.startswith(".") or part == "__MACOSX" for part in relative_path.parts):
                skip_path(directory / entry_name, "a hidden or system file")
            else:
                file_names.append(relative_path.as_posix())
    return sorted(file_names, key=get_natural_sort_key), skipped_files


def _find_manifest(root: Path, file_names: list[str]) -> Path | None:
    """Return the manifest that is closest to `root`, or None if `file_names` contains none."""
    names = [name for name in file_names if PurePosixPath(name).name.lower() == DATASET_MANIFEST_FILE_NAME]
    if not names:
        return None
    min_depth = min(name.count("/") for name in names)
    names = [name for name in names if name.count("/") == min_depth]
    if len(names) > 1:
        raise DatasetError(f"{root}: contains both {names[0]} and {names[1]}. Pass the path of one of them.")
    return root / names[0]


def _detect_layout(root: Path, stem_paths: Collection[str]) -> Layout | None:
    """Return the published layout that matches enough of `stem_paths`, or None."""
    min_match_count = MIN_LAYOUT_MATCH_FRACTION * len(stem_paths)
    layouts = [
        layout
        for layout in LAYOUTS
        if sum(layout.parse_labels(stem_path) is not None for stem_path in stem_paths) >= min_match_count
    ]
    if len(layouts) > 1:
        raise DatasetError(
            f"{root}: contains both {layouts[0].name} and {layouts[1].name}. Pass the path of one of them."
        )
    return layouts[0] if layouts else None


def _label_by_layout(
    root: Path, stem_paths: dict[str, str], layout: Layout, requested_variant: str | None
) -> tuple[list[Capture], list[SkippedFile]]:
    """Label a published dataset. `stem_paths` maps image names to absolute paths without extension."""
    labels_by_name = {}
    skipped_files = []
    for name, stem_path in stem_paths.items():
        labels = layout.parse_labels(stem_path)
        if layout.is_ignored(name) or (labels and labels.get("derived")):
            skipped_files.append(SkippedFile(name, "not a vein capture"))
        elif labels is None:
            skipped_files.append(SkippedFile(name, f"not named like a capture of {layout.name}"))
        else:
            labels_by_name[name] = labels
    if not labels_by_name:
        raise DatasetError(f"{root}: contains files of {layout.name}, but none of its vein captures.")
    variant_counts = Counter(labels.get("variant", "") for labels in labels_by_name.values())
    variant = _select_variant(root, layout, variant_counts, requested_variant)

    captures: dict[tuple[str, ...], Capture] = {}
    for name, labels in labels_by_name.items():
        if labels.get("variant", "") != variant:
            skipped_files.append(SkippedFile(name, f"not of the variant {variant!r}"))
            continue
        subject = labels["subject"]
        finger = labels.get("finger", "").replace("/", "-")
        session_label = labels.get("session", "")
        session = layout.session_names.get(session_label, session_label)
        key = (subject, finger, session, labels["sample"])
        if key in captures:
            raise DatasetError(
                f"{root}: {captures[key].name} and {name} are the same capture of {layout.name}. "
                "Pass a directory that contains only one of them."
            )
        captures[key] = Capture(path=root / name, name=name, subject=subject, finger=finger, session=session)
    return list(captures.values()), skipped_files


def _select_variant(
    root: Path, layout: Layout, variant_counts: Counter[str], requested_variant: str | None
) -> str:
    """Return `requested_variant`, or the variant with the most images. The layout's default wins a tie."""
    if requested_variant is not None and requested_variant.lower() in variant_counts:
        return requested_variant.lower()
    if requested_variant is None and (len(variant_counts) == 1 or layout.default_variant):
        return max(variant_counts, key=lambda name: (variant_counts[name], name == layout.default_variant))
    available_variants = ", ".join(repr(name) for name in sorted(variant_counts) if name) or "none"
    raise DatasetError(
        f"{root}: select an image set of {layout.name} with --variant. Available: {available_variants}."
    )


def _label_by_directories(root: Path, image_names: list[str]) -> tuple[list[Capture], list[SkippedFile]]:
    """Label images as `FINGER/image` or `SUBJECT/FINGER/image`, below their common parent directories."""
    parents_by_name = {name: PurePosixPath(name).parts[:-1] for name in image_names}
    capture_depth = Counter(map(len, parents_by_name.values())).most_common(1)[0][0]
    capture_parents = {name: parts for name, parts in parents_by_name.items() if len(parts) == capture_depth}
    common_depth = _count_common_parents(capture_parents.values(), capture_depth)

    # An image outside the subjects' directories is skipped. Inside them, its labels would be ambiguous.
    for name, parts in parents_by_name.items():
        if len(parts) != capture_depth and len(parts) > common_depth:
            raise DatasetError(
                f"{root}: {name} and {next(iter(capture_parents))} are at different depths. {MANIFEST_HINT}"
            )
    if capture_depth - common_depth not in (1, 2):
        raise DatasetError(
            f"{root}: unknown layout. Put the images in at least two FINGER/ or SUBJECT/FINGER/ directories. "
            f"Or: {MANIFEST_HINT}"
        )

    captures = []
    for name, parts in capture_parents.items():
        labels = parts[common_depth:]
        for label in labels:
            if SPLIT_OR_SESSION_PATTERN.fullmatch(label):
                raise DatasetError(
                    f"{root}: the directory {label!r} names a split or a session, not a subject or a finger. "
                    f"{MANIFEST_HINT}"
                )
        finger = labels[1] if len(labels) == 2 else ""
        captures.append(Capture(path=root / name, name=name, subject=labels[0], finger=finger))
    skipped_files = [
        SkippedFile(name, "not in a finger's directory")
        for name in image_names
        if name not in capture_parents
    ]
    return captures, skipped_files


def _count_common_parents(parent_paths: Collection[tuple[str, ...]], depth: int) -> int:
    """Return the length of the common prefix of `parent_paths`, which all have `depth` components."""
    for index in range(depth):
        if len({parts[index] for parts in parent_paths}) > 1:
            return index
    return depth
