import shutil

import pytest
from PIL import Image, ImageOps

from veinkit import Gallery
from veinkit.datasets import read_dataset
from veinkit.gallery.importing import import_dataset


def interrupt_after_five_fingers(stage_name, completed_count, total_count):
    if completed_count == 5:
        raise KeyboardInterrupt


def test_import_lists_skipped_files_and_resumes_after_an_interrupt(mutable_dataset, tmp_path):
    (mutable_dataset / "001/left-index/1-01.png").write_bytes(b"")
    shutil.copy(mutable_dataset / "003/left-index/1-01.png", mutable_dataset / "002/left-index/1-01.png")
    shutil.copytree(
        mutable_dataset / "001/right-index", mutable_dataset / "012/right-index", dirs_exist_ok=True
    )
    dataset = read_dataset(mutable_dataset)

    with Gallery.open(tmp_path / "uninterrupted.db", create=True) as gallery:
        skip_reasons = {file.name: file.reason for file in import_dataset(gallery, dataset).skipped}
        expected_subjects = gallery.describe()
    assert "empty" in skip_reasons.pop("001/left-index/1-01.png")
    assert "does not match" in skip_reasons.pop("002/left-index/1-01.png")
    assert len(skip_reasons) == 4
    assert all("already enrolled" in reason for reason in skip_reasons.values())

    with Gallery.open(tmp_path / "interrupted.db", create=True) as gallery:
        with pytest.raises(KeyboardInterrupt):
            import_dataset(gallery, dataset, progress=interrupt_after_five_fingers)
        result = import_dataset(gallery, dataset)
        assert (result.already_enrolled, result.enrolled) == (5, 18)
        assert gallery.describe() == expected_subjects


def test_import_skips_only_the_captures_that_are_not_enrollable(empty_gallery, small_dataset, monkeypatch):
    recognizer = empty_gallery.recognizer
    rejected_code = recognizer.extract(small_dataset / "001/right-index/1-01.png").code
    monkeypatch.setattr(recognizer.method, "is_enrollable", lambda code: code.tobytes() != rejected_code)
    result = import_dataset(empty_gallery, read_dataset(small_dataset).select_sessions(["1"]))
    assert [file.name for file in result.skipped if "too little" in file.reason] == [
        "001/right-index/1-01.png"
    ]
    assert empty_gallery.describe(["001"])[0].fingers == {"right-index": 2}


def test_import_skips_erased_renamed_and_mirrored_fingers(location, mutable_dataset, tmp_path):
    for path in (mutable_dataset / "004/left-index").iterdir():
        ImageOps.mirror(Image.open(path.parents[1] / "right-index" / path.name)).save(path)
    dataset = read_dataset(mutable_dataset).select_sessions(["1"])
    dataset = dataset.exclude_captures(
        [capture.name for capture in dataset.captures if capture.subject > "004"]
    )
    with Gallery.open(location, create=True) as gallery:
        result = import_dataset(gallery, dataset)
        assert result.enrolled == 7
        assert {file.name[:3] for file in result.skipped if "mirror image" in file.reason} == {"004"}
        gallery.backup(tmp_path / "backup")
        gallery.delete("001")
        gallery.delete("002", finger="left-index")
        gallery.rekey()
        Gallery.restore(tmp_path / "backup", location, replace=True).close()
        gallery.rename_subject("003", "cy")
        assert import_dataset(gallery, dataset, check_duplicates=False).enrolled == 0
        gallery.enroll("001", mutable_dataset / "001/left-index/1-01.png")
