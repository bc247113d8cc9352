import importlib
import shutil

import numpy as np
import pytest

from veinkit import VeinkitError
from veinkit.evaluation.template_cache import compute_source_hash
from veinkit.methods.recognizer import Recognizer

EXTRACTION_PACKAGE_NAMES = ["veinkit.imaging", "veinkit.matching", "veinkit.methods"]


def test_cached_templates_are_encrypted_and_reused_until_a_file_changes(
    evaluate_default, mutable_dataset, tmp_path, monkeypatch
):
    cache_directory = tmp_path / "cache"
    first_result = evaluate_default(mutable_dataset, cache=cache_directory)
    cache_paths = [path for path in cache_directory.rglob("*") if path.is_file()]
    assert len(cache_paths) == 96
    assert not any(b"VEIN" in path.read_bytes()[:40] for path in cache_paths)

    extracted_paths = []
    original_extract = Recognizer.extract

    def record_extraction(recognizer, path):
        extracted_paths.append(path)
        return original_extract(recognizer, path)

    monkeypatch.setattr(Recognizer, "extract", record_extraction)
    cache_paths[0].write_bytes(cache_paths[0].read_bytes()[:100])
    cached_result = evaluate_default(mutable_dataset, cache=cache_directory)
    np.testing.assert_array_equal(cached_result.comparisons.scores, first_result.comparisons.scores)
    assert len(extracted_paths) == 1

    shutil.copy(mutable_dataset / "002/left-index/1-01.png", mutable_dataset / "001/right-index/1-01.png")
    mislabeled_result = evaluate_default(mutable_dataset, cache=cache_directory)
    assert mislabeled_result.metrics.eer.value > first_result.metrics.eer.value


def test_an_unwritable_cache_is_not_an_error(evaluate_default, small_dataset, tmp_path):
    (tmp_path / "file").touch()
    assert evaluate_default(small_dataset, cache=tmp_path / "file/cache").metrics.genuine_pair_count == 75


@pytest.mark.parametrize("package_name", EXTRACTION_PACKAGE_NAMES)
def test_editing_an_extraction_package_changes_the_source_hash(package_name, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.import_module(package_name), "__path__", [str(tmp_path)])
    source_path = tmp_path / "subpackage/module.py"
    source_path.parent.mkdir()
    source_path.write_text("THRESHOLD = 1\n")
    original_hash = compute_source_hash.__wrapped__()
    source_path.write_text("THRESHOLD = 2\n")
    assert compute_source_hash.__wrapped__() != original_hash


@pytest.mark.parametrize("package_name", EXTRACTION_PACKAGE_NAMES)
def test_a_package_without_source_files_is_an_error(package_name, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.import_module(package_name), "__path__", [str(tmp_path / "renamed")])
    with pytest.raises(VeinkitError, match=f"no source files of {package_name}"):
        compute_source_hash.__wrapped__()
