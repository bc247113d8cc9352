"""The base class of the methods that compute their code from the unwrapped ROI."""

from abc import abstractmethod
from typing import ClassVar

import cv2
import numpy as np

from veinkit.core.bundle import Bundle
from veinkit.imaging.enhance import compute_vein_channels
from veinkit.imaging.quality import Quality
from veinkit.imaging.roi import UnwrappedRoi
from veinkit.imaging.segmentation import Contour
from veinkit.methods.method import Method, draw_vector
from veinkit.methods.preprocessor import Preprocessor, PreprocessorConfig, build_preprocessor_bundle
from veinkit.methods.settings import parse_settings


class UnwrappingMethod(Method):
    """A method with the built-in preprocessor. A subclass defines `code_bytes`, `describe` and `compare`."""

    preprocessing_config_class: ClassVar[type[PreprocessorConfig]] = PreprocessorConfig
    """The class into which the bundle's `preprocessing` is parsed, as `preprocessing_config`."""

    def __init__(self, bundle: Bundle) -> None:
        self.preprocessing_config = parse_settings(
            type(self), self.preprocessing_config_class, bundle.preprocessing, "preprocessing"
        )
        self.preprocessor = Preprocessor(bundle, self.preprocessing_config)

    @classmethod
    def ready(cls) -> Bundle:
        """Return a bundle that contains only the built-in preprocessor."""
        return build_preprocessor_bundle(cls)

    @abstractmethod
    def describe(self, finger: UnwrappedRoi) -> bytes:
        """Return the code of the unwrapped ROI `finger`, which has passed the exposure and vein checks."""

    def draw_code(self, code: bytes) -> np.ndarray:
        """Return `code` as a uint8 grayscale or RGB image."""
        return draw_vector(np.frombuffer(code, np.uint8))

    def locate(self, frame: np.ndarray) -> Contour:
        """Return the preprocessor's contour of the finger in `frame`, or raise `UnusableImage`."""
        return self.preprocessor.segment_finger(frame)

    def judge(self, frame: np.ndarray, contour: Contour) -> Quality:
        """Return the quality of the finger at `contour` in `frame`, or raise `UnusableImage`."""
        return self.preprocessor.assess_quality(frame, contour)

    def extract(self, frame: np.ndarray, contour: Contour) -> bytes:
        """Unwrap the finger at `contour` in `frame` and return its code, or raise `UnusableImage`."""
        return self.describe(self.preprocessor.unwrap_and_validate(frame, contour))

    def draw(self, frame: np.ndarray, contour: Contour) -> dict[str, np.ndarray]:
        """Return images of the enhanced ROI and the code of the finger at `contour` in `frame`."""
        roi = self.preprocessor.unwrap_and_validate(frame, contour)
        enhanced = cv2.GaussianBlur(compute_vein_channels(roi)[0], (0, 0), 0.7)
        return {
            "unwrapped finger": np.clip(140 + 55 * enhanced, 0, 255).astype(np.uint8),
            "code": self.draw_code(self.describe(roi)),
        }
