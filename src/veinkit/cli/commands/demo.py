"""The demo: a genuine and an impostor comparison, their visualization, and a temporary gallery."""

import signal
import sys
import tempfile
import threading
import webbrowser
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import veinkit
from veinkit.cli.options import JsonOption, MethodOption, VariantOption
from veinkit.cli.output import format_decision, print_notice, print_result, serialize_decision
from veinkit.cli.resources import load_dataset
from veinkit.core.decision import Decision
from veinkit.core.errors import DatasetError, UnusableImage
from veinkit.core.imports import require_extra
from veinkit.core.output_directory import stage_output_directory

if TYPE_CHECKING:
    import numpy as np

    from veinkit.datasets import Dataset

DEMO_RESULT_TYPE = "demo"  # Stored in the output directory's inventory.
VISUALIZATION_FILE_NAME = "demo.png"
PANEL_HEIGHT_PIXELS = 150
SYNTHESIS_SEED = 1
ENROLLED_SUBJECTS = ("ana", "bo", "cy")
NON_ENROLLED_SUBJECT = "not enrolled"
ALL_SUBJECTS = (*ENROLLED_SUBJECTS, NON_ENROLLED_SUBJECT)
ENROLLMENT_SESSION = 1
PROBE_SESSION = 2
ENROLLMENT_CAPTURE_COUNT = 3


