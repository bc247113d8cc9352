import sys
from dataclasses import replace

import pytest

import veinkit
from veinkit.core.bundle import Bundle
from veinkit.core.imports import import_object
from veinkit.methods import registry
from veinkit.methods.default.method import Default

PLUGIN_SOURCE = """
from veinkit.methods.default.method import Default
from veinkit.methods.unwrapping import UnwrappingMethod

class NextDefault(Default):
    pipeline = 99

class DerivedDefault(Default):
    pass

class ConstantCode(UnwrappingMethod):
    code_bytes = 1

    def describe(self, finger):
        return b"0"

    def compare(self, probes, references):
        return probes @ references.T
"""


@pytest.fixture
def register_next_generation(tmp_path, monkeypatch):
    """Return a function that registers a newer default, with a different preprocessor."""
    (tmp_path / "generation_plugin.py").write_text(PLUGIN_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)

    def register_generation():
        bundle = Default.ready()
        preprocessing = {**bundle.preprocessing, "speck_limit": 7.0}
        replace(bundle, pipeline=99, preprocessing=preprocessing).write(tmp_path / "bundle")
        generation = registry.Generation("generation_plugin:NextDefault", tmp_path / "bundle")
        monkeypatch.setitem(registry.REGISTRY["default"].generations, 99, generation)

    yield register_generation
    sys.modules.pop("generation_plugin", None)


@pytest.mark.parametrize("name", registry.REGISTRY)
def test_entry_agrees_with_its_classes(name):
    entry = registry.REGISTRY[name]
    for pipeline, generation in entry.generations.items():
        method_class = import_object(generation.implementation)
        assert registry.get_import_path(method_class) == generation.implementation
        assert method_class.pipeline == pipeline
        assert (method_class.ready() is None) == entry.requires_training


@pytest.mark.parametrize("name", registry.REGISTRY)
def test_trainers_and_recipe_can_be_imported(name):
    entry = registry.REGISTRY[name]
    assert entry.trainer or not entry.requires_training
    for import_path in filter(None, [entry.trainer, entry.synthetic_trainer]):
        assert callable(import_object(import_path))
    if entry.recipe:
        assert import_object(entry.recipe).body


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("default", False),
        ("gabor", False),
        ("pca", True),
        ("resnet18", True),
        ("unknown", False),
        ("veinkit.methods.classical.methods:Gabor", False),
        ("torch.nn:Flatten", True),
    ],
)
def test_only_subspaces_and_networks_require_training(method, expected):
    assert registry.requires_training(method) is expected


def test_name_loads_the_latest_generation_with_its_own_bundle(register_next_generation):
    previous_extractor = veinkit.load().extractor
    register_next_generation()
    recognizer = veinkit.load()
    assert type(recognizer.method).__name__ == "NextDefault"
    assert recognizer.bundle.pipeline == 99
    assert recognizer.method.preprocessor.config.artifact_threshold == 7.0
    assert recognizer.extractor != previous_extractor


def test_stored_bundle_is_loaded_by_its_own_generation(register_next_generation, frames):
    original = veinkit.load(Default.ready())
    packed_bundle = original.bundle.pack()
    register_next_generation()
    recognizer = veinkit.load(Bundle.unpack(packed_bundle, "stored bundle"))
    assert type(recognizer.method) is Default
    assert recognizer.extract(frames[0]) == original.extract(frames[0])


@pytest.mark.parametrize(
    "method",
    [
        "gabor",
        "veinkit.methods.default.method:Default",
        "generation_plugin:ConstantCode",
        "generation_plugin:DerivedDefault",
    ],
)
def test_new_generation_does_not_change_other_extractor_ids(register_next_generation, method):
    expected_extractor = veinkit.load(method).extractor
    register_next_generation()
    assert veinkit.load(method).extractor == expected_extractor


@pytest.mark.parametrize("stored_path", registry.MOVED_CLASSES)
def test_bundle_with_the_path_of_a_moved_class_loads(stored_path):
    bundle = veinkit.load(stored_path).bundle
    assert bundle.method == stored_path
    assert type(veinkit.load(bundle).method).__name__ == stored_path.partition(":")[2]
