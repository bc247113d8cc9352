import sqlite3
from contextlib import closing

import numpy as np
import pytest

from veinkit import Gallery, GalleryError

FRAGMENT_BYTES = 16


def execute_sql(path, statement, *parameters):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def read_all_files(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


def list_fragments(data, stride):
    offsets = range(0, len(data) - FRAGMENT_BYTES + 1, stride)
    return [data[offset : offset + FRAGMENT_BYTES] for offset in offsets]


def test_codes_and_names_are_never_written_in_plaintext(
    empty_gallery, tmp_path, user_home, recognizer, frames
):
    empty_gallery.enroll("Anastasia", [frames[0]], finger="right-index")
    empty_gallery.identify(frames[1])
    empty_gallery.backup(tmp_path / "backup")
    disk_contents = read_all_files(tmp_path) + read_all_files(user_home)
    code = recognizer.extract(frames[0]).code
    index_code = recognizer.method.coarse(np.frombuffer(code, np.uint8))
    for plaintext in (code, index_code):
        fragments = [fragment for fragment in list_fragments(plaintext, 8) if len(set(fragment)) > 3]
        assert fragments
        assert not any(fragment in disk_contents for fragment in fragments)
    assert b"Anastasia" not in disk_contents
    assert b"right-index" not in disk_contents


def test_deletion_leaves_no_ciphertext_in_the_file_or_its_log(empty_gallery, tmp_path, make_template):
    path = empty_gallery.status().location
    with Gallery.open(path) as other_connection:
        with empty_gallery.store.write_transaction() as repository:
            for subject_id in range(1, 3001):  # Enough rows for pages to split.
                repository.add_subjects([f"filler {subject_id}"])
        empty_gallery.enroll("ana", [make_template(1)])
        other_connection.warm_up()
        names = {3001: "ana"}
        names |= {subject_id: f"filler {subject_id}" for subject_id in [1, 2, *range(100, 3000, 100)]}
        rows = execute_sql(path, f"SELECT lookup, sealed FROM veinkit_people WHERE id IN {tuple(names)}")
        rows += execute_sql(
            path, "SELECT sealed FROM veinkit_fingers UNION SELECT sealed FROM veinkit_templates"
        )
        fragments = [fragment for row in rows for value in row for fragment in list_fragments(value, 128)]
        disk_contents = read_all_files(tmp_path)
        assert np.mean([fragment in disk_contents for fragment in fragments]) > 0.9
        for name in names.values():
            empty_gallery.delete(name)
        disk_contents = read_all_files(tmp_path)
        assert not any(fragment in disk_contents for fragment in fragments)


@pytest.mark.parametrize("table", ["head", "bundles", "people", "fingers", "templates"])
def test_flipped_bit_raises_an_integrity_error(gallery, make_template, table):
    path = gallery.status().location
    [(ciphertext,)] = execute_sql(path, f"SELECT sealed FROM veinkit_{table} WHERE id = 1")
    modified_ciphertext = bytearray(ciphertext)
    modified_ciphertext[40] ^= 1
    execute_sql(path, f"UPDATE veinkit_{table} SET sealed = ? WHERE id = 1", modified_ciphertext)
    with pytest.raises(GalleryError, match="gallery is damaged"), Gallery.open(path) as reopened:
        reopened.verify("ana", make_template(1))
    with pytest.raises(GalleryError, match="gallery is damaged"), Gallery.open(path) as reopened:
        reopened.identify(make_template(1))


@pytest.mark.parametrize(
    "statements",
    [
        ["UPDATE veinkit_templates SET sealed = (SELECT sealed FROM veinkit_templates WHERE id = 3)"],
        ["UPDATE veinkit_fingers SET person = 1"],
        ["UPDATE veinkit_people SET sealed = (SELECT sealed FROM veinkit_people WHERE id = 2)"],
        ["UPDATE veinkit_people SET id = 9 WHERE id = 1", "UPDATE veinkit_fingers SET person = 9"],
        [
            "CREATE TABLE old AS SELECT * FROM veinkit_people",
            "UPDATE veinkit_people SET lookup = x'00' WHERE id = 1",
            "UPDATE veinkit_people SET lookup = (SELECT lookup FROM old WHERE id = 1) WHERE id = 2",
        ],
    ],
)
def test_template_moved_to_another_subject_raises_an_integrity_error(gallery, make_template, statements):
    path = gallery.status().location
    for statement in statements:
        execute_sql(path, statement)
    with pytest.raises(GalleryError, match="gallery is damaged"):
        gallery.verify("ana", make_template(3))
