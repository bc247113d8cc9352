"""The commands that enroll, recognize and manage subjects."""

from pathlib import Path
from typing import Annotated, Any

import typer

import veinkit
from veinkit.cli.exit_codes import EXIT_ERROR
from veinkit.cli.options import (
    CAMERA_HELP,
    DATASET_HELP,
    CaptureCountOption,
    FingerNameOption,
    FmrOption,
    GalleryOption,
    JsonOption,
    NewGalleryMethodOption,
    SchedulerOption,
    SessionsOption,
    SubjectSelectionOption,
    VariantOption,
)
from veinkit.cli.output import (
    exit_with_decision,
    format_decision,
    print_notice,
    print_result,
    serialize_decision,
)
from veinkit.cli.progress import report_progress
from veinkit.cli.resources import acquire_captures, load_dataset, open_executor, open_gallery
from veinkit.core.decision import DEFAULT_FMR
from veinkit.core.errors import VeinkitError

SubjectArgument = Annotated[str, typer.Argument(metavar="SUBJECT", help="The subject's name.")]
ProbesArgument = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[IMAGE [IMAGE]]", help="One probe, or probes of two fingers of one subject."),
]
OptionalCameraOption = Annotated[
    str | None, typer.Option("--camera", metavar="DEVICE", help=f"Instead of images. {CAMERA_HELP}")
]
FingerCountOption = Annotated[
    int, typer.Option("--fingers", min=1, max=2, help="The number of fingers to capture from the camera.")
]
CheckDuplicatesOption = Annotated[
    bool,
    typer.Option(
        "--check-duplicates/--no-check-duplicates", help="Reject a finger that another subject has enrolled."
    ),
]


def enroll_subject(
    subject: SubjectArgument,
    image_paths: Annotated[
        list[Path] | None, typer.Argument(metavar="[IMAGE...]", help="Captures of one finger.")
    ] = None,
    camera_device: OptionalCameraOption = None,
    capture_count: CaptureCountOption = 3,
    finger: FingerNameOption = "main",
    replace: Annotated[bool, typer.Option("--replace", help="Replace this finger's templates.")] = False,
    create_only: Annotated[
        bool, typer.Option("--create-only", help="Reject a name that is already enrolled.")
    ] = False,
    check_duplicates: CheckDuplicatesOption = True,
    gallery_location: GalleryOption = None,
    method: NewGalleryMethodOption = None,
    as_json: JsonOption = False,
) -> None:
    """Enroll one finger of a subject. Three captures give fewer false non-matches than one."""
    _validate_sample_source(image_paths, camera_device)
    with open_gallery(gallery_location, create=True, method=method) as gallery:
        samples = _collect_samples(image_paths, camera_device, capture_count, gallery)
        gallery.enroll(
            subject,
            samples,
            finger=finger,
            replace=replace,
            check_duplicates=check_duplicates,
            create_only=create_only,
        )
        [description] = gallery.describe([subject])
    print_result(f"Enrolled {description}", description.to_dict(), as_json)


