import pytest

from veinkit import DatasetError
from veinkit.datasets import read_dataset
from veinkit.evaluation.evaluating import evaluate, evaluate_scores
from veinkit.evaluation.report import write_report

HEADER = "probe_template_id,probe_subject_id,bio_ref_subject_id,score\n"


def evaluate_score_text(directory, text):
    (directory / "external.csv").write_text(text, encoding="utf-8")
    return evaluate_scores(directory / "external.csv").results["external"].metrics


@pytest.mark.parametrize("protocol", ["all-pairs", "random-split"])
def test_an_exported_score_file_reproduces_the_metrics(recognizer, mutable_dataset, tmp_path, protocol):
    (mutable_dataset / "001/right-index/1-01.png").unlink()
    original_evaluation = evaluate(read_dataset(mutable_dataset), {"default": recognizer}, protocol=protocol)
    write_report(original_evaluation, tmp_path / "original")
    imported_evaluation = evaluate_scores(tmp_path / "original/scores.csv")
    write_report(imported_evaluation, tmp_path / "imported")

    expected_metrics = original_evaluation.results["default"].metrics
    metrics = imported_evaluation.results["scores"].metrics
    assert metrics.genuine_pair_count == expected_metrics.genuine_pair_count
    assert metrics.impostor_pair_count == expected_metrics.impostor_pair_count
    assert metrics.eer.value == expected_metrics.eer.value
    assert "Error rates" in (tmp_path / "imported/report.html").read_text()


def test_reference_ids_are_optional_and_a_missing_score_is_a_failure(tmp_path):
    text = HEADER.upper() + "p,a,a,9\np,a,a,nan\np,a,b,1\nq,b,a,2\nq,b,a,\nq,b,b,8\n"
    metrics = evaluate_score_text(tmp_path, "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"))
    assert metrics.genuine_pair_count == 3
    assert metrics.impostor_pair_count == 2
    assert metrics.eer.value == pytest.approx(1 / 3)


def test_an_incomplete_score_matrix_has_no_identification_metrics(tmp_path):
    metrics = evaluate_score_text(tmp_path, HEADER + "p,a,a,9\np,a,b,1\nq,b,b,8\n")
    assert metrics.eer.value == 0
    assert metrics.rank_1.value is None
    assert metrics.classification is None


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("a,b\n1,2\n", "no header"),
        (HEADER, "no scores"),
        (HEADER + "p,a,a,high\n", "line 2: the score 'high'"),
        (HEADER + "p,a,,1\n", "line 2: a subject id"),
        ("bio_ref_template_id," + HEADER + "r,p,a,a,1\nr,p,a,a,2\n", "listed twice"),
    ],
)
def test_an_invalid_score_file_is_rejected_with_its_cause(tmp_path, text, expected_message):
    with pytest.raises(DatasetError, match=expected_message):
        evaluate_score_text(tmp_path, text)
