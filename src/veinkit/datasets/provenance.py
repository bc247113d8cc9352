"""Track the training data of a bundle, to prevent leakage from training into an evaluation."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from veinkit.core.errors import DatasetError
from veinkit.core.protocols import ProtocolName
from veinkit.datasets.comparison_plan import ComparisonPlan
from veinkit.datasets.dataset import Capture, Dataset
from veinkit.datasets.manifest import MANIFEST_LAYOUT
from veinkit.datasets.reader import DIRECTORY_LAYOUT
from veinkit.datasets.splits import apply_splits

TRAINING_SPLITS = ("train", "validation")  # Validation selects the epoch, so it influences the model too.
GENERIC_LAYOUTS = (DIRECTORY_LAYOUT, MANIFEST_LAYOUT)  # These do not identify a particular dataset.


class ImageRecord(NamedTuple):
    """One capture of a training run. A manifest stores the fields as a list, in this order."""

    subject: str
    finger: str
    digest: str
    split: str


@dataclass(frozen=True, kw_only=True)
class TrainingSource:
    """The splits of one dataset, as stored in the `trained_on.sources` list of a bundle's manifest."""

    dataset_name: str
    layout: str
    protocol: ProtocolName
    images: Sequence[ImageRecord]

    @classmethod
    def from_dataset(cls, dataset: Dataset, protocol: ProtocolName) -> Self:
        """Return the record of `dataset`, whose splits `protocol` has assigned."""
        images = [
            ImageRecord(capture.subject, capture.finger, capture.digest, capture.split)
            for capture in dataset.captures
        ]
        return cls(dataset_name=dataset.name, layout=dataset.layout, protocol=protocol, images=images)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Return the record that `to_dict` stored as `values`."""
        return cls(
            dataset_name=values["dataset"],
            layout=values["layout"],
            protocol=values["protocol"],
            images=[ImageRecord(*fields) for fields in values["images"]],
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the record as JSON values under their stored keys."""
        return {
            "dataset": self.dataset_name,
            "layout": self.layout,
            "protocol": self.protocol,
            "images": [list(image) for image in self.images],
        }

    def has_same_subject_ids(self, dataset: Dataset) -> bool:
        """Return whether a subject identifier denotes the same subject here and in `dataset`.

        This also holds for another session or another file format of the same dataset.
        """
        if self.dataset_name == dataset.name:
            return True
        if self.layout == dataset.layout and self.layout not in GENERIC_LAYOUTS:
            return True
        digests = {image.digest for image in self.images if image.digest}
        return any(capture.digest in digests for capture in dataset.captures)


@dataclass(frozen=True)
class Provenance:
    """The `sources` of a bundle's training runs, in chronological order. Empty if it used no dataset."""

    sources: Sequence[TrainingSource]

    @classmethod
    def from_trained_on(cls, trained_on: Mapping[str, Any]) -> Self:
        """Return the provenance that the `trained_on` section of a bundle's manifest records."""
        return cls([TrainingSource.from_dict(source) for source in trained_on.get("sources", ())])

    def find_training_subjects(self, dataset: Dataset, splits: Sequence[str] = TRAINING_SPLITS) -> set[str]:
        """Find the subjects that a training run used.

        Args:
            dataset: The dataset whose subjects are matched, by image digest or by identifier.
            splits: The recorded splits that count as used.

        Returns:
            Subject identifiers that are valid for `dataset`. They need not all occur in it.
        """
        if not self.sources:
            return set()
        digests = self._get_digests(splits)
        subjects = {capture.subject for capture in dataset.captures if capture.digest in digests}
        for source in self.sources:
            if source.has_same_subject_ids(dataset):
                subjects.update(image.subject for image in source.images if image.split in splits)
        return subjects

    def restore_splits(
        self, dataset: Dataset, protocol: ProtocolName | None
    ) -> tuple[Dataset, ProtocolName] | None:
        """Apply the splits of the last training run to a dataset.

        Args:
            dataset: The dataset to evaluate on.
            protocol: The requested protocol, or None to accept the recorded one.

        Returns:
            The dataset with the recorded splits, and the recorded protocol. None if the last run used
            another protocol, or if `dataset` contains none of its test images.
        """
        if not self.sources or protocol not in (None, self.sources[-1].protocol):
            return None
        source = self.sources[-1]
        recorded_splits = defaultdict(list)  # Lists, because a finger can have identical files.
        for image in source.images:
            recorded_splits[_get_image_key(image)].append(image.split)
        splits = {}
        for capture in dataset.captures:
            if remaining_splits := recorded_splits[_get_image_key(capture)]:
                splits[capture] = remaining_splits.pop(0)
        split_dataset = apply_splits(dataset, splits)
        if not any(capture.digest for capture in split_dataset.get_split("test")):
            return None
        return split_dataset, source.protocol

    def is_trained_on_references(self, plan: ComparisonPlan) -> bool:
        """Return whether `plan` is a closed-set test of the fingers of the last training run."""
        if not (self.sources and plan.is_closed_set):
            return False
        training_keys = {_get_image_key(image) for image in self.sources[-1].images if image.split == "train"}
        return all(
            any(_get_image_key(capture) in training_keys for capture in reference)
            for reference in plan.references
        )

    def check_for_leakage(self, plan: ComparisonPlan, method_name: str) -> None:
        """Check that a plan is a valid test of the trained method.

        Args:
            plan: The plan to check.
            method_name: The method's name for error messages.

        Raises:
            DatasetError: A closed-set plan tests a training image, or another plan tests a training subject.
        """
        if not self.sources:
            return
        training_protocol = self.sources[-1].protocol
        if self.is_trained_on_references(plan):
            # A probe that is identical to a reference capture is excluded from the comparisons anyway.
            reference_digests = {capture.digest for capture in plan.reference_captures}
            digests = self._get_digests(TRAINING_SPLITS) - reference_digests
            if leaked_names := [probe.name for probe in plan.probes if probe.digest in digests]:
                raise DatasetError(
                    f"{method_name} was trained on {len(leaked_names):,} of the test images, such as "
                    f"{leaked_names[0]}. Evaluate it under the protocol and seed of its training "
                    f"({training_protocol})."
                )
            return
        test_subjects = {capture.subject for capture in (*plan.probes, *plan.reference_captures)}
        if leaked_subjects := sorted(test_subjects & self.find_training_subjects(plan.dataset)):
            raise DatasetError(
                f"{method_name} was trained on {len(leaked_subjects):,} of the subjects that {plan.protocol} "
                f"would test in {plan.dataset.name}, such as {leaked_subjects[0]}. Evaluate it on other "
                f"subjects, or under the protocol of its training ({training_protocol})."
            )

    def _get_digests(self, splits: Sequence[str]) -> set[str]:
        return {
            image.digest
            for source in self.sources
            for image in source.images
            if image.digest and image.split in splits
        }


def _get_image_key(image: Capture | ImageRecord) -> tuple[str, str, str]:
    return image.subject, image.finger, image.digest
