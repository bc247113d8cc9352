import time

import pytest

from veinkit import Gallery


def enroll_subjects(gallery, make_template):
    gallery.enroll("ana", [make_template(1, 0), make_template(1, 1)], finger="right")
    gallery.enroll("ana", [make_template(2)], finger="left")
    gallery.enroll("bo", [make_template(3)])


@pytest.fixture
def gallery(tmp_path, make_template):
    """An SQLite gallery in which ana has fingers 1 and 2, and bo has finger 3."""
    with Gallery.open(tmp_path / "populated.db", create=True) as gallery:
        enroll_subjects(gallery, make_template)
        yield gallery


@pytest.fixture
def empty_gallery(tmp_path):
    """An SQLite gallery without subjects."""
    with Gallery.open(tmp_path / "empty.db", create=True) as gallery:
        yield gallery


@pytest.fixture
def backend_gallery(location, make_template):
    """A gallery on each database backend, with the subjects of `gallery`."""
    with Gallery.open(location, create=True) as gallery:
        enroll_subjects(gallery, make_template)
        yield gallery


@pytest.fixture
def set_clock_offset(monkeypatch):
    """A function that sets the clock to the real time plus a number of days."""
    get_real_time = time.time

    def set_offset(days):
        monkeypatch.setattr(time, "time", lambda: get_real_time() + days * 86_400)

    return set_offset
