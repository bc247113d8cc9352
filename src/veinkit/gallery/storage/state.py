"""The gallery-wide state in the metadata row, and its stored JSON form."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from veinkit.core.errors import GalleryError
from veinkit.gallery.results import ApiKey
from veinkit.gallery.threshold_adjustment import ThresholdAdjustment

DEFAULT_RETENTION_DAYS = 365
FIRST_MODEL_ID = 1
STATE_VERSION = 2  # Increment it when an earlier release must not use or rewrite the state.


def generate_random_id() -> str:
    """Return 128 random bits as 32 hex digits."""
    return os.urandom(16).hex()


@dataclass(frozen=True, kw_only=True)
class ModelState:
    """One of a gallery's models.

    Attributes:
        id: The id of its row in the bundle table, by which captures name it.
        finger_count: The number of fingers that have a capture of this model.
        capture_count: The number of those captures.
        threshold_adjustment: The gallery's correction of the model's calibration.
    """

    id: int = FIRST_MODEL_ID
    finger_count: int = 0
    capture_count: int = 0
    threshold_adjustment: ThresholdAdjustment = field(default_factory=ThresholdAdjustment)

    def to_document(self) -> dict[str, Any]:
        """Return the stored JSON form. In format 1, these keys without "id" are part of the state's."""
        adjustment = self.threshold_adjustment
        return {
            "id": self.id,
            "fingers": self.finger_count,
            "captures": self.capture_count,
            "tightening": {
                "shift": adjustment.offset,
                "slope": adjustment.slope,
                "counts": adjustment.score_histogram,
            },
        }

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> Self:
        """Return the model that `to_document` stored in `document`."""
        adjustment = document["tightening"]
        return cls(
            id=document.get("id", FIRST_MODEL_ID),
            finger_count=document["fingers"],
            capture_count=document["captures"],
            threshold_adjustment=ThresholdAdjustment(
                offset=adjustment["shift"],
                slope=adjustment["slope"],
                score_histogram=tuple(adjustment["counts"]),
            ),
        )


@dataclass(frozen=True, kw_only=True)
class GalleryState:
    """The values on which all processes that share a gallery must agree.

    Attributes:
        generation: A random id that changes whenever every process must discard its caches.
        last_finger_id: The highest finger id that has been assigned.
        last_tombstone_id: The highest tombstone id that has been assigned.
        finger_count: The number of enrolled fingers.
        retention_days: How long events are retained.
        models: The current model, and then the earlier ones.
        api_keys: The service's API keys, by the SHA-256 hex digest of their secret.
    """

    generation: str = field(default_factory=generate_random_id)
    last_finger_id: int = 0
    last_tombstone_id: int = 0
    finger_count: int = 0
    retention_days: int = DEFAULT_RETENTION_DAYS
    models: tuple[ModelState, ...] = (ModelState(),)
    api_keys: Mapping[str, ApiKey] = field(default_factory=dict)

    @property
    def current_model(self) -> ModelState:
        """The model of all new captures."""
        return self.models[0]

    @property
    def capture_count(self) -> int:
        """The number of stored captures of all models."""
        return sum(model.capture_count for model in self.models)

    def with_new_generation(self) -> Self:
        """Return a copy that invalidates the caches of every process."""
        return replace(self, generation=generate_random_id())

    def to_json(self) -> bytes:
        """Return the stored form. Its keys belong to the gallery format, and never change."""
        document = {
            "version": STATE_VERSION,
            "epoch": self.generation,
            "last_finger": self.last_finger_id,
            "last_removal": self.last_tombstone_id,
            "fingers": self.finger_count,
            "keep_days": self.retention_days,
            "models": [model.to_document() for model in self.models],
            "api_keys": {digest: [key.name, key.role, key.created] for digest, key in self.api_keys.items()},
        }
        return json.dumps(document).encode()

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        """Return the state that `data`, a result of `to_json` in this or an earlier release, holds.

        Raises:
            GalleryError: A later release wrote the state.
        """
        document = json.loads(data)
        version = document.get("version", 1)
        if version > STATE_VERSION:
            raise GalleryError(
                f"the gallery's state has version {version}, and this veinkit reads up to {STATE_VERSION}. "
                "Upgrade veinkit."
            )
        return cls(
            generation=document["epoch"],
            last_finger_id=document["last_finger"],
            last_tombstone_id=document["last_removal"],
            finger_count=document["fingers"],
            retention_days=document["keep_days"],
            models=tuple(map(ModelState.from_document, document.get("models", [document]))),
            api_keys={
                digest: ApiKey(name, role, created)
                for digest, (name, role, created) in document["api_keys"].items()
            },
        )
