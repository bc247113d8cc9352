"""The commands `train` and `calibrate`."""

import csv
import subprocess
import sys
from pathlib import Path

import veinkit


def count_csv_rows(path):
    with Path(path).open() as file:
        return len(list(csv.DictReader(file)))


def test_calibrated_bundle_makes_decisions(run_json, synthetic_dataset):
    assert run_json("calibrate", synthetic_dataset, "--out", "bundle")["calibration"]["supported"] > 15
    assert run_json("compare", "reference.png", "genuine.png", "--method", "bundle")["match"] is True


def test_trained_bundle_makes_no_decision_before_calibration(run_command, run_json):
    extractor_id = run_json("train", "default", "--scale", 0.0001, "--out", "bundle")["extractor"]
    assert veinkit.load("bundle").extractor == extractor_id
    assert extractor_id != veinkit.load().extractor
    assert run_command("compare", "reference.png", "reference.png", "--method", "bundle").exit_code == 2


def test_train_names_the_missing_extra(run_failing, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "[train]" in run_failing("train", "default", "--out", "bundle")


def test_killed_training_resumes_and_its_bundle_is_evaluated_on_its_split(
    run_command, run_json, run_failing, small_dataset, tmp_path
):
    protocol_option = ("--protocol", "random-split")
    arguments = [
        "train",
        "cnn",
        small_dataset,
        *protocol_option,
        "--epochs",
        "10",
        "--seed",
        "4",
        "--out",
        "bundle",
    ]
    command = [sys.executable, "-m", "veinkit", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert any(line.startswith("Training cnn: 3 of") for line in process.stderr)
        process.kill()
    resumed_result = run_command(*arguments)
    assert resumed_result.exit_code == 0
    assert "cnn: 10 of 10" in resumed_result.stderr
    assert "cnn: 1 of" not in resumed_result.stderr
    assert (tmp_path / "bundle/loss.pdf").exists()
    assert not list(tmp_path.glob("bundle/.veinkit-partial*"))

    summary = run_json(
        "evaluate", small_dataset, "--method", "bundle", "--method", "default", *protocol_option
    )
    assert [result["scored_by"] for result in summary["methods"].values()] == ["class scores", "templates"]
    assert count_csv_rows("veinkit-report/bundle/scores.csv") == 10 * 5
    assert count_csv_rows("veinkit-report/default/scores.csv") == 10 * 5
    assert "EER" in summary["differences"][0]["rates"]
    assert "was trained on" in run_failing(
        "evaluate", small_dataset, "--method", "bundle", "--protocol", "all-pairs"
    )

    score_file_summary = run_json(
        "evaluate", "--scores", "veinkit-report/bundle/scores.csv", "--out", "second"
    )
    expected_f1 = summary["methods"]["bundle"]["classification"]["f1"]
    assert score_file_summary["methods"]["scores"]["classification"]["f1"] == expected_f1


def test_calibrated_network_compares_unseen_fingers_without_pytorch(
    run_json, run_failing, cbam_bundle, synthetic_dataset, tmp_path
):
    cbam_bundle.write(tmp_path / "bundle")
    assert "calibrate" in run_failing("compare", "reference.png", "genuine.png", "--method", "bundle")
    run_json("calibrate", synthetic_dataset, "--method", "bundle", "--out", "calibrated")
    program = "import sys; sys.modules['torch'] = None; from veinkit.cli.main import main; main()"
    for probe_name, exit_code, outcome in (("reference.png", 0, "match"), ("impostor.png", 1, "no match")):
        arguments = ["compare", "reference.png", probe_name, "--method", "calibrated", "--fmr", "0.01"]
        process = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
        assert process.returncode == exit_code, process.stderr
        assert process.stdout.startswith(outcome)


def test_training_process_prints_nothing_at_exit(small_dataset):
    arguments = [
        "train",
        "cnn",
        small_dataset,
        "--protocol",
        "random-split",
        "--epochs",
        "1",
        "--out",
        "bundle",
    ]
    process = subprocess.run([sys.executable, "-m", "veinkit", *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stderr.splitlines()[-1].startswith("Training cnn"), process.stderr
