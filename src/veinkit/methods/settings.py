"""Parsing of a manifest's `preprocessing` and `matching` sections into a method's config classes."""

from collections.abc import Mapping
from typing import Any

from veinkit.core.config import StoredConfig
from veinkit.methods import registry


class EmptyConfig(StoredConfig):
    """A section in which a method has no settings, so that every key is unknown."""


def parse_settings[Config: StoredConfig](
    method_class: type, config_class: type[Config], values: Mapping[str, Any], section: str
) -> Config:
    """Parse a manifest section for a method.

    Args:
        method_class: The method's class. For a built-in class every key must be known. A plugin may have
            top-level keys of its own, which it reads from the bundle itself.
        config_class: The settings to parse.
        values: The section's raw mapping.
        section: The section's name for error messages.

    Returns:
        The validated config.

    Raises:
        BundleError: A key is unknown or missing, or a value is invalid.
    """
    if not registry.is_builtin_implementation(registry.get_import_path(method_class)):
        values = select_known_keys(config_class, values)
    return config_class.from_manifest(values, section)


def select_known_keys(config_class: type[StoredConfig], values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the items of `values` whose keys are stored keys of `config_class`."""
    stored_keys = {field.alias or name for name, field in config_class.model_fields.items()}
    return {key: value for key, value in values.items() if key in stored_keys}
