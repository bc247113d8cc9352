"""The base class of the trained methods, which map the finger's ROI to an embedding."""

import io
from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, field_validator

from veinkit.core.bundle import Bundle
from veinkit.core.errors import BundleError
from veinkit.imaging.enhance import STREAM_TRANSFORMS
from veinkit.imaging.quality import Quality
from veinkit.imaging.roi import extract_roi
from veinkit.imaging.segmentation import Contour
from veinkit.methods.method import Method, draw_vector
from veinkit.methods.preprocessor import Preprocessor, PreprocessorConfig
from veinkit.methods.settings import EmptyConfig, parse_settings, select_known_keys

EMBEDDING_DTYPE = np.dtype("<f4")
MAX_ROI_SIDE_PIXELS = 4096

RoiSide = Annotated[int, Field(ge=1, le=MAX_ROI_SIDE_PIXELS)]


class RoiExtractorConfig(PreprocessorConfig):
    """The `preprocessing` settings of a trained method.

    Attributes:
        shape: The ROI's height and width in pixels.
        streams: The names of the stream transforms, in the order of their embeddings in the code.
    """

    shape: tuple[RoiSide, RoiSide]
    streams: Annotated[tuple[str, ...], Field(min_length=1)]

    @field_validator("streams")
    @classmethod
    def _validate_stream_names(cls, streams: tuple[str, ...]) -> tuple[str, ...]:
        if not STREAM_TRANSFORMS.keys() >= set(streams):
            raise ValueError(f"each stream must be one of {', '.join(STREAM_TRANSFORMS)}")
        return streams


class RoiExtractor(Preprocessor):
    """The steps from a frame to the stream inputs, which training and recognition share."""

    config: RoiExtractorConfig

    def __init__(self, bundle: Bundle, config: RoiExtractorConfig | None = None) -> None:
        """Load the preprocessor.

        Args:
            bundle: A bundle with the preprocessor's networks. It needs no trained weights yet.
            config: The parsed settings. By default they are read from `bundle`, without the method's own.

        Raises:
            BundleError: A network is missing, or a setting is invalid.
        """
        if config is None:
            values = select_known_keys(RoiExtractorConfig, bundle.preprocessing)
            config = RoiExtractorConfig.from_manifest(values, "preprocessing")
        super().__init__(bundle, config)

    def extract_stream_inputs(self, frame: np.ndarray, contour: Contour) -> dict[str, np.ndarray]:
        """Return each stream's uint8 input for the finger at `contour` in `frame`, by stream name.

        Raises:
            UnusableImage: The finger is badly exposed, or has no visible veins.
        """
        self.unwrap_and_validate(frame, contour)
        roi = extract_roi(frame, contour, self.config.unwrapping, self.config.shape)
        return {stream: STREAM_TRANSFORMS[stream](roi) for stream in self.config.streams}


class EmbeddingMethod(Method):
    """A method whose code is the concatenation of its streams' float32 embeddings."""

    preprocessing_config_class: ClassVar[type[RoiExtractorConfig]] = RoiExtractorConfig
    """The class into which the bundle's `preprocessing` is parsed, as `preprocessing_config`."""

    def __init__(self, bundle: Bundle) -> None:
        self.preprocessing_config = parse_settings(
            type(self), self.preprocessing_config_class, bundle.preprocessing, "preprocessing"
        )
        parse_settings(type(self), EmptyConfig, bundle.matching, "matching")
        self.roi_extractor = RoiExtractor(bundle, self.preprocessing_config)

    @abstractmethod
    def compute_embedding(self, stream: str, stream_input: np.ndarray) -> np.ndarray:
        """Return the embedding of the uint8 image `stream_input` in the stream named `stream`."""

    def locate(self, frame: np.ndarray) -> Contour:
        """Return the preprocessor's contour of the finger in `frame`, or raise `UnusableImage`."""
        return self.roi_extractor.segment_finger(frame)

    def judge(self, frame: np.ndarray, contour: Contour) -> Quality:
        """Return the quality of the finger at `contour` in `frame`, or raise `UnusableImage`."""
        return self.roi_extractor.assess_quality(frame, contour)

    def extract(self, frame: np.ndarray, contour: Contour) -> bytes:
        """Return the embeddings of the finger at `contour` in `frame`, or raise `UnusableImage`."""
        stream_inputs = self.roi_extractor.extract_stream_inputs(frame, contour)
        embeddings = [self.compute_embedding(stream, image) for stream, image in stream_inputs.items()]
        return np.concatenate(embeddings).astype(EMBEDDING_DTYPE).tobytes()

    def draw(self, frame: np.ndarray, contour: Contour) -> dict[str, np.ndarray]:
        """Return images of the stream inputs and the code of the finger at `contour` in `frame`."""
        stream_inputs = self.roi_extractor.extract_stream_inputs(frame, contour)
        steps = {f"ROI, {stream}": image for stream, image in stream_inputs.items()}
        steps["code"] = draw_vector(np.frombuffer(self.extract(frame, contour), EMBEDDING_DTYPE))
        return steps


def compute_cosine_similarities(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return the cosine of each row of `probes` with each row of `references`. It is 0 for a zero vector."""
    probe_norms = np.sqrt(np.einsum("ij,ij->i", probes, probes))
    reference_norms = np.sqrt(np.einsum("ij,ij->i", references, references))
    return probes @ references.T / np.maximum(np.outer(probe_norms, reference_norms), 1e-12)


def serialize_array(array: np.ndarray) -> bytes:
    """Return `array` as the contents of a float32 `.npy` file."""
    buffer = io.BytesIO()
    np.save(buffer, array.astype(EMBEDDING_DTYPE), allow_pickle=False)
    return buffer.getvalue()


def read_array(bundle: Bundle, name: str) -> np.ndarray:
    """Return the array in the `.npy` file `name` of `bundle`. Raise `BundleError` if the file is missing."""
    return np.load(io.BytesIO(bundle.get_file(name)), allow_pickle=False)


def read_class_names(bundle: Bundle) -> list[str]:
    """Return the fingers that `bundle` was trained to classify. Raise `BundleError` if they are invalid."""
    names = bundle.trained_on.get("classes")
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        raise BundleError(
            f"invalid bundle manifest: trained_on.classes = {names!r:.80}: expected a list of strings."
        )
    return list(names)
