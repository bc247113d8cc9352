import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from veinkit import Gallery, GalleryKeyError
from veinkit.gallery.storage import encryption_keys
from veinkit.gallery.storage.encryption_keys import get_key_path, load_or_create_key


def test_key_and_database_files_are_private(gallery):
    gallery.rekey()
    key_paths = list(get_key_path().parent.iterdir())
    assert len(key_paths) == 3  # The current key, and the archived copies of the old and the new key.
    for path in [*key_paths, Path(gallery.status().location)]:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_unsafe_missing_or_wrong_key_never_starts_a_new_gallery(gallery, monkeypatch):
    location = gallery.status().location
    key_path = get_key_path()
    assert stat.S_IMODE(key_path.stat().st_mode) == 0o600
    key_path.chmod(0o644)
    with pytest.raises(GalleryKeyError, match="chmod 600"):
        Gallery.open(location)
    secret = key_path.read_text()
    key_path.unlink()
    with pytest.raises(GalleryKeyError, match="backup"):
        Gallery.open(location, create=True)
    assert not key_path.exists()
    for wrong_secret in ("", "short", "f" * 64):
        monkeypatch.setenv("VEINKIT_KEY", wrong_secret)
        with pytest.raises(GalleryKeyError):
            Gallery.open(location, create=True)
    monkeypatch.setenv("VEINKIT_KEY", secret)
    with Gallery.open(location) as reopened:
        assert reopened.subjects() == ["ana", "bo"]


def test_concurrent_creation_gives_every_caller_the_same_key(monkeypatch):
    thread_count = 4
    barrier = threading.Barrier(thread_count)
    generate_secret = encryption_keys._generate_secret

    def generate_secret_together():
        barrier.wait(60)  # Every thread has now seen that the key file is missing.
        return generate_secret()

    monkeypatch.setattr(encryption_keys, "_generate_secret", generate_secret_together)
    with ThreadPoolExecutor(thread_count) as executor:
        secrets = set(executor.map(lambda _: load_or_create_key().secret, range(thread_count)))
    assert secrets == {get_key_path().read_text().strip()}
    assert list(get_key_path().parent.iterdir()) == [get_key_path()]


def test_key_directory_that_is_a_file_raises_a_key_error():
    key_directory = get_key_path().parent
    key_directory.parent.mkdir(parents=True)
    key_directory.touch()
    with pytest.raises(GalleryKeyError, match="cannot be written"):
        load_or_create_key()
