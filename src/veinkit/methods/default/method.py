"""Generation 1 of the default method, which encodes the unwrapped ROI as a grid of bits."""

from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from veinkit.core.bundle import Bundle
from veinkit.imaging.roi import UnwrappedRoi
from veinkit.imaging.segmentation import Contour
from veinkit.matching.elastic.code_layout import CODE_BYTES, pack_code, unpack_code
from veinkit.matching.elastic.config import ElasticMatcherConfig
from veinkit.matching.elastic.index_code import build_index_scorer, compute_index_code
from veinkit.matching.elastic.matcher import ElasticMatcher
from veinkit.methods.default.binarization import BinarizationConfig, binarize_features
from veinkit.methods.onnx_model import OnnxModel
from veinkit.methods.preprocessor import PreprocessorConfig
from veinkit.methods.registry import get_builtin_bundle_directory
from veinkit.methods.settings import parse_settings
from veinkit.methods.unwrapping import UnwrappingMethod

DESCRIPTOR_NETWORK_FILE = "descriptor.onnx"

# Bundles of earlier releases lack these `matching` keys. The values reproduce the matcher that those bundles
# were calibrated with.
LEGACY_MATCHING_DEFAULTS: dict[str, Any] = {
    "least_likeness": None,
    "glance_reach": 14,
    "second_glance": None,
    "unlike_share": 0.75,
    "lengthenings": [0.0],
    "emphasis": 0.0,
    "spread_power": 0.0,
    "slip_cost": None,
    "farthest": 15,
}


class DefaultPreprocessingConfig(PreprocessorConfig):
    """The default method's `preprocessing` settings: those of the preprocessor, and `binarization`."""

    binarization: Annotated[BinarizationConfig, Field(alias="binarizing")]


class Default(UnwrappingMethod):
    """A descriptor network whose binarized features are compared by the elastic matcher."""

    pipeline = 2
    code_bytes = CODE_BYTES
    preprocessing_config_class = DefaultPreprocessingConfig
    preprocessing_config: DefaultPreprocessingConfig

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self._descriptor_network = OnnxModel(bundle.get_file(DESCRIPTOR_NETWORK_FILE))
        matching = {**LEGACY_MATCHING_DEFAULTS, **bundle.matching}
        self.matcher = ElasticMatcher(parse_settings(type(self), ElasticMatcherConfig, matching, "matching"))

    @classmethod
    def ready(cls) -> Bundle:
        """Return the built-in bundle of this class's generation."""
        return Bundle.read(get_builtin_bundle_directory(cls))

    def describe(self, finger: UnwrappedRoi) -> bytes:
        """Return the packed bits and validity mask of the unwrapped ROI `finger`."""
        return self._encode_roi(finger, self.preprocessor.compute_channels(finger))

    def extract(self, frame: np.ndarray, contour: Contour) -> bytes:
        """Return the code of the finger at `contour` in `frame`, reusing the vein classifier's input."""
        roi, channels, _ = self.preprocessor.process_finger(frame, contour)
        return self._encode_roi(roi, channels)

    def compare(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Return the matcher's similarities of the codes `probes` (rows) and `references` (columns)."""
        return self.matcher.compute_similarities(probes, references)

    def coarse(self, code: np.ndarray) -> bytes:
        """Return the index code of `code`."""
        return compute_index_code(code.tobytes())

    def scanner(self, code: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return the index scorer of the probe `code`."""
        return build_index_scorer(code.tobytes())

    def draw_code(self, code: bytes) -> np.ndarray:
        """Return `code` as an RGB image. A third of a cell's bits set each color; invalid cells are black."""
        bits, _ = unpack_code(code)
        return np.dstack([255 * planes.mean(0) for planes in np.array_split(bits, 3)]).astype(np.uint8)

    def _encode_roi(self, roi: UnwrappedRoi, channels: np.ndarray) -> bytes:
        features, [validity] = self._descriptor_network(channels)
        bits = binarize_features(features, self.preprocessing_config.binarization)
        return self._build_code(bits, validity > 0, roi, channels)

    def _build_code(
        self, bits: np.ndarray, mask: np.ndarray, roi: UnwrappedRoi, channels: np.ndarray
    ) -> bytes:
        return pack_code(bits, mask)
