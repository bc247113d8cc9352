"""Find or create the master key that encrypts galleries."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from platformdirs import user_config_path

from veinkit.core.atomic_io import write_atomically
from veinkit.core.errors import GalleryKeyError
from veinkit.gallery.storage.encryption import KEY_BYTES

KEY_VARIABLE = "VEINKIT_KEY"
OLD_KEY_VARIABLE = "VEINKIT_OLD_KEY"
MIN_KEY_CHARACTERS = 32
KEY_ID_BYTES = 8
KEY_GENERATION_ADVICE = "Generate one with `openssl rand -hex 32`."

# Stored galleries depend on these values.
HKDF_SALT = b"veinkit"
KEY_ID_LABEL = "id"


@dataclass(frozen=True)
class MasterKey:
    """The secret from which a gallery's keys are derived.

    Attributes:
        secret: At least `MIN_KEY_CHARACTERS` characters. A shorter one raises `GalleryKeyError`.
        source: The name of the environment variable, or the path of the file, that holds it.
    """

    secret: str = field(repr=False)
    source: str

    def __post_init__(self) -> None:
        if len(self.secret) < MIN_KEY_CHARACTERS:
            raise GalleryKeyError(
                f"{self.source}: a key must have at least {MIN_KEY_CHARACTERS} characters. "
                f"{KEY_GENERATION_ADVICE}"
            )

    @property
    def id(self) -> str:
        """An identifier that reveals nothing about the secret."""
        return self.derive_key(KEY_ID_LABEL)[:KEY_ID_BYTES].hex()

    def derive_key(self, label: str) -> bytes:
        """Return the 256-bit key that HKDF-SHA256 derives for `label`."""
        hkdf = HKDF(hashes.SHA256(), KEY_BYTES, HKDF_SALT, label.encode())
        return hkdf.derive(self.secret.encode(errors="replace"))


def get_key_path() -> Path:
    """Return the path of the file that holds the current key when `VEINKIT_KEY` is not set."""
    return user_config_path("veinkit", appauthor=False) / "gallery.key"


def load_or_create_key() -> MasterKey:
    """Return the key for a new gallery. Without `VEINKIT_KEY`, the first call creates the key file.

    Raises:
        GalleryKeyError: The key is too short, or its file is unreadable, unwritable or not private.
    """
    if KEY_VARIABLE in os.environ:
        return _read_key_variable(KEY_VARIABLE)
    key_path = get_key_path()
    if not key_path.exists():
        with suppress(FileExistsError):  # Another process created it first.
            _write_key_file(key_path, _generate_secret(), overwrite=False)
    return _read_key_file(key_path)


def find_key(key_id: str, database_name: str) -> MasterKey:
    """Return the existing key with `key_id`, which a committed gallery names. This never creates a key.

    If a key rotation was interrupted after its commit, this activates its key.

    Raises:
        GalleryKeyError: No available key has that id. The message names `database_name`.
    """
    for key in _iter_available_keys():
        if key.id == key_id:
            with suppress(GalleryKeyError):  # The archived key works, also in a read-only directory.
                return activate_key(key)
            return key
    if KEY_VARIABLE in os.environ:
        raise GalleryKeyError(f"{database_name}: {KEY_VARIABLE} is not this gallery's key.")
    key_path = get_key_path()
    raise GalleryKeyError(
        f"{database_name}: the gallery's key is not in {key_path.parent}. "
        f"Restore the key's backup as {key_path.name}, or set {KEY_VARIABLE}."
    )


def stage_replacement_key(old_key: MasterKey) -> MasterKey:
    """Return the key that replaces `old_key` in a key rotation: `VEINKIT_KEY`, or else a new archived key.

    `gallery.key` remains unchanged. Call `activate_key` after the commit, or else `discard_staged_key`.

    Raises:
        GalleryKeyError: `VEINKIT_KEY` still holds `old_key`, or the key files cannot be written.
    """
    if KEY_VARIABLE in os.environ:
        new_key = _read_key_variable(KEY_VARIABLE)
        if new_key.id == old_key.id:
            raise GalleryKeyError(
                f"set {OLD_KEY_VARIABLE} to the current key, and {KEY_VARIABLE} to a new key. "
                f"{KEY_GENERATION_ADVICE}"
            )
        return new_key
    new_key = MasterKey(_generate_secret(), str(get_key_path()))
    _archive_key(new_key)
    _write_key_file(_get_pending_path(new_key), new_key.secret, overwrite=False)
    return new_key


def activate_key(key: MasterKey) -> MasterKey:
    """Make `key` the content of `gallery.key` if it is staged, and archive the previous content.

    Returns:
        `key`, with its current source.

    Raises:
        GalleryKeyError: The key files cannot be written.
    """
    if KEY_VARIABLE in os.environ:
        return key
    pending_path = _get_pending_path(key)
    if not pending_path.exists():
        return key
    key_path = get_key_path()
    if key_path.exists():
        _archive_key(_read_key_file(key_path))
    try:
        with suppress(FileNotFoundError):  # Another process activated it first.
            pending_path.replace(key_path)
    except OSError as error:
        raise GalleryKeyError(
            f"{key_path} cannot be replaced: {error.strerror}. The key is in {_get_archive_path(key)}."
        ) from None
    return MasterKey(key.secret, str(key_path))


def discard_staged_key(key: MasterKey) -> None:
    """Delete the files of the staged `key`. The caller must be certain that no gallery has committed it."""
    if KEY_VARIABLE not in os.environ:
        with suppress(OSError):  # An unused key file is harmless.
            _get_pending_path(key).unlink()
            _get_archive_path(key).unlink()


@contextmanager
def use_temporary_key() -> Iterator[None]:
    """Make the whole process use a random key that is never stored, until the block ends."""
    previous_secret = os.environ.get(KEY_VARIABLE)
    os.environ[KEY_VARIABLE] = _generate_secret()
    try:
        yield
    finally:
        if previous_secret is None:
            del os.environ[KEY_VARIABLE]
        else:
            os.environ[KEY_VARIABLE] = previous_secret


def _generate_secret() -> str:
    return secrets.token_hex(KEY_BYTES)


def _get_archive_path(key: MasterKey) -> Path:
    return get_key_path().with_name(f"gallery-{key.id}.key")


def _get_pending_path(key: MasterKey) -> Path:
    return _get_archive_path(key).with_suffix(".pending")


def _archive_key(key: MasterKey) -> None:
    with suppress(FileExistsError):
        _write_key_file(_get_archive_path(key), key.secret, overwrite=False)


def _iter_available_keys() -> Iterator[MasterKey]:
    if KEY_VARIABLE in os.environ:
        for variable in (KEY_VARIABLE, OLD_KEY_VARIABLE):
            if variable in os.environ:
                yield _read_key_variable(variable)
    else:
        # In reverse order, gallery.key precedes the archived keys.
        for path in sorted(get_key_path().parent.glob("gallery*.key"), reverse=True):
            try:
                yield _read_key_file(path)
            except GalleryKeyError:
                if os.path.lexists(path):  # Otherwise, a failed rotation has just discarded it.
                    raise


def _read_key_variable(variable: str) -> MasterKey:
    return MasterKey(os.environ[variable].strip(), variable)


def _read_key_file(path: Path) -> MasterKey:
    try:
        if os.name == "posix" and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise GalleryKeyError(f"{path}: other users can access this key. Run: chmod 600 '{path}'")
        return MasterKey(path.read_text(encoding="utf-8-sig", errors="replace").strip(), str(path))
    except OSError as error:
        raise GalleryKeyError(f"{path}: the key cannot be read: {error.strerror}.") from None


def _write_key_file(path: Path, secret: str, *, overwrite: bool) -> None:
    """Write atomically, with mode 0600. Raise `FileExistsError` if `path` exists and `overwrite` is False."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with write_atomically(path, overwrite=overwrite) as staging_path:
            staging_path.touch(0o600)
            staging_path.write_text(secret + "\n")
    except OSError as error:
        if isinstance(error, FileExistsError) and path.exists():  # `mkdir` also raises it, for a file.
            raise
        raise GalleryKeyError(
            f"{path}: the key cannot be written: {error.strerror}. Set {KEY_VARIABLE}."
        ) from None
