import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from veinkit import Gallery, GalleryError, NotCalibrated, load

LINEAR_CALIBRATION = {
    "similarities": [0, 0.9],
    "scores": [1, 40],
    "tail_slope": 100,
    "supported": 40,
    "fitted_to": [],
}


def test_images_are_enrolled_verified_and_identified(location, frames):
    reference, genuine_probe, impostor_probe = frames
    with Gallery.open(location, create=True) as gallery:
        assert gallery.identify(reference).subject is None
        gallery.enroll("ana", [reference], finger="right-index")
    with Gallery.open(location) as gallery:
        assert gallery.verify("ana", genuine_probe).match
        assert not gallery.verify("ana", impostor_probe)
        assert gallery.identify(genuine_probe).subject == "ana"
        identification = gallery.identify(impostor_probe)
        assert not identification
        assert [candidate.subject for candidate in identification.candidates] == ["ana"]
        gallery.delete("ana")
        assert gallery.subjects() == []
        assert not gallery.identify(genuine_probe)


def test_threads_can_share_a_gallery(location, make_template):
    def enroll_and_identify(finger):
        gallery.enroll(f"s{finger}", [make_template(finger)])
        identified_name = gallery.identify(make_template(finger, 1)).subject
        if finger % 3 == 0:
            gallery.delete(f"s{finger}")
        return identified_name

    with Gallery.open(location, create=True) as gallery, ThreadPoolExecutor(8) as executor:
        assert list(executor.map(enroll_and_identify, range(24))) == [f"s{finger}" for finger in range(24)]
        assert len(gallery.subjects()) == 16


def test_gallery_stores_its_own_bundle(tmp_path, cbam_bundle, small_dataset):
    gallery_path = tmp_path / "gallery.db"
    bundle_directory = tmp_path / "bundle"
    reference = small_dataset / "001/right-index/1-01.png"
    impostor_probe = small_dataset / "002/right-index/1-01.png"
    cbam_bundle.write(bundle_directory)
    with pytest.raises(NotCalibrated):
        Gallery.open(gallery_path, create=True, method=bundle_directory)
    assert not gallery_path.exists()
    replace(cbam_bundle, calibration=LINEAR_CALIBRATION).write(bundle_directory)
    with Gallery.open(gallery_path, create=True, method=bundle_directory) as gallery:
        gallery.enroll("ana", [reference])
    shutil.rmtree(bundle_directory)
    with Gallery.open(gallery_path) as gallery:
        assert gallery.identify(reference).subject == "ana"
        assert not gallery.verify("ana", impostor_probe)
    with pytest.raises(GalleryError, match="another method"):
        Gallery.open(gallery_path, method="default")


def test_new_calibration_reaches_every_connection(gallery, recognizer, make_template):
    calibration = dict(recognizer.bundle.calibration)
    calibration["similarities"] = [similarity + 10 for similarity in calibration["similarities"]]
    assert gallery.verify("bo", make_template(3, 1))
    with Gallery.open(gallery.status().location) as other_connection:
        other_connection.recalibrate(replace(recognizer.bundle, calibration=calibration))
    assert not gallery.verify("bo", make_template(3, 1))


def test_opening_a_missing_gallery_creates_nothing(location, tmp_path):
    with pytest.raises(GalleryError, match="no gallery"):
        Gallery.open(location)
    assert list(tmp_path.iterdir()) == []


def test_method_name_selects_the_generation_of_an_existing_gallery(location):
    generation_1 = "40859d8736df2ca4842f27df16f27c75"
    Gallery.open(location, create=True, method=generation_1).close()
    with Gallery.open(location, method="default") as gallery:
        gallery.recalibrate("default")
        assert gallery.recognizer.extractor == generation_1
        with pytest.raises(GalleryError, match="another method"):
            gallery.recalibrate(load().bundle)
