"""Labeled captures on disk, and the protocols that select the pairs to compare."""

from veinkit.datasets.dataset import Capture, Dataset
from veinkit.datasets.reader import read_dataset

__all__ = ["Capture", "Dataset", "read_dataset"]
