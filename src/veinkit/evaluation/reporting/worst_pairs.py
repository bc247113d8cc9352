"""Preview images of the pairs that are closest to being recognition errors."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from veinkit.datasets.dataset import Capture
from veinkit.evaluation.comparisons import Comparisons
from veinkit.methods.inspection import draw_preview
from veinkit.methods.recognizer import Recognizer

MAX_WORST_PAIR_COUNT = 8


@dataclass(frozen=True)
class PairPreview:
    """A pair's `score`, and the name and preview of its probe and its reference as `images`."""

    score: float
    images: list[tuple[str, Image.Image]]


def draw_worst_pairs(recognizer: Recognizer, comparisons: Comparisons, *, genuine: bool) -> list[PairPreview]:
    """Draw the lowest-scoring genuine pairs or the highest-scoring impostor pairs.

    Each finger appears as a probe at most once, so that a single finger cannot fill the list.

    Args:
        recognizer: The method that computed the scores.
        comparisons: The scores.
        genuine: True for genuine pairs, False for impostor pairs.

    Returns:
        Up to `MAX_WORST_PAIR_COUNT` previews, the worst first. Failures to acquire are excluded.
    """
    rows, columns, scores = comparisons.genuine_pairs if genuine else comparisons.best_impostor_pairs
    previews_by_finger: dict[str, PairPreview] = {}
    for pair_index in np.argsort(scores if genuine else -scores, kind="stable"):
        if len(previews_by_finger) == MAX_WORST_PAIR_COUNT:
            break
        probe = comparisons.plan.probes[rows[pair_index]]
        if not np.isfinite(scores[pair_index]) or probe.identity in previews_by_finger:
            continue
        reference = comparisons.plan.references[columns[pair_index]]
        usable_captures = [capture for capture in reference if capture not in comparisons.failures]
        images = [
            (capture.name, draw_preview(recognizer.inspect(capture.path)))
            for capture in (probe, _find_best_match(recognizer, probe, usable_captures))
        ]
        previews_by_finger[probe.identity] = PairPreview(float(scores[pair_index]), images)
    return list(previews_by_finger.values())


def _find_best_match(recognizer: Recognizer, probe: Capture, candidates: list[Capture]) -> Capture:
    probe_template = recognizer.extract(probe.path)
    candidate_templates = [recognizer.extract(capture.path) for capture in candidates]
    return candidates[recognizer.score_matrix([probe_template], candidate_templates).argmax()]
