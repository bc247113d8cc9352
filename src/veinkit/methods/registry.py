"""The built-in methods: the class of each generation, and how each method is trained.

Classes and functions are named by import path, because `veinkit --help` imports this module and must not
import NumPy or PyTorch.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from veinkit.core import imports

METHOD_ENTRY_POINT_GROUP = "veinkit.methods"
NETWORK_ENTRY_POINT_GROUP = "veinkit.networks"
CUSTOM_NETWORK_METHOD = "network"  # The method in the bundle of a user's PyTorch module.

BUNDLES_DIRECTORY = Path(__file__).parent / "default" / "bundles"
# Classical, trained and plugin methods copy their preprocessor from this bundle, and their extractor ids
# hash the copy. It must therefore stay at generation 1.
PREPROCESSOR_BUNDLE_DIRECTORY = BUNDLES_DIRECTORY / "generation-1"


@dataclass(frozen=True)
class Generation:
    """One pipeline version of a method.

    Attributes:
        implementation: The `Method` subclass, as `module:object`.
        bundle_directory: The built-in bundle, if the generation has one.
    """

    implementation: str
    bundle_directory: Path | None = None


@dataclass(frozen=True, kw_only=True)
class MethodEntry:
    """A built-in method. Functions and recipes are given as `module:object`.

    Attributes:
        name: The name that users give and that manifests store.
        generations: The generations by pipeline version. A bundle is loaded by that of its pipeline.
        trainer: The function that trains on a dataset. None if the method cannot be trained.
        synthetic_trainer: The function that trains on synthetic fingers, if there is one.
        recipe: The published `Recipe`, if the method is a published network.
        training_extra: The install extra that the trainers need, if any.
        requires_training: Whether the method has no bundle until it is trained.
    """

    name: str
    generations: Mapping[int, Generation]
    trainer: str | None = None
    synthetic_trainer: str | None = None
    recipe: str | None = None
    training_extra: str | None = None
    requires_training: bool = False

    @property
    def latest_generation(self) -> Generation:
        """The generation with the highest pipeline version, which the method's name loads."""
        return self.generations[max(self.generations)]


def _build_classical_entry(name: str, implementation: str) -> MethodEntry:
    return MethodEntry(name=name, generations={1: Generation(implementation)})


def _build_network_entry(name: str, recipe: str | None) -> MethodEntry:
    return MethodEntry(
        name=name,
        generations={1: Generation("veinkit.methods.trained.classifier:Classifier")},
        trainer="veinkit.training.published.trainer:train_classifier",
        recipe=recipe,
        training_extra="train",
        requires_training=True,
    )


_ENTRIES = (
    MethodEntry(
        name="default",
        generations={
            2: Generation("veinkit.methods.default.method:Default", BUNDLES_DIRECTORY / "generation-1"),
            3: Generation(
                "veinkit.methods.default.generation_2:DefaultGeneration2", BUNDLES_DIRECTORY / "generation-2"
            ),
        },
        trainer="veinkit.training.default.fine_tuning:fine_tune_default",
        synthetic_trainer="veinkit.training.default.trainer:train_default",
        training_extra="train",
    ),
    _build_classical_entry(
        "maximum-curvature", "veinkit.methods.classical.maximum_curvature:MaximumCurvature"
    ),
    _build_classical_entry(
        "repeated-line-tracking", "veinkit.methods.classical.line_tracking:RepeatedLineTracking"
    ),
    _build_classical_entry("wide-line", "veinkit.methods.classical.wide_line:WideLine"),
    _build_classical_entry("gabor", "veinkit.methods.classical.gabor:Gabor"),
    _build_classical_entry("lbp", "veinkit.methods.classical.lbp:LocalBinaryPatterns"),
    MethodEntry(
        name="pca",
        generations={1: Generation("veinkit.methods.trained.subspace:Pca")},
        trainer="veinkit.training.subspace:train_pca",
        requires_training=True,
    ),
    MethodEntry(
        name="sparse",
        generations={1: Generation("veinkit.methods.trained.subspace:Sparse")},
        trainer="veinkit.training.subspace:train_sparse",
        requires_training=True,
    ),
    _build_network_entry("cnn-cbam", "veinkit.training.published.recipes:CNN_CBAM_RECIPE"),
    _build_network_entry("cnn", "veinkit.training.published.recipes:CNN_RECIPE"),
    _build_network_entry("veinatnnet", "veinkit.training.published.recipes:VEINATNNET_RECIPE"),
    _build_network_entry("deep-fusion", "veinkit.training.published.recipes:DEEP_FUSION_RECIPE"),
    _build_network_entry("multi-attention", "veinkit.training.published.recipes:MULTI_ATTENTION_RECIPE"),
    _build_network_entry("resnet18", "veinkit.training.published.recipes:RESNET18_RECIPE"),
    _build_network_entry(CUSTOM_NETWORK_METHOD, None),
)
REGISTRY = {entry.name: entry for entry in _ENTRIES}

