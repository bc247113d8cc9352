"""Loading of a recognizer from a method's name, an import path or a bundle."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from veinkit.core import imports
from veinkit.core.bundle import Bundle
from veinkit.core.errors import BundleError
from veinkit.methods import registry
from veinkit.methods.method import Method
from veinkit.methods.recognizer import Recognizer


def load(method: str | os.PathLike[str] | Bundle = "default", *, threads: int | None = None) -> Recognizer:
    """Load a recognition method.

    Args:
        method: A method's name, a `Method` subclass as `module:object`, a bundle's directory, or a bundle.
            A name loads the method's latest generation, and a bundle the generation of its pipeline version.
            A template's `extractor` id loads the built-in model that created the template.
        threads: The number of threads for batch operations. The default is the number of usable cores.

    Returns:
        The recognizer.

    Raises:
        BundleError: The method is unknown or must be trained first, or the bundle is damaged, has an invalid
            setting, or has an unsupported pipeline version.
        VeinkitError: `method` is an import path that cannot be imported.
    """
    bundle = resolve_bundle(method)
    method_class = _import_class_for_bundle(bundle)
    try:
        return Recognizer(method_class(bundle), bundle, threads=threads)
    except (KeyError, TypeError, ValueError) as error:  # A plugin may read the manifest without validation.
        raise BundleError(f"the bundle is incompatible with the {bundle.method} method: {error}.") from error


def resolve_bundle(method: str | os.PathLike[str] | Bundle) -> Bundle:
    """Return the bundle that `load(method)` uses, without loading its networks or validating its settings.

    Raises:
        BundleError: The method is unknown or must be trained first, or the bundle is damaged.
        VeinkitError: `method` is an import path that cannot be imported.
    """
    if isinstance(method, Bundle):
        return method
    method_class = _import_method_class(method) if isinstance(method, str) else None
    bundle = method_class.ready() if method_class else None
    if bundle is not None:
        return replace(bundle, method=str(method))
    if Path(method).is_dir():
        return Bundle.read(Path(method))
    if isinstance(method, str) and re.fullmatch("[0-9a-f]{32}", method):
        return _find_builtin_bundle(method)
    if method_class:
        raise BundleError(f"{method} must be trained first: veinkit train {method} DATASET --out BUNDLE")
    names = [*registry.list_method_names(), *imports.find_entry_points(registry.METHOD_ENTRY_POINT_GROUP)]
    raise BundleError(f"{method}: neither a bundle directory nor a method name ({', '.join(names)}).")


def _find_builtin_bundle(extractor: str) -> Bundle:
    for bundle in _iterate_builtin_bundles():
        if bundle.extractor == extractor:
            return bundle
    raise BundleError(
        f"no built-in model has the extractor id {extractor}. Load the bundle that created the template."
    )


def _iterate_builtin_bundles() -> Iterator[Bundle]:
    for entry in registry.REGISTRY.values():
        if not entry.requires_training:
            for generation in entry.generations.values():
                yield replace(imports.import_object(generation.implementation).ready(), method=entry.name)


def _import_class_for_bundle(bundle: Bundle) -> type[Method]:
    # A bundle is untrusted data, so its manifest must never cause a third-party module to be imported.
    if imports.is_import_path(bundle.method) and not registry.is_builtin_implementation(bundle.method):
        module_name = bundle.method.partition(":")[0]
        if module_name not in sys.modules:
            raise BundleError(
                f"the bundle's method is {bundle.method}. Import {module_name} before loading it, "
                "or build the bundle under the name of an entry point in "
                f"{registry.METHOD_ENTRY_POINT_GROUP}."
            )
    method_class = _import_method_class(bundle.method, bundle.pipeline)
    if method_class is None:
        raise BundleError(
            f"the bundle's method {bundle.method!r} is unknown. Install it, or upgrade veinkit."
        )
    if bundle.pipeline != method_class.pipeline:
        remedy = (
            "Upgrade veinkit" if bundle.pipeline > method_class.pipeline else "Train or calibrate it again"
        )
        raise BundleError(
            f"the bundle requires pipeline {bundle.pipeline} of {bundle.method}, which is not supported "
            f"(the latest is {method_class.pipeline}). {remedy}."
        )
    return method_class


def _import_method_class(name: str, pipeline: int | None = None) -> type[Method] | None:
    """Return the class of `name` for `pipeline`, or else its latest class. Return None if it is unknown."""
    import_path: str | None
    if imports.is_import_path(name):
        import_path = name
    elif name in registry.REGISTRY:
        entry = registry.REGISTRY[name]
        generation = None if pipeline is None else entry.generations.get(pipeline)
        import_path = (generation or entry.latest_generation).implementation
    else:
        import_path = imports.find_entry_points(registry.METHOD_ENTRY_POINT_GROUP).get(name)
    if import_path is None:
        return None
    imported = imports.import_object(registry.resolve_import_path(import_path))
    if not (isinstance(imported, type) and issubclass(imported, Method)):
        raise BundleError(
            f"{name}: not a subclass of Method. Train a PyTorch module with `veinkit train` first."
        )
    return imported
