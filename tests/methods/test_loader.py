import subprocess
import sys
from dataclasses import replace

import pytest

import veinkit
from veinkit import BundleError


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"method": "future"}, "'future' is unknown"),
        ({"pipeline": 99}, "pipeline 99.*Upgrade"),
        ({"pipeline": 1}, "pipeline 1.*Train or calibrate"),
        ({"files": {}}, r"no file locator\.onnx"),
        ({"matching": {"unknown": 1}}, r"matching\.unknown"),
    ],
)
def test_unsupported_bundle_is_rejected(recognizer, changes, expected_message):
    with pytest.raises(BundleError, match=expected_message):
        veinkit.load(replace(recognizer.bundle, **changes))


def test_error_for_an_unknown_method_lists_the_method_names():
    with pytest.raises(BundleError, match="default"):
        veinkit.load("defualt")


def test_error_for_an_untrained_method_names_the_command():
    with pytest.raises(BundleError, match="veinkit train pca"):
        veinkit.load("pca")


def test_manifest_does_not_cause_a_plugin_import(recognizer, tmp_path, monkeypatch):
    (tmp_path / "unimported_plugin.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(BundleError, match="Import unimported_plugin before"):
        veinkit.load(replace(recognizer.bundle, method="unimported_plugin:Plugin"))
    assert "unimported_plugin" not in sys.modules


def test_heavy_modules_are_imported_only_when_needed():
    program = """
import os, sys, veinkit, veinkit.cli.app, veinkit.methods.registry
assert not {"numpy", "pydantic"} & set(sys.modules)
veinkit.load()
assert not {"torch", "matplotlib", "PIL.ImageDraw", "PIL.ImageFont"} & set(sys.modules)
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_extractor_id_loads_the_builtin_model(recognizer):
    for name in ("default", "gabor"):
        bundle = veinkit.load(name).bundle
        assert veinkit.load(bundle.extractor).bundle == bundle
    with pytest.raises(BundleError, match="no built-in model"):
        veinkit.load("0" * 32)
