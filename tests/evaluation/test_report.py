import csv
import json
import re

import numpy as np
import pytest

from veinkit.datasets import read_dataset
from veinkit.evaluation.det import DetCurve
from veinkit.evaluation.evaluating import evaluate
from veinkit.evaluation.report import write_report


def test_the_score_file_gives_the_eer_of_the_metrics_file(recognizer, mutable_dataset, tmp_path):
    (mutable_dataset / "001/right-index/1-01.png").unlink()
    output_directory = tmp_path / "report"
    write_report(evaluate(read_dataset(mutable_dataset), {"default": recognizer}), output_directory)

    with (output_directory / "scores.csv").open() as file:
        rows = list(csv.DictReader(file))
    scores = np.array([float(row["score"]) for row in rows])
    is_genuine = np.array([row["probe_subject_id"] == row["bio_ref_subject_id"] for row in rows])
    metrics = json.loads((output_directory / "metrics.json").read_text())["methods"]["default"]
    assert np.isfinite(scores).all()
    assert is_genuine.sum() == metrics["genuine_pairs"]
    assert (~is_genuine).sum() == metrics["impostor_pairs"]
    curve = DetCurve.from_scores(scores[is_genuine], scores[~is_genuine])
    assert curve.compute_eer() == pytest.approx(metrics["eer"]["value"])


def test_the_report_is_self_contained_and_escapes_names(recognizer, mutable_dataset, tmp_path):
    manifest_path = mutable_dataset / "manifest.csv"
    manifest_text = manifest_path.read_text()
    manifest_path.write_text(manifest_text.replace("001/right-index/1-01.png,001", "<script>.png,=1+1"))
    methods = {"../<b>$^": recognizer, "default": recognizer}
    output_directory = tmp_path / "report"
    write_report(evaluate(read_dataset(mutable_dataset), methods), output_directory)

    html = (output_directory / "report.html").read_text()
    assert "<script>" not in html
    assert "&lt;script&gt;.png" in html
    assert "<b>$" not in html
    urls = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert all(url.startswith("data:image/") for url in urls)
    # DET and CMC, and for each method a histogram and two lists of eight pairs.
    assert len(urls) == 2 + 2 * (1 + 2 * 8 * 2)
    assert len(list(output_directory.glob("*/scores.csv"))) == 2
    assert (output_directory / "default/scores.csv").exists()
