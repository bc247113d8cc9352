"""A model bundle: a directory with a JSON manifest and weight files. It contains no code and no pickles."""

import io
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from veinkit.core.errors import BundleError
from veinkit.core.manifest import (
    FIELD_TYPES,
    MANIFEST_FILE_NAME,
    build_damage_error,
    decode_manifest,
    encode_manifest,
    hash_bytes,
    hash_json,
    validate_field_types,
)

TRAINING_FILE_SUFFIX = ".safetensors"  # Only fine-tuning reads these files.
EXTRACTOR_ID_DIGITS = 32


@dataclass(frozen=True, kw_only=True)
class Bundle:
    """The settings and weights of a method, in memory. Threads may share it.

    The settings are the manifest's raw mappings. A method validates them when it is loaded.

    Attributes:
        method: A method's name, or its class as `module:object`.
        pipeline: The version of the method's code from image to template.
        preprocessing: The settings that determine a template.
        matching: The settings of comparison.
        calibration: The mapping from similarities to scores, or None for an uncalibrated method.
        trained_on: The record of the training.
        files: The contents of each weight file, by file name.

    Raises:
        BundleError: A field has the wrong type.
    """

    method: str
    pipeline: int
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    matching: Mapping[str, Any] = field(default_factory=dict)
    calibration: Mapping[str, Any] | None = None
    trained_on: Mapping[str, Any] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        validate_field_types(vars(self))

    @property
    def extractor(self) -> str:
        """The extractor id: a hash of all that determines a template, so not of matching or calibration."""
        digests = {name: hash_bytes(data) for name, data in self._get_inference_files().items()}
        return hash_json([self.method, self.pipeline, self.preprocessing, digests])[:EXTRACTOR_ID_DIGITS]

    def get_file(self, name: str) -> bytes:
        """Return the contents of the weight file `name`. Raise `BundleError` if there is no such file."""
        if name not in self.files:
            raise BundleError(f"the {self.method} bundle has no file {name}. Copy it again or rebuild it.")
        return self.files[name]

    def write(self, directory: Path) -> None:
        """Write the manifest and the weight files to `directory`, which is created if necessary."""
        directory.mkdir(parents=True, exist_ok=True)
        for name, data in self._serialize().items():
            (directory / name).write_bytes(data)

    @classmethod
    def read(cls, directory: Path) -> Self:
        """Return the bundle in `directory`. Raise `BundleError` if it is incomplete, damaged or too new."""
        try:
            return cls._deserialize(lambda name: (directory / Path(name).name).read_bytes(), str(directory))
        except OSError as error:
            raise BundleError(
                f"{directory}: not a complete bundle: {error.strerror}: {error.filename}"
            ) from None

    def pack(self) -> bytes:
        """Return the bundle as a ZIP archive, without the files that only training needs."""
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in replace(self, files=self._get_inference_files())._serialize().items():
                archive.writestr(name, data)
        return buffer.getvalue()

    @classmethod
    def unpack(cls, packed: bytes, source: str) -> Self:
        """Return the bundle in the archive `packed`. Raise `BundleError` naming `source` if it is damaged."""
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            return cls._deserialize(archive.read, source)

    def _get_inference_files(self) -> dict[str, bytes]:
        return {name: data for name, data in self.files.items() if not name.endswith(TRAINING_FILE_SUFFIX)}

    def _serialize(self) -> dict[str, bytes]:
        fields = {key: getattr(self, key) for key in FIELD_TYPES}
        fields["files"] = {name: hash_bytes(data) for name, data in self.files.items()}
        return {**self.files, MANIFEST_FILE_NAME: encode_manifest(fields)}

    @classmethod
    def _deserialize(cls, read_file: Callable[[str], bytes], source: str) -> Self:
        def read_required_file(name: str) -> bytes:
            try:
                return read_file(name)
            except KeyError, ValueError:  # The archive has no such member, or `name` is not a valid path.
                raise build_damage_error(source, f"{name} cannot be read") from None

        fields = decode_manifest(read_required_file(MANIFEST_FILE_NAME), source)
        digests = fields.pop("files")
        files = {name: read_required_file(name) for name in digests}
        for name, data in files.items():
            if hash_bytes(data) != digests[name]:
                raise build_damage_error(source, f"{name} has changed")
        return cls(**fields, files=files)
