"""The documentation's examples run as written, and its reference pages agree with the code."""

import ast
import contextlib
import inspect
import json
import os
import pkgutil
import re
import shutil
import signal
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from PIL import Image

import veinkit
from veinkit.core.config import StoredConfig
from veinkit.matching.elastic.config import ElasticMatcherConfig
from veinkit.methods.default.method import LEGACY_MATCHING_DEFAULTS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPT_TIMEOUT_SECONDS = 300
# A regular expression for the whole output of each page's Python examples.
EXPECTED_OUTPUTS = {
    "README.md": r"True\nana\n",
    "docs/api.md": r"True 50\.0\n",
    "docs/usage.md": r"True 40\.0\n\(1, 2\)\nquality (0\.\d\d|1\.00)\nTrue\n",
    "docs/gallery.md": r"True\nana\n\['ana'\]\n",
    "docs/evaluation.md": r"EER 1?\d\.\d\d%\n",  # Below 20%. The exact value depends on the processor.
    "docs/training.md": r"veinatnnet 96906\n",
}
# The API reference shows these classes without a module path, which is not part of the public interface.
RESULT_CLASS_MODULES = {
    "Bundle": "veinkit.core.bundle",
    "Dataset": "veinkit.datasets",
    "Duplicate": "veinkit.gallery.duplicates",
    "Event": "veinkit.gallery.events",
    "Identification": "veinkit.gallery.results",
    "ImportResult": "veinkit.gallery.importing",
    "Metrics": "veinkit.evaluation.metrics",
    "Quality": "veinkit.imaging.quality",
    "Status": "veinkit.gallery.results",
    "Subject": "veinkit.gallery.results",
}


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def read_code_blocks(page, language):
    """Return the concatenated code blocks of `page` that are fenced as `language`."""
    blocks = re.findall(rf"^```{language}\n(.*?)^```", read_page(page), re.DOTALL | re.MULTILINE)
    assert blocks
    return "".join(blocks)


