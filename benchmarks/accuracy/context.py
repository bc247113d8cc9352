"""The datasets and score matrices that the sections of the accuracy benchmark share."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import veinkit
from veinkit.core.protocols import ProtocolName, SubjectSelection
from veinkit.datasets import Dataset, read_dataset
from veinkit.datasets.comparison_plan import build_comparison_plan
from veinkit.evaluation.comparisons import Comparisons
from veinkit.evaluation.scoring import run_plan

DEFAULT_THRESHOLD = 40


@dataclass(frozen=True)
class RealDataset:
    """A real dataset's `directory_name`, its `protocol`, and a `mislabelled_pattern` of capture names."""

    directory_name: str
    protocol: ProtocolName
    mislabelled_pattern: str | None = None


SDUMLA = "SDUMLA-HMT"
FV_USM = "FV-USM"
FV_USM_RECROPPED = "FV-USM (recropped)"
VERA = "VERA"
# The mislabelled captures show another finger. They are model-labelled findings, by score.
REAL_DATASETS = {
    SDUMLA: RealDataset("sdumla", "all-pairs", r"068/right/(index_3|middle_1)\."),
    FV_USM: RealDataset("fv-usm", "cross-session", r"2nd_session/.*/vein050_3/"),
    FV_USM_RECROPPED: RealDataset("fv-usm-recropped", "cross-session"),
    VERA: RealDataset("vera", "all-pairs", r"099_[LR]_1\."),
}


@dataclass(frozen=True, eq=False)
class AccuracyContext:
    """The method under test and its data. Each dataset is scored once, on first use."""

    recognizer: veinkit.Recognizer
    data_directory: Path
    subjects: SubjectSelection
    cache_directory: Path
    _comparisons: dict[tuple[str, bool], Comparisons] = field(default_factory=dict)

    def load_dataset(self, name: str, *, include_mislabelled: bool = False) -> Dataset:
        """Return the selected subjects of the dataset `name`, a key of `REAL_DATASETS`."""
        source = REAL_DATASETS[name]
        dataset = read_dataset(self.data_directory / source.directory_name).select(self.subjects)
        if include_mislabelled or source.mislabelled_pattern is None:
            return dataset
        names = [capture.name for capture in dataset.captures]
        return dataset.exclude_captures(filter(re.compile(source.mislabelled_pattern).search, names))

    def compare_captures(self, name: str, *, include_mislabelled: bool = False) -> Comparisons:
        """Return the scores of the dataset `name` under its protocol, with one capture per reference."""
        key = (name, include_mislabelled)
        if key not in self._comparisons:
            dataset = self.load_dataset(name, include_mislabelled=include_mislabelled)
            plan = build_comparison_plan(dataset, REAL_DATASETS[name].protocol)
            self._comparisons[key] = run_plan(self.recognizer, plan, cache_directory=self.cache_directory)
        return self._comparisons[key]
