import pytest

from veinkit import Gallery, GalleryKeyError
from veinkit.gallery.storage.encryption_keys import get_key_path


def test_old_key_opens_only_backups_after_a_rotation(location, tmp_path, make_template, monkeypatch):
    probe = make_template(1, 1)
    with Gallery.open(location, create=True) as gallery, Gallery.open(location) as other_connection:
        gallery.enroll("ana", [make_template(1)])
        gallery.backup(tmp_path / "backup")
        assert other_connection.identify(probe)
        old_secret = get_key_path().read_text()
        gallery.rekey()
        assert get_key_path().read_text() != old_secret
        assert other_connection.identify(probe).subject == "ana"
        assert len(other_connection.events(subject="ana")) == 3
    with Gallery.restore(tmp_path / "backup", tmp_path / "restored") as restored:
        assert restored.verify("ana", probe)
    monkeypatch.setenv("VEINKIT_KEY", old_secret)
    with pytest.raises(GalleryKeyError):
        Gallery.open(location)


def test_environment_key_is_rotated_through_the_environment(tmp_path, make_template, monkeypatch):
    monkeypatch.setenv("VEINKIT_KEY", "a" * 32)
    with Gallery.open(tmp_path / "gallery.db", create=True) as gallery:
        gallery.enroll("ana", [make_template(1)])
        with pytest.raises(GalleryKeyError, match="VEINKIT_OLD_KEY"):
            gallery.rekey()
        monkeypatch.setenv("VEINKIT_KEY", "b" * 32)
        monkeypatch.setenv("VEINKIT_OLD_KEY", "a" * 32)
        gallery.rekey()
    monkeypatch.delenv("VEINKIT_OLD_KEY")
    with Gallery.open(tmp_path / "gallery.db") as gallery:
        assert gallery.verify("ana", make_template(1, 1))
    assert not get_key_path().parent.exists()
