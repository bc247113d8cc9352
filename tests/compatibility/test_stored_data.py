"""Templates and bundles that releases 0.4.2 and later wrote from synthetic fingers. Never regenerate them."""

from pathlib import Path

import pytest

import veinkit
from veinkit.datasets import read_dataset
from veinkit.synthesis.dataset import write_dataset
from veinkit.training.run import Changes
from veinkit.training.training import train

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"

# For each fixture: its extractor id, its genuine score and its impostor score.
EXPECTED_RESULTS = {
    "default": ("40859d8736df2ca4842f27df16f27c75", 79.674, 5.0906),
    "default-generation-2": ("7f5e305ded1dfe54960281655df5f19c", 121.73, 5.3029),
    "maximum-curvature": ("3355ffe9cbcab2e431799b88b1d659af", 0.21095, 0.14426),
    "repeated-line-tracking": ("9fcc34dbd30cfbeec42069b1348af690", 0.31919, 0.28026),
    "wide-line": ("2f499da9559a0b67d5aaeaacdfa25118", 0.32437, 0.2444),
    "gabor": ("98904ce4a67f5139b65bf66678c61c85", 0.38312, 0.29973),
    "lbp": ("54a4bec740bd18c41e1aefc0c93d6777", 0.53645, 0.21849),
    "pca": ("3da210606cb704b1dc5b1ebf68fd9c4f", 0.93687, 0.66512),
    "sparse": ("3e95988c759c1fde18c3389f92a64db0", 0.86911, 0.6814),
    "two-stream": ("96d7191826af4a123d41f8c1836e868a", 0.9932, 0.99338),
    "plugin": ("d77f4a68212b5a550c1dbc450ea29fa5", 2.198, 0.069921),
    "class-path": ("3e623ee2825b673d61697daf2b68f665", 38.664, 12.633),
}
CLASS_PATH_EXTRACTORS = {
    "veinkit.methods.classical.methods:MaximumCurvature": "ddf1bb56cc4312d63e76eb3da86a65f9",
    "veinkit.methods.classical.methods:RepeatedLineTracking": "fae7b4c8e30ad5b08ee30bbad7198d33",
    "veinkit.methods.classical.methods:WideLine": "cf4ec7e61bf1e82c9a1c694d2fee0ae8",
    "veinkit.methods.classical.methods:Gabor": "3e623ee2825b673d61697daf2b68f665",
    "veinkit.methods.classical.methods:LocalBinaryPatterns": "ec4cc87360bd80d0be0d052276c092eb",
    "veinkit.methods.default.method:Default": "47ef50694671ca788599f55db7e3761b",
    "sign_plugin:Signs": "d77f4a68212b5a550c1dbc450ea29fa5",
}


@pytest.fixture(autouse=True)
def import_plugin(monkeypatch):
    monkeypatch.syspath_prepend(FIXTURE_DIRECTORY)
    __import__("sign_plugin")


def read_template(name):
    return veinkit.Template.from_bytes((FIXTURE_DIRECTORY / "templates" / f"{name}.template").read_bytes())


def load_recognizer(name):
    bundle_directory = FIXTURE_DIRECTORY / "bundles" / name
    return veinkit.load(bundle_directory if bundle_directory.is_dir() else read_template(name).extractor)


@pytest.mark.parametrize("name", EXPECTED_RESULTS)
def test_stored_template_keeps_its_extractor_id_and_scores(name):
    expected_extractor, *expected_scores = EXPECTED_RESULTS[name]
    recognizer = load_recognizer(name)
    stored = read_template(name)
    assert recognizer.extractor == stored.extractor == expected_extractor

    images = [FIXTURE_DIRECTORY / "images" / f"{label}.png" for label in ("genuine", "impostor", "reference")]
    *probes, extracted = recognizer.extract_many(images)
    # Another processor rounds differently, which may flip a few bits of a code.
    for reference in (stored, extracted):
        scores = recognizer.score_matrix(probes, [reference])[:, 0]
        assert scores.tolist() == pytest.approx(expected_scores, rel=0.02)
    cross_score, self_score = recognizer.score_matrix([extracted, stored], [stored])[:, 0]
    assert cross_score == pytest.approx(self_score, rel=0.02)


@pytest.mark.parametrize("name", ["maximum-curvature", "repeated-line-tracking", "wide-line", "gabor", "lbp"])
def test_classical_method_loaded_by_name_keeps_its_extractor_id(name):
    assert veinkit.load(name).extractor == EXPECTED_RESULTS[name][0]


def test_error_for_a_generation_1_template_says_how_to_load_its_model(recognizer):
    template = read_template("default")
    with pytest.raises(veinkit.TemplateError, match=r"veinkit\.load\(template\.extractor\)"):
        recognizer.compare(template, template)


@pytest.mark.parametrize(("import_path", "expected_extractor"), CLASS_PATH_EXTRACTORS.items())
def test_class_loaded_by_import_path_keeps_its_extractor_id(import_path, expected_extractor):
    assert veinkit.load(import_path).extractor == expected_extractor


def test_stored_classifier_can_be_fine_tuned(tmp_path):
    """The safetensors keys of a bundle are the attribute names of its `nn.Module`."""
    write_dataset(tmp_path / "dataset", subject_count=2, finger_count=1, capture_count=2, pre_cropped=True)
    base = load_recognizer("two-stream").bundle
    changes = Changes(epochs=1, streams=("clahe",))
    bundle = train(
        "veinatnnet", read_dataset(tmp_path / "dataset"), protocol="all-pairs", changes=changes, base=base
    )
    assert bundle.trained_on["sources"][0] == base.trained_on["sources"][0]
    assert bundle.trained_on.keys() == base.trained_on.keys()
    assert bundle.trained_on["sources"][1].keys() == base.trained_on["sources"][0].keys()
    assert bundle.trained_on["settings"] == {
        **base.trained_on["settings"],
        "epochs": 1,
        "learning_rate": 1e-4,
    }
