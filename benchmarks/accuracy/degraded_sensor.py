"""False matches and genuine attempts on a smudged, defocused or overexposed sensor."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from context import DEFAULT_THRESHOLD, REAL_DATASETS, SDUMLA, AccuracyContext

import veinkit
from veinkit.datasets.dataset import group_by_finger
from veinkit.gallery.storage.encryption_keys import use_temporary_key
from veinkit.imaging.decode import decode_image

Degradation = Callable[[np.ndarray], np.ndarray]
FingerFrames = Sequence[np.ndarray]

# The RMS gain and the Gaussian sigma in pixels of each smudge.
SMUDGES = ((0.02, 5), (0.05, 5), (0.08, 5), (0.08, 2.5), (0.08, 10))
INITIAL_SUBJECT_COUNT = 20
ENROLLED_CAPTURE_COUNT = 3


def report_degraded_pairs(context: AccuracyContext) -> None:
    """Print the errors of bare comparisons on SDUMLA-HMT, with both images degraded in the same way."""
    degradations: dict[str, Degradation] = {
        "defocus of 4 pixels": lambda frame: cv2.GaussianBlur(frame, (0, 0), 4),
        "defocus of 7 pixels": lambda frame: cv2.GaussianBlur(frame, (0, 0), 7),
        "defocus of 10 pixels": lambda frame: cv2.GaussianBlur(frame, (0, 0), 10),
        "saturated ends": _saturate_ends,
    }
    degradations |= {_describe_smudge(*smudge): _build_smudge(*smudge) for smudge in SMUDGES}
    fingers = _load_fingers(context)
    for name, degrade in degradations.items():
        references, probes = (
            context.recognizer.extract_many(degrade(frames[index]).round() for frames in fingers)
            for index in (0, 1)
        )
        usable_indices = [
            index
            for index, pair in enumerate(zip(references, probes, strict=True))
            if all(isinstance(result, veinkit.Template) for result in pair)
        ]
        scores = context.recognizer.score_matrix(
            [probes[index] for index in usable_indices], [references[index] for index in usable_indices]
        )
        is_match = scores >= DEFAULT_THRESHOLD
        print(
            f"{name}: {is_match.sum() - is_match.trace()} false matches in {is_match.size - len(is_match):,} "
            f"pairs; FNMR {1 - is_match.trace() / len(fingers):.1%}",
            flush=True,
        )


def report_smudged_gallery(context: AccuracyContext) -> None:
    """Print the false positives and the genuine attempts of galleries whose sensor is smudged."""
    fingers = _load_fingers(context)[::3]
    for rms_gain, sigma in SMUDGES:
        smudge = _build_smudge(rms_gain, sigma)
        smudged_fingers = [[smudge(frame).round() for frame in frames] for frames in fingers]
        print(_describe_smudge(rms_gain, sigma))
        for smudged_count in (1, 3):
            enrolled_count = INITIAL_SUBJECT_COUNT + smudged_count
            enrolled = [
                *fingers[:INITIAL_SUBJECT_COUNT],
                *smudged_fingers[INITIAL_SUBJECT_COUNT:enrolled_count],
            ]
            with _open_gallery(context, enrolled) as gallery:
                names = [_identify(gallery, frames[0]) for frames in smudged_fingers[enrolled_count:]]
            false_positive_count = len(names) - names.count(None)
            print(f"  {smudged_count} enrolled through it: {false_positive_count} of {len(names)} identified")

        for label, enrolled in (("on clean glass", fingers), ("through it", smudged_fingers)):
            with _open_gallery(context, enrolled) as gallery:
                for frames in smudged_fingers[:INITIAL_SUBJECT_COUNT]:
                    _identify(gallery, frames[ENROLLED_CAPTURE_COUNT])
                names = [_identify(gallery, frames[-1]) for frames in smudged_fingers]
            correct_count = sum(name == str(index) for index, name in enumerate(names))
            wrong_count = len(names) - names.count(None) - correct_count
            print(
                f"  all enrolled {label}: {correct_count} of {len(names)} genuine attempts succeed, "
                f"{wrong_count} name another subject",
                flush=True,
            )


def report_clean_sensors(context: AccuracyContext) -> None:
    """Present each dataset's images in their order, and print how often a gallery reports dirty glass."""
    for name in REAL_DATASETS:
        captures = context.load_dataset(name).captures
        # Nobody is enrolled, which is the hardest case: the gallery cannot tell which fingers repeat.
        with _open_gallery(context, []) as gallery:
            for capture in captures:
                _identify(gallery, decode_image(capture.path))
            report_count = len(gallery.events(kind="sensor", outcome="dirty"))
        print(f"{name}: reported as dirty {report_count} times in {len(captures):,} images", flush=True)


def _load_fingers(context: AccuracyContext) -> list[FingerFrames]:
    fingers = group_by_finger(context.load_dataset(SDUMLA).captures).values()
    return [[decode_image(capture.path) for capture in captures] for captures in fingers]


@contextmanager
def _open_gallery(context: AccuracyContext, fingers: Sequence[FingerFrames]) -> Iterator[veinkit.Gallery]:
    """Yield a temporary gallery in which each of `fingers` is enrolled under its index, if it is accepted."""
    with (
        tempfile.TemporaryDirectory() as directory,
        use_temporary_key(),
        veinkit.Gallery.open(
            Path(directory, "gallery.db"), create=True, method=context.recognizer.bundle
        ) as gallery,
    ):
        for index, frames in enumerate(fingers):
            with suppress(veinkit.EnrollmentRefused, veinkit.UnusableImage):
                gallery.enroll(str(index), list(frames[:ENROLLED_CAPTURE_COUNT]))
        yield gallery


def _identify(gallery: veinkit.Gallery, frame: np.ndarray) -> str | None:
    try:
        return gallery.identify(frame).subject
    except veinkit.UnusableImage:
        return None


def _describe_smudge(rms_gain: float, sigma: float) -> str:
    return f"smudge of {rms_gain:.0%}, sigma {sigma} pixels"


def _build_smudge(rms_gain: float, sigma: float) -> Degradation:
    mottle = cv2.GaussianBlur(np.random.default_rng(7).normal(size=(240, 320)), (0, 0), sigma)
    gain = (1 + rms_gain * mottle / mottle.std()).astype(np.float32)
    return lambda frame: np.clip(frame * gain, 0, 255)


def _saturate_ends(frame: np.ndarray) -> np.ndarray:
    positions = np.linspace(0, 1, frame.shape[1])
    return np.where((positions < 0.3) | (positions > 0.7), 255, frame)
