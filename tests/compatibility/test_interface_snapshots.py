"""Names that users' programs depend on. A rename in the source must not change them.

Each snapshot is a sorted list of lines. After a deliberate addition, run these tests with
`VEINKIT_UPDATE_SNAPSHOTS=1` and review the diff. A removed line is a breaking change.
"""

import inspect
import json
import os
import re
from pathlib import Path
from typing import get_args

import pytest
import typer
from fastapi.testclient import TestClient
from typer.testing import CliRunner

import veinkit
from veinkit.cli.app import app
from veinkit.methods.registry import list_published_network_names
from veinkit.service.app import create_app
from veinkit.synthesis.dataset import write_dataset
from veinkit.training.published.recipes import build_recipe

SNAPSHOT_DIRECTORY = Path(__file__).parent / "snapshots"
IMAGE_DIRECTORY = Path(__file__).parent / "fixtures" / "images"
# This model finds a defect in the reference image, so that the lists of defects have an item.
GENERATION_1 = "40859d8736df2ca4842f27df16f27c75"
OPENAPI_PROSE_KEYS = {"description", "summary", "version"}


def assert_matches_snapshot(name, lines):
    path = SNAPSHOT_DIRECTORY / f"{name}.txt"
    actual = sorted(set(lines))
    if os.environ.get("VEINKIT_UPDATE_SNAPSHOTS"):
        path.write_text("".join(f"{line}\n" for line in actual), encoding="utf-8")
    assert actual == path.read_text(encoding="utf-8").splitlines()


