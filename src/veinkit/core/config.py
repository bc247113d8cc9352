"""The base class of the validated settings in a bundle's manifest."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from veinkit.core.errors import BundleError

MAX_VALUE_LENGTH = 80  # Characters of an invalid value that an error message repeats.


class StoredConfig(BaseModel):
    """Immutable settings. A field's alias is its key in stored manifests, and never changes.

    Code constructs a config by field names. A manifest is read by aliases only.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        validate_by_alias=False,
        defer_build=True,  # Only the configs that a command uses add to its start-up time.
    )

    @classmethod
    def from_manifest(cls, values: Mapping[str, Any], section: str) -> Self:
        """Parse and validate one section of a manifest.

        Args:
            values: The section's raw mapping, with stored keys.
            section: The section's name for error messages, such as "matching".

        Returns:
            The validated config.

        Raises:
            BundleError: A key is unknown or missing, or a value is invalid. The message names each.
        """
        try:
            return cls.model_validate(values, by_alias=True, by_name=False)
        except ValidationError as error:
            problems = "; ".join(_format_problem(section, problem) for problem in error.errors())
            raise BundleError(f"invalid bundle manifest: {problems}.") from None

    def to_manifest(self) -> dict[str, Any]:
        """Return the settings as JSON values under their stored keys."""
        return self.model_dump(mode="json", by_alias=True)


def _format_problem(section: str, problem: Mapping[str, Any]) -> str:
    key = ".".join([section, *map(str, problem["loc"])])
    if problem["type"] == "missing":
        return f"{key} is missing"
    value = repr(problem["input"])[:MAX_VALUE_LENGTH]
    if problem["type"] == "extra_forbidden":
        return f"{key} = {value}: unknown key"
    return f"{key} = {value}: {problem['msg'].removeprefix('Value error, ')}"
