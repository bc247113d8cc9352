"""The commands that read a camera: `watch` and `capture`."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import veinkit
from veinkit.cli.options import CAMERA_HELP, CaptureCountOption, FingerNameOption, GalleryOption, JsonOption
from veinkit.cli.output import print_notice, print_result
from veinkit.cli.resources import acquire_captures, open_gallery
from veinkit.core.errors import VeinkitError

if TYPE_CHECKING:
    import numpy as np

CameraOption = Annotated[str, typer.Option("--camera", metavar="DEVICE", help=CAMERA_HELP)]


def watch_camera(
    camera_device: CameraOption,
    match_program: Annotated[
        str | None,
        typer.Option("--on-match", metavar="PROGRAM", help="Run it after a match, with VEINKIT_SUBJECT set."),
    ] = None,
    server_url: Annotated[
        str | None,
        typer.Option("--server", metavar="URL", help="Use this server, with the key in VEINKIT_API_KEY."),
    ] = None,
    gallery_location: GalleryOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Also report a fatal error as JSON.")] = False,
) -> None:
    """Identify each presented finger, and print the result as a line of JSON."""
    from veinkit.terminal.camera import read_frames
    from veinkit.terminal.controller import find_program, identify_presentations, run_match_program
    from veinkit.terminal.frame_selection import select_presentations

    if server_url and gallery_location:
        raise VeinkitError("pass either --server or --gallery, not both.")
    program_path = find_program(match_program) if match_program else None
    frames = read_frames(
        camera_device, on_disconnect=lambda: print_notice("The camera has disconnected. Waiting for it.")
    )
    with _open_identification_backend(server_url, gallery_location) as (recognizer, identify_frame):
        presentations = select_presentations(frames, recognizer, print_notice)
        for result in identify_presentations(presentations, identify_frame):
            print(json.dumps(result.to_dict()), flush=True)
            if program_path is not None and result.subject is not None:
                try:
                    run_match_program(program_path, result.subject)
                except VeinkitError as error:
                    print_notice(f"--on-match: {error}")


@contextmanager
def _open_identification_backend(
    server_url: str | None, gallery_location: str | None
) -> Iterator[tuple[veinkit.Recognizer, Callable[[np.ndarray], str | None]]]:
    """Yield the recognizer for frame selection, and the function that identifies a frame."""
    was_sensor_dirty = False

    def report_sensor_state(is_dirty: bool) -> None:
        nonlocal was_sensor_dirty
        if is_dirty != was_sensor_dirty:
            print_notice("The sensor's glass needs cleaning." if is_dirty else "The sensor's glass is clean.")
        was_sensor_dirty = is_dirty

    if server_url:
        from veinkit.terminal.client import ServiceClient

        yield veinkit.load(), ServiceClient(server_url, report_sensor_state).identify_frame
    else:
        from veinkit.gallery.decision_context import DecisionContext

        def identify_frame(frame: np.ndarray) -> str | None:
            decision = gallery.policy.decide_access(frame, DecisionContext())
            report_sensor_state(decision.is_sensor_dirty)
            return decision.to_identification().subject

        with open_gallery(gallery_location) as gallery:
            gallery.warm_up()
            yield gallery.recognizer, identify_frame


def collect_captures(
    output_directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new or empty directory, or one with earlier captures.")
    ],
    camera_device: CameraOption,
    subject: Annotated[str, typer.Option("--subject", prompt=True, help="The subject's name or number.")],
    finger: FingerNameOption = "main",
    session: Annotated[str, typer.Option("--session", help="The session, such as 2 for a later day.")] = "1",
    capture_count: CaptureCountOption = 6,
    as_json: JsonOption = False,
) -> None:
    """Save labeled captures of one finger, for `calibrate` and `train`. The images are not encrypted."""
    from veinkit.datasets.capture_collection import CaptureCollection
    from veinkit.gallery.name_validation import validate_name

    subject = validate_name(subject)
    finger = validate_name(finger, "finger")
    session = validate_name(session, "session")
    collection = CaptureCollection(output_directory)
    paths = [
        str(collection.add_capture(frame, subject=subject, finger=finger, session=session))
        for frame in acquire_captures(camera_device, capture_count, veinkit.load())
    ]
    print_result("\n".join(paths), {"captures": paths}, as_json)
