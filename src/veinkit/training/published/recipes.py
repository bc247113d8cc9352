"""Recipes, which define a network and how it is trained."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from veinkit.core.errors import VeinkitError
from veinkit.core.imports import find_entry_points, import_object, is_import_path
from veinkit.imaging.enhance import STREAM_TRANSFORMS
from veinkit.methods.registry import (
    CUSTOM_NETWORK_METHOD,
    NETWORK_ENTRY_POINT_GROUP,
    REGISTRY,
    list_trainable_method_names,
)
from veinkit.training.loop import Schedule
from veinkit.training.published.augmentation import NINE_FOLD_VARIANT_COUNT, augment_nine_fold, augment_pose
from veinkit.training.published.baselines import DeepFusion, MultiAttention
from veinkit.training.published.cnn_cbam import Cnn, CnnCbam
from veinkit.training.published.heads import BinarySoftmax, CosFace, SmoothedSoftmax, Softmax
from veinkit.training.published.resnet import ResNet18
from veinkit.training.published.veinatnnet import VeinAtnNet
from veinkit.training.run import Changes

DEFAULT_ROI_SHAPE = (64, 160)
# Each cell of the last feature map is twice as wide as published, and tolerates twice the shift.
TUNED_CNN_ROI_SHAPE = (45, 135)

# The names under which bundles store the built-in components. Other components store their `__name__`.
COMPONENTS_BY_STORED_NAME: dict[str, object] = {
    "Cnn": Cnn,
    "CnnCbam": CnnCbam,
    "VeinAtnNet": VeinAtnNet,
    "DeepFusion": DeepFusion,
    "MultiAttention": MultiAttention,
    "ResNet18": ResNet18,
    "Softmax": Softmax,
    "SmoothedSoftmax": SmoothedSoftmax,
    "BinarySoftmax": BinarySoftmax,
    "CosFace": CosFace,
    "nine_fold": augment_nine_fold,
    "posed": augment_pose,
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A network and its training settings.

    Attributes:
        body: A module that maps intensities from 0 to 1, of shape (N, 1, height, width), to embeddings of
            shape (N, features). Its optional attribute `shape` is the height and width of its input.
        schedule: The settings of the optimizer.
        batch_size: The number of images in a step.
        method: The method's name in the bundle.
        options: Keyword arguments for `body`.
        head: The last layer and the loss.
        streams: The names of the streams. Each stream trains its own network.
        resized: The height and width of the ROI, if they differ from the body's `shape`.
        augment: A function of a batch, each image's augmentation variant and a generator, which returns
            the augmented batch.
        kinds: The number of augmentation variants of each capture in an epoch.
        captures_together: The number of captures of the same finger that a batch groups.
    """

    body: type[nn.Module]
    schedule: Schedule
    batch_size: int
    method: str = CUSTOM_NETWORK_METHOD
    options: dict[str, Any] = field(default_factory=dict)
    head: type[Softmax] = Softmax
    streams: tuple[str, ...] = ("plain",)
    resized: tuple[int, int] | None = None
    augment: Callable[[Tensor, np.ndarray, Generator], Tensor] | None = None
    kinds: int = 1
    captures_together: int = 1

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width of the network's input."""
        return self.resized or getattr(self.body, "shape", DEFAULT_ROI_SHAPE)

    def build_network(self, class_count: int) -> Softmax:
        """Build the untrained network of one stream.

        Args:
            class_count: The number of training fingers.

        Returns:
            The head, which contains the body.

        Raises:
            VeinkitError: The body's output is not a two-dimensional tensor.
        """
        body = self.body(**self.options)
        with torch.no_grad():
            embeddings = body.eval()(torch.zeros(2, 1, *self.shape))
        if not isinstance(embeddings, Tensor) or embeddings.ndim != 2:
            raise VeinkitError(f"{self.body.__name__} must return one tensor of shape (images, features).")
        return self.head(body, embeddings.shape[1], class_count)

    def to_dict(self) -> dict[str, Any]:
        """Return the settings that a bundle stores in `trained_on`."""
        return {
            "network": _get_stored_name(self.body),
            **self.options,
            **self.schedule.to_dict(),
            "batch_size": self.batch_size,
            "loss": _get_stored_name(self.head),
            "augmentation": _get_stored_name(self.augment),
        }


