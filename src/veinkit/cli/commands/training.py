"""The commands that write a bundle: `train` and `calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import veinkit
from veinkit.cli.options import (
    DATASET_HELP,
    DeviceOption,
    EpochCountOption,
    ExcludeOption,
    JsonOption,
    MethodOption,
    SeedOption,
    SessionsOption,
    SubjectSelectionOption,
    VariantOption,
)
from veinkit.cli.output import print_notice, print_result
from veinkit.cli.progress import report_progress
from veinkit.cli.resources import load_dataset
from veinkit.core.output_directory import open_work_directory, stage_output_directory
from veinkit.core.protocols import ProtocolName
from veinkit.methods.registry import list_trainable_method_names
from veinkit.training.run import Changes, Run

if TYPE_CHECKING:
    from veinkit.core.bundle import Bundle

BUNDLE_RESULT_TYPE = "bundle"  # Stored in the output directory's inventory.
TRAINABLE_METHOD_HELP = f"{', '.join(list_trainable_method_names())}, or a PyTorch module as module:object."

BundleDirectoryOption = Annotated[
    Path, typer.Option("--out", metavar="BUNDLE", help="The output directory of the bundle.")
]


def train_method(
    method: Annotated[str, typer.Argument(metavar="METHOD", help=TRAINABLE_METHOD_HELP)],
    output_directory: BundleDirectoryOption,
    dataset_path: Annotated[Path | None, typer.Argument(metavar="DATASET", help=DATASET_HELP)] = None,
    protocol: Annotated[
        ProtocolName,
        typer.Option("--protocol", help="Selects the training split. all-pairs uses all images."),
    ] = "open-set",
    base_method: Annotated[
        str | None, typer.Option("--from", metavar="BUNDLE", help="Fine-tune this bundle, or default.")
    ] = None,
    recipe_name: Annotated[
        Literal["published", "tuned"],
        typer.Option("--recipe", help="The paper's training recipe, or the one tuned for veinkit."),
    ] = "published",
    epoch_count: EpochCountOption = None,
    learning_rate: Annotated[
        float | None, typer.Option("--learning-rate", help="Override the recipe's learning rate.")
    ] = None,
    stream_names: Annotated[
        list[str] | None,
        typer.Option("--stream", metavar="plain|clahe|veins", help="An input stream. Repeat it for several."),
    ] = None,
    module_count: Annotated[
        int | None,
        typer.Option("--modules", min=1, max=5, help="The number of convolution modules in veinatnnet."),
    ] = None,
    attention_mode: Annotated[
        Literal["pooled", "positions"] | None,
        typer.Option("--attention", help="The input of veinatnnet's self-attention."),
    ] = None,
    initial_weights: Annotated[
        str | None,
        typer.Option("--weights", metavar="FILE|random", help="resnet18's initial weights, not a download."),
    ] = None,
    training_scale: Annotated[
        float | None, typer.Option("--scale", help="Multiplies the default's synthetic samples and steps.")
    ] = None,
    subject_selection: SubjectSelectionOption = "all",
    sessions: SessionsOption = None,
    variant: VariantOption = None,
    excluded_captures: ExcludeOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Train a method, and write its bundle. Repeat the command to resume after an interruption."""
    from veinkit.evaluation.reporting.plots import write_learning_curves
    from veinkit.training.training import train_bundle, validate_training_request

    changes = Changes(
        recipe="tuned" if recipe_name == "tuned" else None,
        epochs=epoch_count,
        learning_rate=learning_rate,
        modules=module_count,
        attention=attention_mode,
        streams=tuple(stream_names) if stream_names else None,
        weights=initial_weights,
    )
    validate_training_request(
        method, has_dataset=dataset_path is not None, changes=changes, scale=training_scale
    )
    dataset = None
    if dataset_path is not None:
        dataset = load_dataset(dataset_path, variant, subject_selection, sessions, excluded_captures)
    base_bundle = veinkit.load(base_method).bundle if base_method else None
    with (
        open_work_directory(output_directory, BUNDLE_RESULT_TYPE) as work_directory,
        report_progress() as progress,
    ):
        bundle = train_bundle(
            method,
            dataset,
            protocol=protocol,
            changes=changes,
            base=base_bundle,
            scale=training_scale,
            run=Run(seed=seed, device=device, checkpoints=work_directory, progress=progress),
        )
        with stage_output_directory(output_directory, BUNDLE_RESULT_TYPE) as staging_directory:
            bundle.write(staging_directory)
            write_learning_curves(bundle.trained_on.get("curves", {}), staging_directory)
    unusable_images = bundle.trained_on.get("unusable")
    if unusable_images:
        print_notice(f"Excluded {len(unusable_images):,} unusable images, such as {unusable_images[0]}")
    _print_bundle(bundle, output_directory, as_json)


def calibrate_method(
    dataset_paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATASET...", help="With several datasets, the strictest calibration applies."
        ),
    ],
    output_directory: BundleDirectoryOption,
    method: MethodOption = "default",
    subject_selection: SubjectSelectionOption = "all",
    sessions: SessionsOption = None,
    variant: VariantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Calibrate a method's scores on the impostor pairs of a sensor. Its templates stay valid."""
    from veinkit.evaluation.calibration import calibrate
    from veinkit.evaluation.sensor_check import FIXED_PATTERN_NOTICE, has_fixed_pattern

    datasets = [load_dataset(path, variant, subject_selection, sessions) for path in dataset_paths]
    recognizer = veinkit.load(method)
    for dataset in datasets:
        if has_fixed_pattern(recognizer, dataset):
            print_notice(f"{dataset.name}: {FIXED_PATTERN_NOTICE}")
    with (
        stage_output_directory(output_directory, BUNDLE_RESULT_TYPE) as staging_directory,
        report_progress() as progress,
    ):
        bundle = calibrate(recognizer, datasets, progress=progress)
        bundle.write(staging_directory)
    _print_bundle(bundle, output_directory, as_json)


def _print_bundle(bundle: Bundle, output_directory: Path, as_json: bool) -> None:
    lines = [f"Bundle: {output_directory}", *_describe_calibration(bundle)]
    json_value = {
        "bundle": str(output_directory),
        "extractor": bundle.extractor,
        "calibration": bundle.calibration,
    }
    print_result("\n".join(lines), json_value, as_json)


def _describe_calibration(bundle: Bundle) -> list[str]:
    from veinkit.matching.calibration import Calibration

    if bundle.calibration is None:
        lines = [
            "It can be evaluated. Decisions require `veinkit calibrate` on subjects not used in training."
        ]
        failure_reason = bundle.trained_on.get("uncalibrated")
        if failure_reason:
            lines.append(f"  {failure_reason}")
        return lines
    calibration = Calibration.from_manifest(bundle.calibration, "calibration")
    max_score = calibration.max_measured_score
    return [
        *(f"Calibrated on {source}" for source in calibration.sources),
        f"The maximum measured score is {max_score:.1f}, a false-match rate of 1 in "
        f"{10 ** (max_score / 10):,.0f}. Higher scores are extrapolated with an exponential tail.",
    ]
