"""Detection of a fixed pattern, such as a smudge, that the images of a dataset share."""

from collections.abc import Iterator
from contextlib import suppress

from veinkit.core.errors import UnusableImage
from veinkit.datasets.dataset import Capture, Dataset
from veinkit.imaging.decode import decode_image
from veinkit.imaging.fixed_pattern import FixedPattern, PatternSample
from veinkit.methods.recognizer import Recognizer

MAX_SUBJECT_COUNT = 40  # For each session.
FIXED_PATTERN_NOTICE = (
    "The images of different subjects share a fixed pattern, such as a smudge on the sensor's glass. "
    "It distorts the scores. Clean the glass, and capture the images again."
)


def has_fixed_pattern(recognizer: Recognizer, dataset: Dataset) -> bool:
    """Check each session of a dataset as a gallery checks its sensor.

    Args:
        recognizer: Segments the fingers.
        dataset: The captures. One of each subject is read, for up to `MAX_SUBJECT_COUNT` subjects.

    Returns:
        Whether a pattern is detected in any session.
    """
    for session in dataset.sessions:
        patterns: dict[tuple[int, ...], FixedPattern] = {}
        for subject_id, capture in enumerate(_sample_captures(dataset, session), 1):
            with suppress(UnusableImage):
                frame = decode_image(capture.path)
                sample = PatternSample.from_frame(frame, recognizer.method.locate(frame))
                pattern = patterns.get(frame.shape) or FixedPattern.from_shape(sample.response.shape)
                patterns[frame.shape] = pattern.add_sample(sample, subject_id)
                if patterns[frame.shape].is_detected:
                    return True
    return False


def _sample_captures(dataset: Dataset, session: str) -> Iterator[Capture]:
    """Yield one capture of each of up to `MAX_SUBJECT_COUNT` subjects, evenly spaced in the dataset."""
    by_subject = {capture.subject: capture for capture in dataset.captures if capture.session == session}
    step = -(-len(by_subject) // MAX_SUBJECT_COUNT)
    yield from list(by_subject.values())[::step]
