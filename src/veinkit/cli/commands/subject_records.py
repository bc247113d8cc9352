"""The `veinkit subjects` commands, which update, rename, export and import one subject."""

import json
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer

from veinkit.cli.commands.subjects import SubjectArgument
from veinkit.cli.options import GalleryOption, JsonOption
from veinkit.cli.output import print_result
from veinkit.cli.resources import open_gallery
from veinkit.core.atomic_io import write_atomically
from veinkit.core.errors import VeinkitError

REMOVAL_HELP = "An empty value removes it."


def update_subject(
    subject: SubjectArgument,
    display_name: Annotated[
        str | None, typer.Option("--display-name", help=f"A name for people to read. {REMOVAL_HELP}")
    ] = None,
    groups: Annotated[
        list[str] | None,
        typer.Option(
            "--group", help="Repeat it for each of the subject's groups. An empty value removes all."
        ),
    ] = None,
    valid_until: Annotated[
        str | None,
        typer.Option(
            "--valid-until",
            metavar="DATE",
            help=f"The last day of access, such as 2027-01-31. {REMOVAL_HELP}",
        ),
    ] = None,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Set a subject's display name, groups or end date."""
    changes: dict[str, Any] = {}
    if display_name is not None:
        changes["display_name"] = display_name or None
    if groups:
        changes["groups"] = [group for group in groups if group]
    if valid_until is not None:
        changes["valid_until"] = _parse_date(valid_until) if valid_until else None
    if not changes:
        raise VeinkitError("pass --display-name, --group or --valid-until.")
    with open_gallery(gallery_location) as gallery:
        gallery.update_subject(subject, **changes)
        [description] = gallery.describe([subject])
    print_result(str(description), description.to_dict(), as_json)


def rename_subject(
    subject: SubjectArgument,
    new_name: Annotated[str, typer.Argument(metavar="NEW_NAME", help="A name that is not enrolled.")],
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Change a subject's name. It keeps its fingers and its events."""
    with open_gallery(gallery_location) as gallery:
        gallery.rename_subject(subject, new_name)
        [description] = gallery.describe([new_name])
    print_result(str(description), description.to_dict(), as_json)


def export_subject(
    subject: SubjectArgument,
    output_path: Annotated[
        Path | None, typer.Option("--out", metavar="FILE", help="A new file. Defaults to standard output.")
    ] = None,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a subject's data and events as readable JSON, together with its encrypted templates."""
    if output_path is not None and output_path.exists():
        raise VeinkitError(f"{output_path}: the file already exists. Choose a new name.")
    with open_gallery(gallery_location) as gallery:
        document = gallery.export_subject(subject)
    if output_path is None:
        print_result(json.dumps(document, indent=2), document, as_json)
        return
    with write_atomically(output_path) as staging_path:
        staging_path.touch(0o600)
        staging_path.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
    print_result(f"Exported {subject} to {output_path}", {"export": str(output_path)}, as_json)


def import_subject(
    input_path: Annotated[
        Path, typer.Argument(metavar="FILE", help="A file from `veinkit subjects export`.")
    ],
    new_name: Annotated[str | None, typer.Option("--name", help="Import it under this name.")] = None,
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a subject that was exported from another gallery."""
    try:
        document = json.loads(input_path.read_bytes())
    except ValueError, RecursionError:
        raise VeinkitError(f"{input_path}: not a result of `veinkit subjects export`.") from None
    with open_gallery(gallery_location, create=True) as gallery:
        [description] = gallery.describe([gallery.import_subject(document, name=new_name)])
    print_result(f"Imported {description}", description.to_dict(), as_json)


def _parse_date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise VeinkitError(f"--valid-until must be a date such as 2027-01-31, got {text!r}.") from None
