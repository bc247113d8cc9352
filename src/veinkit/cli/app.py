"""The table of commands, and the conversion of their exceptions to exit codes."""

import functools
import logging
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

import veinkit
from veinkit.cli.commands import (
    api_keys,
    camera,
    datasets,
    demo,
    gallery,
    images,
    reproduction,
    service,
    subject_records,
    subjects,
    training,
)
from veinkit.cli.exit_codes import EXIT_ERROR
from veinkit.cli.interrupts import was_interrupted
from veinkit.cli.output import exit_with_error
from veinkit.core.errors import EnrollmentRefused, UnknownSubject, UnusableImage, VeinkitError
from veinkit.core.imports import is_import_path

CommandFunction = Callable[..., None]
"""A command. Its docstring is its help text, and it must have the parameter `as_json`."""

COMMANDS: dict[str, CommandFunction] = {
    "demo": demo.run_demo,
    "compare": images.compare_images,
    "inspect": images.inspect_image,
    "explain": images.explain_result,
    "enroll": subjects.enroll_subject,
    "verify": subjects.verify_subject,
    "identify": subjects.identify_subject,
    "import": subjects.import_subjects,
    "list": subjects.list_subjects,
    "delete": subjects.delete_subject,
    "suspend": subjects.suspend_subject,
    "unlock": subjects.end_lockout,
    "duplicates": gallery.list_duplicates,
    "events": gallery.list_events,
    "status": gallery.show_status,
    "upgrade": gallery.upgrade_model,
    "backup": gallery.create_backup,
    "restore": gallery.restore_backup,
    "rekey": gallery.rotate_encryption_key,
    "watch": camera.watch_camera,
    "capture": camera.collect_captures,
    "serve": service.serve_gallery,
    "evaluate": datasets.evaluate_methods,
    "synth": datasets.synthesize_dataset,
    "calibrate": training.calibrate_method,
    "train": training.train_method,
    "reproduce": reproduction.reproduce_paper,
}
SUBJECT_COMMANDS: dict[str, CommandFunction] = {
    "update": subject_records.update_subject,
    "rename": subject_records.rename_subject,
    "export": subject_records.export_subject,
    "import": subject_records.import_subject,
}
API_KEY_COMMANDS: dict[str, CommandFunction] = {
    "add": api_keys.add_api_key,
    "list": api_keys.list_api_keys,
    "revoke": api_keys.revoke_api_key,
}


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(veinkit.__version__)
        raise typer.Exit


def _configure_logging(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Send the library's log to standard error. Typer calls this before each command."""
    logger = logging.getLogger("veinkit")
    logger.setLevel(logging.INFO)
    logger.handlers = [logging.StreamHandler()]


def _allow_local_imports(arguments: Mapping[str, Any]) -> None:
    """Add the working directory to `sys.path` if a method on the command line is an import path.

    The user may name a module in the working directory. A bundle's manifest must not be able to.
    """
    methods = arguments.get("methods") or [arguments.get("method")]
    if any(method and is_import_path(method) for method in methods):
        sys.path.append("")


def _wrap_command(command: CommandFunction) -> CommandFunction:
    """Return a version of `command` that reports any exception, and then exits with `EXIT_ERROR`."""

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        as_json = arguments["as_json"]
        _allow_local_imports(arguments)
        try:
            command(**arguments)
        except typer.Exit:
            raise
        except (UnusableImage, EnrollmentRefused, UnknownSubject) as error:
            exit_with_error(str(error), as_json, reason=error.reason)
        except BrokenPipeError:  # As after `| head`. The redirection keeps the final flush from failing too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            raise typer.Exit(EXIT_ERROR) from None
        except MemoryError:
            exit_with_error("out of memory. Use fewer images, or a machine with more memory.", as_json)
        except (VeinkitError, OSError) as error:
            exit_with_error(str(error), as_json)
        except Exception as error:  # Python would exit with 1, which callers would read as a non-match.
            if was_interrupted():
                raise KeyboardInterrupt from None
            traceback.print_exc()
            exit_with_error(f"internal error in veinkit: {error!r}", as_json)

    return run_command


def _register_commands(group: typer.Typer, commands: Mapping[str, CommandFunction]) -> None:
    for name, command in commands.items():
        group.command(name)(_wrap_command(command))


def _build_app() -> typer.Typer:
    root_group = typer.Typer(
        help="Finger-vein recognition. Exit code: 0 for success or a match, 1 for no match, 2 for an error.",
        callback=_configure_logging,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    _register_commands(root_group, COMMANDS)
    subject_group = typer.Typer(help="Update, rename, export or import one subject.", no_args_is_help=True)
    _register_commands(subject_group, SUBJECT_COMMANDS)
    root_group.add_typer(subject_group, name="subjects")
    api_key_group = typer.Typer(help="Manage the API keys of terminals and operators.", no_args_is_help=True)
    _register_commands(api_key_group, API_KEY_COMMANDS)
    root_group.add_typer(api_key_group, name="keys")
    return root_group


app = _build_app()
