"""Enroll every finger of a dataset."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from veinkit.core.errors import BadName, EnrollmentRefused, UnusableImage
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.core.template import Template
from veinkit.datasets.dataset import Capture, Dataset, SkippedFile, group_by_finger
from veinkit.gallery.acquisition import extract_mirror_probe
from veinkit.gallery.enrollment import LOW_QUALITY_CAUSE, MAX_CAPTURES_PER_FINGER, group_matching_captures
from veinkit.gallery.gallery import DEFAULT_FINGER_NAME, Gallery
from veinkit.gallery.name_validation import validate_name
from veinkit.gallery.search import Probe
from veinkit.gallery.storage.rows import compute_name_digest
from veinkit.imaging.decode import decode_image
from veinkit.methods.executor import LOCAL_EXECUTOR, JobExecutor


@dataclass
class ImportResult:
    """The result of `import_dataset`.

    Attributes:
        enrolled: The number of fingers that were enrolled.
        already_enrolled: The number of fingers that the gallery already had.
        skipped: The files that were not enrolled, with the reasons.
    """

    enrolled: int = 0
    already_enrolled: int = 0
    skipped: list[SkippedFile] = field(default_factory=list)

    def skip_captures(self, captures: Iterable[Capture], reason: str) -> None:
        """Record that `captures` were not enrolled because of `reason`."""
        self.skipped.extend(SkippedFile(capture.name, reason) for capture in captures)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {
            "enrolled": self.enrolled,
            "already_enrolled": self.already_enrolled,
            "skipped": [{"name": file.name, "reason": file.reason} for file in self.skipped],
        }


class _PendingFinger(NamedTuple):
    subject_name: str
    finger_name: str
    captures: list[Capture]


def import_dataset(
    gallery: Gallery,
    dataset: Dataset,
    *,
    check_duplicates: bool = True,
    workers: JobExecutor = LOCAL_EXECUTOR,
    progress: ProgressCallback = ignore_progress,
) -> ImportResult:
    """Enroll the fingers of a dataset. Enrolled fingers are left unchanged, so a repeated call resumes.

    Subjects and fingers that were deleted or renamed are skipped.

    Args:
        gallery: The gallery to enroll into.
        dataset: The captures, labeled with their subjects and fingers.
        check_duplicates: Whether to search the other subjects for each finger.
        workers: Extracts the templates, locally or on a cluster.
        progress: Called after each finger.

    Returns:
        The numbers of fingers, and the skipped files.

    Raises:
        GalleryError: The gallery is unavailable or damaged.
    """
    result = ImportResult(skipped=list(dataset.skipped))
    pending_fingers = _list_pending_fingers(gallery, dataset, result)
    paths = [capture.path for finger in pending_fingers for capture in finger.captures]
    recognizers = gallery.search_engine.get_recognizers()
    # The earlier models' templates serve only to find duplicates among the fingers that have not moved yet.
    extraction_results = zip(*(workers.extract(recognizer, paths) for recognizer in recognizers), strict=True)
    enrolled_names = set(gallery.subjects())
    for completed_count, (subject_name, finger_name, captures) in enumerate(pending_fingers, 1):
        extractions = {capture: next(extraction_results) for capture in captures}
        current_extractions = {capture: results[0] for capture, results in extractions.items()}
        templates = _select_consistent_templates(gallery, current_extractions, result)
        if templates:
            probes = [
                Probe(tuple(template for template in extractions[capture] if isinstance(template, Template)))
                for capture in templates
            ]
            if subject_name in enrolled_names:  # The finger may be a mirror image of another one.
                mirror = extract_mirror_probe(decode_image(next(iter(templates)).path), recognizers)
                probes[0] = replace(probes[0], mirror=mirror)
            try:
                gallery.enroll(subject_name, probes, finger=finger_name, check_duplicates=check_duplicates)
                enrolled_names.add(subject_name)
                result.enrolled += 1
            except EnrollmentRefused as error:
                result.skip_captures(templates, str(error))
        progress("Enrolling", completed_count, len(pending_fingers))
    return result


def _list_pending_fingers(gallery: Gallery, dataset: Dataset, result: ImportResult) -> list[_PendingFinger]:
    """Return the fingers to enroll, and record the others in `result`."""
    enrolled_names = {(subject.name, finger) for subject in gallery.describe() for finger in subject.fingers}
    retired_digests, deleted_fingers = _read_retired_names(gallery)
    pending_fingers = []
    for captures in group_by_finger(dataset.captures).values():
        try:
            subject_name = validate_name(captures[0].subject)
            finger_name = validate_name(captures[0].finger or DEFAULT_FINGER_NAME, "finger")
        except BadName as error:
            result.skip_captures(captures, str(error))
            continue
        if (subject_name, finger_name) in enrolled_names:
            result.already_enrolled += 1
            continue
        if (
            compute_name_digest(subject_name) in retired_digests
            or (subject_name, finger_name) in deleted_fingers
        ):
            result.skip_captures(
                captures, "it was deleted or renamed in this gallery. Only `enroll` adds it again"
            )
            continue
        pending_fingers.append(_PendingFinger(subject_name, finger_name, captures[:MAX_CAPTURES_PER_FINGER]))
        result.skip_captures(
            captures[MAX_CAPTURES_PER_FINGER:],
            f"a finger can have at most {MAX_CAPTURES_PER_FINGER} captures",
        )
    return pending_fingers


def _read_retired_names(gallery: Gallery) -> tuple[set[bytes], set[tuple[str, str]]]:
    """Return the digests of the former subject names, and the subject and name of each deleted finger."""
    digests = set()
    deleted_fingers = set()
    with gallery.store.read_transaction() as repository:
        for erasure in filter(None, repository.read_erasures().values()):
            digests |= {erasure.name_digest, erasure.original_name_digest}
        for subject in repository.iter_subjects():
            profile = repository.read_profile(subject)
            if profile.get_identity(subject) != compute_name_digest(subject.name):
                digests.add(profile.get_identity(subject))
            deleted_fingers |= {(subject.name, name) for name in profile.deleted_finger_names}
    # A name that was enrolled again may belong to a namesake, so it stays retired if it was ever erased.
    return digests, deleted_fingers


def _select_consistent_templates(
    gallery: Gallery, extractions: dict[Capture, Template | UnusableImage], result: ImportResult
) -> dict[Capture, Template]:
    """Return the largest group of matching templates if it is a majority. Record the rest in `result`."""
    recognizer = gallery.recognizer
    templates = {}
    for capture, extraction in extractions.items():
        if isinstance(extraction, UnusableImage):
            result.skip_captures([capture], extraction.cause)
        elif recognizer.method.is_enrollable(recognizer.codes([extraction])[0]):
            templates[capture] = extraction
        else:
            result.skip_captures([capture], f"it {LOW_QUALITY_CAUSE}")
    if not templates:
        return {}
    with gallery.search_engine.read_transaction() as search:
        largest_group = group_matching_captures(search, list(templates.values()))[0]
    is_majority = 2 * len(largest_group) > len(templates)
    consistent_templates = {}
    for index, (capture, template) in enumerate(templates.items()):
        if is_majority and index in largest_group:
            consistent_templates[capture] = template
        else:
            result.skip_captures([capture], "it does not match the finger's other captures")
    return consistent_templates
