"""The settings of the elastic matcher, which are the `matching` section of a default method's manifest."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from veinkit.core.config import StoredConfig
from veinkit.matching.elastic.block_scores import BLOCK_SIZE_CELLS, SCORE_PADDING
from veinkit.matching.elastic.code_layout import CODE_COLUMNS, CODE_ROWS
from veinkit.matching.elastic.prefilter import MAX_RADIUS_CELLS

MAX_TRANSVERSE_SHIFT_CELLS = CODE_ROWS - BLOCK_SIZE_CELLS
MAX_BAND_OFFSET_CELLS = 4  # By which a transverse scale may shift a band from its strip.
# A scale shifts the outermost band or strip in proportion to its distance from the center of the code.
MAX_TRANSVERSE_SCALE = MAX_BAND_OFFSET_CELLS / ((CODE_ROWS - BLOCK_SIZE_CELLS) / 2)
MAX_LONGITUDINAL_SCALE = SCORE_PADDING / ((CODE_COLUMNS - BLOCK_SIZE_CELLS) / 2)

Penalty = Annotated[float, Field(ge=0, le=0.1)]  # In units of similarity.
TransverseScale = Annotated[float, Field(ge=-MAX_TRANSVERSE_SCALE, le=MAX_TRANSVERSE_SCALE)]
LongitudinalScale = Annotated[float, Field(ge=-MAX_LONGITUDINAL_SCALE, le=MAX_LONGITUDINAL_SCALE)]
# Scores do not exceed 1 by much, so any larger threshold disables the stage that it controls.
SymmetricThreshold = Annotated[float, Field(ge=-1, allow_inf_nan=True)]


class ElasticMatcherConfig(StoredConfig):
    """Parameters of the two-stage matcher. Shifts and radii are measured in code cells.

    The defaults are those of generation 1, and were tuned on the odd subjects of SDUMLA-HMT and FV-USM.

    Attributes:
        transverse_step_penalty: The similarity subtracted when a strip's transverse shift differs by one
            cell from that of the previous strip.
        longitudinal_step_penalty: The same for the longitudinal shift.
        quadratic_weight: The fraction of a block score that is quadratic in its agreement. Impostors agree
            slightly everywhere, while a rolled or badly illuminated finger agrees well in a few blocks.
        normalization_exponent: A block's agreement is divided by this power of its standard deviation over
            the shifts, because uniform patterns agree by chance.
        block_offset_penalty: The fraction of the maximum block score that is subtracted when a block is
            offset by one cell from its strip. None disables offsets.
        max_transverse_shift: The maximum transverse shift of a strip, in either direction.
        transverse_scales: The relative changes of a strip's height to test, where 0 is no change. ROIs
            differ in the fraction of the finger's width that they contain.
        longitudinal_scales: The relative changes of the code's length to test, for the same reason. They
            change the distance between strips, and not the strips themselves.
        longitudinal_scale_penalty: The similarity subtracted for a longitudinal scale that shifts a strip.
        overlap_exponent: Scores are divided by this power of the fraction of cells valid in both codes.
        min_overlap_fraction: A smaller fraction is normalized as if it had this value.
        symmetric_comparison_threshold: The similarity from which the full comparison is repeated with the
            codes swapped, and the two results are averaged.
        prefilter_radius: The maximum transverse shift in the prefilter, in either direction.
        symmetric_prefilter_threshold: The prefilter score from which the prefilter is repeated with the
            codes swapped, and the two results are averaged. None disables the repetition.
        prefilter_threshold: The prefilter score from which a pair gets the full comparison. A lower value
            is more accurate and slower, and 2 runs the prefilter alone. None disables the prefilter.
        prefilter_score_weight: Converts the prefilter score of a rejected pair to its similarity. The
            default ranks such pairs just below the majority of fully compared pairs.
        search_radius: The transverse radius of the full comparison around the prefilter's best shift.
    """

    transverse_step_penalty: Annotated[Penalty, Field(alias="across_cost")] = 0.0017
    longitudinal_step_penalty: Annotated[Penalty, Field(alias="along_cost")] = 0.0023
    quadratic_weight: Annotated[float, Field(alias="emphasis", ge=0, le=1)] = 0.75
    normalization_exponent: Annotated[float, Field(alias="spread_power", ge=0, le=2)] = 0.5
    block_offset_penalty: Annotated[float | None, Field(alias="slip_cost", ge=0, le=1)] = 0.085
    max_transverse_shift: Annotated[int, Field(alias="farthest", ge=0, le=MAX_TRANSVERSE_SHIFT_CELLS)] = 18
    transverse_scales: Annotated[tuple[TransverseScale, ...], Field(alias="stretches")] = (0.0, -0.25, 0.25)
    longitudinal_scales: Annotated[tuple[LongitudinalScale, ...], Field(alias="lengthenings")] = (
        0.0,
        -0.28,
        0.28,
    )
    longitudinal_scale_penalty: Annotated[Penalty, Field(alias="lengthening_cost")] = 0.0056
    overlap_exponent: Annotated[float, Field(alias="overlap_power", ge=0, le=1)] = 0.6
    min_overlap_fraction: Annotated[float, Field(alias="least_overlap", ge=0.25, le=1)] = 0.25
    symmetric_comparison_threshold: Annotated[SymmetricThreshold, Field(alias="second_look")] = 0.1
    prefilter_radius: Annotated[int, Field(alias="glance_reach", ge=0, le=MAX_RADIUS_CELLS)] = 18
    symmetric_prefilter_threshold: Annotated[SymmetricThreshold | None, Field(alias="second_glance")] = 0.178
    prefilter_threshold: Annotated[float | None, Field(alias="least_likeness", ge=0, le=2)] = 0.198
    prefilter_score_weight: Annotated[float, Field(alias="unlike_share", ge=0, le=1)] = 0.4
    search_radius: Annotated[int, Field(alias="window", ge=0, le=MAX_TRANSVERSE_SHIFT_CELLS)] = 5

    # `Field(min_length=1)` would also report a list as empty if its only element is out of range.
    @field_validator("transverse_scales", "longitudinal_scales")
    @classmethod
    def _validate_scale_count(cls, scales: tuple[float, ...]) -> tuple[float, ...]:
        if not scales:
            raise ValueError("must not be empty; use [0] to disable scaling")
        return scales

    @model_validator(mode="after")
    def _validate_search_radius(self) -> Self:
        if self.search_radius > self.max_transverse_shift:
            raise ValueError(
                f'search_radius (stored as "window") = {self.search_radius} must not exceed '
                f'max_transverse_shift (stored as "farthest") = {self.max_transverse_shift}'
            )
        return self
