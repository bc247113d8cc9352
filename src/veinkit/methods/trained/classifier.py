"""Networks that were trained as classifiers, with one or several streams."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from veinkit.core.bundle import Bundle
from veinkit.core.errors import BundleError
from veinkit.methods.onnx_model import OnnxModel
from veinkit.methods.trained.base import (
    EMBEDDING_DTYPE,
    EmbeddingMethod,
    compute_cosine_similarities,
    read_array,
    read_class_names,
)


class ClassifierStream:
    """One stream's embedding network, and the dense layer that maps its embedding to class logits.

    Attributes:
        mean_embedding: The mean over the training images.
    """

    def __init__(self, bundle: Bundle, name: str, roi_shape: tuple[int, int]) -> None:
        """Load the stream `name` of `bundle`. Raise `BundleError` unless its network accepts `roi_shape`."""
        self._network = OnnxModel(bundle.get_file(f"{name}.onnx"))
        network_shape = self._network.input_shape[-2:]
        for network_size, roi_size in zip(network_shape, roi_shape, strict=True):
            if isinstance(network_size, int) and network_size != roi_size:
                raise BundleError(
                    f"invalid bundle manifest: preprocessing.shape = {list(roi_shape)}: "
                    f"{name}.onnx requires {list(network_shape)}."
                )
        dense_layer = read_array(bundle, f"{name}-dense.npy")  # A row for each class, with its bias last.
        self._weights = dense_layer[:, :-1]
        self._biases = dense_layer[:, -1]
        self.mean_embedding = read_array(bundle, f"{name}-mean.npy")

    def run_network(self, stream_input: np.ndarray) -> list[np.ndarray]:
        """Return the embedding of the uint8 `stream_input`, then any CBAM channel and spatial attention."""
        return self._network(stream_input[None] / np.float32(255))

    def compute_probabilities(self, embeddings: np.ndarray) -> np.ndarray:
        """Return the softmax class probabilities of `embeddings`, with the classes on the last axis."""
        return softmax(embeddings @ self._weights.T + self._biases, -1)


class Classifier(EmbeddingMethod):
    """A trained classifier. Its code is each stream's input to the final dense layer."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        config = self.preprocessing_config
        self.streams = {name: ClassifierStream(bundle, name, config.shape) for name in config.streams}
        self.classes = read_class_names(bundle)
        self.code_bytes = sum(stream.mean_embedding.nbytes for stream in self.streams.values())

    def compute_embedding(self, stream: str, stream_input: np.ndarray) -> np.ndarray:
        """Return the embedding of `stream_input` by the network of `stream`."""
        return self.streams[stream].run_network(stream_input)[0]

    def compare(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Return the cosine similarities of `probes` and `references`, averaged over the streams.

        The mean embedding is subtracted first, because all fingers have it in common.
        """
        similarities = [
            compute_cosine_similarities(
                probe_embeddings - stream.mean_embedding, reference_embeddings - stream.mean_embedding
            )
            for stream, probe_embeddings, reference_embeddings in zip(
                self.streams.values(), self._split_codes(probes), self._split_codes(references), strict=True
            )
        ]
        return np.mean(similarities, 0)

    def classify(self, codes: np.ndarray) -> np.ndarray:
        """Return the class probabilities of each of `codes`, summed over the streams."""
        probabilities = [
            stream.compute_probabilities(embeddings)
            for stream, embeddings in zip(self.streams.values(), self._split_codes(codes), strict=True)
        ]
        return np.sum(probabilities, 0)

    def _split_codes(self, codes: np.ndarray) -> list[np.ndarray]:
        """Return each stream's (code count, embedding size) part of `codes`."""
        return np.split(codes.view(EMBEDDING_DTYPE), len(self.streams), 1)


def select_stream(bundle: Bundle, stream: str) -> Bundle:
    """Return an uncalibrated copy of a classifier's `bundle` that uses only `stream`."""
    return replace(bundle, preprocessing={**bundle.preprocessing, "streams": [stream]}, calibration=None)
