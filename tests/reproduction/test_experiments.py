import numpy as np

from veinkit.datasets import read_dataset
from veinkit.reproduction.experiments import Experiment, ExperimentRunner
from veinkit.training.run import Run


def test_finished_experiment_is_read_from_the_cache(fully_usable_dataset, tmp_path):
    (fully_usable_dataset / "001/right-index/2-01.png").write_bytes(b"")
    experiment = Experiment("pca", read_dataset(fully_usable_dataset), "cross-session")
    first_runner = ExperimentRunner(tmp_path, Run())
    assert first_runner.estimate_remaining_seconds([experiment]) > 0
    expected = first_runner.get_result(experiment)

    stages = []
    second_runner = ExperimentRunner(tmp_path, Run(progress=lambda stage, *_: stages.append(stage)))
    cached = second_runner.get_result(experiment)
    np.testing.assert_array_equal(cached.comparisons.scores, expected.comparisons.scores)
    assert [failure["reason"] for failure in cached.to_dict()["failures"]] == ["empty"]
    assert stages == []
    assert second_runner.estimate_remaining_seconds([experiment]) == 0
    assert ExperimentRunner(tmp_path, Run(seed=1)).estimate_remaining_seconds([experiment]) > 0
