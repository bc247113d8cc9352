"""The base classes of the classical methods.

They run on the unwrapped ROI, so their settings suit any sensor. Lengths are in ROI pixels, and the default
settings were tuned on the odd subjects of SDUMLA-HMT and FV-USM.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from veinkit.core.bundle import Bundle
from veinkit.core.config import StoredConfig
from veinkit.imaging.enhance import compute_exposure_mask
from veinkit.imaging.roi import ROI_HEIGHT, ROI_WIDTH, UnwrappedRoi
from veinkit.matching import miura
from veinkit.methods.preprocessor import PreprocessorConfig, build_preprocessor_bundle
from veinkit.methods.settings import EmptyConfig, parse_settings
from veinkit.methods.unwrapping import UnwrappingMethod

MIN_SIGMA_PIXELS = 0.25
MAX_SIGMA_PIXELS = ROI_HEIGHT / 2


class ClassicalPreprocessingConfig[Features: StoredConfig](PreprocessorConfig):
    """A classical method's `preprocessing` settings: those of the preprocessor, and its `features`."""

    features: Features


class MiuraMatcherConfig(StoredConfig):
    """The margins that Miura's matcher trims from a reference, which are also its maximum shifts."""

    transverse_margin: Annotated[int, Field(alias="across", ge=0, lt=ROI_HEIGHT // 2)]
    longitudinal_margin: Annotated[int, Field(alias="along", ge=0, lt=ROI_WIDTH // 2)]


class ClassicalMethod[Features: StoredConfig, Matching: StoredConfig](UnwrappingMethod):
    """A method that needs no training.

    Attributes:
        features: The bundle's settings of feature extraction.
        matching: The bundle's settings of comparison.
    """

    default_features: ClassVar[StoredConfig]
    """The `features` of the built-in bundle. The extractor id hashes them."""

    default_matching: ClassVar[StoredConfig] = EmptyConfig()
    """The `matching` of the built-in bundle."""

    preprocessing_config: ClassicalPreprocessingConfig[Features]
    matching_config_class: type[Matching]

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.features = self.preprocessing_config.features
        self.matching = parse_settings(type(self), self.matching_config_class, bundle.matching, "matching")

    @classmethod
    def ready(cls) -> Bundle:
        """Return an uncalibrated bundle with the built-in preprocessor and the default settings."""
        bundle = build_preprocessor_bundle(cls, features=cls.default_features.to_manifest())
        return replace(bundle, matching=cls.default_matching.to_manifest())


class VeinPatternMethod[Features: StoredConfig](ClassicalMethod[Features, MiuraMatcherConfig]):
    """A method whose code is a binary vein pattern, which Miura's matcher compares."""

    code_bytes = ROI_HEIGHT * ROI_WIDTH // 8
    matching_config_class = MiuraMatcherConfig
    default_matching = MiuraMatcherConfig(transverse_margin=16, longitudinal_margin=20)

    @abstractmethod
    def detect_veins(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Return the boolean vein pattern of `image`, with intensities from 0 to 255, inside `mask`."""

    def describe(self, finger: UnwrappedRoi) -> bytes:
        """Return the vein pattern of the unwrapped ROI `finger`, with one bit for each pixel."""
        return np.packbits(self.detect_veins(finger.pixels, compute_exposure_mask(finger))).tobytes()

    def compare(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Return Miura's similarities of the codes `probes` (rows) and `references` (columns)."""
        return miura.compute_similarities(
            _unpack_patterns(probes),
            _unpack_patterns(references),
            transverse_margin=self.matching.transverse_margin,
            longitudinal_margin=self.matching.longitudinal_margin,
        )

    def draw_code(self, code: bytes) -> np.ndarray:
        """Return `code` as an image with white veins on black."""
        return _unpack_patterns(np.frombuffer(code, np.uint8))[0] * np.uint8(255)


def _unpack_patterns(codes: np.ndarray) -> np.ndarray:
    return np.unpackbits(codes).view(bool).reshape(-1, ROI_HEIGHT, ROI_WIDTH)
