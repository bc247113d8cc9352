from dataclasses import replace

from veinkit.datasets import read_dataset
from veinkit.reproduction.paper import ReproductionOptions
from veinkit.reproduction.veinatnnet import VeinAtnNetPaper


def test_dataset_with_many_captures_per_finger_substitutes_for_fv300(small_dataset):
    small = read_dataset(small_dataset)
    large = replace(small, name="large", captures=small.captures * 16)
    experiments = VeinAtnNetPaper([small, large], ReproductionOptions(ablation_epochs=2)).experiments

    fine_tuning = experiments[small.name, "veinatnnet"]
    assert fine_tuning.protocol == "cross-session"
    assert fine_tuning.changes.epochs is None
    assert fine_tuning.pretraining == experiments["large", "veinatnnet"]
    assert fine_tuning.pretraining.protocol == "fv300"
    assert experiments["large", "modules: 1"].changes.epochs == 2
    assert (small.name, "modules: 1") not in experiments