def run_demo(
    dataset_path: Annotated[
        Path | None, typer.Argument(metavar="DATASET", help="Take the images from this dataset.")
    ] = None,
    output_directory: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The output directory of the visualization.")
    ] = Path("veinkit-demo"),
    method: MethodOption = "default",
    variant: VariantOption = None,
    serve_page: Annotated[
        bool, typer.Option("--serve", help="Open the operator's page on a temporary gallery.")
    ] = False,
    port: Annotated[
        int, typer.Option("--port", min=0, max=65535, help="The port for --serve. 0 selects a free port.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Show a match and a non-match on synthetic or dataset images, and decisions of a small gallery."""
    if serve_page:
        _serve_demo_gallery(method, port, as_json)
        return
    recognizer = veinkit.load(method)
    with stage_output_directory(output_directory, DEMO_RESULT_TYPE) as staging_directory:
        if dataset_path is None:
            image_paths = _write_synthetic_images(staging_directory)
        else:
            image_paths = _select_dataset_images(load_dataset(dataset_path, variant), recognizer)
        genuine_decision, impostor_decision = _compare_and_visualize(
            recognizer, list(image_paths.values()), staging_directory / VISUALIZATION_FILE_NAME
        )
    visualization_path = (output_directory / VISUALIZATION_FILE_NAME).resolve()
    reference_name, genuine_name, impostor_name = image_paths
    if dataset_path is None:
        reference_name += f" (synthetic fingers, in {output_directory})"
    lines = [
        f"Reference       {reference_name}",
        f"Genuine probe   {genuine_name}: {format_decision(genuine_decision)}",
        f"Impostor probe  {impostor_name}: {format_decision(impostor_decision)}",
        f"Visualization   {visualization_path}",
    ]
    json_value: dict[str, object] = {
        "images": list(image_paths),
        "same": serialize_decision(genuine_decision),
        "different": serialize_decision(impostor_decision),
        "picture": str(visualization_path),
    }
    if dataset_path is None:
        gallery_lines, gallery_json_fields = _run_gallery_demo(method)
        lines += gallery_lines
        json_value |= gallery_json_fields
    print_result("\n".join(lines), json_value, as_json)


def _compare_and_visualize(
    recognizer: veinkit.Recognizer, image_paths: list[Path], output_path: Path
) -> tuple[Decision, Decision]:
    """Draw a reference, a genuine probe and an impostor probe, and return the decisions on the probes."""
    from veinkit.methods.inspection import draw_inspections, save_png

    reference, genuine_probe, impostor_probe = map(recognizer.extract, image_paths)
    genuine_decision = recognizer.compare(genuine_probe, reference)
    impostor_decision = recognizer.compare(impostor_probe, reference)
    titles = (
        "Reference",
        f"Genuine probe: {format_decision(genuine_decision)}",
        f"Impostor probe: {format_decision(impostor_decision)}",
    )
    inspections = {title: recognizer.inspect(path) for title, path in zip(titles, image_paths, strict=True)}
    save_png(draw_inspections(inspections, height=PANEL_HEIGHT_PIXELS), output_path)
    return genuine_decision, impostor_decision


def _run_gallery_demo(method: str) -> tuple[list[str], dict[str, object]]:
    """Verify and identify probes in a temporary gallery. Return the text lines and the JSON fields."""
    with _create_demo_gallery(method) as gallery:
        decision = gallery.verify("ana", _render_probe("ana"))
        enrolled_match = gallery.identify(_render_probe("bo")).subject
        non_enrolled_match = gallery.identify(_render_probe(NON_ENROLLED_SUBJECT)).subject
    lines = [
        f"Gallery         {', '.join(ENROLLED_SUBJECTS)}: synthetic subjects, with three captures each",
        f"Verify ana      {format_decision(decision)}",
        f"Identify bo     {enrolled_match or 'no match'}",
        f"Non-enrolled    {non_enrolled_match or 'no match'}",
    ]
    json_fields: dict[str, object] = {
        "verified": serialize_decision(decision),
        "identified": enrolled_match,
        "stranger": non_enrolled_match,
    }
    return lines, json_fields


def _serve_demo_gallery(method: str, port: int, as_json: bool) -> None:
    require_extra("serve", "the service")
    from veinkit.service import server

    listener = server.create_listener("127.0.0.1", port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that SIGTERM also deletes the gallery.
    with _create_demo_gallery(method) as gallery:
        samples = _build_page_samples()
        url = f"{listener.url}/#key={gallery.api_keys.add('demo', 'admin')}"
        print_result(f"Open {url}\nCtrl-C stops the demo and deletes its gallery.", {"url": url}, as_json)
        if sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        server.run_server(listener, server.AppFactory(location=gallery.status().location, samples=samples))


def _build_page_samples() -> dict[str, str]:
    """Return data URLs by caption: a probe of each subject, and captures with which to enroll another."""
    from PIL import Image

    from veinkit.methods.inspection import encode_data_url

    frames = {subject: _render_probe(subject) for subject in ALL_SUBJECTS}
    enrollment_frames = _render_frames(NON_ENROLLED_SUBJECT, ENROLLMENT_SESSION, ENROLLMENT_CAPTURE_COUNT)
    for sample_index, frame in enumerate(enrollment_frames, start=2):
        frames[f"{NON_ENROLLED_SUBJECT}, {sample_index}"] = frame
    return {caption: encode_data_url(Image.fromarray(frame)) for caption, frame in frames.items()}


@contextmanager
def _create_demo_gallery(method: str) -> Iterator[veinkit.Gallery]:
    """Yield a temporary gallery of `ENROLLED_SUBJECTS`. The user's key is neither read nor created."""
    from veinkit.gallery.storage.encryption_keys import use_temporary_key

    with (
        tempfile.TemporaryDirectory() as directory,
        use_temporary_key(),
        veinkit.Gallery.open(Path(directory) / "demo.db", create=True, method=method) as gallery,
    ):
        for subject in ENROLLED_SUBJECTS:
            frames = _render_frames(subject, ENROLLMENT_SESSION, ENROLLMENT_CAPTURE_COUNT)
            gallery.enroll(subject, frames, finger="right-index")
        yield gallery


def _render_frames(subject: str, session: int, capture_count: int) -> list[np.ndarray]:
    from veinkit.synthesis.dataset import generate_working_sensor, render_session

    return render_session(
        generate_working_sensor(SYNTHESIS_SEED),
        seed=SYNTHESIS_SEED,
        subject=1 + ALL_SUBJECTS.index(subject),
        finger=0,
        session=session,
        capture_count=capture_count,
    )


def _render_probe(subject: str) -> np.ndarray:
    return _render_frames(subject, PROBE_SESSION, capture_count=1)[0]


def _write_synthetic_images(directory: Path) -> dict[str, Path]:
    """Write a reference, a genuine probe and an impostor probe. Return their paths by file name."""
    from PIL import Image

    sources = {
        "enrolled.png": ("ana", ENROLLMENT_SESSION),
        "again.png": ("ana", PROBE_SESSION),
        "other.png": ("bo", ENROLLMENT_SESSION),
    }
    for file_name, (subject, session) in sources.items():
        [frame] = _render_frames(subject, session, capture_count=1)
        Image.fromarray(frame).save(directory / file_name)
    return {file_name: directory / file_name for file_name in sources}


def _select_dataset_images(dataset: Dataset, recognizer: veinkit.Recognizer) -> dict[str, Path]:
    """Return the paths of a reference, a genuine probe and an impostor probe, by capture name.

    They are the first usable captures in the dataset's order. Scores do not affect the selection.
    """
    # The inner key is the template, so that identical files count as one capture.
    captures_by_finger: dict[str, dict[veinkit.Template, tuple[str, Path]]] = defaultdict(dict)
    for capture in dataset.captures:
        finger_captures = captures_by_finger[capture.identity]
        if len(finger_captures) == 2:
            continue
        try:
            finger_captures.setdefault(recognizer.extract(capture.path), (capture.name, capture.path))
        except UnusableImage as error:
            print_notice(f"  skipped {error}")
        genuine_captures, *other_fingers = sorted(captures_by_finger.values(), key=len, reverse=True)
        if len(genuine_captures) == 2 and other_fingers and other_fingers[0]:
            impostor_capture = next(iter(other_fingers[0].values()))
            return dict([*genuine_captures.values(), impostor_capture])
    raise DatasetError(
        f"{dataset.name}: the demo requires two usable captures of one finger, and one of another finger."
    )
