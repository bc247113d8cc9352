"""The `veinkit keys` commands, which manage the service's API keys."""

from typing import Annotated, Literal

import typer

from veinkit.cli.options import GalleryOption, JsonOption
from veinkit.cli.output import print_result
from veinkit.cli.resources import open_gallery

KeyNameArgument = Annotated[
    str, typer.Argument(metavar="NAME", help="The key's name in the event log, such as front-door.")
]


def add_api_key(
    key_name: KeyNameArgument,
    role: Annotated[
        Literal["admin", "terminal"],
        typer.Option("--role", help="A terminal key may only verify and identify."),
    ],
    gallery_location: GalleryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create an API key. It is printed once, and cannot be shown again."""
    with open_gallery(gallery_location) as gallery:
        secret = gallery.api_keys.add(key_name, role)
    print_result(secret, {"key": secret}, as_json)


def list_api_keys(gallery_location: GalleryOption = None, as_json: JsonOption = False) -> None:
    """List the API keys, with their roles and creation times."""
    with open_gallery(gallery_location) as gallery:
        api_keys = gallery.api_keys.list_all()
    text = "\n".join(f"{api_key.name}: {api_key.role}, since {api_key.created}" for api_key in api_keys)
    print_result(text or "There are no API keys.", [api_key.to_dict() for api_key in api_keys], as_json)


def revoke_api_key(
    key_name: KeyNameArgument, gallery_location: GalleryOption = None, as_json: JsonOption = False
) -> None:
    """Revoke an API key. This takes effect immediately, in every worker process."""
    with open_gallery(gallery_location) as gallery:
        gallery.api_keys.revoke(key_name)
    print_result(f"Revoked {key_name}", {"revoked": key_name}, as_json)
