import json
from dataclasses import replace

import pytest

from veinkit import BundleError
from veinkit.core.bundle import Bundle
from veinkit.core.manifest import encode_manifest

BUNDLE = Bundle(
    method="default",
    pipeline=1,
    preprocessing={"arc": 1.5},
    calibration={"tail_slope": 250.0},
    files={"net.onnx": b"weights", "net.safetensors": b"training weights"},
)


def test_written_bundle_is_read_back_unchanged(tmp_path):
    BUNDLE.write(tmp_path)
    assert Bundle.read(tmp_path) == BUNDLE


def test_packed_bundle_omits_only_the_training_files():
    assert Bundle.unpack(BUNDLE.pack(), "archive") == replace(BUNDLE, files={"net.onnx": b"weights"})


@pytest.mark.parametrize(
    ("changes", "keeps_extractor"),
    [
        ({"calibration": None}, True),
        ({"matching": {"penalty": 1}}, True),
        ({"files": {"net.onnx": b"weights"}}, True),
        ({"files": {"net.onnx": b"other weights"}}, False),
        ({"preprocessing": {"arc": 1.0}}, False),
        ({"pipeline": 2}, False),
    ],
)
def test_extractor_id_depends_only_on_what_determines_a_template(changes, keeps_extractor):
    assert (replace(BUNDLE, **changes).extractor == BUNDLE.extractor) == keeps_extractor


@pytest.mark.parametrize(
    ("file_name", "original", "replacement", "expected_message"),
    [
        ("net.onnx", b"w", b"x", "net.onnx has changed"),
        ("manifest.json", b"250.0", b"950.0", "manifest.json has changed"),
        ("manifest.json", b"{", b"[", "cannot be read"),
        ("manifest.json", b'"format": 1', b'"format": 2', "Upgrade"),
    ],
)
def test_error_names_the_corruption(tmp_path, file_name, original, replacement, expected_message):
    BUNDLE.write(tmp_path)
    path = tmp_path / file_name
    path.write_bytes(path.read_bytes().replace(original, replacement))
    with pytest.raises(BundleError, match=expected_message):
        Bundle.read(tmp_path)


def test_error_names_a_missing_file(tmp_path):
    BUNDLE.write(tmp_path)
    (tmp_path / "net.onnx").unlink()
    with pytest.raises(BundleError, match=r"net\.onnx"):
        Bundle.read(tmp_path)


@pytest.mark.parametrize(
    "key", ["method", "pipeline", "preprocessing", "matching", "calibration", "trained_on", "files"]
)
def test_error_names_a_manifest_field_of_the_wrong_type(tmp_path, key):
    BUNDLE.write(tmp_path)
    manifest_path = tmp_path / "manifest.json"
    fields = json.loads(manifest_path.read_bytes())
    del fields["checksum"]
    manifest_path.write_bytes(encode_manifest(fields | {key: 2.5}))
    with pytest.raises(BundleError, match=rf"{key} = 2\.5: expected"):
        Bundle.read(tmp_path)
