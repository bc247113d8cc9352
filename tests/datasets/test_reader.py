import pytest

from veinkit import DatasetError
from veinkit.datasets import read_dataset

# The expected subject, finger and session of each file, by layout. None marks a file that is skipped.
EXPECTED_LABELS = {
    "FV-USM": {
        "1st_session/extractedvein/vein001_1/01.jpg": ("001", "1", "1"),
        "2nd_session/extractedvein/vein022_2/01.JPG": ("022", "2", "2"),
        "1st_session/raw_data/001_1/01.jpg": None,
        "2nd_session/raw_data/022_2/01.jpg": None,
    },
    "HKPU": {
        "Original/FingerVein/82/f2/1/82_5_f2_1.bmp": ("82", "f2", "1"),
        "Original/FingerVein/82/f1/2/82_1_f1_2.bmp": ("82", "f1", "2"),
        "Processed/FingerVein/82/f2/1/82_5_f2_1.bmp": None,
        "Processed/FingerVein/82/f2/1/82_5_f2_1_mask.bmp": None,
        "Original/FingerTexture/82/f2/1/82_5_f2_1.bmp": None,
    },
    "SDUMLA-HMT": {
        "001/left/index_1.bmp": ("001", "left-index", ""),
        "001/left/ring_1.bmp": ("001", "left-ring", ""),
        "001/right/index_1.bmp": ("001", "right-index", ""),
        "001/left/Thumbs.db": None,
        "001/left/._index_1.bmp": None,
        "__MACOSX/001/left/index_1.bmp": None,
    },
    "MMCBNU_6000": {
        "Captured images/075/L_Fore/01.bmp": ("075", "l_fore", ""),
        "ROIs/075/L_Fore/01.bmp": None,
    },
    "UTFVP": {
        f"0003/0003_5_{trial}_120509-141536.png": ("0003", "5", session)
        for trial, session in enumerate("1122", 1)
    },
    "VERA": {
        "full/bf/004-F/004_L_1.png": ("004", "l", "1"),
        "full/bf/004-F/004_R_2.png": ("004", "r", "2"),
        "cropped/bf/004-F/004_L_1.png": None,
        "full/pa/004-F/004_L_1.png": None,
    },
    "PLUSVein-FV3": {"01/001/PLUS-FV3-Laser_DORSAL_01_001_02_01.png": ("001", "02", "1")},
    "THU-FVFDT": {
        "FV1/FV1_Train/001/1.bmp": ("001", "", "1"),
        "FV1/FV1_Test/001/1.bmp": ("001", "", "2"),
        "FDT1/FDT1_Test/001/1.bmp": None,
    },
    "folders": {
        "ana/left/a.png": ("ana", "left", ""),
        "Zoë 李/right/b.tif": ("Zoë 李", "right", ""),
        "logo.png": None,
    },
}


def get_labels(dataset):
    return {capture.name: (capture.subject, capture.finger, capture.session) for capture in dataset.captures}


@pytest.mark.parametrize("layout", EXPECTED_LABELS)
@pytest.mark.parametrize("prefix", ["", "unpacked/nested/"])
def test_every_layout_is_detected_at_any_depth(tmp_path, create_files, layout, prefix):
    expected_labels = {prefix + name: labels for name, labels in EXPECTED_LABELS[layout].items()}
    dataset = read_dataset(create_files(tmp_path, *expected_labels))
    assert dataset.layout == layout
    assert get_labels(dataset) == {name: labels for name, labels in expected_labels.items() if labels}
    expected_skipped_names = {name for name, labels in expected_labels.items() if labels is None}
    assert {file.name for file in dataset.skipped} == expected_skipped_names


def test_one_directory_level_is_read_as_fingers(tmp_path, create_files):
    dataset = read_dataset(create_files(tmp_path, "a/1.png", "a/2.png", "b/1.png"))
    assert [capture.identity for capture in dataset.captures] == ["a", "a", "b"]


def test_a_subdirectory_of_a_published_dataset_keeps_its_labels(tmp_path, create_files):
    create_files(tmp_path, *EXPECTED_LABELS["FV-USM"])
    dataset = read_dataset(tmp_path / "2nd_session/raw_data")
    assert get_labels(dataset) == {"022_2/01.jpg": ("022", "2", "2")}


def test_a_variant_is_selected_by_its_full_name(tmp_path, create_files):
    dataset = read_dataset(create_files(tmp_path, *EXPECTED_LABELS["FV-USM"]), variant="raw_data")
    assert ["raw_data" in capture.name for capture in dataset.captures] == [True, True]
    with pytest.raises(DatasetError, match="extractedvein"):
        read_dataset(tmp_path, variant="raw")


def test_a_variant_is_rejected_for_a_layout_without_variants(tmp_path, create_files):
    with pytest.raises(DatasetError, match="has no variants"):
        read_dataset(create_files(tmp_path, "a/1.png", "b/1.png"), variant="raw_data")


def test_presentation_attack_images_are_never_captures(tmp_path, create_files):
    create_files(tmp_path, *EXPECTED_LABELS["VERA"])
    with pytest.raises(DatasetError, match="none of its vein captures"):
        read_dataset(tmp_path / "full/pa")


@pytest.mark.parametrize(
    ("file_names", "expected_message"),
    [
        ([f"PLUS-FV3-{sensor}_DORSAL_01_001_02_01.png" for sensor in ("Laser", "LED")], "--variant"),
        (["FV1/FV1_Train/001/1.bmp", "FV2/FV2_Train/001/1.bmp"], "--variant"),
        (["a/001/left/index_1.bmp", "b/0003_5_2_120509-141536.png"], "Pass the path of one"),
        (["a/001/left/index_1.bmp", "b/001/left/index_1.bmp"], "the same capture"),
        (["a/manifest.csv", "b/manifest.csv"], "Pass the path of one"),
        (["train/ana/1.png", "test/ana/2.png"], "in a manifest"),
        (["ana/session 1/1.png", "bo/session 2/1.png"], "in a manifest"),
        (["ana/left/1.png", "ana/left/2.png", "bo/right/1.png", "cy/1.png"], "different depths"),
        (["ana/1.png", "ana/2.png", "bo/left/1.png"], "different depths"),
        (["1.png", "2.png"], "FINGER/"),
        (["dataset.zip"], "no images"),
    ],
)
def test_an_ambiguous_directory_is_rejected_with_advice(tmp_path, create_files, file_names, expected_message):
    with pytest.raises(DatasetError, match=expected_message):
        read_dataset(create_files(tmp_path, *file_names))


def test_symbolic_links_are_followed_and_a_cycle_terminates(tmp_path, create_files):
    root = create_files(tmp_path / "dataset", "a/1.png")
    (root / "b").symlink_to(create_files(tmp_path / "external", "1.png"))
    (root / "a/cycle").symlink_to(root)
    assert list(get_labels(read_dataset(root))) == ["a/1.png", "b/1.png"]
