from dataclasses import replace

from veinkit.datasets import read_dataset
from veinkit.reproduction.cnn_cbam import CnnCbamPaper
from veinkit.reproduction.paper import ReproductionOptions


def test_random_split_of_hkpu_uses_only_the_first_session(small_dataset):
    dataset = replace(read_dataset(small_dataset), layout="HKPU")
    experiments = CnnCbamPaper([dataset], ReproductionOptions()).experiments
    assert experiments[dataset.name, "cnn-cbam"].dataset.sessions == ["1"]
    assert experiments[dataset.name, "cnn-cbam, cross-session"].dataset.sessions == ["1", "2"]
