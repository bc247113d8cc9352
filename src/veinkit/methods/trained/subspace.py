"""Principal components (Turk and Pentland, 1991) and sparse representation (Wright et al., 2009)."""

import math
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from veinkit.core.bundle import Bundle
from veinkit.core.errors import BundleError
from veinkit.methods.trained.base import (
    EMBEDDING_DTYPE,
    EmbeddingMethod,
    RoiExtractorConfig,
    compute_cosine_similarities,
    read_array,
    read_class_names,
)


class SubspaceConfig(RoiExtractorConfig):
    """The `preprocessing` settings of a subspace method, which has exactly one stream."""

    streams: Annotated[tuple[str, ...], Field(min_length=1, max_length=1)]


class SparseConfig(SubspaceConfig):
    """The `preprocessing` settings of `Sparse`. `l1_penalty` weights the lasso's regularization term."""

    l1_penalty: Annotated[float, Field(alias="penalty", gt=0, le=1000)]


def standardize_rois(rois: np.ndarray) -> np.ndarray:
    """Return each image of the (..., height, width) `rois` as a float32 vector of zero mean and unit norm."""
    pixels = rois.reshape(*rois.shape[:-2], -1).astype(np.float32)
    return normalize_vectors(pixels - pixels.mean(-1, keepdims=True))


def normalize_vectors(vectors: np.ndarray) -> np.ndarray:
    """Return `vectors` scaled to unit norm on the last axis. A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class Pca(EmbeddingMethod):
    """The code is the normalized projection of the ROI onto the principal components."""

    preprocessing_config_class: ClassVar[type[SubspaceConfig]] = SubspaceConfig

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self._mean = read_array(bundle, "mean.npy")
        self._basis = read_array(bundle, "basis.npy")  # A row for each component.
        roi_shape = self.preprocessing_config.shape
        if math.prod(roi_shape) != self._mean.size:
            raise BundleError(
                f"invalid bundle manifest: preprocessing.shape = {list(roi_shape)}: "
                f"mean.npy requires {self._mean.size} pixels."
            )
        self.code_bytes = EMBEDDING_DTYPE.itemsize * len(self._basis)

    def compute_embedding(self, stream: str, stream_input: np.ndarray) -> np.ndarray:
        """Return the normalized projection of `stream_input`. There is only one `stream`."""
        return normalize_vectors(self._basis @ (standardize_rois(stream_input) - self._mean))

    def compare(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Return the cosine similarities of the projections in `probes` and `references`."""
        return compute_cosine_similarities(probes.view(EMBEDDING_DTYPE), references.view(EMBEDDING_DTYPE))


class Sparse(Pca):
    """The code is the projection, then the sparse coefficients that reconstruct it from training images."""

    preprocessing_config_class = SparseConfig
    preprocessing_config: SparseConfig

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self._atoms = read_array(bundle, "atoms.npy")  # The projections of the training images.
        self._atom_labels = read_array(bundle, "labels.npy").astype(int)
        self.classes = read_class_names(bundle)
        self.code_bytes += EMBEDDING_DTYPE.itemsize * len(self._atoms)

    def compute_embedding(self, stream: str, stream_input: np.ndarray) -> np.ndarray:
        """Return the projection of `stream_input` and its lasso coefficients. There is only one `stream`."""
        from sklearn.linear_model import lars_path

        projection = super().compute_embedding(stream, stream_input)
        *_, coefficients = lars_path(
            self._atoms.T.astype(float),
            projection.astype(float),
            alpha_min=self.preprocessing_config.l1_penalty / len(self._basis),
            method="lasso",
            return_path=False,
        )
        return np.concatenate([projection, coefficients])

    def compare(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Return the cosine similarities of the sparse coefficients in `probes` and `references`."""
        _, probe_coefficients = self._split_codes(probes)
        _, reference_coefficients = self._split_codes(references)
        return compute_cosine_similarities(probe_coefficients, reference_coefficients)

    def classify(self, codes: np.ndarray) -> np.ndarray:
        """Return 1 minus the residual of reconstructing each of `codes` from each class's atoms alone."""
        projections, coefficients = self._split_codes(codes)
        residuals = []
        for label in range(len(self.classes)):
            in_class = self._atom_labels == label
            reconstructions = coefficients[:, in_class] @ self._atoms[in_class]
            residuals.append(np.linalg.norm(projections - reconstructions, axis=1))
        return 1 - np.stack(residuals, 1)

    def _split_codes(self, codes: np.ndarray) -> list[np.ndarray]:
        """Return the projections and the sparse coefficients of `codes`."""
        return np.split(codes.view(EMBEDDING_DTYPE), [len(self._basis)], 1)
