"""Attribute a comparison score or a class score to regions of an image."""

from dataclasses import dataclass

import cv2
import numpy as np

from veinkit.core.errors import VeinkitError
from veinkit.core.progress import ProgressCallback, ignore_progress
from veinkit.core.template import Template
from veinkit.evaluation.explanation.lime import Superpixels, compute_lime_weights
from veinkit.imaging.decode import ImageSource
from veinkit.methods.recognizer import Recognizer
from veinkit.methods.trained.classifier import Classifier, ClassifierStream

DEFAULT_SAMPLE_COUNT = 600
MAX_FRAME_SIDE_PIXELS = 640  # A larger frame is downscaled, because each sample needs an extraction.


@dataclass(frozen=True, eq=False)
class Explanation:
    """The `score` of the unoccluded image, and the contribution of its `superpixels` as `weights`."""

    superpixels: Superpixels
    weights: np.ndarray
    score: float


@dataclass(frozen=True, eq=False)
class ClassExplanation:
    """The explanation of a classifier's prediction.

    Attributes:
        finger: The class with the highest fused score.
        streams: The explanation of each stream's softmax score for `finger`, by stream name.
        channel_attention: CBAM's weight for each channel, or None if the network has no CBAM.
        spatial_attention: CBAM's weight for each position of the feature map, or None.
    """

    finger: str
    streams: dict[str, Explanation]
    channel_attention: np.ndarray | None
    spatial_attention: np.ndarray | None


def explain_match(
    recognizer: Recognizer,
    probe: ImageSource,
    reference: Template,
    *,
    sample_count: int = DEFAULT_SAMPLE_COUNT,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> Explanation:
    """Attribute a comparison score to regions of the probe's finger.

    Args:
        recognizer: Any method.
        probe: The image to explain.
        reference: The template that `probe` is compared with.
        sample_count: The number of LIME samples.
        seed: The seed of the LIME samples.
        progress: Receives progress reports.

    Returns:
        The explanation.

    Raises:
        UnusableImage: No template can be extracted from `probe`.
        VeinkitError: `sample_count` is too small.
    """
    inspection = recognizer.inspect(probe)
    scale = min(1, MAX_FRAME_SIDE_PIXELS / max(inspection.frame.shape))
    frame = cv2.resize(inspection.frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    polygon = inspection.contour.to_polygon(frame.shape).round().astype(np.int32)
    finger_mask = cv2.fillPoly(np.zeros(frame.shape, np.uint8), [polygon], (1,)) > 0
    superpixels = Superpixels.from_image(frame, finger_mask)

    def score_image(image: np.ndarray) -> float:
        template = Template(recognizer.extractor, recognizer.method.extract(image, inspection.contour))
        return float(recognizer.score_matrix([template], [reference])[0, 0])

    weights = compute_lime_weights(
        superpixels, score_image, sample_count=sample_count, seed=seed, progress=progress
    )
    return Explanation(superpixels, weights, score_image(frame))


def explain_class(
    recognizer: Recognizer,
    image: ImageSource,
    *,
    sample_count: int = DEFAULT_SAMPLE_COUNT,
    seed: int = 0,
    progress: ProgressCallback = ignore_progress,
) -> ClassExplanation:
    """Attribute a classifier's prediction to regions of each stream's input.

    Args:
        recognizer: A trained classifier network.
        image: The image to classify.
        sample_count: The number of LIME samples for each stream.
        seed: The seed of the LIME samples.
        progress: Receives progress reports.

    Returns:
        The predicted finger and its explanation.

    Raises:
        UnusableImage: No template can be extracted from `image`.
        VeinkitError: `recognizer` is not a classifier, or `sample_count` is too small.
    """
    method = recognizer.method
    if not isinstance(method, Classifier):
        raise VeinkitError(
            f"{recognizer.bundle.method} is not a trained classifier. Pass two images to explain a match."
        )
    class_index = int(recognizer.class_scores([recognizer.extract(image)]).argmax())
    inspection = recognizer.inspect(image)
    stream_inputs = method.roi_extractor.extract_stream_inputs(inspection.frame, inspection.contour)

    def explain_stream(stream: ClassifierStream, stream_input: np.ndarray) -> Explanation:
        def score_image(intensities: np.ndarray) -> float:
            embedding = stream.run_network(intensities)[0]
            return float(stream.compute_probabilities(embedding)[class_index])

        superpixels = Superpixels.from_image(stream_input)
        weights = compute_lime_weights(
            superpixels, score_image, sample_count=sample_count, seed=seed, progress=progress
        )
        return Explanation(superpixels, weights, score_image(stream_input))

    first_stream_name = next(iter(stream_inputs))
    _, *attention_maps = method.streams[first_stream_name].run_network(stream_inputs[first_stream_name])
    return ClassExplanation(
        finger=method.classes[class_index],
        streams={name: explain_stream(method.streams[name], stream_inputs[name]) for name in stream_inputs},
        channel_attention=attention_maps[0].squeeze() if attention_maps else None,
        spatial_attention=attention_maps[1].squeeze() if attention_maps else None,
    )
