"""The command `reproduce`."""

import pytest

import veinkit
from veinkit.synthesis.dataset import write_dataset


@pytest.mark.parametrize(
    ("paper", "experiment_count", "table_labels", "figure_count"),
    [("cnn-cbam", 12, ["I ", "II:", "III:", "IV:", "V:"], 3), ("veinatnnet", 14, ["2:", "3:", "4:"], 6)],
)
def test_reproduce_writes_all_tables_figures_and_bundles(
    run_json, tmp_path, paper, experiment_count, table_labels, figure_count
):
    write_dataset(
        tmp_path / "dataset", subject_count=3, finger_count=1, capture_count=1, seed=2, pre_cropped=True
    )
    output_directory = tmp_path / "veinkit-paper"
    assert run_json("reproduce", paper, "dataset", "--epochs", 1, "--estimate")["seconds"] > 0
    assert not output_directory.exists()

    experiments = run_json("reproduce", paper, "dataset", "--epochs", 1)["experiments"]
    assert len(experiments) == experiment_count
    assert all(0 <= experiment["eer"]["value"] <= 1 for experiment in experiments)
    report_html = (output_directory / "report.html").read_text()
    assert all(f"<h2>Table {label}" in report_html for label in table_labels)
    assert report_html.count("<img") == figure_count
    assert len(list(output_directory.glob("*.tex"))) == len(table_labels)
    assert len(list(output_directory.glob("*.csv"))) == len(table_labels)
    assert veinkit.load(output_directory / experiments[0]["bundle"]).bundle.method == paper
