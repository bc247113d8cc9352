import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from veinkit import Gallery, GalleryError, Template
from veinkit.gallery.storage import schema, state
from veinkit.gallery.storage.repository import Repository
from veinkit.gallery.storage.rows import compute_name_digest
from veinkit.gallery.storage.schema_version import MIGRATION_DIRECTORY

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"


def count_changed_index_code_bits(gallery):
    """Compare the stored index code of the only single-capture finger with a recomputed one."""
    with gallery.store.read_transaction() as repository:
        fingers = repository.iter_fingers(include_codes=True)
        [finger] = [finger for finger in fingers if finger.capture_count == 1]
    [captures] = finger.capture_sets
    index_code = gallery.recognizer.method.coarse(np.frombuffer(captures.codes, np.uint8))
    return np.bitwise_count(np.frombuffer(index_code, np.uint8) ^ captures.index_code_matrix[0]).sum()


def test_format_1_gallery_opens_restores_and_matches(tmp_path, location, monkeypatch):
    """The stored files are never regenerated: a change that fails here needs a migration."""
    monkeypatch.setenv("VEINKIT_KEY", (STORED_DIRECTORY / "key.txt").read_text())
    backup_path = shutil.copy(STORED_DIRECTORY / "gallery-1.db", tmp_path / "backup.db")
    copy_path = shutil.copy(STORED_DIRECTORY / "gallery-1.db", tmp_path / "copy.db")
    template = Template.from_bytes((STORED_DIRECTORY / "ana-1.template").read_bytes())
    image_path = STORED_DIRECTORY / "ana.png"
    for gallery in (Gallery.restore(backup_path, location), Gallery.open(copy_path)):
        with gallery:
            assert list(map(str, gallery.describe())) == ["Zoë: main (1); suspended", "ana: right-index (2)"]
            assert [event.kind for event in gallery.events(subject="ana")] == ["enroll"]
            assert gallery.verify("ana", template).score == pytest.approx(82.6, abs=0.5)
            assert gallery.verify("ana", image_path).score == pytest.approx(82.6, abs=3)
            assert [(key.name, key.role) for key in gallery.api_keys.list_all()] == [("door", "terminal")]
            assert count_changed_index_code_bits(gallery) <= 2  # Another CPU may round a tie differently.
            assert gallery.identify(image_path).subject == "ana"
    assert Path(backup_path).read_bytes() == (STORED_DIRECTORY / "gallery-1.db").read_bytes()


def test_migrations_create_the_current_schema(location):
    assert ScriptDirectory(str(MIGRATION_DIRECTORY)).get_current_head() == schema.VERSION
    with (
        Gallery.open(location, create=True) as gallery,
        gallery.store.database.read_transaction() as connection,
    ):
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


@pytest.mark.parametrize("defect", ["text", "truncated", "foreign", "newer"])
def test_file_that_cannot_be_opened_is_not_modified(gallery, tmp_path, defect):
    path = tmp_path / "defective.db"
    gallery.backup(path)
    if defect == "text":
        path.write_bytes(b"some notes\n" * 50)
    elif defect == "truncated":
        path.write_bytes(path.read_bytes()[:30_000])
    else:
        with closing(sqlite3.connect(path)) as connection, connection:
            if defect == "foreign":
                connection.execute("DROP TABLE veinkit_version")
            else:
                connection.execute("UPDATE veinkit_version SET version_num = '99'")
    original_bytes = path.read_bytes()
    with pytest.raises(GalleryError, match="Upgrade" if defect == "newer" else "not a gallery"):
        Gallery.open(path, create=True)
    assert path.read_bytes() == original_bytes


def test_failed_migration_leaves_format_1(tmp_path, monkeypatch):
    monkeypatch.setenv("VEINKIT_KEY", (STORED_DIRECTORY / "key.txt").read_text())
    path = shutil.copy(STORED_DIRECTORY / "gallery-1.db", tmp_path / "copy.db")
    with patch.object(Repository, "update_metadata_row", side_effect=OSError), pytest.raises(OSError):
        Gallery.open(path)
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("SELECT * FROM veinkit_version").fetchall() == [("1",)]
    with Gallery.open(path) as gallery:
        assert gallery.identify(STORED_DIRECTORY / "ana.png").subject == "ana"


def test_state_of_a_later_release_is_rejected(gallery):
    with patch.object(state, "STATE_VERSION", 99):
        gallery.keep_events(7)
    with pytest.raises(GalleryError, match="Upgrade veinkit"):
        gallery.status()


def test_format_2_gallery_opens_restores_and_matches(tmp_path, location, monkeypatch):
    """It was upgraded from generation 1, and has a moved finger, a profile, an erasure and a sensor state."""
    monkeypatch.setenv("VEINKIT_KEY", (STORED_DIRECTORY / "key.txt").read_text())
    backup_path = shutil.copy(STORED_DIRECTORY / "gallery-2.db", tmp_path / "backup.db")
    copy_path = shutil.copy(STORED_DIRECTORY / "gallery-2.db", tmp_path / "copy.db")
    for gallery in (Gallery.restore(backup_path, location), Gallery.open(copy_path)):
        with gallery:
            assert list(map(str, gallery.describe())) == [
                "Zoë: main (1); suspended",
                "e1042 (Ana Silva): right-index (2); groups: staff; valid until 2999-12-31",
            ]
            assert gallery.list_pending_fingers() == {"Zoë": ["main"]}
            [event] = gallery.events(kind="identify")
            assert (event.door, event.finger, event.reason) == ("door", "right-index", "match")
            with gallery.store.read_transaction() as repository:
                assert [state.name for state in repository.sensors.iter_states()] == ["door"]
                assert repository.read_erasures()[3].name_digest == compute_name_digest("bo")
            old_template = Template.from_bytes((STORED_DIRECTORY / "ana-1.template").read_bytes())
            assert gallery.identify(old_template).subject == "e1042"
            assert (
                gallery.identify(gallery.recognizer.extract(STORED_DIRECTORY / "ana.png")).subject == "e1042"
            )