def verify_subject(
    subject: SubjectArgument,
    image_paths: ProbesArgument = None,
    camera_device: OptionalCameraOption = None,
    finger_count: FingerCountOption = 1,
    fmr: FmrOption = DEFAULT_FMR,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Verify a probe against a claimed subject (1:1)."""
    _validate_sample_source(image_paths, camera_device)
    with open_gallery(gallery_location) as gallery:
        probes = _collect_samples(image_paths, camera_device, finger_count, gallery)
        decision = gallery.verify(subject, probes, fmr=fmr)
    print_result(format_decision(decision), serialize_decision(decision), as_json)
    exit_with_decision(decision.match)


def identify_subject(
    image_paths: ProbesArgument = None,
    camera_device: OptionalCameraOption = None,
    finger_count: FingerCountOption = 1,
    fmr: FmrOption = DEFAULT_FMR,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the subject that a probe matches (1:N). Without a match, print no name and exit with 1."""
    _validate_sample_source(image_paths, camera_device)
    with open_gallery(gallery_location) as gallery:
        probes = _collect_samples(image_paths, camera_device, finger_count, gallery)
        identification = gallery.identify(probes, fmr=fmr)
    is_match = identification.subject is not None
    if is_match or as_json:
        print_result(str(identification.subject), identification.to_dict(), as_json)
    else:
        print_notice("no match")
    exit_with_decision(is_match)


def import_subjects(
    dataset_path: Annotated[Path, typer.Argument(metavar="DATASET", help=DATASET_HELP)],
    subject_selection: SubjectSelectionOption = "all",
    sessions: SessionsOption = None,
    variant: VariantOption = None,
    check_duplicates: CheckDuplicatesOption = True,
    gallery_location: GalleryOption = None,
    method: NewGalleryMethodOption = None,
    scheduler_address: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Enroll every finger of a dataset. Repeat the command to resume after an interruption."""
    from veinkit.gallery.importing import import_dataset

    dataset = load_dataset(dataset_path, variant, subject_selection, sessions)
    with (
        open_executor(scheduler_address) as executor,
        open_gallery(gallery_location, create=True, method=method) as gallery,
        report_progress() as progress,
    ):
        result = import_dataset(
            gallery, dataset, check_duplicates=check_duplicates, workers=executor, progress=progress
        )
    lines = [f"Skipped {file.name}: {file.reason}" for file in result.skipped]
    lines.append(
        f"Fingers enrolled: {result.enrolled:,}; already enrolled: {result.already_enrolled:,}; "
        f"files skipped: {len(result.skipped):,}"
    )
    print_result("\n".join(lines), result.to_dict(), as_json)
    if not result.enrolled and not result.already_enrolled:
        raise typer.Exit(EXIT_ERROR)


def list_subjects(gallery_location: GalleryOption = None, as_json: JsonOption = False) -> None:
    """List the enrolled subjects, with their fingers and capture counts."""
    with open_gallery(gallery_location) as gallery:
        subjects = gallery.describe()
    text = "\n".join(map(str, subjects)) or "No subjects are enrolled."
    print_result(text, [subject.to_dict() for subject in subjects], as_json)


def delete_subject(
    subject: SubjectArgument,
    finger: Annotated[str | None, typer.Option("--finger", help="Delete only this finger.")] = None,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Permanently delete a subject, or one finger of a subject."""
    with open_gallery(gallery_location) as gallery:
        event_count = gallery.delete(subject, finger=finger)
    text = f"Deleted {subject}, {finger}" if finger else f"Deleted {subject}"
    if event_count:
        text += f"\nEvents that no longer show the name: {event_count:,}"
    print_result(text, {"subject": subject, "finger": finger, "anonymized_events": event_count}, as_json)


def suspend_subject(
    subject: SubjectArgument,
    undo: Annotated[bool, typer.Option("--undo", help="End the suspension.")] = False,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Reject every attempt of a subject, but keep the subject enrolled."""
    with open_gallery(gallery_location) as gallery:
        gallery.suspend(subject, not undo)
        [description] = gallery.describe([subject])
    print_result(str(description), description.to_dict(), as_json)


def end_lockout(
    subject: Annotated[str | None, typer.Argument(metavar="[SUBJECT]", help="The subject's name.")] = None,
    door: Annotated[str | None, typer.Option("--door", help="Unlock this terminal's key instead.")] = None,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """End the lockout that failed attempts caused. `veinkit status` lists the lockouts."""
    with open_gallery(gallery_location) as gallery:
        gallery.unlock(subject, door=door)
    print_result(f"Unlocked {subject or door}", {"subject": subject, "door": door}, as_json)


def _validate_sample_source(image_paths: list[Path] | None, camera_device: str | None) -> None:
    if bool(image_paths) == bool(camera_device):
        raise VeinkitError("pass either images or --camera.")


def _collect_samples(
    image_paths: list[Path] | None, camera_device: str | None, capture_count: int, gallery: veinkit.Gallery
) -> list[Any]:
    """Return `capture_count` frames if there is a `camera_device`, and otherwise `image_paths`."""
    if camera_device:
        return list(acquire_captures(camera_device, capture_count, gallery.recognizer))
    return image_paths or []
