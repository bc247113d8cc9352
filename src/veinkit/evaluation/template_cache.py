"""An on-disk cache of the templates of image files.

Each template is encrypted under a hash of its image, so the cache reveals nothing without the images.
"""

import base64
import hashlib
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken

from veinkit import imaging, matching, methods
from veinkit.core.concurrency import map_threads
from veinkit.core.errors import UnusableImage, VeinkitError
from veinkit.core.template import Template
from veinkit.methods.executor import JobExecutor
from veinkit.methods.recognizer import Recognizer
from veinkit.methods.registry import REGISTRY

EXTRACTION_PACKAGES = (imaging, matching, methods)  # Their source code determines a template.
MAX_UNUSED_SECONDS = 30 * 86_400  # An extractor's templates expire this long after its last use.
DIRECTORY_PREFIX = "templates-"
EXTRACTOR_ID_GLOB = "[0-9a-f]" * 32


@dataclass(frozen=True)
class TemplateCacheEntry:
    """The cache file `path` of one image, and the Fernet `key` that encrypts it."""

    path: Path
    key: bytes

    def read_template(self) -> Template | None:
        """Return the cached template, or None if the file is missing or damaged."""
        try:
            return Template.from_bytes(Fernet(self.key).decrypt(self.path.read_bytes()))
        except OSError, InvalidToken:
            return None

    def write_template(self, template: Template) -> None:
        """Store `template` if possible. A partial write fails authentication, and is a cache miss."""
        with suppress(OSError):
            self.path.write_bytes(Fernet(self.key).encrypt(template.to_bytes()))


def extract_with_cache(
    recognizer: Recognizer, image_paths: Sequence[Path], executor: JobExecutor, cache_directory: Path | None
) -> Iterator[Template | UnusableImage]:
    """Extract templates from image files, or read them from the cache.

    Args:
        recognizer: The method. A plugin is never cached, because changes to its code are not detected.
        image_paths: The image files.
        executor: Extracts the templates that are not cached.
        cache_directory: None disables the cache. A directory that is not writable is not an error.

    Yields:
        A template or an error for each of `image_paths`, in order.

    Raises:
        VeinkitError: As for `compute_source_hash`.
    """
    if cache_directory is None or recognizer.bundle.method not in REGISTRY:
        yield from executor.extract(recognizer, image_paths)
        return
    extractor_directory = _prepare_extractor_directory(cache_directory, recognizer.extractor)
    entries = list(map_threads(partial(_derive_entry, extractor_directory), image_paths, recognizer.threads))
    cached_templates = [entry.read_template() if entry else None for entry in entries]
    uncached_paths = [
        path for path, template in zip(image_paths, cached_templates, strict=True) if template is None
    ]
    extraction_results = executor.extract(recognizer, uncached_paths)
    for entry, cached_template in zip(entries, cached_templates, strict=True):
        if cached_template is not None:
            yield cached_template
            continue
        result = next(extraction_results)
        if entry and isinstance(result, Template):
            entry.write_template(result)
        yield result


@cache
def compute_source_hash() -> str:
    """Hash the source code of `EXTRACTION_PACKAGES`, so that a release or an edit invalidates the cache.

    Returns:
        12 hexadecimal digits.

    Raises:
        VeinkitError: A package has no source files, so a change to it would go undetected.
    """
    digest = hashlib.sha256()
    for package in EXTRACTION_PACKAGES:
        source_paths = sorted(Path(package.__path__[0]).rglob("*.py"))
        if not source_paths:
            raise VeinkitError(
                f"{package.__path__[0]}: contains no source files of {package.__name__}, so cached templates "
                "cannot be validated. Reinstall veinkit, or pass --no-cache."
            )
        for path in source_paths:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _prepare_extractor_directory(cache_directory: Path, extractor_id: str) -> Path:
    """Create the directory of `extractor_id`, mark it as used, and delete the expired directories."""
    extractor_directory = cache_directory / f"{DIRECTORY_PREFIX}{extractor_id}-{compute_source_hash()}"
    with suppress(OSError):
        extractor_directory.mkdir(0o700, parents=True, exist_ok=True)
        extractor_directory.touch()
        for directory in cache_directory.glob(f"{DIRECTORY_PREFIX}{EXTRACTOR_ID_GLOB}-*"):
            if directory.stat().st_mtime < time.time() - MAX_UNUSED_SECONDS:
                shutil.rmtree(directory)
    return extractor_directory


def _derive_entry(extractor_directory: Path, image_path: Path) -> TemplateCacheEntry | None:
    """Derive a file name and an independent key from the image's contents. None if it is unreadable."""
    try:
        with image_path.open("rb") as file:
            image_digest = hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return None
    file_name = hashlib.sha256(b"name" + image_digest).hexdigest()[:32]
    key = base64.urlsafe_b64encode(hashlib.sha256(b"key" + image_digest).digest())
    return TemplateCacheEntry(extractor_directory / file_name, key)
