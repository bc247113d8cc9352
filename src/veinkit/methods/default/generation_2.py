"""Generation 2 of the default method, whose similarities allow for the capture and the sensor."""

import numpy as np

from veinkit.core.bundle import Bundle
from veinkit.core.errors import UnusableImage
from veinkit.imaging.fixed_pattern import compute_thumbnail
from veinkit.imaging.quality import Quality, check_glare, measure_fine_detail, measure_vein_sparsity
from veinkit.imaging.roi import MIN_PRECROPPED_AREA, UnwrappedRoi, get_transverse_positions
from veinkit.imaging.segmentation import Contour
from veinkit.matching.elastic.capture_metadata import (
    EDGE_POINT_COUNT,
    METADATA_DTYPE,
    THUMBNAIL_SCALE,
    get_metadata,
)
from veinkit.matching.elastic.code_layout import CELL_COUNT, CODE_BYTES, CODE_ROWS, pack_code
from veinkit.matching.elastic.frame_alignment import (
    FrameAlignmentParameters,
    build_row_table,
    discount_fixed_pattern,
)
from veinkit.matching.elastic.redundancy import compute_redundancy
from veinkit.methods.default.method import Default

# Tuned on synthetic fingers and on the odd subjects of SDUMLA-HMT, FV-USM and VERA.
TYPICAL_REDUNDANCY = 13.0
REDUNDANCY_EXPONENT = 0.2  # For each of the two codes.
# A few clear veins resemble those of another finger more often than a dense pattern does.
SPARSITY_RATE = 0.24
SPARSITY_RANGE = (0.0, 0.8)  # A negative value comes from a bright edge, and says nothing about the veins.
# Without fine detail, a code describes shading, which is similar for all fingers. Its autocorrelation does
# not show that, so the redundancy is increased for each unit of `measure_fine_detail` below this value.
MIN_FINE_DETAIL = -1.9
BLUR_REDUNDANCY_RATE = 1.35
MIN_INDEPENDENT_BITS = 400  # A typical capture has 1,500.
MIN_INDEPENDENT_BITS_TO_ENROLL = 600
# A frame with glare and without a visible finger edge may be an empty sensor with a streaked housing.
MIN_VEIN_LOGIT_WITH_GLARE = 5.0


class DefaultGeneration2(Default):
    """Codes carry metadata, with which a similarity is corrected for chance and for a fixed pattern."""

    pipeline = 3
    code_bytes = CODE_BYTES + METADATA_DTYPE.itemsize

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        unwrapping = self.preprocessing_config.unwrapping
        positions = get_transverse_positions(unwrapping.half_arc, unwrapping.width_fraction, 4 * CODE_ROWS)
        row_positions = positions.reshape(CODE_ROWS, 4).mean(1)
        self._frame_alignment = FrameAlignmentParameters(
            row_positions=row_positions,
            row_table=build_row_table(row_positions),
            quadratic_weight=self.matcher.config.quadratic_weight,
            overlap_exponent=self.matcher.config.overlap_exponent,
        )

    def extract(self, frame: np.ndarray, contour: Contour) -> bytes:
        """Return the code of the finger at `contour` in `frame`, or raise `UnusableImage`."""
        roi, channels, vein_logit = self.preprocessor.process_finger(frame, contour)
        if contour.area >= MIN_PRECROPPED_AREA and vein_logit < MIN_VEIN_LOGIT_WITH_GLARE:
            check_glare(roi.pixels)
        return self._encode_roi(roi, channels)

    def judge(self, frame: np.ndarray, contour: Contour) -> Quality:
        """Return the quality of the finger at `contour` in `frame`, with the same errors as `extract`."""
        self.extract(frame, contour)
        return super().judge(frame, contour)

    def compare(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Return the corrected similarities of the codes `probes` (rows) and `references` (columns)."""
        codes = (np.array(probes[:, :CODE_BYTES]), np.array(references[:, :CODE_BYTES]))
        metadata = (get_metadata(probes), get_metadata(references))
        similarities = self.matcher.compute_similarities(*codes)
        discount_fixed_pattern(similarities, codes, metadata, self._frame_alignment)
        return similarities * np.outer(_compute_weights(metadata[0]), _compute_weights(metadata[1]))

    def is_enrollable(self, code: np.ndarray) -> bool:
        """Return whether `code` has at least `MIN_INDEPENDENT_BITS_TO_ENROLL`."""
        return count_independent_bits(code) >= MIN_INDEPENDENT_BITS_TO_ENROLL

    def _build_code(
        self, bits: np.ndarray, mask: np.ndarray, roi: UnwrappedRoi, channels: np.ndarray
    ) -> bytes:
        code = pack_code_with_metadata(bits, mask, roi, measure_vein_sparsity(channels))
        if count_independent_bits(np.frombuffer(code, np.uint8)) < MIN_INDEPENDENT_BITS:
            raise UnusableImage(
                "no-veins",
                "too little of a vein pattern is visible for a safe comparison. "
                "Check the lamp, the focus and the finger's position.",
            )
        return code


def pack_code_with_metadata(
    bits: np.ndarray, mask: np.ndarray, roi: UnwrappedRoi, sparsity: float = 0.0
) -> bytes:
    """Return the generation 2 code of `roi`, from its `bits`, its `mask` and its vein `sparsity`."""
    metadata = np.zeros((), METADATA_DTYPE)
    blur = max(MIN_FINE_DETAIL - measure_fine_detail(roi), 0)
    metadata["redundancy"] = compute_redundancy(bits, mask) * np.exp(BLUR_REDUNDANCY_RATE * blur)
    metadata["sparsity"] = sparsity
    thumbnail = THUMBNAIL_SCALE * compute_thumbnail(np.log(roi.pixels + 4))
    metadata["thumbnail"] = np.clip(thumbnail.round(), -127, 127).ravel()
    contour = roi.contour
    positions = np.linspace(contour.positions[0], contour.positions[-1], EDGE_POINT_COUNT)
    metadata["is_vertical"] = contour.is_vertical
    metadata["start"] = positions[0]
    metadata["end"] = positions[-1]
    metadata["top"] = np.interp(positions, contour.positions, contour.top)
    metadata["bottom"] = np.interp(positions, contour.positions, contour.bottom)
    return pack_code(bits, mask) + metadata.tobytes()


def _compute_weights(metadata: np.ndarray) -> np.ndarray:
    """Return the factor of each code's similarities, which equalizes how often codes match by chance."""
    # No code is less redundant than random bits. The floor also covers the all-zero code of a warm-up.
    redundancy_weights = (TYPICAL_REDUNDANCY / np.maximum(metadata["redundancy"], 1)) ** REDUNDANCY_EXPONENT
    return redundancy_weights * np.exp(-SPARSITY_RATE * np.clip(metadata["sparsity"], *SPARSITY_RANGE))


def count_independent_bits(code: np.ndarray) -> float:
    """Return the effective number of independent bits in the uint8 generation 2 `code`."""
    valid_cell_count = int(np.bitwise_count(code[CELL_COUNT:CODE_BYTES]).sum())
    return 8 * valid_cell_count / max(float(get_metadata(code[None])["redundancy"][0]), 1)
