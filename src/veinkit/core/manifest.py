"""The stored form of a bundle's `manifest.json`: its format version, its fields and its checksum."""

import hashlib
import json
from collections.abc import Mapping
from types import NoneType
from typing import Any

from veinkit.core.errors import BundleError

FORMAT_VERSION = 1
MANIFEST_FILE_NAME = "manifest.json"

# The stored keys in their stored order, each with its allowed types and their name in error messages.
FIELD_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "method": ((str,), "a string"),
    "pipeline": ((int,), "an integer"),
    "preprocessing": ((Mapping,), "a mapping"),
    "matching": ((Mapping,), "a mapping"),
    "calibration": ((Mapping, NoneType), "a mapping or null"),
    "trained_on": ((Mapping,), "a mapping"),
    "files": ((Mapping,), "a mapping"),
}


def encode_manifest(fields: Mapping[str, Any]) -> bytes:
    """Return the JSON file of `fields`, with the format version and a checksum added."""
    manifest = {"format": FORMAT_VERSION, **fields}
    manifest["checksum"] = hash_json(manifest)
    return (json.dumps(manifest, indent=1) + "\n").encode()


def decode_manifest(data: bytes, source: str) -> dict[str, Any]:
    """Parse and verify a manifest file.

    Args:
        data: The file's contents.
        source: The bundle's name in error messages.

    Returns:
        The raw value of each key of `FIELD_TYPES`. `files` maps file names to SHA-256 digests.

    Raises:
        BundleError: The file is damaged, or has another format version.
    """
    try:
        manifest = json.loads(data)
        if manifest["format"] != FORMAT_VERSION:
            raise BundleError(
                f"{source}: the bundle has format version {manifest['format']}, "
                f"but this veinkit reads version {FORMAT_VERSION}. Upgrade veinkit."
            )
        # Without the checksum, a changed digit in the calibration could accept impostors unnoticed.
        checksum = manifest.pop("checksum")
        if checksum != hash_json(manifest):
            raise build_damage_error(source, f"{MANIFEST_FILE_NAME} has changed")
        fields = {key: manifest[key] for key in FIELD_TYPES}
    except ValueError, KeyError, TypeError, AttributeError:
        raise build_damage_error(source, f"{MANIFEST_FILE_NAME} cannot be read") from None
    validate_field_types(fields)
    return fields


def validate_field_types(fields: Mapping[str, Any]) -> None:
    """Raise `BundleError` if a value of `fields` does not have the type that `FIELD_TYPES` gives its key."""
    for key, (allowed_types, type_name) in FIELD_TYPES.items():
        if not isinstance(fields[key], allowed_types):
            raise BundleError(f"invalid bundle manifest: {key} = {fields[key]!r:.80}: expected {type_name}.")


def hash_bytes(data: bytes) -> str:
    """Return the hexadecimal SHA-256 digest of `data`."""
    return hashlib.sha256(data).hexdigest()


def hash_json(value: object) -> str:
    """Return the hexadecimal SHA-256 digest of `value` as JSON with sorted keys. 1 and 1.0 differ."""
    return hash_bytes(json.dumps(value, sort_keys=True).encode())


def build_damage_error(source: str, cause: str) -> BundleError:
    """Return the error for the bundle `source`, which failed an integrity check because of `cause`."""
    return BundleError(f"{source}: the bundle is damaged: {cause}. Copy it again or rebuild it.")
