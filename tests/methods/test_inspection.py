import pytest
from PIL import Image

from veinkit import VeinkitError
from veinkit.methods.inspection import save_png


def test_save_png_replaces_its_own_output(tmp_path):
    path = tmp_path / "new" / "steps.png"
    save_png(Image.new("RGB", (4, 4)), path)
    save_png(Image.new("RGB", (8, 8)), path)
    with Image.open(path) as image:
        assert image.size == (8, 8)
    assert list(path.parent.iterdir()) == [path]


def test_save_png_does_not_replace_a_capture(tmp_path):
    path = tmp_path / "capture.png"
    Image.new("L", (4, 4)).save(path)
    original_contents = path.read_bytes()
    with pytest.raises(VeinkitError, match="not written by veinkit"):
        save_png(Image.new("RGB", (8, 8)), path)
    assert path.read_bytes() == original_contents


def test_failed_save_keeps_the_previous_output(tmp_path, monkeypatch):
    def write_partially(image, path, *arguments, **options):
        path.write_bytes(b"partial")
        raise OSError("disk full")

    path = tmp_path / "steps.png"
    save_png(Image.new("RGB", (4, 4)), path)
    original_contents = path.read_bytes()
    monkeypatch.setattr(Image.Image, "save", write_partially)
    with pytest.raises(OSError, match="disk full"):
        save_png(Image.new("RGB", (8, 8)), path)
    assert path.read_bytes() == original_contents
    assert list(tmp_path.iterdir()) == [path]
