"""The trainers of `pca` and `sparse`, which do not need PyTorch."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.decomposition import PCA

from veinkit.core.errors import VeinkitError
from veinkit.methods.preprocessor import build_preprocessor_bundle
from veinkit.methods.trained.base import RoiExtractor, serialize_array
from veinkit.methods.trained.subspace import Pca, normalize_vectors, standardize_rois
from veinkit.training.request import TrainingRequest, TrainingResult
from veinkit.training.roi_dataset import extract_rois

STREAM = "clahe"
ROI_SHAPE = (32, 96)
MAX_COMPONENT_COUNT = 200
SPARSITY_PENALTY = 0.1


def train_pca(request: TrainingRequest) -> TrainingResult:
    """Fit the principal components of the training ROIs.

    Args:
        request: The training data and options.

    Returns:
        The bundle and its classes.

    Raises:
        VeinkitError: `request` has changes or a base bundle.
        DatasetError: No training image is usable.
    """
    return _fit_subspace(request, {}, include_dictionary=False)


def train_sparse(request: TrainingRequest) -> TrainingResult:
    """Run `train_pca` on `request`, and also store the projected ROIs as a dictionary for sparse coding."""
    return _fit_subspace(request, {"penalty": SPARSITY_PENALTY}, include_dictionary=True)


def _fit_subspace(
    request: TrainingRequest, extra_preprocessing: dict[str, Any], *, include_dictionary: bool
) -> TrainingResult:
    if request.changes.get_overrides() or request.base:
        raise VeinkitError(
            f"{request.method} is fitted in one step. It has no settings to change, and takes no base bundle."
        )
    bundle = build_preprocessor_bundle(Pca, shape=list(ROI_SHAPE), streams=[STREAM], **extra_preprocessing)
    bundle = replace(bundle, method=request.method)
    class_names = request.class_names
    rois = extract_rois(RoiExtractor(bundle), request.training_captures, class_names, request.run.progress)
    vectors = standardize_rois(rois.stream_inputs[STREAM])
    pca = PCA(min(MAX_COMPONENT_COUNT, len(vectors) - 1), random_state=request.run.seed).fit(vectors)
    arrays = {"mean": pca.mean_, "basis": pca.components_}
    if include_dictionary:
        # Duplicate atoms would make the solver degenerate.
        _, unique_indices = np.unique(vectors, axis=0, return_index=True)
        arrays["atoms"] = normalize_vectors(pca.transform(vectors[unique_indices]))
        arrays["labels"] = rois.labels[unique_indices]
    files = {f"{name}.npy": serialize_array(array) for name, array in arrays.items()}
    trained_on = {
        "parameters": sum(array.size for array in arrays.values()),
        "unusable": list(rois.unusable_images),
    }
    bundle = replace(bundle, files={**bundle.files, **files}, trained_on=trained_on)
    return TrainingResult(bundle=bundle, class_names=class_names)
