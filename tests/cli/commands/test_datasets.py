"""The commands `evaluate` and `synth`."""

import json
import socket
import sys

import numpy as np
import pytest
from PIL import Image

REPORT_FILE_NAMES = {
    "metrics.json",
    "report.html",
    "scores.csv",
    "split.csv",
    "rates.csv",
    "rates.tex",
    "det.pdf",
    "cmc.pdf",
    "histogram.pdf",
}


def copy_in_mixed_formats(source_paths, output_directory):
    """Save up to four images in `output_directory`, in different file formats and at different scales."""
    output_directory.mkdir(parents=True)
    for path, scale, suffix in zip(source_paths, (1, 2, 1, 3), ("BMP", "png", "Tif", "JPG"), strict=False):
        with Image.open(path) as image:
            resized_image = image.resize((scale * image.width, scale * image.height))
        resized_image.save(output_directory / f"{path.stem}.{suffix}")


def test_synthetic_dataset_is_evaluated_and_the_report_is_replaced(run_command, run_json, tmp_path):
    assert run_json("synth", "dataset", "--subjects", 4, "--captures", 2, "--crop")["images"] == 32
    options = ("--protocol", "cross-session", "--enroll", 2, "--subjects", "even", "--out", "report")
    summary = run_json("evaluate", "dataset", *options, "--exclude", "002/left-index/2-01.png")
    assert summary == json.loads((tmp_path / "report/metrics.json").read_text())
    assert summary["dataset"]["people"] == 2
    assert summary["methods"]["default"]["genuine_pairs"] == 7
    second_result = run_command("evaluate", "dataset", *options)
    assert "too few impostor pairs" in second_result.stdout
    assert "Extracting: 16 of 16" in second_result.stderr
    assert {path.name for path in (tmp_path / "report").glob("[!.]*")} == REPORT_FILE_NAMES


def test_failed_evaluation_leaves_no_output_directory(run_failing, tmp_path, synthetic_dataset):
    assert "no such directory" in run_failing("evaluate", "missing", "--out", "report")
    assert "cross-session" in run_failing("evaluate", synthetic_dataset, "--enroll", 2, "--out", "report")
    assert not (tmp_path / "report").exists()


def test_evaluate_requires_either_a_dataset_or_a_score_file(run_failing):
    assert "pass a dataset" in run_failing("evaluate")
    assert "cannot be combined" in run_failing("evaluate", "--scores", "scores.csv", "--subjects", "odd")


def test_extracted_archive_with_metadata_files_is_evaluated_and_imported(
    run_json, synthetic_dataset, tmp_path
):
    dataset_root = tmp_path / "mes données/archive/archive"
    for subject_id, name, image_count in (("001", "José María", 4), ("002", "李雷", 4), ("003", "=1+1", 1)):
        source_paths = sorted((synthetic_dataset / subject_id / "left-index").iterdir())
        copy_in_mixed_formats(source_paths[:image_count], dataset_root / name)
    metadata_files = [
        "archive/李雷/Thumbs.db",
        "archive/.DS_Store",
        "archive/李雷/._1-01.BMP",
        "__MACOSX/archive/李雷/._1-01.BMP",
    ]
    for name in metadata_files:
        (dataset_root.parent / name).parent.mkdir(parents=True, exist_ok=True)
        (dataset_root.parent / name).write_bytes(b"metadata")
    (dataset_root / "李雷/loop").symlink_to(dataset_root)

    summary = run_json("evaluate", "mes données")
    skipped_names = {file["name"] for file in summary["dataset"]["skipped"]}
    assert skipped_names == {f"archive/{name}" for name in (*metadata_files, "archive/李雷/loop")}
    metrics = summary["methods"]["default"]
    assert (metrics["genuine_pairs"], metrics["impostor_pairs"], metrics["eer"]["value"]) == (12, 24, 0)
    assert ",=1" not in (tmp_path / "veinkit-report/scores.csv").read_text(encoding="utf-8")
    assert run_json("import", "mes données", "--gallery", "gallery.db")["enrolled"] == 3


def test_scheduler_option_names_the_missing_extra(run_failing, synthetic_dataset, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        assert "[cluster]" in run_failing("evaluate", synthetic_dataset, "--scheduler", address)


def test_repeats_split_and_train_again_for_each_seed(run_json, synthetic_dataset):
    options = ("--method", "pca", "--protocol", "random-split", "--sessions", "1,2")
    eer_statistics = run_json("evaluate", synthetic_dataset, *options, "--repeats", 3)["over_seeds"]["pca"][
        "EER"
    ]
    third_seed_summary = run_json("evaluate", synthetic_dataset, *options, "--seed", 2)
    assert eer_statistics["values"][2] == third_seed_summary["methods"]["pca"]["eer"]["value"]
    assert eer_statistics["mean"] == pytest.approx(np.mean(eer_statistics["values"]))
    assert eer_statistics["standard_deviation"] > 0


def test_all_pairs_protocol_rejects_repeats_and_untrained_methods(run_failing, synthetic_dataset):
    assert "every seed" in run_failing("evaluate", synthetic_dataset, "--repeats", 2)
    assert "trained first" in run_failing("evaluate", synthetic_dataset, "--method", "cnn")


def test_protocol_defaults_to_that_of_the_bundle(run_json, synthetic_dataset):
    run_json("train", "pca", synthetic_dataset, "--protocol", "random-split", "--out", "pca")
    assert run_json("evaluate", synthetic_dataset, "--method", "pca")["protocol"] == "random-split"
