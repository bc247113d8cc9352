"""Segmentation and validation of the finger. The built-in methods share it, and differ only in features."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from veinkit.core.bundle import Bundle
from veinkit.core.config import StoredConfig
from veinkit.core.errors import UnusableImage
from veinkit.imaging.enhance import compute_masked_vein_channels, compute_segmentation_channels
from veinkit.imaging.quality import (
    Quality,
    assess_quality,
    check_frame_exposure,
    check_glare,
    check_roi_exposure,
)
from veinkit.imaging.roi import UnwrappedRoi, UnwrappingConfig, unwrap_finger
from veinkit.imaging.segmentation import Contour, fit_contour, resize_for_segmentation
from veinkit.methods.method import Method
from veinkit.methods.onnx_model import OnnxModel
from veinkit.methods.registry import PREPROCESSOR_BUNDLE_DIRECTORY, get_import_path

SEGMENTATION_NETWORK_FILE = "locator.onnx"
VEIN_CLASSIFIER_FILE = "gate.onnx"
# The stored keys that other methods copy from generation 1. Their extractor ids depend on this selection.
SHARED_SETTING_KEYS = ("unwrapping", "speck_limit", "least_vein_odds")


class PreprocessorConfig(StoredConfig):
    """The `preprocessing` settings that all built-in methods have. A default is what an absent key means.

    Attributes:
        unwrapping: The part of the finger that the ROI covers.
        min_vein_logit: The vein classifier's output below which an image is rejected.
        artifact_threshold: The relative contrast above which a pixel is inpainted. None disables inpainting.
        occluded_edge_fraction: The fraction of a finger's narrowing at the frame's border that is attributed
            to occlusion.
        subtract_row_mean: The argument of `compute_masked_vein_channels` that the networks expect.
    """

    unwrapping: UnwrappingConfig
    min_vein_logit: Annotated[float, Field(alias="least_vein_odds")]
    artifact_threshold: Annotated[float | None, Field(alias="speck_limit", gt=0, le=1000)] = None
    occluded_edge_fraction: Annotated[float, Field(alias="hidden_share", ge=0, le=1)] = 0.0
    subtract_row_mean: Annotated[bool, Field(alias="subtract_row_mean")] = True


class Preprocessor:
    """The segmentation network, the unwrapping and the vein classifier. Threads may share it."""

    def __init__(self, bundle: Bundle, config: PreprocessorConfig) -> None:
        """Load the networks of `bundle`, to run with `config`. Raise `BundleError` if one is missing."""
        self.config = config
        self._segmentation_network = OnnxModel(bundle.get_file(SEGMENTATION_NETWORK_FILE))
        self._vein_classifier = OnnxModel(bundle.get_file(VEIN_CLASSIFIER_FILE))

    def segment_finger(self, frame: np.ndarray) -> Contour:
        """Return the finger's contour in `frame`.

        Raises:
            UnusableImage: The frame is blank or saturated, or contains no finger.
        """
        resized_frame = resize_for_segmentation(frame)
        check_frame_exposure(resized_frame)
        [mask_logits], [vertical_logit] = self._segmentation_network(
            compute_segmentation_channels(resized_frame)
        )
        soft_mask = 0.5 + 0.5 * np.tanh(mask_logits / 2)  # The sigmoid, in a form that cannot overflow.
        try:
            return fit_contour(soft_mask, frame.shape, vertical_logit=float(vertical_logit))
        except UnusableImage:
            check_glare(resized_frame)
            raise

    def unwrap_and_validate(self, frame: np.ndarray, contour: Contour) -> UnwrappedRoi:
        """Return the unwrapped ROI of the finger at `contour` in `frame`.

        Raises:
            UnusableImage: The finger is badly exposed, or has no visible veins.
        """
        roi, _, _ = self.process_finger(frame, contour)
        return roi

    def assess_quality(self, frame: np.ndarray, contour: Contour) -> Quality:
        """Return the quality of `unwrap_and_validate(frame, contour)`, with the same errors."""
        roi, _, vein_logit = self.process_finger(frame, contour)
        return assess_quality(roi, contour, vein_logit)

    def compute_channels(self, roi: UnwrappedRoi) -> np.ndarray:
        """Return the masked vein channels of `roi`, as this bundle's networks expect them."""
        return compute_masked_vein_channels(roi, subtract_row_mean=self.config.subtract_row_mean)

    def process_finger(self, frame: np.ndarray, contour: Contour) -> tuple[UnwrappedRoi, np.ndarray, float]:
        """Return the result of `unwrap_and_validate`, its masked vein channels and its vein logit."""
        roi = unwrap_finger(
            frame,
            contour.extrapolate_occluded_edges(self.config.occluded_edge_fraction),
            self.config.unwrapping,
            artifact_threshold=self.config.artifact_threshold,
        )
        check_roi_exposure(roi)
        channels = self.compute_channels(roi)
        [logits] = self._vein_classifier(channels[:2])
        vein_logit = logits.item()
        if not vein_logit >= self.config.min_vein_logit:  # Rejects NaN too.
            raise UnusableImage(
                "no-veins",
                "no finger with veins is visible. Check the lamp, the focus and the finger's position.",
            )
        return roi, channels, vein_logit


def build_preprocessor_bundle(method_class: type[Method], **preprocessing: Any) -> Bundle:
    """Build a bundle that contains the preprocessor of the default method's generation 1.

    Args:
        method_class: The class whose import path and pipeline version the bundle gets.
        **preprocessing: The method's own `preprocessing` settings, by stored key.

    Returns:
        An uncalibrated bundle, to which a trained method adds its weights.
    """
    source_bundle = Bundle.read(PREPROCESSOR_BUNDLE_DIRECTORY)
    return Bundle(
        method=get_import_path(method_class),
        pipeline=method_class.pipeline,
        preprocessing={key: source_bundle.preprocessing[key] for key in SHARED_SETTING_KEYS} | preprocessing,
        files={name: source_bundle.files[name] for name in (SEGMENTATION_NETWORK_FILE, VEIN_CLASSIFIER_FILE)},
    )
