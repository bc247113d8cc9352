"""Extract the templates of a request without its sensor's fixed pattern, and update that pattern."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from veinkit.core.errors import UnusableImage
from veinkit.core.template import Template
from veinkit.gallery.results import LOCAL_SENSOR_LABEL
from veinkit.gallery.search import Probe, Sample
from veinkit.gallery.storage.repository import Repository
from veinkit.gallery.storage.sensor_repository import SensorState
from veinkit.gallery.storage.store import GalleryStore
from veinkit.imaging.decode import ImageSource, decode_image, get_source_name
from veinkit.imaging.fixed_pattern import (
    MAX_SAMPLE_COUNT,
    MEASUREMENT_COUNT,
    UNKNOWN_SUBJECT,
    FixedPattern,
    PatternSample,
)
from veinkit.imaging.segmentation import Contour
from veinkit.methods.default.method import Default
from veinkit.methods.method import Method
from veinkit.methods.recognizer import Recognizer

# A smudge may be this many samples old when it is detected: it enters the mean, and is then measured.
MAX_DETECTION_DELAY = MAX_SAMPLE_COUNT + MEASUREMENT_COUNT


class Acquisition:
    """The samples of one request. Only one thread may use it.

    Args:
        store: The gallery.
        sensor_name: The door or the actor that submits the samples. It is empty for the local sensor.

    Attributes:
        min_quality: The lowest quality of the images so far, or None if there is none.
    """

    def __init__(self, store: GalleryStore, sensor_name: str) -> None:
        self.min_quality: float | None = None
        self._store = store
        self._sensor_name = sensor_name
        self._pattern_samples: dict[str, list[PatternSample]] = {}  # By frame size, like the next two.
        self._stored_states: dict[str, SensorState] = {}
        self._updated_states: dict[str, SensorState] = {}

    @property
    def is_sensor_dirty(self) -> bool:
        """Whether the sensor has a fixed pattern, according to the latest update."""
        states = self._updated_states or self._stored_states
        return any(state.pattern.is_detected for state in states.values())

    def extract_probes(
        self, samples: Sequence[Sample], recognizers: Sequence[Recognizer], *, with_mirror: bool = False
    ) -> list[Probe]:
        """Return a probe for each of `samples`. Templates and probes pass unchanged.

        Args:
            samples: Images, templates or probes.
            recognizers: The recognizer of the current model, and then those of earlier models.
            with_mirror: Whether to extract the mirror image of each image too.

        Raises:
            UnusableImage: The current model rejects an image.
        """
        probes = []
        for sample in samples:
            if isinstance(sample, Template):
                sample = Probe((sample,))
            elif not isinstance(sample, Probe):
                sample = self._extract_image(sample, recognizers, with_mirror=with_mirror)
            probes.append(sample)
        return probes

    def prepare_sensor_update(self, subject_id: int | None) -> bool:
        """Compute the result of `update_sensor` for `subject_id` before the write lock is taken.

        Returns:
            Whether there is a change to store.
        """
        self._updated_states = {
            frame_size: self._add_samples(state, subject_id, is_enrollment=False)
            for frame_size, state in self._stored_states.items()
        }
        return self._updated_states != self._stored_states

    def update_sensor(
        self, repository: Repository, subject_id: int | None, *, is_enrollment: bool = False
    ) -> None:
        """Add the frames to the sensor's state, and log it if a fixed pattern appears or disappears.

        Args:
            repository: A transaction with the write lock.
            subject_id: The enrolled or matched subject, if there is one.
            is_enrollment: Whether the frames were enrolled.
        """
        if subject_id is not None and not list(repository.iter_subjects([subject_id])):
            return  # The subject was erased during the request.
        for frame_size, old_state in self._stored_states.items():
            new_state = self._updated_states.get(frame_size)
            if not repository.sensors.is_current(old_state):
                old_state = self._read_state(repository, frame_size)
                new_state = None
            new_state = new_state or self._add_samples(old_state, subject_id, is_enrollment=is_enrollment)
            if new_state.pattern.is_detected != old_state.pattern.is_detected:
                _log_transition(repository, new_state)
                new_state = replace(new_state, enrolled_subject_ids=())
            if new_state is not old_state:
                repository.sensors.write_state(new_state)
            self._updated_states[frame_size] = new_state

    def _extract_image(
        self, image: ImageSource, recognizers: Sequence[Recognizer], *, with_mirror: bool
    ) -> Probe:
        recognizer, *earlier_recognizers = recognizers
        try:
            frame = decode_image(image)
            contour = recognizer.method.locate(frame)
            frame = self._correct_frame(frame, PatternSample.from_frame(frame, contour))
            template = Template(recognizer.extractor, recognizer.method.extract(frame, contour))
            quality = _measure_quality(recognizer.method, frame, contour)
        except UnusableImage as error:
            raise error.with_source(get_source_name(image)) from None
        if self.min_quality is None or quality < self.min_quality:
            self.min_quality = quality
        templates = (template, *_extract_usable_templates(frame, earlier_recognizers))
        return Probe(templates, quality, extract_mirror_probe(frame, recognizers) if with_mirror else None)

    def _correct_frame(self, frame: np.ndarray, sample: PatternSample) -> np.ndarray:
        frame_size = f"{frame.shape[1]}x{frame.shape[0]}"
        self._pattern_samples.setdefault(frame_size, []).append(sample)
        if frame_size not in self._stored_states:
            with self._store.read_transaction() as repository:
                self._stored_states[frame_size] = self._read_state(repository, frame_size)
        return self._stored_states[frame_size].pattern.correct_frame(frame, sample)

    def _read_state(self, repository: Repository, frame_size: str) -> SensorState:
        state = repository.sensors.find_state(self._sensor_name, frame_size)
        if state is not None:
            return state
        pattern = FixedPattern.from_shape(self._pattern_samples[frame_size][0].response.shape)
        return SensorState(name=self._sensor_name, frame_size=frame_size, pattern=pattern)

    def _add_samples(self, state: SensorState, subject_id: int | None, *, is_enrollment: bool) -> SensorState:
        """Return `state` with the samples of its frame size, or `state` itself if nothing changes."""
        pattern = state.pattern
        for sample in self._pattern_samples[state.frame_size]:
            pattern = pattern.add_sample(sample, subject_id or UNKNOWN_SUBJECT)
        enrolled_id = subject_id if is_enrollment and not state.pattern.is_detected else None
        if pattern is state.pattern and enrolled_id is None:
            return state
        enrolled_ids = (*state.enrolled_subject_ids, enrolled_id or UNKNOWN_SUBJECT)
        return replace(state, pattern=pattern, enrolled_subject_ids=enrolled_ids[-MAX_DETECTION_DELAY:])


def extract_mirror_probe(frame: np.ndarray, recognizers: Sequence[Recognizer]) -> Probe | None:
    """Return the probe of the mirror image of `frame`, or None if all `recognizers` reject it."""
    mirrored_frame = np.ascontiguousarray(frame[::-1])
    templates = _extract_usable_templates(mirrored_frame, recognizers)
    return Probe(templates) if templates else None


def _measure_quality(method: Method, frame: np.ndarray, contour: Contour) -> float:
    if isinstance(method, Default):  # Its `judge` may repeat the extraction, which has already succeeded.
        return float(method.preprocessor.assess_quality(frame, contour).value)
    return float(method.judge(frame, contour).value)


def _extract_usable_templates(frame: np.ndarray, recognizers: Sequence[Recognizer]) -> tuple[Template, ...]:
    templates = []
    for recognizer in recognizers:
        with suppress(UnusableImage):
            code = recognizer.method.extract(frame, recognizer.method.locate(frame))
            templates.append(Template(recognizer.extractor, code))
    return tuple(templates)


def _log_transition(repository: Repository, state: SensorState) -> None:
    detail = state.name or LOCAL_SENSOR_LABEL
    enrolled_ids = sorted(set(state.enrolled_subject_ids) - {UNKNOWN_SUBJECT})
    if state.pattern.is_detected and enrolled_ids:
        # Stored text, which refers to the field `Event.person`.
        detail += f"; recently enrolled: person {', '.join(map(str, enrolled_ids))}"
    outcome = "dirty" if state.pattern.is_detected else "clean"
    repository.events.add("sensor", outcome, door=state.name or None, detail=detail)
