"""Train a method with the trainer that the method registry names."""

from dataclasses import replace
from typing import Any

from veinkit.core.bundle import Bundle
from veinkit.core.errors import DatasetError, VeinkitError
from veinkit.core.imports import import_object, require_extra
from veinkit.core.progress import ProgressCallback
from veinkit.core.protocols import ProtocolName
from veinkit.datasets.dataset import Dataset, group_by_finger
from veinkit.datasets.provenance import TrainingSource
from veinkit.datasets.splits import apply_splits, assign_splits
from veinkit.evaluation.calibration import calibrate
from veinkit.methods.loader import load
from veinkit.methods.registry import CUSTOM_NETWORK_METHOD, REGISTRY, MethodEntry
from veinkit.training.request import Trainer, TrainingRequest
from veinkit.training.run import Changes, Run


def train(
    method: str,
    dataset: Dataset,
    *,
    protocol: ProtocolName = "open-set",
    changes: Changes = Changes(),
    base: Bundle | None = None,
    watch_test: bool = False,
    run: Run = Run(),
) -> Bundle:
    """Train a method on the training split of a dataset.

    The validation images select the epoch. If there are enough validation subjects, they also calibrate
    the scores.

    Args:
        method: A built-in method's name, or the entry point or `module:object` of a network or a `Recipe`.
        dataset: The dataset.
        protocol: Determines the splits.
        changes: Overrides of the method's settings.
        base: A bundle to fine-tune.
        watch_test: Whether to record the test error after each epoch, for a plot. It selects nothing.
        run: The seed, device, checkpoint directory and progress callback.

    Returns:
        The trained bundle, which records its training data in `trained_on`.

    Raises:
        VeinkitError: `method` cannot be trained, `changes` do not apply to it, or training fails.
        BundleError: `base` does not match the method.
        DatasetError: The training split has too few usable fingers.
    """
    split_dataset = build_training_split(dataset, protocol, run.seed)
    entry = _get_trainable_entry(method)
    trainer: Trainer = _import_trainer(entry, entry.trainer)
    result = trainer(
        TrainingRequest(
            method=method, dataset=split_dataset, changes=changes, base=base, watch_test=watch_test, run=run
        )
    )
    inherited_sources = result.base.trained_on.get("sources", ()) if result.base else ()
    trained_on = {
        **result.bundle.trained_on,
        "seed": run.seed,
        "changes": list(changes.get_overrides()),
        "classes": list(result.class_names),
        "sources": [*inherited_sources, TrainingSource.from_dataset(split_dataset, protocol).to_dict()],
    }
    bundle = replace(result.bundle, trained_on=trained_on)
    return _calibrate_on_validation_split(bundle, split_dataset, run.progress)


def train_bundle(
    method: str,
    dataset: Dataset | None,
    *,
    protocol: ProtocolName = "open-set",
    changes: Changes = Changes(),
    base: Bundle | None = None,
    scale: float | None = None,
    run: Run = Run(),
) -> Bundle:
    """Train a method on a dataset, or on synthetic fingers if there is none.

    Args:
        method: As for `train`.
        dataset: The dataset, or None for synthetic fingers.
        protocol: Determines the splits of `dataset`.
        changes: Overrides of the method's settings.
        base: A bundle to fine-tune.
        scale: Multiplies the numbers of synthetic samples and steps.
        run: The seed, device, checkpoint directory and progress callback.

    Returns:
        The trained bundle.

    Raises:
        VeinkitError: As for `validate_training_request` and `train`.
    """
    validate_training_request(method, has_dataset=dataset is not None, changes=changes, scale=scale)
    if dataset is not None:
        return train(method, dataset, protocol=protocol, changes=changes, base=base, run=run)
    entry = _get_trainable_entry(method)
    synthetic_trainer = _import_trainer(entry, entry.synthetic_trainer)
    return synthetic_trainer(scale=1.0 if scale is None else scale, epochs=changes.epochs, base=base, run=run)


def validate_training_request(
    method: str, *, has_dataset: bool, changes: Changes, scale: float | None
) -> None:
    """Check that the arguments of `train_bundle` can be combined, without reading any data.

    Args:
        method: The method to train.
        has_dataset: Whether a dataset is given.
        changes: Overrides of the method's settings.
        scale: The scale of a training on synthetic fingers.

    Raises:
        VeinkitError: A required dataset is missing, or `changes` or `scale` do not apply.
    """
    if not has_dataset and _get_trainable_entry(method).synthetic_trainer:
        if changes != Changes(epochs=changes.epochs):
            raise VeinkitError(
                f"on synthetic fingers, {method} takes only --from, --scale, --epochs, --seed and --device."
            )
    elif not has_dataset or scale is not None:
        raise VeinkitError(
            f"{method} takes a dataset and no --scale: veinkit train {method} DATASET --out BUNDLE"
        )


def build_training_split(dataset: Dataset, protocol: ProtocolName, seed: int) -> Dataset:
    """Assign the splits for training.

    Args:
        dataset: The dataset.
        protocol: Determines the splits. Under "all-pairs" every image is a training image, so that a
            test needs other subjects.
        seed: The seed of a random protocol.

    Returns:
        The dataset with its splits assigned.

    Raises:
        DatasetError: The training split has fewer than two fingers.
    """
    if protocol == "all-pairs":
        split_dataset = apply_splits(dataset, dict.fromkeys(dataset.captures, "train"))
    else:
        split_dataset = assign_splits(dataset, protocol, seed=seed)
    if len(group_by_finger(split_dataset.get_split("train"))) < 2:
        raise DatasetError(
            f"{dataset.name}: the protocol {protocol} leaves fewer than two fingers to train on. "
            "Use a larger dataset or another protocol."
        )
    return split_dataset


def _get_trainable_entry(method: str) -> MethodEntry:
    """Any name without a trainer of its own goes to the trainer of custom networks, which validates it."""
    entry = REGISTRY.get(method)
    if entry is None or entry.trainer is None:
        return REGISTRY[CUSTOM_NETWORK_METHOD]
    return entry


def _import_trainer(entry: MethodEntry, import_path: str | None) -> Any:
    assert import_path is not None
    if entry.training_extra:
        require_extra(entry.training_extra, "training")
    return import_object(import_path)


def _calibrate_on_validation_split(bundle: Bundle, dataset: Dataset, progress: ProgressCallback) -> Bundle:
    """If calibration fails, return `bundle` with the reason in `trained_on`, so that it is not lost."""
    captures = dataset.get_split("validation")
    if not captures:
        return bundle
    try:
        return calibrate(load(bundle), [replace(dataset, captures=captures)], progress=progress)
    except DatasetError as error:
        return replace(bundle, trained_on={**bundle.trained_on, "uncalibrated": str(error)})
