"""What a restore keeps of the gallery that it overwrites."""

from datetime import date
from unittest.mock import patch

import pytest
from sqlalchemy import text

from veinkit import Gallery, GalleryKeyError
from veinkit.gallery.later_changes import LaterChanges
from veinkit.gallery.results import RestoreReport
from veinkit.gallery.storage.encryption_keys import get_key_path


@pytest.fixture
def door_secret(backend_gallery):
    return backend_gallery.api_keys.add("door", "terminal")


@pytest.fixture
def restore_backup(backend_gallery, door_secret, location, tmp_path):
    """Back up `backend_gallery`. Return a function that restores a backup over it, and returns the report."""
    backend_gallery.backup(tmp_path / "backup")

    def restore(file_name="backup", **options):
        with Gallery.restore(tmp_path / file_name, location, replace=True, **options) as restored:
            return restored.restore_report

    return restore


def execute_sql(gallery, statement):
    with gallery.store.database.write_transaction() as connection:
        connection.execute(text(statement))


def test_restore_keeps_later_revocations_events_and_key(
    backend_gallery, restore_backup, door_secret, location, make_template, monkeypatch
):
    gallery = backend_gallery
    retired_secret = get_key_path().read_text()
    gallery.delete("bo")
    gallery.suspend("ana")
    gallery.api_keys.revoke("door")
    gallery.rekey()
    new_secret = gallery.api_keys.add("new door", "terminal")
    events = gallery.events()

    assert restore_backup() == RestoreReport(
        deleted_subjects=("bo",), suspended_subjects=("ana",), revoked_keys=("door",), kept_event_count=5
    )
    assert gallery.events()[:-1] == events
    assert not gallery.identify(make_template(1, 2))
    assert not gallery.identify(make_template(3, 2))
    assert gallery.api_keys.find(door_secret) is None
    assert gallery.api_keys.find(new_secret)
    gallery.suspend("ana", False)
    assert gallery.verify("ana", make_template(1, 2))
    monkeypatch.setenv("VEINKIT_KEY", retired_secret)
    with pytest.raises(GalleryKeyError):
        Gallery.open(location)


def test_exact_restore_gives_the_backup_as_it_was(backend_gallery, restore_backup, door_secret):
    subjects = backend_gallery.describe()
    events = backend_gallery.events()
    backend_gallery.delete("bo")
    backend_gallery.api_keys.revoke("door")
    assert restore_backup(exact=True) == RestoreReport(restored_keys=("door",))
    assert (backend_gallery.describe(), backend_gallery.events()[:-1]) == (subjects, events)
    assert backend_gallery.api_keys.find(door_secret)


def test_restore_keeps_deleted_and_replaced_fingers_and_an_end_date(
    backend_gallery, restore_backup, make_template
):
    backend_gallery.delete("ana", finger="left")
    backend_gallery.enroll("bo", make_template(7), replace=True)
    backend_gallery.update_subject("ana", valid_until=date(2020, 1, 1))
    subjects = backend_gallery.describe()
    report = restore_backup()
    assert (report.deleted_fingers, report.updated_subjects) == (("ana: left", "bo: main"), ("ana",))
    assert backend_gallery.describe() == subjects
    assert backend_gallery.verify("bo", make_template(7, 1))
    assert not backend_gallery.verify("bo", make_template(3, 1))


def test_subjects_are_recognized_after_a_rename(backend_gallery, restore_backup, make_template):
    backend_gallery.rename_subject("bo", "e1")
    backend_gallery.delete("e1")
    backend_gallery.rename_subject("ana", "e2")
    backend_gallery.suspend("e2")
    backend_gallery.enroll("ana", make_template(7))
    backend_gallery.delete("ana")
    restore_backup()
    assert [(subject.name, subject.suspended) for subject in backend_gallery.describe()] == [("ana", True)]


def test_later_subject_is_lost_but_returns_with_a_later_backup(
    backend_gallery, restore_backup, make_template, tmp_path
):
    backend_gallery.enroll("cy", make_template(7))
    backend_gallery.backup(tmp_path / "later")
    assert restore_backup().lost_subjects == ("cy",)
    backend_gallery.enroll("dee", make_template(8))
    assert len(backend_gallery.events(subject="dee")) == 1
    assert restore_backup("later").lost_subjects == ("dee",)
    assert backend_gallery.identify(make_template(7, 1)).subject == "cy"


def test_erasure_of_format_1_is_kept(backend_gallery, restore_backup):
    backend_gallery.delete("bo")
    with backend_gallery.store.database.write_transaction() as connection:
        statement = text("UPDATE veinkit_people SET sealed = :zeros WHERE deleted")
        connection.execute(statement, {"zeros": bytes(317)})
    assert restore_backup().deleted_subjects == ("bo",)


def test_damaged_rows_are_restored_and_reported(backend_gallery, restore_backup, make_template):
    backend_gallery.api_keys.revoke("door")
    execute_sql(backend_gallery, "DELETE FROM veinkit_templates")
    execute_sql(backend_gallery, "UPDATE veinkit_people SET sealed = lookup WHERE id = 2")
    report = restore_backup()
    assert (report.unchecked_subjects, report.revoked_keys) == (("bo",), ("door",))
    assert backend_gallery.verify("ana", [make_template(1, 2), make_template(2, 2)])


def test_unreadable_gallery_is_restored_under_the_current_key_and_lists_the_api_keys(
    backend_gallery, restore_backup
):
    backend_gallery.rekey()
    execute_sql(backend_gallery, "DELETE FROM veinkit_head")
    assert restore_backup() == RestoreReport(restored_keys=("door",))
    assert backend_gallery.status().key == str(get_key_path())


def test_restore_over_another_gallery_recognizes_subjects_by_name(gallery, location, make_template, tmp_path):
    gallery.api_keys.add("door", "terminal")
    gallery.backup(tmp_path / "backup")
    with Gallery.open(location, create=True) as other:
        other.enroll("cy", make_template(7))
        other.enroll("bo", make_template(3))
        other.delete("bo")
    with Gallery.restore(tmp_path / "backup", location, replace=True) as restored:
        assert restored.restore_report == RestoreReport(
            deleted_subjects=("bo",), kept_event_count=3, lost_subjects=("cy",), restored_keys=("door",)
        )
        assert len(restored.events(subject="ana")) == 2


def test_gallery_still_logs_events_after_a_failed_restore(backend_gallery, restore_backup, make_template):
    backend_gallery.suspend("ana")
    with patch.object(LaterChanges, "apply_to", side_effect=OSError), pytest.raises(OSError):
        restore_backup()
    assert backend_gallery.verify("bo", make_template(3, 1))
