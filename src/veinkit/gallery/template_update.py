"""Store a probe as an additional reference after a confident match.

This moves a finger to the current model after an upgrade, and follows a finger as it changes. The enrolled
captures are never replaced.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from veinkit.core.decision import DEFAULT_FMR
from veinkit.core.template import Template
from veinkit.gallery.enrollment import check_calibration
from veinkit.gallery.search import GallerySearch, Probe
from veinkit.gallery.storage.event_repository import SECONDS_PER_DAY
from veinkit.gallery.storage.finger_rows import FingerRecord

# The probability that an impostor's attempt moves a finger, and again that it refreshes one. It does not
# depend on the request's `fmr`.
UPDATE_FMR = DEFAULT_FMR / 100
MAX_ADAPTIVE_CAPTURES = 3
# A probe this far above the update threshold shows nothing new, and would only raise the thresholds.
REFRESH_SCORE_RANGE = 120
MIN_REFRESH_INTERVAL_SECONDS = SECONDS_PER_DAY


@dataclass(frozen=True)
class TemplateUpdate:
    """A `template` to add to the finger row `finger_id`, as long as the gallery has `generation`."""

    generation: str
    finger_id: int
    template: Template

    def apply(self, search: GallerySearch, actor: str, door: str | None) -> None:
        """Store the template in the write transaction of `search`, and log it for `actor` and `door`.

        Nothing happens if the finger was changed or deleted since the match.
        """
        repository = search.repository
        finger = next(repository.iter_fingers(finger_ids=[self.finger_id], include_codes=True), None)
        if finger is None or repository.state.generation != self.generation:
            return
        model = search.current_model
        own_sets = finger.get_capture_sets(model.id)
        enrolled_sets = [captures for captures in finger.capture_sets if not captures.is_adaptive]
        adaptive_sets = [captures for captures in own_sets if captures.is_adaptive]
        adaptive_sets.append(model.build_capture_set([self.template], is_adaptive=True))
        repository.delete_fingers([finger])
        repository.add_fingers(
            [replace(finger, capture_sets=(*enrolled_sets, *adaptive_sets[-MAX_ADAPTIVE_CAPTURES:]))]
        )
        repository.events.add(
            "template",
            "refreshed" if own_sets else "upgraded",
            subject_id=finger.subject.id,
            actor=actor,
            door=door,
            enrollment_id=finger.enrollment_id,
        )
        if not own_sets:
            check_calibration(search, [self.template], finger.subject, actor)


def plan_template_updates(
    search: GallerySearch,
    probes: Sequence[Probe],
    fingers: Sequence[FingerRecord],
    score: float,
    comparison_count: int,
) -> list[TemplateUpdate]:
    """Select the probes of a granted attempt that should become references.

    Args:
        search: The search that made the decision.
        probes: The attempt's probes.
        fingers: The finger that each probe matched.
        score: The score of the decision.
        comparison_count: The number of captures that the decision's threshold allows for.

    Returns:
        The updates, to apply in a write transaction.
    """
    state = search.repository.state
    pending_finger_count = state.finger_count - state.current_model.finger_count
    updates = []
    for probe, finger in zip(probes, fingers, strict=True):
        exposed_count = comparison_count
        if not finger.get_capture_sets(search.current_model.id):
            # Only the pending fingers can be moved, so they share `UPDATE_FMR` equally.
            exposed_count = min(comparison_count, pending_finger_count * finger.capture_count)
        threshold = search.compute_threshold(UPDATE_FMR, exposed_count)
        if score >= threshold and _is_useful_reference(search, probe, finger, threshold):
            updates.append(TemplateUpdate(state.generation, finger.id, probe.templates[0]))
    return updates


def _is_useful_reference(search: GallerySearch, probe: Probe, finger: FingerRecord, threshold: float) -> bool:
    model = search.current_model
    template = probe.find_template(model.recognizer.extractor)
    # A submitted template may be old, and was not corrected for its sensor.
    if template is None or probe.quality is None:
        return False
    own_sets = finger.get_capture_sets(model.id)
    if own_sets:
        # The absolute value keeps a time from a wrong clock from blocking all later updates.
        if abs(time.time() - own_sets[-1].creation_time) < MIN_REFRESH_INTERVAL_SECONDS:
            return False
        if model.score_fingers([probe], [finger]).item() >= threshold + REFRESH_SCORE_RANGE:
            return False
    return model.recognizer.method.is_enrollable(model.recognizer.codes([template])[0])
