"""Optional dependencies, entry points, and objects that are named by an import path."""

import re
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from veinkit.core.errors import VeinkitError

EXTRA_MODULES = {
    "cluster": ("distributed",),
    "postgres": ("psycopg",),
    "serve": ("fastapi", "uvicorn", "python_multipart", "prometheus_client"),
    "train": ("torch", "onnx", "onnxscript", "safetensors"),
}


def require_extra(extra: str, feature: str, error_class: type[VeinkitError] = VeinkitError) -> None:
    """Raise `error_class`, naming `feature`, unless the modules of the optional `extra` are installed."""
    missing_modules = [module for module in EXTRA_MODULES[extra] if not find_spec(module)]
    if missing_modules:
        raise error_class(
            f"{feature} requires {', '.join(missing_modules)}. "
            f"In veinkit's source directory, run: pip install '.[{extra}]'"
        )


def is_import_path(name: str) -> bool:
    """Return whether `name` has the form `module:object`. A Windows drive letter is not a module."""
    return re.fullmatch(r"[\w.]{2,}:\w+", name) is not None


def find_entry_points(group: str) -> dict[str, str]:
    """Return the import path of each installed entry point in `group`, by the entry point's name."""
    from importlib.metadata import entry_points

    return {entry_point.name: entry_point.value for entry_point in entry_points(group=group)}


def import_object(import_path: str) -> Any:
    """Return the object that `import_path` names, in the form `module:object`.

    Raises:
        VeinkitError: The module cannot be imported, or has no such object.
    """
    module_name, _, object_name = import_path.partition(":")
    try:
        return getattr(import_module(module_name), object_name)
    except (ImportError, AttributeError) as error:
        raise VeinkitError(f"{import_path}: cannot be imported: {error}.") from error