def flatten_json(value, path=""):
    """Yield (path, leaf value). All items of a list share the path `path[]`."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from flatten_json(item, f"{path}.{key}")
    elif isinstance(value, list) and value:
        for item in value:
            yield from flatten_json(item, f"{path}[]")
    else:
        yield path, value


def list_key_paths(label, value):
    """Whether a list of plain values is empty or null depends on the data, so both give the same path."""
    return [f"{label}: {path.removesuffix('[]')}" for path, _ in flatten_json(value)]


def list_parameters(command, path):
    yield path
    argument_count = 0
    for parameter in command.params:
        if parameter.param_type_name == "argument":
            argument_count += 1
            name = f"argument-{argument_count}"
        else:
            name = "/".join([*parameter.opts, *parameter.secondary_opts])
        annotation = parameter.type_descriptor.annotation
        value_type = "|".join(map(str, get_args(annotation))) or annotation.__name__
        yield (
            f"{path} {name} type={value_type} default={parameter.default} "
            f"required={parameter.required} multiple={parameter.multiple or parameter.nargs == -1}"
        )
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_parameters(subcommand, f"{path} {name}")


def run_command(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


@pytest.fixture
def gallery(tmp_path):
    with veinkit.Gallery.open(tmp_path / "gallery.db", create=True, method=GENERATION_1) as gallery:
        yield gallery


def test_commands_and_options_match_the_snapshot():
    assert_matches_snapshot("commands", list_parameters(typer.main.get_command(app), "veinkit"))


def test_public_signatures_match_the_snapshot():
    methods = {
        "Recognizer": "extract extract_many inspect quality compare score_matrix class_scores",
        "Template": "to_bytes from_bytes",
        "Gallery": "open restore close warm_up enroll verify identify subjects describe delete suspend "
        "events status keep_events recalibrate backup rekey upgrade update_subject rename_subject "
        "export_subject import_subject list_pending_fingers list_lockouts unlock",
    }
    functions = {"load": veinkit.load}
    for class_name, names in methods.items():
        for name in names.split():
            functions[f"{class_name}.{name}"] = getattr(getattr(veinkit, class_name), name)
    lines = list(veinkit.__all__)
    for name, function in functions.items():
        for index, parameter in enumerate(inspect.signature(function).parameters.values()):
            position = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else index
            lines.append(f"{name} {position} {parameter.name}")
    assert_matches_snapshot("signatures", lines)


def test_openapi_document_matches_the_snapshot(gallery):
    leaves = flatten_json(create_app(gallery).openapi())
    lines = [f"{path} = {value}" for path, value in leaves if path.rsplit(".")[-1] not in OPENAPI_PROSE_KEYS]
    assert_matches_snapshot("openapi", lines)


def test_http_response_keys_and_prometheus_labels_match_the_snapshot(gallery):
    headers = {"Authorization": f"Bearer {gallery.api_keys.add('admin', 'admin')}"}
    image = (IMAGE_DIRECTORY / "reference.png").read_bytes()
    upload = {"files": {"image": image, "images": image}, "data": {"subject": "ana"}}
    lines = []
    with TestClient(create_app(gallery), headers=headers) as client:
        for method, route, arguments in [
            *(("POST", f"/v1/{name}", upload) for name in ("enroll", "verify", "identify", "inspect")),
            *(("GET", route, {}) for route in ("/v1/subjects", "/v1/events", "/health")),
            ("POST", "/v1/verify", {"files": {"image": b"text"}, "data": {"subject": "ana"}}),
        ]:
            response = client.request(method, route, **arguments)
            lines += list_key_paths(f"{method} {route} {response.status_code}", response.json())
        metrics = client.get("/metrics").text
    lines += re.findall(r"^veinkit_\w+", metrics, re.M)
    lines += re.findall(r'route="\w+"', metrics)
    lines += re.findall(r"(\w+)=\"", "".join(re.findall(r"^veinkit_.*$", metrics, re.M)))
    assert_matches_snapshot("http", lines)


def test_json_output_keys_and_report_files_match_the_snapshot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_dataset(
        Path("dataset"), subject_count=24, finger_count=1, capture_count=2, seed=3, pre_cropped=True
    )
    reference, genuine = IMAGE_DIRECTORY / "reference.png", IMAGE_DIRECTORY / "genuine.png"
    commands = [
        ["demo"],
        ["compare", reference, genuine],
        ["compare", reference, "missing.png"],
        ["inspect", reference, "--method", GENERATION_1],
        ["explain", reference, genuine, "--samples", 100],
        ["enroll", "ana", reference],
        ["enroll", "ben", genuine, "--no-check-duplicates"],
        ["duplicates"],
        ["delete", "ben"],
        ["verify", "ana", genuine],
        ["identify", genuine],
        ["list"],
        ["suspend", "ana"],
        ["events"],
        ["status"],
        ["keys", "add", "door", "--role", "terminal"],
        ["keys", "list"],
        ["keys", "revoke", "door"],
        ["backup", "backup.db"],
        ["restore", "backup.db", "--replace"],
        ["rekey"],
        ["synth", "synthetic", "--subjects", 1, "--fingers", 1],
        ["import", "synthetic"],
        ["subjects", "update", "ana", "--group", "staff"],
        ["subjects", "rename", "ana", "e1042"],
        ["subjects", "export", "e1042"],
        ["unlock", "e1042"],
        ["upgrade"],
        ["delete", "001"],
        ["import", "synthetic"],  # Skips the deleted subject.
        ["calibrate", "dataset", "--out", "calibrated"],
        ["train", "pca", "dataset", "--protocol", "cross-session", "--out", "pca"],
        ["evaluate", "dataset", "--out", "all-pairs"],
        ["evaluate", "dataset", "--protocol", "random-split", "--repeats", 2, "--out", "random-split"],
        ["evaluate", "--scores", "all-pairs/scores.csv", "--out", "score-file"],
    ]
    lines = []
    for command in commands:
        label = " ".join(command[:2]) if command[0] in ("keys", "subjects") else command[0]
        lines += list_key_paths(label, json.loads(run_command(*command, "--json").stdout))
    lines.append(f"events --csv: {run_command('events', '--csv').stdout.splitlines()[0]}")
    for report in map(Path, ("all-pairs", "random-split", "score-file")):
        lines += list_key_paths(f"{report}/metrics.json", json.loads((report / "metrics.json").read_bytes()))
        lines += [path.as_posix() for path in report.iterdir()]
    for path in map(Path, ("all-pairs/scores.csv", "random-split/split.csv", "synthetic/manifest.csv")):
        lines.append(f"{path.as_posix()}: {path.read_text(encoding='utf-8').splitlines()[0]}")
    assert_matches_snapshot("outputs", lines)


def test_safetensors_keys_match_the_snapshot():
    names = list_published_network_names()
    lines = [f"{name}: {key}" for name in names for key in build_recipe(name).body().state_dict()]
    assert_matches_snapshot("safetensors", lines)
