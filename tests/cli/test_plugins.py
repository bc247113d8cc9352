"""The example method and network of docs/own-methods.md, used from the command line."""

import re
import sys
from pathlib import Path

import pytest

GUIDE_PATH = Path(__file__).parents[2] / "docs/own-methods.md"
MAX_EXAMPLE_LINES = 29


@pytest.fixture(autouse=True)
def example_modules(tmp_path, monkeypatch):
    """Save each example of the guide in the working directory, under the file name in its first line."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    examples = re.findall(r"```python\n# (\w+)\.py\n(.*?)```", GUIDE_PATH.read_text("utf-8"), re.DOTALL)
    for module_name, source in examples:
        assert len(source.splitlines()) <= MAX_EXAMPLE_LINES
        (tmp_path / f"{module_name}.py").write_text(source)
        monkeypatch.delitem(sys.modules, module_name, raising=False)


def test_example_method_is_evaluated_and_its_bundle_imports_nothing(run_json, run_failing, synthetic_dataset):
    summary = run_json("evaluate", synthetic_dataset, "--method", "signs:Signs")
    assert summary["methods"]["signs:Signs"]["eer"]["value"] < 0.4
    run_json("calibrate", synthetic_dataset, "--method", "signs:Signs", "--out", "bundle")
    compare_arguments = ("compare", "reference.png", "reference.png", "--method", "bundle")
    assert run_json(*compare_arguments)["match"]
    del sys.modules["signs"]
    assert "Import signs" in run_failing(*compare_arguments)
    assert "signs" not in sys.modules


def test_example_network_is_trained_and_runs_without_its_source(run_json, small_dataset, tmp_path):
    run_json("train", "tiny:Tiny", small_dataset, "--protocol", "random-split", "--out", "bundle")
    del sys.modules["tiny"]
    (tmp_path / "tiny.py").unlink()
    summary = run_json("evaluate", small_dataset, "--method", "bundle")
    assert summary["methods"]["bundle"]["rank_1"]["value"] >= 0.6


def test_entry_points_register_method_and_network_names(run_json, small_dataset, tmp_path):
    metadata_directory = tmp_path / "plugin-1.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    entry_points = "[veinkit.methods]\nsigns = signs:Signs\n[veinkit.networks]\ntiny = tiny:Tiny\n"
    (metadata_directory / "entry_points.txt").write_text(entry_points)
    sys.path.append(str(tmp_path))
    options = ("--method", "signs", "--method", "tiny", "--protocol", "cross-session", "--epochs", 1)
    results = run_json("evaluate", small_dataset, *options)["methods"]
    assert results["signs"]["scored_by"] == "templates"
    assert results["tiny"]["scored_by"] == "class scores"
