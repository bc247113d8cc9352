import pytest

from veinkit import BadName, Gallery


def test_names_in_any_script_are_stored_as_normalized_text(location, make_template):
    names = ["007", "7", "=1+1", "Zoe\u0308", "x'); DROP TABLE veinkit_people;--", "李/O'Neil", "é" * 127]
    with Gallery.open(location, create=True) as gallery:
        for finger, name in enumerate(names):
            gallery.enroll(name, [make_template(finger)], finger=name)
        assert gallery.subjects() == sorted(name.replace("e\u0308", "ë") for name in names)
        assert gallery.verify("Zoë", make_template(3, 1))
        assert not gallery.verify("7", make_template(0))


@pytest.mark.parametrize("name", ["", "  ", "a\nb", "a\0", "\ud800", "é" * 128, 7, None])
def test_invalid_name_is_rejected(gallery, make_template, name):
    with pytest.raises(BadName):
        gallery.enroll(name, [make_template(9)])
