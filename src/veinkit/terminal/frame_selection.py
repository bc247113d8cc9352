"""Split a stream of frames into presentations of a finger, and select the best frame of each."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from veinkit.core.errors import UnusableImage
from veinkit.imaging.decode import decode_image
from veinkit.imaging.quality import Quality
from veinkit.imaging.segmentation import resize_for_segmentation
from veinkit.methods.recognizer import Recognizer

MIN_STABLE_CORRELATION = 0.99  # Between the thumbnails of two frames in which nothing has moved.
MIN_STABLE_FRAMES = 4  # Consecutive stable frames that complete a presentation.
MIN_CANDIDATE_FRAMES = 2  # For a presentation that ends before the finger is stable.
MAX_CANDIDATE_FRAMES = 45  # Completes the presentation of a finger that keeps moving.
MIN_ABSENT_FRAMES = 2  # Frames without a finger, after which it counts as lifted.
EMPTY_SENSOR_REASONS = ("no-finger", "blank")


@dataclass(frozen=True, eq=False)
class Presentation:
    """A frame that represents one presentation of a finger to the sensor.

    Attributes:
        frame: The frame, as the source delivered it.
        quality: The frame's quality assessment.
        is_stable: Whether the finger had not moved since the previous frame.
    """

    frame: np.ndarray
    quality: Quality
    is_stable: bool


def select_presentations(
    frames: Iterable[np.ndarray], recognizer: Recognizer, on_feedback: Callable[[str], None]
) -> Iterator[Presentation]:
    """Yield the best frame of each presentation. The finger must be lifted before the next one counts.

    Args:
        frames: Consecutive frames of one sensor.
        recognizer: Assesses the quality of each frame.
        on_feedback: Called with an instruction for the subject, whenever the instruction changes.

    Yields:
        The stable frame with the highest quality, or the best unstable one if none was stable.
    """
    selector = _FrameSelector(recognizer)
    previous_feedback = ""
    for frame in frames:
        presentation, feedback = selector.process_frame(frame)
        if presentation is not None:
            yield presentation
        if feedback != previous_feedback:
            on_feedback(feedback)
            previous_feedback = feedback
    if len(selector.candidates) >= MIN_CANDIDATE_FRAMES:
        yield _select_best_candidate(selector.candidates)


class _FrameSelector:
    """The state of frame selection: it collects candidate frames, then waits until the finger is lifted."""

    def __init__(self, recognizer: Recognizer) -> None:
        self.candidates: list[Presentation] = []
        self._recognizer = recognizer
        self._absent_frame_count = 0
        self._previous_thumbnail: np.ndarray | None = None
        # The latest usable frame of a finger that has been captured and not yet lifted.
        self._captured_thumbnail: np.ndarray | None = None

    def process_frame(self, frame: np.ndarray) -> tuple[Presentation | None, str]:
        """Return the presentation that `frame` completes, if any, and the instruction for the subject."""
        thumbnail = resize_for_segmentation(decode_image(frame))
        quality, feedback = self._assess_frame(frame)
        if quality is None:
            # A low-contrast finger is rejected in some frames although it has not moved.
            if not _is_stationary(thumbnail, self._captured_thumbnail):
                self._absent_frame_count += 1
        else:
            self._absent_frame_count = 0
            if self._captured_thumbnail is None:
                is_stable = _is_stationary(thumbnail, self._previous_thumbnail)
                self.candidates.append(Presentation(frame, quality, is_stable))
            else:
                self._captured_thumbnail = thumbnail
        self._previous_thumbnail = thumbnail

        is_lifted = self._absent_frame_count >= MIN_ABSENT_FRAMES
        presentation = None
        if self._is_presentation_complete(is_lifted):
            presentation = _select_best_candidate(self.candidates)
            self.candidates = []
            self._captured_thumbnail = thumbnail
        if is_lifted:
            self.candidates = []
            self._captured_thumbnail = None
        if self._captured_thumbnail is not None:
            feedback = "Lift the finger."
        return presentation, feedback

    def _assess_frame(self, frame: np.ndarray) -> tuple[Quality | None, str]:
        """Return the quality of `frame`, or None if it is unusable, and the matching instruction."""
        try:
            quality = self._recognizer.quality(frame)
        except UnusableImage as error:
            if error.reason in EMPTY_SENSOR_REASONS:
                return None, "Lay a finger on the sensor."
            return None, error.cause.capitalize()
        return quality, f"Hold still. {quality.advice}".strip()

    def _is_presentation_complete(self, is_lifted: bool) -> bool:
        if len(self.candidates) >= MAX_CANDIDATE_FRAMES:
            return True
        if is_lifted and len(self.candidates) >= MIN_CANDIDATE_FRAMES:
            return True
        stable_count = sum(candidate.is_stable for candidate in self.candidates[-MIN_STABLE_FRAMES:])
        return stable_count == MIN_STABLE_FRAMES


def _select_best_candidate(candidates: list[Presentation]) -> Presentation:
    return max(candidates, key=lambda candidate: (candidate.is_stable, candidate.quality.value))


def _is_stationary(thumbnail: np.ndarray, earlier_thumbnail: np.ndarray | None) -> bool:
    """Return whether there is an `earlier_thumbnail`, and `thumbnail` correlates closely with it."""
    if earlier_thumbnail is None:
        return False
    centered = thumbnail - thumbnail.mean()
    earlier_centered = earlier_thumbnail - earlier_thumbnail.mean()
    norm_product = np.sqrt((centered**2).sum() * (earlier_centered**2).sum())
    return bool((centered * earlier_centered).sum() > MIN_STABLE_CORRELATION * norm_product)
