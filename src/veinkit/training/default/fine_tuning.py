"""Adapt the default method's descriptor and matcher to the real fingers of one sensor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from veinkit.core.bundle import Bundle
from veinkit.core.concurrency import map_threads
from veinkit.core.errors import DatasetError, UnusableImage, VeinkitError
from veinkit.core.manifest import hash_json
from veinkit.datasets.dataset import Capture, group_by_finger
from veinkit.evaluation.det import DetCurve
from veinkit.imaging.decode import decode_image
from veinkit.methods.default.generation_2 import DefaultGeneration2
from veinkit.methods.default.method import Default
from veinkit.methods.loader import resolve_bundle
from veinkit.training.default.losses import compute_descriptor_loss
from veinkit.training.default.real_pairs import RealPair, align_pairs, build_pair_batch
from veinkit.training.default.tasks import DescriptorTask
from veinkit.training.default.trainer import DESCRIPTOR_SPEC
from veinkit.training.loop import TrainingTask, fit_network, get_device
from veinkit.training.request import TrainingRequest, TrainingResult
from veinkit.training.run import Changes, Run

DEFAULT_EPOCH_COUNT = 3
STEPS_PER_EPOCH = 100
PAIRS_PER_BATCH = 12
LEARNING_RATE = 5e-4

# The sample on which the prefilter is tested.
MAX_CAPTURES_PER_FINGER = 24
IMPOSTORS_PER_CAPTURE = 40
# The improvement that justifies the time of a full comparison of every pair. Tuned on the odd subjects
# of SDUMLA-HMT and FV-USM.
MIN_RELATIVE_EER_REDUCTION = 0.05
MIN_RECOVERED_PAIR_COUNT = 3


class _AlignedFinger(NamedTuple):
    codes: np.ndarray  # One row for each usable capture.
    pairs: list[RealPair]
    unusable_images: list[str]


class RealPairTask(TrainingTask):
    """Batches with at most one pair per finger, since the loss treats all other pairs as impostors.

    Args:
        pairs_by_finger: The aligned genuine pairs of each finger. No finger's list is empty.
        cache_key: As for `TrainingTask`.
    """

    name = DescriptorTask.name
    steps_per_epoch = STEPS_PER_EPOCH

    def __init__(self, pairs_by_finger: Sequence[Sequence[RealPair]], cache_key: object) -> None:
        self.cache_key = cache_key
        self._pairs = [pair for pairs in pairs_by_finger for pair in pairs]
        self._finger_offsets = np.cumsum([0, *map(len, pairs_by_finger)])

    def iter_batches(self, rng: Generator) -> Iterator[np.ndarray]:
        """Yield the indices of the pairs of each step, chosen with `rng`."""
        finger_count = len(self._finger_offsets) - 1
        for _ in range(self.steps_per_epoch):
            finger_indices = rng.permutation(finger_count)[:PAIRS_PER_BATCH]
            yield rng.integers(self._finger_offsets[finger_indices], self._finger_offsets[finger_indices + 1])

    def compute_loss(
        self, network: nn.Module, batch: np.ndarray, rng: Generator, completed_fraction: float
    ) -> Tensor:
        """Return the descriptor loss of `network` on the pairs whose indices are in `batch`."""
        device = get_device(network)
        with torch.autocast(device.type, enabled=False):
            pairs = build_pair_batch(rng, [self._pairs[index] for index in batch], device)
        return compute_descriptor_loss(network, pairs, completed_fraction)


def fine_tune_default(request: TrainingRequest) -> TrainingResult:
    """Fine-tune the descriptor on genuine pairs that the matcher has aligned, and tune the prefilter.

    Args:
        request: The training data and options. Without a base bundle, the shipped one is fine-tuned.

    Returns:
        The uncalibrated bundle, which has no classes.

    Raises:
        VeinkitError: A setting other than the epochs is overridden.
        BundleError: The base is of another method or generation.
        DatasetError: Fewer than two fingers have a genuine pair that can be aligned.
    """
    if request.changes != Changes(epochs=request.changes.epochs):
        raise VeinkitError(
            f"{request.method} takes only the epochs as a training setting, "
            f"got {', '.join(request.changes.get_overrides())}."
        )
    base = request.base or resolve_bundle(request.method)
    network = DESCRIPTOR_SPEC.build_network(base)
    method = DefaultGeneration2(base)
    captures = request.training_captures
    run = request.run

    fingers = _align_fingers(method, captures, run)
    pairs_by_finger = [finger.pairs for finger in fingers if finger.pairs]
    if len(pairs_by_finger) < 2:
        raise DatasetError(
            "fine-tuning needs at least two fingers that each have two matching captures, "
            f"got {len(pairs_by_finger)}."
        )
    captures_digest = hash_json([[capture.identity, capture.digest] for capture in captures])
    task = RealPairTask(pairs_by_finger, cache_key=[base.extractor, captures_digest])
    epoch_count = request.changes.epochs or DEFAULT_EPOCH_COUNT
    schedule = replace(DESCRIPTOR_SPEC.schedule, epochs=epoch_count, learning_rate=LEARNING_RATE)
    curves = fit_network(network, task, schedule, run)

    codes_by_finger = [finger.codes for finger in fingers if len(finger.codes)]
    bundle = replace(
        base,
        files={**base.files, **DESCRIPTOR_SPEC.export_network(network)},
        matching=tune_prefilter(base, codes_by_finger, np.random.default_rng(run.seed)),
        calibration=None,
        trained_on={
            "data": "generated fingers, then real ones",
            "parameters": base.trained_on["parameters"],
            "pairs": sum(map(len, pairs_by_finger)),
            "unusable": sorted(message for finger in fingers for message in finger.unusable_images),
            "curves": {DESCRIPTOR_SPEC.stored_name: curves},
        },
    )
    return TrainingResult(bundle=bundle, base=base)


def tune_prefilter(
    bundle: Bundle, codes_by_finger: Sequence[np.ndarray], rng: Generator
) -> Mapping[str, Any]:
    """Disable the prefilter if it rejects too many genuine pairs of a sensor.

    Args:
        bundle: A bundle of generation 2.
        codes_by_finger: For each of at least two fingers, an array with one code per row.
        rng: Selects the captures and the impostors that are compared.

    Returns:
        `bundle.matching`, or a copy without the prefilter.
    """
    codes_by_finger = [
        codes[rng.permutation(len(codes))[:MAX_CAPTURES_PER_FINGER]] for codes in codes_by_finger
    ]
    finger_indices = range(len(codes_by_finger))
    all_codes = np.concatenate(codes_by_finger)
    labels = np.repeat(finger_indices, [len(codes) for codes in codes_by_finger])
    impostor_indices = [
        rng.choice(np.flatnonzero(labels != index), IMPOSTORS_PER_CAPTURE) for index in finger_indices
    ]

    def count_false_non_matches(method: Default) -> float:
        """Return the number of genuine pairs that `method` rejects at its EER."""

        def score_finger(index: int) -> tuple[np.ndarray, np.ndarray]:
            codes = codes_by_finger[index]
            genuine_scores = method.compare(codes, codes)[np.triu_indices(len(codes), 1)]
            impostor_scores = method.compare(codes, all_codes[impostor_indices[index]])
            return genuine_scores, impostor_scores.ravel()

        scores_by_finger = map_threads(score_finger, finger_indices)
        genuine_scores, impostor_scores = map(np.concatenate, zip(*scores_by_finger, strict=True))
        eer = float(DetCurve.from_scores(genuine_scores, impostor_scores).compute_eer())
        return eer * len(genuine_scores)

    method = DefaultGeneration2(bundle)
    exhaustive_matching = method.matcher.config.model_copy(update={"prefilter_threshold": None}).to_manifest()
    exhaustive_method = DefaultGeneration2(replace(bundle, matching=exhaustive_matching))
    error_count = count_false_non_matches(method)
    recovered_count = error_count - count_false_non_matches(exhaustive_method)
    if recovered_count >= max(MIN_RELATIVE_EER_REDUCTION * error_count, MIN_RECOVERED_PAIR_COUNT):
        return exhaustive_matching
    return bundle.matching


def _align_fingers(method: Default, captures: Sequence[Capture], run: Run) -> list[_AlignedFinger]:
    def align_finger(finger_captures: Sequence[Capture]) -> _AlignedFinger:
        rois = []
        code_rows = []
        unusable_images = []
        for capture in finger_captures:
            try:
                frame = decode_image(capture.path)
                roi = method.preprocessor.unwrap_and_validate(frame, method.locate(frame))
                code_rows.append(np.frombuffer(method.describe(roi), np.uint8))
                rois.append(roi)
            except UnusableImage as error:
                unusable_images.append(f"{capture.name}: {error.cause}")
        codes = np.array(code_rows)
        pairs = align_pairs(method, rois, codes, np.random.default_rng(run.seed))
        return _AlignedFinger(codes, pairs, unusable_images)

    captures_by_finger = group_by_finger(captures).values()
    fingers = []
    for finger in map_threads(align_finger, captures_by_finger):
        fingers.append(finger)
        run.progress("Aligning", len(fingers), len(captures_by_finger))
    return fingers
