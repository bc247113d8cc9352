"""Validate and normalize the names of subjects, fingers and API keys."""

import unicodedata

from veinkit.core.errors import BadName

MAX_NAME_BYTES = 255  # In UTF-8.
# Control characters, surrogates, and line and paragraph separators.
FORBIDDEN_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")


def validate_name(name: str, entity: str = "subject") -> str:
    """Validate and normalize a name.

    Args:
        name: The name as the user entered it.
        entity: What it names, for error messages.

    Returns:
        The name in Unicode NFC, without leading or trailing whitespace.

    Raises:
        BadName: `name` is not one line of 1 to `MAX_NAME_BYTES` bytes of text, or is "." or "..".
    """
    if not isinstance(name, str):
        raise BadName(f"the {entity} name must be a string, got {type(name).__name__}.")
    name = unicodedata.normalize("NFC", name.strip()[: 4 * MAX_NAME_BYTES])
    if any(unicodedata.category(character) in FORBIDDEN_CATEGORIES for character in name):
        raise BadName(f"the {entity} name must be one line of Unicode text, without control characters.")
    if not 0 < len(name.encode()) <= MAX_NAME_BYTES:
        raise BadName(f"the {entity} name must have 1 to {MAX_NAME_BYTES} bytes in UTF-8.")
    if name in (".", ".."):  # A browser would resolve it as a relative segment of a URL path.
        raise BadName(f"the {entity} name must not be {name!r}.")
    return name


def fold_case(text: str) -> str:
    """Return `text` normalized for a case-insensitive search."""
    return unicodedata.normalize("NFC", text.strip()).casefold()
