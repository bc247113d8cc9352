"""Selecting one frame for each presentation."""

import numpy as np
import pytest

from veinkit.terminal.frame_selection import select_presentations


@pytest.fixture(scope="module")
def long_presentation(render_presentations):
    return render_presentations([1], resting_frame_count=70)


def test_resting_finger_yields_one_stable_presentation(recognizer, long_presentation):
    presentations = select_presentations(long_presentation, recognizer, print)
    assert [presentation.is_stable for presentation in presentations] == [True]


def test_shaking_finger_yields_one_unstable_presentation(recognizer, long_presentation):
    frames = [np.roll(frame, 8 * (index % 2), axis=0) for index, frame in enumerate(long_presentation)]
    presentations = select_presentations(frames, recognizer, print)
    assert [presentation.is_stable for presentation in presentations] == [False]
