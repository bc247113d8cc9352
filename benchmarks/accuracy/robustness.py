"""Behavior on other sensors, on sensor artifacts, and on inputs that are not fingers."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from context import DEFAULT_THRESHOLD, SDUMLA, AccuracyContext

import veinkit
from veinkit.datasets import read_dataset
from veinkit.imaging.decode import decode_image
from veinkit.synthesis import Finger, render_empty_sensor, render_finger
from veinkit.synthesis.dataset import generate_working_sensor

# Training and calibration use other seeds than these.
SYNTHETIC_SENSOR_SEEDS = range(3000, 3020)
NON_FINGER_SENSOR_SEEDS = range(2000, 2300)
FINGERS_PER_SENSOR = 250
LABELLED_SAMPLE_DIRECTORIES = ("utfvp", "mmcbnu")


class PairScores(NamedTuple):
    """Scores of a set of frames. A genuine pair with a failure to acquire scores -inf."""

    genuine: np.ndarray
    impostor: np.ndarray
    failure_count: int


def report_raw_samples(context: AccuracyContext) -> None:
    """Print the failures to acquire in each directory of `raw-samples`, and score ranges if labelled."""
    for directory in sorted((context.data_directory / "raw-samples").iterdir()):
        paths = sorted(path for path in directory.rglob("*") if path.suffix in (".bmp", ".jpg", ".png"))
        results = context.recognizer.extract_many(paths)
        failure_count = sum(isinstance(result, veinkit.UnusableImage) for result in results)
        line = f"{directory.name}: {failure_count} failures to acquire in {len(paths)} frames"
        if directory.name in LABELLED_SAMPLE_DIRECTORIES:
            identities = [capture.identity for capture in read_dataset(directory).captures]
            scores = _score_pairs(context.recognizer, results, identities)
            line += (
                f"; lowest genuine {scores.genuine.min():.1f}, highest impostor {scores.impostor.max():.1f}"
            )
        print(line)


def report_non_finger_inputs(context: AccuracyContext) -> None:
    """Print how many pairs of empty, noise and veinless frames produce templates and matches."""
    rng = np.random.default_rng(0)
    template_counts: Counter[str] = Counter()
    match_counts: Counter[str] = Counter()
    for sensor in map(generate_working_sensor, NON_FINGER_SENSOR_SEEDS):
        phantom = Finger.generate(rng).to_veinless_phantom()
        noise = rng.normal(rng.uniform(20, 200), rng.uniform(1, 60), (2, *sensor.shape))
        frame_pairs = {
            "empty sensor": [render_empty_sensor(rng, sensor) for _ in range(2)],
            "noise": list(noise.clip(0, 255).astype(np.uint8)),
            "veinless phantom": [render_finger(rng, phantom, sensor).frame for _ in range(2)],
        }
        for name, frames in frame_pairs.items():
            scores = _score_pairs(context.recognizer, context.recognizer.extract_many(frames), [0, 0])
            template_counts[name] += len(frames) - scores.failure_count
            match_counts[name] += int(scores.genuine[0] >= DEFAULT_THRESHOLD)

    for name, template_count in template_counts.items():
        print(
            f"{name}: {template_count} templates and {match_counts[name]} matches "
            f"in {len(NON_FINGER_SENSOR_SEEDS)} pairs of frames"
        )


def report_sensor_artifacts(context: AccuracyContext) -> None:
    """Print the errors on SDUMLA-HMT with the same artifact added to every frame."""
    recognizer = context.recognizer
    captures = context.load_dataset(SDUMLA).captures
    identities = [capture.identity for capture in captures]
    frames = [decode_image(capture.path) for capture in captures]
    for name, add_artifact in _build_artifact_transforms(frames[0].shape).items():
        results = recognizer.extract_many(
            add_artifact(frame).clip(0, 255).round().astype(np.uint8) for frame in frames
        )
        # The six captures of a finger are adjacent, so five successors cover every genuine pair.
        adjacent_scores = _score_pairs(recognizer, results, identities, max_successor_count=5)
        subsampled_scores = _score_pairs(recognizer, results[::4], identities[::4])
        _print_errors(name, adjacent_scores._replace(impostor=subsampled_scores.impostor))


def report_synthetic_sensors(context: AccuracyContext) -> None:
    """Print the false matches on unseen synthetic sensors. Every fourth produces pre-cropped ROIs."""
    for seed in SYNTHETIC_SENSOR_SEEDS:
        rng = np.random.default_rng(seed)
        sensor = generate_working_sensor(seed, pre_cropped=seed % 4 == 0)
        frames = [render_finger(rng, Finger.generate(rng), sensor).frame for _ in range(FINGERS_PER_SENSOR)]
        results = context.recognizer.extract_many(frames)
        scores = _score_pairs(context.recognizer, results, range(len(frames)))
        _print_errors(f"synthetic sensor {seed}", scores)


def _score_pairs(
    recognizer: veinkit.Recognizer,
    results: Sequence[veinkit.Template | veinkit.UnusableImage],
    identities: Sequence[object],
    *,
    max_successor_count: int | None = None,
) -> PairScores:
    """Compare each extraction result with its next `max_successor_count` results, or with all later ones."""
    templates = {
        index: result for index, result in enumerate(results) if isinstance(result, veinkit.Template)
    }
    genuine_scores = []
    impostor_scores = []
    for probe_index in range(len(results)):
        reference_indices = range(probe_index + 1, len(results))[:max_successor_count]
        scores = np.full(len(reference_indices), -np.inf)
        if probe_index in templates:
            is_usable = np.array([index in templates for index in reference_indices], bool)
            references = [templates[index] for index in reference_indices if index in templates]
            scores[is_usable] = recognizer.score_matrix([templates[probe_index]], references)[0]
        is_genuine = np.array(
            [identities[index] == identities[probe_index] for index in reference_indices], bool
        )
        genuine_scores.append(scores[is_genuine])
        impostor_scores.append(scores[~is_genuine & np.isfinite(scores)])
    failure_count = len(results) - len(templates)
    return PairScores(np.concatenate(genuine_scores), np.concatenate(impostor_scores), failure_count)


def _print_errors(name: str, scores: PairScores) -> None:
    false_match_count = int((scores.impostor >= DEFAULT_THRESHOLD).sum())
    line = f"{name}: {false_match_count} false matches in {len(scores.impostor):,} pairs"
    if len(scores.genuine):
        line += f"; FNMR {np.mean(scores.genuine < DEFAULT_THRESHOLD):.2%}"
    print(f"{line}; {scores.failure_count} failures to acquire", flush=True)


def _build_artifact_transforms(shape: tuple[int, ...]) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
    """Return functions that add one fixed artifact to a frame of `shape`, by artifact name.

    They are deliberately independent of the artifact model that training uses.
    """
    rng = np.random.default_rng(1)
    height, width = shape
    y, x = np.indices(shape)

    dust_transmittance = np.ones(shape)
    for center_y, center_x, radius, opacity in rng.uniform((0, 0, 1, 0.2), (height, width, 3, 0.5), (80, 4)):
        squared_distance = (y - center_y) ** 2 + (x - center_x) ** 2
        dust_transmittance *= 1 - opacity * np.exp(-squared_distance / (2 * radius**2))

    scratch_mask = np.zeros(shape, np.uint8)
    for start, end in rng.integers((width, height), size=(10, 2, 2)).tolist():
        cv2.line(scratch_mask, start, end, 255, 1, cv2.LINE_AA)

    text_mask = np.zeros(shape, np.uint8)
    text_origin = (width // 16, height // 2)
    cv2.putText(text_mask, "CAM 01 2027-01-04 12:30", text_origin, 0, 0.55, 255, 1, cv2.LINE_AA)

    vignette = 1 - 1.2 * ((x / width - 0.5) ** 2 + (y / height - 0.5) ** 2)
    noise = rng.normal(0, 4, shape)
    return {
        "dust": lambda frame: frame * dust_transmittance,
        "scratches": lambda frame: frame * (1 - 0.35 / 255 * scratch_mask),
        "vignetting": lambda frame: frame * vignette,
        "text": lambda frame: frame + (255 - frame) * text_mask / 255,
        "fixed-pattern noise": lambda frame: frame + noise,
    }
