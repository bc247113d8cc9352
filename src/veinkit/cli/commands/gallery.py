"""The commands that audit and maintain a gallery."""

import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import veinkit
from veinkit.cli.options import FmrOption, GalleryOption, JsonOption, MethodOption, SchedulerOption
from veinkit.cli.output import print_result
from veinkit.cli.progress import report_progress
from veinkit.cli.resources import open_executor, open_gallery
from veinkit.core.decision import DEFAULT_FMR

if TYPE_CHECKING:
    from veinkit.gallery.results import RestoreReport, Status

MAX_LISTED_SUBJECTS = 20
TIME_HELP = "In local time, such as 2027-01-31 or 2027-01-31T08:00."


def list_duplicates(
    fmr: FmrOption = DEFAULT_FMR,
    gallery_location: GalleryOption = None,
    scheduler_address: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find fingers that are enrolled under two names."""
    from veinkit.gallery.duplicates import find_duplicates

    with (
        open_gallery(gallery_location) as gallery,
        open_executor(scheduler_address) as executor,
        report_progress() as progress,
    ):
        duplicates = find_duplicates(gallery, fmr=fmr, workers=executor, progress=progress)
    text = "\n".join(map(str, duplicates)) or "No finger is enrolled twice."
    print_result(text, [duplicate.to_dict() for duplicate in duplicates], as_json)


def list_events(
    subject: Annotated[str | None, typer.Option("--subject", help="Only this subject's events.")] = None,
    event_type: Annotated[
        str | None, typer.Option("--kind", help="The event type, such as verify, identify, enroll or delete.")
    ] = None,
    outcome: Annotated[
        str | None, typer.Option("--outcome", help="The outcome, such as match, no-match or refused.")
    ] = None,
    start_time: Annotated[
        datetime | None,
        typer.Option("--since", parser=datetime.fromisoformat, metavar="TIME", help=TIME_HELP),
    ] = None,
    end_time: Annotated[
        datetime | None,
        typer.Option("--until", parser=datetime.fromisoformat, metavar="TIME", help=TIME_HELP),
    ] = None,
    max_event_count: Annotated[
        int | None, typer.Option("--limit", min=1, help="Show only this number of the latest events.")
    ] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with times in UTC.")] = False,
    all_columns: Annotated[
        bool,
        typer.Option("--all-columns", help="Add the door, finger, score, quality and reason to the CSV."),
    ] = False,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the log of decisions and changes, oldest first."""
    from veinkit.gallery.events import format_csv_lines

    with open_gallery(gallery_location) as gallery:
        events = gallery.events(
            subject=subject,
            kind=event_type,
            outcome=outcome,
            since=start_time,
            until=end_time,
            limit=max_event_count,
        )
    if as_csv and not as_json:
        sys.stdout.buffer.writelines(
            line.encode() for line in format_csv_lines(events, all_columns=all_columns)
        )
    else:
        text = "\n".join(map(str, events)) or "No events."
        print_result(text, [event.to_dict() for event in events], as_json)


def show_status(
    retention_days: Annotated[
        int | None, typer.Option("--keep-days", help="Set the retention period of events, in days.")
    ] = None,
    reset_adjustment: Annotated[
        bool, typer.Option("--loosen", help="Reset the gallery's automatic threshold adjustment.")
    ] = False,
    calibration_bundle: Annotated[
        str | None,
        typer.Option(
            "--calibration",
            metavar="BUNDLE",
            help="Use the calibration of a bundle from `veinkit calibrate`.",
        ),
    ] = None,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a gallery's size, key location, thresholds and lockouts, or change its settings."""
    with open_gallery(gallery_location) as gallery:
        if reset_adjustment or calibration_bundle:
            gallery.recalibrate(calibration_bundle)
        if retention_days is not None:
            gallery.keep_events(retention_days)
        status = gallery.status()
        pending_fingers = gallery.list_pending_fingers()
        lockouts = gallery.list_lockouts()
    lines = [
        f"Gallery    {status.location}",
        f"Key        {status.key}",
        f"Method     {status.method}",
        f"Fingers    {status.fingers:,}, with {status.captures:,} captures",
        f"Threshold  {status.threshold:.1f} for one capture; pairs checked: {status.checked_pairs:,}",
        f"Identify   {_format_identify_status(status)}",
        f"Events     kept for {status.keep_days:,} days",
    ]
    if status.dirty_sensors:
        lines.append(f"Sensors    clean the glass of: {', '.join(status.dirty_sensors)}")
    if pending_fingers:
        lines.append(f"Upgrade    {_format_upgrade_progress(status, list(pending_fingers))}")
    lines += [f"Locked     {lockout}" for lockout in lockouts]
    lists = {
        "pending_subjects": list(pending_fingers),
        "lockouts": [lockout.to_dict() for lockout in lockouts],
    }
    print_result("\n".join(lines), status.to_dict() | lists, as_json)


def upgrade_model(
    method: MethodOption = "default", gallery_location: GalleryOption = None, as_json: JsonOption = False
) -> None:
    """Switch a gallery to another model. Each finger moves to it at its next confident match."""
    with open_gallery(gallery_location) as gallery:
        is_changed = gallery.upgrade(method)
        status = gallery.status()
    text = "The gallery now uses this model." if is_changed else "The gallery already uses this model."
    if status.pending_fingers:
        text += f" Fingers that will move at their next match: {status.pending_fingers:,}."
    print_result(text, status.to_dict() | {"upgraded": is_changed}, as_json)


def create_backup(
    backup_path: Annotated[Path, typer.Argument(metavar="FILE", help="The backup file. It must not exist.")],
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write an encrypted backup of a gallery, which may be in use."""
    with open_gallery(gallery_location) as gallery:
        gallery.backup(backup_path)
        key_location = gallery.status().key
    text = f"Backup: {backup_path}\nIt requires the key in {key_location}. Back up that key separately."
    print_result(text, {"backup": str(backup_path), "key": key_location}, as_json)


def restore_backup(
    backup_path: Annotated[Path, typer.Argument(metavar="FILE", help="A file from `veinkit backup`.")],
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite an existing gallery.")] = False,
    exact: Annotated[
        bool,
        typer.Option(
            "--exact", help="Also undo later deletions, suspensions, revocations and key rotations."
        ),
    ] = False,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Restore a gallery from a backup."""
    with veinkit.Gallery.restore(backup_path, gallery_location, replace=replace, exact=exact) as gallery:
        status = gallery.status()
    report = gallery.restore_report
    assert report is not None
    lines = [
        f"Restored {status.location}; fingers: {status.fingers:,}; key: {status.key}",
        *_format_restore_report(report),
    ]
    print_result("\n".join(lines), status.to_dict() | report.to_dict(), as_json)


def rotate_encryption_key(gallery_location: GalleryOption = None, as_json: JsonOption = False) -> None:
    """Re-encrypt a gallery with a new key."""
    with open_gallery(gallery_location) as gallery:
        gallery.rekey()
        status = gallery.status()
    text = f"The new key is in {status.key}. Back it up, and keep the old key for earlier backups."
    print_result(text, status.to_dict(), as_json)


def _format_identify_status(status: Status) -> str:
    text = f"threshold {status.identify_threshold:.1f} at this size"
    if status.identify_rejection_rate is None:
        return f"{text}; too few data to estimate its rejections"
    return (
        f"{text}; likely to reject at least {status.identify_rejection_rate:.1%} of genuine attempts "
        f"(from recent {status.rejection_rate_source})"
    )


def _format_upgrade_progress(status: Status, subject_names: list[str]) -> str:
    text = (
        f"{status.fingers - status.pending_fingers:,} of {status.fingers:,} fingers have moved; waiting for "
    )
    text += ", ".join(subject_names[:MAX_LISTED_SUBJECTS])
    if len(subject_names) > MAX_LISTED_SUBJECTS:
        text += f" and {len(subject_names) - MAX_LISTED_SUBJECTS:,} more, which --json lists"
    return text


def _format_restore_report(report: RestoreReport) -> list[str]:
    sections = {
        "Still deleted": report.deleted_subjects,
        "Fingers still deleted or replaced": report.deleted_fingers,
        "Still suspended": report.suspended_subjects,
        "Later display name, groups or end date kept": report.updated_subjects,
        "API keys still revoked": report.revoked_keys,
        "Enrolled after the backup, and must enroll again": report.lost_subjects,
        "Damaged rows; check whether these were deleted or suspended": report.unchecked_subjects,
        "API keys that are valid again; revoke any that were revoked since the backup": report.restored_keys,
    }
    lines = [f"{label}: {', '.join(names)}" for label, names in sections.items() if names]
    if report.kept_event_count:
        lines.append(f"Later events kept: {report.kept_event_count:,}")
    return lines
