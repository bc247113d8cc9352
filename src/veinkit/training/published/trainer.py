"""Train the network of a recipe to classify the fingers of a dataset."""

import hashlib
import math
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import safetensors.torch
import torch
from numpy.random import Generator
from torch import Tensor, nn

from veinkit.core.bundle import Bundle
from veinkit.core.errors import BundleError
from veinkit.evaluation.det import DetCurve
from veinkit.methods.preprocessor import build_preprocessor_bundle
from veinkit.methods.trained.base import RoiExtractor, compute_cosine_similarities, serialize_array
from veinkit.methods.trained.classifier import Classifier
from veinkit.training.checkpoint import serialize_tensors
from veinkit.training.export import export_onnx
from veinkit.training.loop import (
    VALIDATION_METRIC,
    Schedule,
    TrainingTask,
    count_parameters,
    fit_network,
    get_device,
    select_device,
)
from veinkit.training.published.heads import Softmax
from veinkit.training.published.recipes import Recipe, build_recipe
from veinkit.training.published.resnet import ResNet18
from veinkit.training.request import TrainingRequest, TrainingResult
from veinkit.training.roi_dataset import RoiDataset, extract_rois
from veinkit.training.run import Run

INFERENCE_BATCH_SIZE = 16
METRIC_NAMES_BY_SPLIT = {"validation": VALIDATION_METRIC, "test": "test error"}


