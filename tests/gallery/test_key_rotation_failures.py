"""The key files after a rotation that fails at each of its steps."""

import contextlib

import pytest

from veinkit import Gallery, GalleryUnavailable
from veinkit.gallery import key_rotation
from veinkit.gallery.storage.encryption_keys import get_key_path
from veinkit.gallery.storage.repository import Repository


@pytest.fixture
def gallery(location):
    with Gallery.open(location, create=True) as gallery:
        gallery.api_keys.add("door", "terminal")
        yield gallery


def raise_unavailable(*_):
    raise GalleryUnavailable("the disk is full.")


def read_key_files():
    return {path.name: path.read_text() for path in get_key_path().parent.iterdir()}


def assert_key_file_opens_gallery(location, monkeypatch):
    monkeypatch.setenv("VEINKIT_KEY", get_key_path().read_text())
    with Gallery.open(location) as reopened:
        assert len(reopened.api_keys.list_all()) == 1


def test_failure_before_the_commit_leaves_the_key_files_unchanged(gallery, location, monkeypatch):
    key_files = read_key_files()
    monkeypatch.setattr(Repository, "delete_tombstones", raise_unavailable)
    with pytest.raises(GalleryUnavailable):
        gallery.rekey()
    assert read_key_files() == key_files
    assert_key_file_opens_gallery(location, monkeypatch)


@pytest.mark.parametrize("is_committed", [False, True])
def test_key_file_follows_the_outcome_of_an_uncertain_commit(gallery, location, monkeypatch, is_committed):
    old_secret = get_key_path().read_text()
    write_transaction = gallery.store.write_transaction

    @contextlib.contextmanager
    def fail_at_commit():
        with write_transaction() as repository:
            yield repository
            if not is_committed:
                raise_unavailable()
        raise_unavailable()

    monkeypatch.setattr(gallery.store, "write_transaction", fail_at_commit)
    with pytest.raises(GalleryUnavailable, match="may have changed"):
        gallery.rekey()
    assert get_key_path().read_text() == old_secret
    assert gallery.status().key == str(get_key_path())
    assert (get_key_path().read_text() != old_secret) == is_committed
    assert old_secret in read_key_files().values()
    assert_key_file_opens_gallery(location, monkeypatch)


def test_next_open_completes_a_rotation_that_stopped_after_its_commit(gallery, location, monkeypatch):
    old_secret = get_key_path().read_text()
    monkeypatch.setattr(key_rotation, "activate_key", raise_unavailable)
    with pytest.raises(GalleryUnavailable, match="now has the new key"):
        gallery.rekey()
    assert get_key_path().read_text() == old_secret
    Gallery.open(location).close()
    assert len(read_key_files()) == 3
    assert_key_file_opens_gallery(location, monkeypatch)


def test_failed_purge_reports_that_the_key_has_changed(gallery, location, monkeypatch):
    monkeypatch.setattr(gallery.store.database, "purge_deleted_pages", raise_unavailable)
    with pytest.raises(GalleryUnavailable, match="now has the new key"):
        gallery.rekey()
    assert_key_file_opens_gallery(location, monkeypatch)