# The method registry refers to the published recipes by their import paths.
CNN_CBAM_RECIPE = Recipe(body=CnnCbam, schedule=Schedule(epochs=20, learning_rate=1e-4), batch_size=36)
CNN_RECIPE = replace(CNN_CBAM_RECIPE, body=Cnn)
VEINATNNET_RECIPE = Recipe(
    body=VeinAtnNet,
    schedule=Schedule(epochs=150, learning_rate=1e-4),
    batch_size=16,
    head=BinarySoftmax,
    streams=("plain", "clahe"),
    augment=augment_nine_fold,
    kinds=NINE_FOLD_VARIANT_COUNT,
)
DEEP_FUSION_RECIPE = replace(VEINATNNET_RECIPE, body=DeepFusion, streams=("clahe",))
MULTI_ATTENTION_RECIPE = replace(VEINATNNET_RECIPE, body=MultiAttention, streams=("clahe",))
RESNET18_RECIPE = Recipe(
    body=ResNet18,
    schedule=Schedule(epochs=40, learning_rate=1e-3, weight_decay=0.05, annealed=True),
    batch_size=32,
    head=CosFace,
    augment=augment_pose,
    kinds=2,  # The capture and its mirror image.
    captures_together=4,
)

TUNED_RECIPE = Recipe(
    body=CnnCbam,
    schedule=Schedule(epochs=100, learning_rate=2e-3, weight_decay=0.05, annealed=True),
    batch_size=36,
    head=SmoothedSoftmax,
    streams=("veins",),
    augment=augment_pose,
)
"""veinkit's own recipe for any classifier, tuned for `cnn-cbam` on the odd subjects of FV-USM."""


def build_recipe(method: str, changes: Changes = Changes()) -> Recipe:
    """Look up a method's recipe and apply overrides to it.

    Args:
        method: A published network's name, or the entry point or `module:object` of a module or a `Recipe`.
        changes: The overrides.

    Returns:
        The recipe.

    Raises:
        VeinkitError: `method` is not a network, or an override is invalid or does not apply to it.
    """
    recipe = _load_recipe(method)
    if changes.recipe == "tuned":
        roi_shape = TUNED_CNN_ROI_SHAPE if issubclass(recipe.body, Cnn) else None
        recipe = replace(TUNED_RECIPE, body=recipe.body, method=recipe.method, resized=roi_shape)
    overrides = changes.get_overrides()
    body_options = {name: overrides[name] for name in ("modules", "attention") if name in overrides}
    schedule_options = {name: overrides[name] for name in ("epochs", "learning_rate") if name in overrides}
    if unknown_options := body_options.keys() - inspect.signature(recipe.body).parameters:
        raise VeinkitError(f"{method} has no setting {min(unknown_options)}.")
    if changes.weights and recipe.body is not ResNet18:
        raise VeinkitError(
            f"{method} does not use ImageNet weights, so --weights does not apply. "
            "To fine-tune a bundle, use --from."
        )
    if unknown_streams := set(changes.streams or ()) - STREAM_TRANSFORMS.keys():
        raise VeinkitError(
            f"unknown stream {min(unknown_streams)!r}. The streams are {', '.join(STREAM_TRANSFORMS)}."
        )
    return replace(
        recipe,
        options=recipe.options | body_options,
        streams=tuple(dict.fromkeys(changes.streams or recipe.streams)),
        schedule=replace(recipe.schedule, **schedule_options),
    )


def _load_recipe(method: str) -> Recipe:
    entry = REGISTRY.get(method)
    if entry is not None and entry.recipe is not None:
        return replace(import_object(entry.recipe), method=method)
    custom_object = import_object(_resolve_import_path(method))
    if isinstance(custom_object, Recipe):
        return replace(custom_object, method=CUSTOM_NETWORK_METHOD)
    if isinstance(custom_object, type) and issubclass(custom_object, nn.Module):
        return replace(TUNED_RECIPE, body=custom_object)
    raise VeinkitError(f"{method}: neither a subclass of torch.nn.Module nor a Recipe.")


def _resolve_import_path(method: str) -> str:
    if is_import_path(method):
        return method
    entry_points = find_entry_points(NETWORK_ENTRY_POINT_GROUP)
    if method not in entry_points:
        names = ", ".join([*list_trainable_method_names(), *entry_points])
        raise VeinkitError(f"{method}: neither module:object nor the name of a trainable method ({names}).")
    return entry_points[method]


def _get_stored_name(component: object) -> str | None:
    for stored_name, built_in_component in COMPONENTS_BY_STORED_NAME.items():
        if component is built_in_component:
            return stored_name
    return getattr(component, "__name__", None)