class FingerClassificationTask(TrainingTask):
    """The training of one stream. A sample's index is `augmentation variant * ROI count + ROI index`.

    Args:
        recipe: The batch size and the augmentation.
        stream: The stream's name.
        roi_datasets: The ROIs of "train", and optionally of "validation" and "test". The test ROIs only
            add a learning curve.
        name: As for `TrainingTask`.
        cache_key: As for `TrainingTask`.
    """

    def __init__(
        self,
        recipe: Recipe,
        stream: str,
        roi_datasets: dict[str, RoiDataset],
        *,
        name: str,
        cache_key: object,
    ) -> None:
        self._recipe = recipe
        self._stream = stream
        self._roi_datasets = roi_datasets
        self._images = torch.from_numpy(roi_datasets["train"].stream_inputs[stream])
        self._labels = roi_datasets["train"].labels
        self.name = name
        self.cache_key = cache_key
        self.steps_per_epoch = math.ceil(recipe.kinds * len(self._labels) / recipe.batch_size)

    def iter_batches(self, rng: Generator) -> Iterator[np.ndarray]:
        """Yield the sample indices of each step, grouped by finger if the recipe requires it."""
        roi_count = len(self._labels)
        variant_count = self._recipe.kinds
        group_size = self._recipe.captures_together
        if group_size == 1:
            # The batches have equal sizes, since batch normalization fails on a last batch of one image.
            yield from np.array_split(rng.permutation(variant_count * roi_count), self.steps_per_epoch)
            return
        indices_by_finger = [np.flatnonzero(self._labels == label) for label in np.unique(self._labels)]
        groups = [
            indices + variant * roi_count for variant in range(variant_count) for indices in indices_by_finger
        ]
        groups_per_batch = min(self._recipe.batch_size // group_size, len(groups))
        for _ in range(self.steps_per_epoch):
            group_indices = rng.choice(len(groups), groups_per_batch, replace=False)
            yield np.concatenate(
                [np.resize(rng.permutation(groups[index]), group_size) for index in group_indices]
            )

    def compute_loss(
        self, network: nn.Module, batch: np.ndarray, rng: Generator, completed_fraction: float
    ) -> Tensor:
        """Return the loss of the head `network` on the augmented samples of `batch`."""
        head = cast(Softmax, network)
        variants, roi_indices = np.divmod(batch, len(self._labels))
        images = _to_network_input(self._images[roi_indices], network)
        labels = self._labels[roi_indices]
        if head.mirrored:
            mirrored_indices = np.flatnonzero(variants % 2)
            images[mirrored_indices] = images[mirrored_indices].flip(2)
            labels[mirrored_indices] += head.class_count
        if self._recipe.augment:
            images = self._recipe.augment(images, variants, rng)
        return head.loss(images, torch.as_tensor(labels, device=images.device))

    def compute_metrics(self, network: nn.Module) -> dict[str, float]:
        """Return the error rate of `network` on the validation and test ROIs, where it is defined."""
        metrics = {}
        for split, metric_name in METRIC_NAMES_BY_SPLIT.items():
            if split in self._roi_datasets:
                error_rate = self._compute_error_rate(cast(Softmax, network), self._roi_datasets[split])
                if error_rate is not None:
                    metrics[metric_name] = error_rate
        return metrics

    def _compute_error_rate(self, head: Softmax, rois: RoiDataset) -> float | None:
        """Return the misclassification rate of the training fingers, or the EER if `rois` has none."""
        embeddings = _compute_embeddings(head, rois.stream_inputs[self._stream])
        is_known = rois.labels < head.class_count
        if is_known.any():
            dense = head.last_layer().cpu().numpy()
            predictions = (embeddings[is_known] @ dense[:, :-1].T + dense[:, -1]).argmax(1)
            return float(np.mean(predictions != rois.labels[is_known]))
        embeddings -= embeddings.mean(0)
        pairs = np.triu_indices(len(embeddings), 1)
        scores = compute_cosine_similarities(embeddings, embeddings)[pairs]
        is_genuine = (rois.labels[:, None] == rois.labels)[pairs]
        if is_genuine.all() or not is_genuine.any():
            return None
        return float(DetCurve.from_scores(scores[is_genuine], scores[~is_genuine]).compute_eer())


def train_classifier(request: TrainingRequest) -> TrainingResult:
    """Train one network for each stream of the method's recipe.

    Args:
        request: The training data and options.

    Returns:
        The bundle and its classes.

    Raises:
        VeinkitError: As for `build_recipe` and `fit_network`.
        BundleError: The base bundle does not contain a stream of this network.
        DatasetError: A split has no usable image.
    """
    recipe = build_recipe(request.method, request.changes)
    # An unavailable device must fail before the ROIs are extracted.
    run = replace(request.run, device=str(select_device(request.run.device)))
    bundle = build_preprocessor_bundle(Classifier, shape=list(recipe.shape), streams=list(recipe.streams))
    bundle = replace(bundle, method=recipe.method)
    class_names = request.class_names
    splits = ("train", "validation", "test") if request.watch_test else ("train", "validation")
    roi_datasets = {}
    for split in splits:
        if captures := request.dataset.get_split(split):
            roi_datasets[split] = extract_rois(RoiExtractor(bundle), captures, class_names, run.progress)

    files = dict(bundle.files)
    curves = {}
    parameter_count = 0
    for stream in recipe.streams:
        torch.manual_seed(run.seed)
        network = recipe.build_network(len(class_names))
        _load_initial_weights(network.body, stream, request)
        task = FingerClassificationTask(
            recipe,
            stream,
            roi_datasets,
            name=f"{recipe.method}, {stream}" if len(recipe.streams) > 1 else recipe.method,
            cache_key=[recipe.to_dict(), _hash_training_inputs(network, stream, roi_datasets)],
        )
        curves[stream] = fit_network(network, task, recipe.schedule, run)
        files |= _export_stream(network, stream, roi_datasets["train"], recipe.shape)
        parameter_count += count_parameters(network)
    trained_on = {
        "settings": recipe.to_dict(),
        "parameters": parameter_count,
        "curves": curves,
        "unusable": list(roi_datasets["train"].unusable_images),
    }
    bundle = replace(bundle, files=files, trained_on=trained_on)
    return TrainingResult(bundle=bundle, class_names=class_names, base=request.base)


def estimate_training_seconds(recipe: Recipe, image_count: int, class_count: int, run: Run) -> float:
    """Estimate the duration of a training by timing a few steps on random images.

    Args:
        recipe: The network and its schedule.
        image_count: The number of training images.
        class_count: The number of training fingers.
        run: Only its device is used.

    Returns:
        The seconds for all epochs of all streams.
    """
    trial_count = max(2, 3 * recipe.batch_size // recipe.kinds)
    stream = recipe.streams[0]
    images = np.random.default_rng(0).integers(256, size=(trial_count, *recipe.shape), dtype=np.uint8)
    rois = RoiDataset({stream: images}, np.arange(trial_count) % class_count)
    task = FingerClassificationTask(recipe, stream, {"train": rois}, name="", cache_key=None)
    timestamps: list[float] = []
    trial_run = Run(device=run.device, progress=lambda *_: timestamps.append(time.perf_counter()))
    fit_network(recipe.build_network(class_count), task, Schedule(epochs=2, learning_rate=1e-4), trial_run)
    step_seconds = float(np.median(np.diff(timestamps)))
    epoch_seconds = step_seconds * task.steps_per_epoch * image_count / trial_count
    return epoch_seconds * recipe.schedule.epochs * len(recipe.streams)


class _InferenceModule(nn.Module):
    """The graph that a bundle runs: the embedding, and the attention maps if the body has CBAM."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, ...]:
        return getattr(self.body, "forward_with_attention", self.body)(images)


def _load_initial_weights(body: nn.Module, stream: str, request: TrainingRequest) -> None:
    """Load the base bundle's or ImageNet's weights. The dense layer stays random: its classes are new."""
    if request.base is not None:
        _load_base_weights(body, stream, request.base)
    elif isinstance(body, ResNet18) and request.changes.weights != "random":
        body.load_imagenet_weights(request.changes.weights)


def _load_base_weights(body: nn.Module, stream: str, base: Bundle) -> None:
    try:
        body.load_state_dict(safetensors.torch.load(base.files[f"{stream}.safetensors"]))
    except KeyError, RuntimeError:
        raise BundleError(
            f"the {base.method} bundle has no {stream} stream of this network to fine-tune. "
            "Use the method and the settings that it was trained with."
        ) from None


def _hash_training_inputs(network: nn.Module, stream: str, roi_datasets: dict[str, RoiDataset]) -> str:
    digest = hashlib.sha256(serialize_tensors(network.state_dict()))
    for rois in roi_datasets.values():
        digest.update(rois.stream_inputs[stream].data)
        digest.update(rois.labels.data)
    return digest.hexdigest()


def _export_stream(
    network: Softmax, stream: str, training_rois: RoiDataset, roi_shape: tuple[int, int]
) -> dict[str, bytes]:
    mean_embedding = _compute_embeddings(network, training_rois.stream_inputs[stream]).mean(0)
    return {
        f"{stream}-mean.npy": serialize_array(mean_embedding),
        f"{stream}-dense.npy": serialize_array(network.last_layer().detach().cpu().numpy()),
        f"{stream}.safetensors": serialize_tensors(network.body.state_dict()),
        f"{stream}.onnx": export_onnx(_InferenceModule(network.body), (1, *roi_shape)),
    }


@torch.no_grad()
def _compute_embeddings(network: Softmax, images: np.ndarray) -> np.ndarray:
    batches = torch.from_numpy(images).split(INFERENCE_BATCH_SIZE)
    return torch.cat([network.body(_to_network_input(batch, network)).cpu() for batch in batches]).numpy()


def _to_network_input(images: Tensor, network: nn.Module) -> Tensor:
    """Convert uint8 (N, H, W) to float (N, 1, H, W), with strides that keep all layers channels-last."""
    return images.to(get_device(network)).div(255)[..., None].permute(0, 3, 1, 2)