# A class that is loaded by import path has that path in its manifests and in its extractor id. When such a
# class moves, this table maps the stored path to the current one.
MOVED_CLASSES = {
    "veinkit.methods.classical.methods:MaximumCurvature": (
        "veinkit.methods.classical.maximum_curvature:MaximumCurvature"
    ),
    "veinkit.methods.classical.methods:RepeatedLineTracking": (
        "veinkit.methods.classical.line_tracking:RepeatedLineTracking"
    ),
    "veinkit.methods.classical.methods:WideLine": "veinkit.methods.classical.wide_line:WideLine",
    "veinkit.methods.classical.methods:Gabor": "veinkit.methods.classical.gabor:Gabor",
    "veinkit.methods.classical.methods:LocalBinaryPatterns": (
        "veinkit.methods.classical.lbp:LocalBinaryPatterns"
    ),
}


def list_method_names() -> list[str]:
    """Return the names of the built-in methods, without `CUSTOM_NETWORK_METHOD`."""
    return [name for name in REGISTRY if name != CUSTOM_NETWORK_METHOD]


def list_trainable_method_names() -> list[str]:
    """Return the names of the built-in methods that have a trainer, without `CUSTOM_NETWORK_METHOD`."""
    return [name for name in list_method_names() if REGISTRY[name].trainer]


def list_published_network_names() -> list[str]:
    """Return the names of the built-in methods that have a published recipe."""
    return [name for name, entry in REGISTRY.items() if entry.recipe]


def requires_training(method: str) -> bool:
    """Return whether a method must be trained on a dataset before it can be loaded.

    Args:
        method: A built-in name, the name of an entry point, or `module:object`.

    Raises:
        VeinkitError: `method` is an import path that cannot be imported.
    """
    if imports.is_import_path(method):
        from veinkit.methods.method import Method

        imported = imports.import_object(resolve_import_path(method))
        return not (isinstance(imported, type) and issubclass(imported, Method))
    if method in list_method_names():
        return REGISTRY[method].requires_training
    return method in imports.find_entry_points(NETWORK_ENTRY_POINT_GROUP)


def get_import_path(method_class: type) -> str:
    """Return `method_class` as `module:object`."""
    return f"{method_class.__module__}:{method_class.__name__}"


def resolve_import_path(stored_path: str) -> str:
    """Return the current import path of the class that a manifest or a user names as `stored_path`."""
    return MOVED_CLASSES.get(stored_path, stored_path)


def is_builtin_implementation(import_path: str) -> bool:
    """Return whether `import_path`, or the path that it has moved to, implements a registered generation."""
    current_path = resolve_import_path(import_path)
    return any(generation.implementation == current_path for generation in _iterate_generations())


def get_builtin_bundle_directory(method_class: type) -> Path:
    """Return the built-in bundle's directory for `method_class`, or for its nearest base class that has one.

    Raises:
        LookupError: Neither the class nor a base class is registered with a bundle directory.
    """
    for base_class in method_class.__mro__:
        for generation in _iterate_generations():
            if generation.bundle_directory and generation.implementation == get_import_path(base_class):
                return generation.bundle_directory
    raise LookupError(f"{get_import_path(method_class)} has no built-in bundle in the registry")


def _iterate_generations() -> Iterator[Generation]:
    for entry in REGISTRY.values():
        yield from entry.generations.values()
