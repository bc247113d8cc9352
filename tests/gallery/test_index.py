from unittest.mock import patch

import numpy as np

from veinkit import Gallery
from veinkit.gallery import index
from veinkit.gallery.index import CandidateIndex
from veinkit.imaging.decode import decode_image


def test_candidate_list_contains_shifted_and_rotated_fingers(empty_gallery, synthetic_dataset, monkeypatch):
    monkeypatch.setattr(index, "MAX_CANDIDATES", 2)
    finger_directories = sorted(synthetic_dataset.glob("*/right-index"))
    assert len(finger_directories) > index.MAX_CANDIDATES
    for directory in finger_directories:
        empty_gallery.enroll(directory.parent.name, [directory / "1-01.png"])
    for rotation_count, directory in enumerate(finger_directories):
        frame = np.rot90(decode_image(directory / "2-01.png"), rotation_count)
        assert empty_gallery.identify(frame).candidates[0].subject == directory.parent.name


def test_changes_of_another_connection_are_loaded_incrementally(location, make_template):
    with Gallery.open(location, create=True) as writer, Gallery.open(location) as reader:
        for finger in range(3):
            writer.enroll(f"s{finger}", [make_template(finger)])
        assert reader.identify(make_template(0, 1)).subject == "s0"
        writer.enroll("new", [make_template(9)])
        writer.delete("s0")
        with patch.object(
            CandidateIndex, "_append_finger", autospec=True, side_effect=CandidateIndex._append_finger
        ) as append_finger:
            assert reader.identify(make_template(9, 1)).subject == "new"
            assert not reader.identify(make_template(0, 1))
        assert append_finger.call_count == 1
