"""The ROIs of a dataset, extracted once and held in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from veinkit.core.concurrency import map_threads
from veinkit.core.errors import DatasetError, UnusableImage
from veinkit.core.progress import ProgressCallback
from veinkit.datasets.dataset import Capture
from veinkit.imaging.decode import decode_image
from veinkit.methods.trained.base import RoiExtractor


@dataclass(frozen=True, eq=False)
class RoiDataset:
    """The usable images of one split.

    Attributes:
        stream_inputs: For each stream, a uint8 array of shape (images, height, width).
        labels: The label of each image. Fingers that are not classes are numbered after the classes.
        unusable_images: The name and the cause of each image that was excluded.
    """

    stream_inputs: dict[str, np.ndarray]
    labels: np.ndarray
    unusable_images: Sequence[str] = ()


def extract_rois(
    roi_extractor: RoiExtractor,
    captures: Sequence[Capture],
    class_names: Sequence[str],
    progress: ProgressCallback,
) -> RoiDataset:
    """Decode captures and extract their stream inputs, in parallel.

    Args:
        roi_extractor: Defines the ROI's shape and the streams.
        captures: The captures. Unusable ones are excluded and listed in the result.
        class_names: The identities of the classes, in the order of their labels.
        progress: Receives the number of captures processed.

    Returns:
        The stream inputs and their labels.

    Raises:
        DatasetError: No capture is usable.
    """

    def process_capture(capture: Capture) -> dict[str, np.ndarray] | str:
        """Return the capture's stream inputs, or an error message."""
        try:
            frame = decode_image(capture.path)
            return roi_extractor.extract_stream_inputs(frame, roi_extractor.segment_finger(frame))
        except UnusableImage as error:
            return f"{capture.name}: {error.cause}"

    labels_by_identity = {name: label for label, name in enumerate(class_names)}
    buffers: dict[str, np.ndarray] = {}
    labels: list[int] = []
    unusable_images = []
    results = zip(captures, map_threads(process_capture, captures), strict=True)
    for completed_count, (capture, result) in enumerate(results, 1):
        if isinstance(result, str):
            unusable_images.append(result)
        else:
            for stream, image in result.items():
                if stream not in buffers:
                    buffers[stream] = np.empty((len(captures), *image.shape), image.dtype)
                buffers[stream][len(labels)] = image
            labels.append(labels_by_identity.setdefault(capture.identity, len(labels_by_identity)))
        progress("Extracting ROIs", completed_count, len(captures))
    if not labels:
        raise DatasetError(
            f"none of the {len(captures):,} images is usable. First error: {unusable_images[0]}"
        )
    stream_inputs = {stream: buffer[: len(labels)] for stream, buffer in buffers.items()}
    return RoiDataset(stream_inputs, np.array(labels), unusable_images)
