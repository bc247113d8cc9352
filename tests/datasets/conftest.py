from pathlib import Path

import numpy as np
import pytest

from veinkit.datasets import Capture, Dataset


@pytest.fixture(scope="session")
def create_files():
    """Return a function that creates placeholder files below a directory, and returns the directory."""

    def create_files(directory, *names):
        for name in names:
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(name)
        return directory

    return create_files


@pytest.fixture(scope="session")
def make_dataset():
    """Return a factory of datasets without files. Each subject has two fingers."""

    def make_dataset(subject_count, *, session_count=2, sample_count=3, layout="test"):
        captures = tuple(
            Capture(
                path=Path(),
                name=f"{subject}-{finger}-{session}-{sample}",
                subject=str(subject + 1),
                finger=str(finger),
                session=str(session + 1),
            )
            for subject, finger, session, sample in np.ndindex(subject_count, 2, session_count, sample_count)
        )
        return Dataset(name="dataset", layout=layout, captures=captures)

    return make_dataset
