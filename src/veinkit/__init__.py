"""Finger-vein recognition.

    recognizer = veinkit.load()
    decision = recognizer.compare(recognizer.extract("a.png"), recognizer.extract("b.png"))

Modules with slow imports are loaded on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from veinkit.core.decision import Decision
from veinkit.core.errors import (
    BadName,
    BundleError,
    DatasetError,
    EnrollmentRefused,
    GalleryError,
    GalleryKeyError,
    GalleryUnavailable,
    NotCalibrated,
    TemplateError,
    UnknownSubject,
    UnusableImage,
    VeinkitError,
)
from veinkit.core.template import Template

if TYPE_CHECKING:
    from veinkit.gallery.gallery import Gallery
    from veinkit.methods.loader import load
    from veinkit.methods.recognizer import Recognizer

__all__ = [
    "BadName",
    "BundleError",
    "DatasetError",
    "Decision",
    "EnrollmentRefused",
    "Gallery",
    "GalleryError",
    "GalleryKeyError",
    "GalleryUnavailable",
    "NotCalibrated",
    "Recognizer",
    "Template",
    "TemplateError",
    "UnknownSubject",
    "UnusableImage",
    "VeinkitError",
    "load",
]

_LAZY_MODULES = {
    "Gallery": "veinkit.gallery.gallery",
    "load": "veinkit.methods.loader",
    "Recognizer": "veinkit.methods.recognizer",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("veinkit")
    if name in _LAZY_MODULES:
        return getattr(import_module(_LAZY_MODULES[name]), name)
    raise AttributeError(f"module 'veinkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
