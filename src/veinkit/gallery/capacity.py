"""Estimate how many genuine attempts the threshold of a search rejects."""

from typing import NamedTuple

import numpy as np

from veinkit.gallery.search import GallerySearch

RECENT_EVENT_COUNT = 2000
SAMPLED_FINGER_COUNT = 100
MIN_ATTEMPT_COUNT = 30
# An attempt counts as genuine if an impostor's search would reach its score at most at this rate.
GENUINE_ATTEMPT_FMR = 0.01


class RejectionEstimate(NamedTuple):
    """A fraction of genuine attempts, and its source. Both are None if there are no data."""

    rate: float | None
    source: str | None


def estimate_rejection_rate(search: GallerySearch, threshold: float) -> RejectionEstimate:
    """Estimate the fraction of genuine attempts in the gallery of `search` that score below `threshold`.

    Both sources underestimate it. The logged "attempts" omit genuine ones that score like an impostor's.
    The "enrollments" compare captures that were usually taken within a minute of each other.
    """
    min_genuine_score = search.compute_threshold(GENUINE_ATTEMPT_FMR, search.repository.state.capture_count)
    attempt_scores = np.array(search.repository.events.get_recent_scores(RECENT_EVENT_COUNT))
    genuine_scores = attempt_scores[attempt_scores >= min_genuine_score]
    if len(genuine_scores) >= MIN_ATTEMPT_COUNT:
        return RejectionEstimate(float(np.mean(genuine_scores < threshold)), "attempts")
    enrollment_scores = _score_enrolled_captures(search)
    if enrollment_scores:
        return RejectionEstimate(float(np.mean(np.array(enrollment_scores) < threshold)), "enrollments")
    return RejectionEstimate(None, None)


def _score_enrolled_captures(search: GallerySearch) -> list[float]:
    """Return the score of the last capture of recent fingers against the finger's other captures."""
    scores = []
    for finger in search.repository.get_latest_fingers(SAMPLED_FINGER_COUNT):
        for model in search.models:
            templates = model.get_templates(finger)
            if len(templates) > 1:
                scores.append(model.recognizer.compare(templates[-1], templates[:-1]).score)
                break
    return scores
