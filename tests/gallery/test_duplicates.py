import pytest

from veinkit.gallery import duplicates
from veinkit.gallery.duplicates import find_duplicates

SMALL_TILE_LIMITS = {
    "MAX_TILE_PROBES": 5,
    "MAX_TILE_REFERENCES": 40,
    "MAX_CANDIDATES": 4,
    "MIN_TILE_CANDIDATES": 4,
}


@pytest.mark.parametrize("limits", [{}, SMALL_TILE_LIMITS], ids=["default-tiles", "small-tiles"])
def test_exactly_the_duplicated_fingers_are_reported(empty_gallery, make_template, monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(duplicates, name, value)
    assert find_duplicates(empty_gallery) == []
    for index, finger in enumerate([*range(30), 3, 29, 3]):
        templates = [make_template(finger, 2 * index + capture) for capture in range(2)]
        empty_gallery.enroll(f"s{index}", templates, finger="left", check_duplicates=False)
    empty_gallery.delete("s7")
    results = find_duplicates(empty_gallery)
    pairs = sorted((duplicate.subject, duplicate.other_subject) for duplicate in results)
    assert pairs == [("s29", "s31"), ("s3", "s30"), ("s3", "s32"), ("s30", "s32")]
    assert str(results[0]).startswith("left of s")
    assert results[0].score >= results[-1].score > 100
