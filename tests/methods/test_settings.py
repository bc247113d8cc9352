import copy
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import veinkit
from veinkit import BundleError, UnusableImage
from veinkit.methods.classical.gabor import Gabor
from veinkit.methods.default.method import LEGACY_MATCHING_DEFAULTS
from veinkit.methods.loader import resolve_bundle
from veinkit.methods.unwrapping import UnwrappingMethod

STORED_BUNDLES_DIRECTORY = Path(__file__).parents[1] / "compatibility" / "fixtures" / "bundles"
READY_METHODS = ["default", "maximum-curvature", "repeated-line-tracking", "wide-line", "gabor", "lbp"]
TRAINED_BUNDLES = ["pca", "sparse", "two-stream"]
SECTIONS = ("preprocessing", "matching", "calibration")

CORRUPTED_VALUES = st.one_of(
    st.integers(-3, 70),
    st.floats(-1, 5),
    st.sampled_from([0, 10**30, 1e-300, 1e300, -1e300, float("inf"), float("nan")]),
    st.sampled_from(
        [None, True, "", "plain", [], {}, [0], [8, 8], ["plain"], ["clahe", "clahe"], {"key": 1}]
    ),
)


def read_bundle(name):
    return resolve_bundle(STORED_BUNDLES_DIRECTORY / name if name in TRAINED_BUNDLES else name)


def replace_value(bundle, key_path, value):
    """Return a copy of `bundle` with `value` at `key_path`, whose first key is a section of the manifest."""
    sections = {key_path[0]: copy.deepcopy(getattr(bundle, key_path[0]))}
    container = sections
    for key in key_path[:-1]:
        container = container[key]
    container[key_path[-1]] = value
    return replace(bundle, **sections)


def list_key_paths(value, key_path):
    """Return `key_path` and the paths of the values nested in `value`. Of a list, only both ends are used."""
    if isinstance(value, dict):
        keys = list(value)
    elif isinstance(value, list) and value:
        keys = [0, -1]
    else:
        keys = []
    return [key_path, *(path for key in keys for path in list_key_paths(value[key], (*key_path, key)))]


@pytest.mark.parametrize("name", [*READY_METHODS, *TRAINED_BUNDLES])
def test_misspelled_key_is_rejected(name):
    bundle = read_bundle(name)
    preprocessing = dict(bundle.preprocessing)
    preprocessing["spek_limit"] = preprocessing.pop("speck_limit")
    with pytest.raises(BundleError, match=r"preprocessing\.spek_limit = 5\.5: unknown key"):
        veinkit.load(replace(bundle, preprocessing=preprocessing))


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("default", "preprocessing.speck_limit", -1),
        ("default", "preprocessing.hidden_share", 2),
        ("default", "preprocessing.least_vein_odds", "high"),
        ("default", "preprocessing.artifact_threshold", 5.5),  # A field's name is not a stored key.
        ("default", "preprocessing.unwrapping.arc", 0),
        ("default", "preprocessing.unwrapping.longest", 0),
        ("default", "preprocessing.unwrapping.unknown", 1),
        ("default", "preprocessing.binarizing.surround", 0),
        ("default", "matching.unlike_share", 4),
        ("default", "calibration.tail_slope", "steep"),
        ("maximum-curvature", "preprocessing.features.sigma", 0),
        ("repeated-line-tracking", "preprocessing.features.walks", 0),
        ("wide-line", "preprocessing.features.radius", 32),
        ("gabor", "preprocessing.features.share", 1.5),
        ("gabor", "matching.across", 32),
        ("lbp", "preprocessing.features.block", 0),
        ("lbp", "matching.across", 16),
        ("pca", "preprocessing.shape", [32, 32]),
        ("pca", "preprocessing.streams", ["plain", "clahe"]),
        ("pca", "preprocessing.penalty", 0.1),
        ("sparse", "preprocessing.penalty", -1),
        ("sparse", "trained_on.classes", 3),
        ("two-stream", "preprocessing.shape", [32, 32]),
        ("two-stream", "preprocessing.streams", ["unknown"]),
        ("two-stream", "matching.unknown", 1),
    ],
)
def test_error_names_the_invalid_key_and_value(name, key, value):
    with pytest.raises(BundleError, match=re.escape(f"{key} = {value!r}")):
        veinkit.load(replace_value(read_bundle(name), key.split("."), value))


def test_absent_keys_keep_the_meaning_of_earlier_releases():
    bundle = read_bundle("veinkit.methods.default.method:Default")
    preprocessing = {
        key: bundle.preprocessing[key] for key in ("unwrapping", "least_vein_odds", "binarizing")
    }
    matching = {key: value for key, value in bundle.matching.items() if key not in LEGACY_MATCHING_DEFAULTS}
    method = veinkit.load(replace(bundle, preprocessing=preprocessing, matching=matching)).method
    assert method.preprocessor.config.artifact_threshold is None
    assert method.preprocessor.config.occluded_edge_fraction == 0
    assert method.matcher.config.to_manifest() == matching | LEGACY_MATCHING_DEFAULTS


def test_extractor_id_hashes_the_raw_settings():
    bundle = read_bundle("gabor")
    with_float = veinkit.load(bundle)
    with_integer = veinkit.load(replace_value(bundle, ("preprocessing", "unwrapping", "arc"), 1))
    assert with_integer.method.preprocessor.config == with_float.method.preprocessor.config
    assert with_integer.extractor != with_float.extractor


@pytest.mark.parametrize("base_class", [UnwrappingMethod, Gabor])
def test_plugin_keeps_its_own_keys_and_has_the_shared_ones_validated(base_class, frames):
    class RowMeans(base_class):
        def __init__(self, bundle):
            super().__init__(bundle)
            self.code_bytes = bundle.preprocessing["row_count"]

        def describe(self, finger):
            return finger.pixels[: self.code_bytes].mean(1).astype(np.uint8).tobytes()

        def compare(self, probes, references):
            return probes @ references.T

    bundle = replace_value(RowMeans.ready(), ("preprocessing", "row_count"), 5)
    bundle = replace_value(bundle, ("matching", "metric"), "dot")
    assert len(veinkit.Recognizer(RowMeans(bundle), bundle).extract(frames[0]).code) == 5
    with pytest.raises(BundleError, match="speck_limit = -1"):
        RowMeans(replace_value(bundle, ("preprocessing", "speck_limit"), -1))


@pytest.mark.parametrize("name", [*READY_METHODS, *TRAINED_BUNDLES])
def test_corrupted_value_gives_a_bundle_error_or_a_working_recognizer(name, frames):
    bundle = read_bundle(name)
    key_paths = [
        path for section in SECTIONS for path in list_key_paths(getattr(bundle, section), (section,))
    ]

    @settings(max_examples=400 if name == "default" else 60)
    @given(st.sampled_from([("method",), ("pipeline",), *key_paths]), CORRUPTED_VALUES)
    def check_corruption(key_path, value):
        try:
            recognizer = veinkit.load(replace_value(bundle, key_path, value), threads=1)
        except BundleError:
            return
        try:
            templates = [recognizer.extract(frame) for frame in frames[:2]]
        except UnusableImage:  # Valid settings, such as a high minimum vein logit, can reject an image.
            return
        assert np.isfinite(recognizer.score_matrix(templates, templates)).all()

    check_corruption()