def list_first_column_names(text, header):
    """Return the code spans in the first column of each table in `text` whose first header is `header`."""
    tables = re.findall(rf"^\| {header} \|.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    return [name for cell in cells for name in re.findall(r"`([^`]+)`", cell)]


@pytest.fixture
def example_files(tmp_path, monkeypatch, synthetic_dataset, small_dataset):
    """Change to a directory that holds the images and the dataset that the examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    capture_paths = sorted((synthetic_dataset / "001/right-index").iterdir())
    for names in ("a1 a2 a3 a", "ana-1 ana-2 ana-3 probe", "left_01 left_02 left_03 b"):
        for name, capture_path in zip(names.split(), capture_paths, strict=True):
            shutil.copy(capture_path, f"{name}.png")
    shutil.copytree(small_dataset, "dataset")


def run_script(script):
    """Run `script` with a free port in place of 8000, kill its background jobs, and return its output."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script = script.replace("8000", str(listener.getsockname()[1]))
    output_path = Path("script-output.txt")
    with output_path.open("w") as output_file:
        process = subprocess.Popen(["bash", "-e", "-c", script], stdout=output_file, start_new_session=True)
    try:
        assert process.wait(SCRIPT_TIMEOUT_SECONDS) == 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return output_path.read_text()


@pytest.mark.parametrize("page", EXPECTED_OUTPUTS)
def test_python_examples_print_the_expected_output(page, example_files, capsys):
    exec(read_code_blocks(page, "python"), {})
    output = capsys.readouterr().out
    assert re.fullmatch(EXPECTED_OUTPUTS[page], output), output


def test_readme_commands_report_a_match(example_files):
    assert re.search(r"(?<!no )match \(score", run_script(read_code_blocks("README.md", "sh")))


def test_sensor_tutorial_ends_with_an_identification_over_http(example_files, synthetic_dataset):
    for source_path in synthetic_dataset.rglob("*.png"):
        destination_path = "my-sensor" / source_path.relative_to(synthetic_dataset)
        destination_path.parent.mkdir(parents=True, exist_ok=True)
        Image.open(source_path).save(destination_path)
    [assignments] = re.findall(r"^    (A=.*)$", read_page("docs/own-sensor.md"), re.MULTILINE)
    output = run_script(f"{assignments}\n{read_code_blocks('docs/own-sensor.md', 'sh')}")
    assert output.endswith('{"subject":"001"}')


def test_service_quick_start_verifies_and_identifies(example_files):
    output = run_script(read_code_blocks("docs/service.md", "sh"))
    assert output.endswith('{"match":true}{"subject":"ana"}')


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_exist(page):
    for file_name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / file_name if file_name else page
        assert target.exists(), file_name
        if anchor:
            headings = re.findall(r"^#+ (.*)$", read_page(target), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
            assert anchor in anchors


API_SECTIONS = dict(
    re.findall(r"^### `(\S+)`\n(.*?)(?=^##|\Z)", read_page("docs/api.md"), re.DOTALL | re.MULTILINE)
)


def assert_signature_matches(documented_signature, function):
    """Check the names, order and defaults of the documented parameters. Only optional ones may be omitted."""
    documented = ast.parse(f"def {documented_signature}: pass").body[0].args
    parameters = dict(inspect.signature(function).parameters)
    parameters.pop("self", None)

    positional_names = [argument.arg for argument in documented.args]
    keyword_names = [argument.arg for argument in documented.kwonlyargs]
    assert positional_names == list(parameters)[: len(positional_names)]
    assert set(keyword_names) <= set(parameters)

    defaults = dict(zip(reversed(positional_names), reversed(documented.defaults), strict=False))
    for name, default in zip(keyword_names, documented.kw_defaults, strict=True):
        if default is not None:
            defaults[name] = default
    for name, parameter in parameters.items():
        is_required = name in positional_names + keyword_names and name not in defaults
        assert is_required == (parameter.default is inspect.Parameter.empty), name
        if name in defaults:
            assert ast.literal_eval(defaults[name]) in (..., parameter.default), name


def list_member_names(documented_class):
    """Return the attributes of `documented_class`, including those that are only annotated."""
    return {*dir(documented_class), *inspect.get_annotations(documented_class)}


@pytest.mark.parametrize("name", API_SECTIONS)
def test_api_reference_matches_the_code(name, recognizer):
    section = API_SECTIONS[name]
    import_path = f"{RESULT_CLASS_MODULES[name]}.{name}" if name in RESULT_CLASS_MODULES else name
    documented_object = pkgutil.resolve_name(import_path)
    signatures = re.findall(r"^    (\w+\(.*\))$", section, re.MULTILINE)
    members = list_first_column_names(section, "member")
    assert signatures or members

    for signature in signatures:
        assert signature.startswith(f"{documented_object.__name__}(")
        assert_signature_matches(signature, documented_object)
    for parameter_name in list_first_column_names(section, "parameter"):
        assert parameter_name in inspect.signature(documented_object).parameters
    for member in members:
        member_name, parenthesis, _ = member.partition("(")
        if parenthesis:
            assert_signature_matches(member, getattr(documented_object, member_name))
        elif documented_object is veinkit.Recognizer:  # Its attributes exist only on an instance.
            assert hasattr(recognizer, member_name)
        else:
            assert member_name in list_member_names(documented_object)


def test_api_reference_lists_exactly_the_top_level_exports():
    names = [*API_SECTIONS, *list_first_column_names(read_page("docs/api.md"), "exception")]
    top_level_names = {name for name in names if name.count(".") == 1}
    assert top_level_names == {f"veinkit.{name}" for name in veinkit.__all__}


def list_config_classes(base_class=StoredConfig):
    """Return the imported subclasses of `base_class` that veinkit defines, at any depth."""
    subclasses = [
        subclass for subclass in base_class.__subclasses__() if subclass.__module__.startswith("veinkit.")
    ]
    return subclasses + [
        descendant for subclass in subclasses for descendant in list_config_classes(subclass)
    ]


def test_bundle_reference_lists_every_stored_key_of_the_config_classes():
    for module in pkgutil.walk_packages(import_module("veinkit.methods").__path__, "veinkit.methods."):
        import_module(module.name)
    config_classes = list_config_classes()
    assert {"Calibration", "ElasticMatcherConfig", "GaborConfig", "SparseConfig"} <= {
        config_class.__name__ for config_class in config_classes
    }

    documented_paths = list_first_column_names(read_page("docs/bundles.md"), "key")
    documented_keys = {path.rpartition(".")[2] for path in documented_paths}
    for config_class in config_classes:
        stored_keys = {field.alias or name for name, field in config_class.model_fields.items()}
        assert stored_keys <= documented_keys, config_class


def test_bundle_reference_gives_the_default_and_shipped_matcher_settings(recognizer):
    rows = re.findall(r"^\| `(\w+)` \|.*\| (.*) \| (.*) \|$", read_page("docs/bundles.md"), re.MULTILINE)
    shipped = recognizer.bundle.matching
    documented = {
        key: (json.loads(default), json.loads(value)) for key, default, value in rows if key in shipped
    }
    defaults = ElasticMatcherConfig().to_manifest() | LEGACY_MATCHING_DEFAULTS
    assert documented == {key: (defaults[key], value) for key, value in shipped.items()}


def test_example_manifest_matches_the_built_in_bundle(tmp_path):
    example = json.loads(read_code_blocks("docs/bundles.md", "json"))
    veinkit.load(example["method"]).bundle.write(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text(encoding="utf-8"))
    assert list(example) == list(manifest)
    assert set(manifest) <= set(list_first_column_names(read_page("docs/bundles.md"), "key"))
    for key in manifest.keys() - {"files", "checksum"}:
        assert example[key] == manifest[key]
