"""The commands that work on one or two images, without a gallery."""

from pathlib import Path
from typing import Annotated

import typer

import veinkit
from veinkit.cli.options import FmrOption, JsonOption, MethodOption, SeedOption
from veinkit.cli.output import exit_with_decision, format_decision, print_result, serialize_decision
from veinkit.cli.progress import report_progress
from veinkit.core.decision import DEFAULT_FMR

OutputImageOption = Annotated[
    Path, typer.Option("--out", metavar="PNG", help="The output file of the visualization.")
]


def compare_images(
    probe_path: Annotated[Path, typer.Argument(metavar="A", help="The probe image.")],
    reference_path: Annotated[Path, typer.Argument(metavar="B", help="The reference image.")],
    fmr: FmrOption = DEFAULT_FMR,
    method: MethodOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Decide whether two images show the same finger."""
    recognizer = veinkit.load(method)
    decision = recognizer.compare(recognizer.extract(probe_path), recognizer.extract(reference_path), fmr=fmr)
    print_result(format_decision(decision), serialize_decision(decision), as_json)
    exit_with_decision(decision.match)


def inspect_image(
    image_path: Annotated[Path, typer.Argument(metavar="IMAGE", help="An image of a finger.")],
    output_path: OutputImageOption = Path("inspect.png"),
    method: MethodOption = "default",
    as_json: JsonOption = False,
) -> None:
    """Assess an image's quality, and draw each processing step: frame, contour, unwrapped ROI and code."""
    from veinkit.methods.inspection import draw_inspections, save_png

    inspection = veinkit.load(method).inspect(image_path)
    save_png(draw_inspections({"": inspection}), output_path)
    json_value = {
        "picture": str(output_path),
        "upright": inspection.contour.is_vertical,
        "quality": {"value": inspection.quality.value, "reasons": inspection.quality.reasons},
    }
    print_result(f"Quality: {inspection.quality}\nVisualization: {output_path}", json_value, as_json)


def explain_result(
    first_path: Annotated[Path, typer.Argument(metavar="A", help="An image of a finger.")],
    second_path: Annotated[
        Path | None, typer.Argument(metavar="B", help="A second image, to explain the score of the pair.")
    ] = None,
    output_path: OutputImageOption = Path("explain.png"),
    method: MethodOption = "default",
    sample_count: Annotated[
        int, typer.Option("--samples", min=100, max=100_000, help="Perturbed images for each heatmap.")
    ] = 600,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Draw the regions that determine the score of two images, or a classifier's prediction for one."""
    from veinkit.evaluation.explanation.attribution import explain_class, explain_match
    from veinkit.evaluation.explanation.heatmaps import draw_class_explanation, draw_match_explanation
    from veinkit.methods.inspection import save_png

    recognizer = veinkit.load(method)
    with report_progress() as progress:
        if second_path is None:
            class_explanation = explain_class(
                recognizer, first_path, sample_count=sample_count, seed=seed, progress=progress
            )
            explanations = class_explanation.streams
            predicted_finger = class_explanation.finger
            visualization = draw_class_explanation(class_explanation)
            text = f"Finger: {predicted_finger}"
        else:
            first_template = recognizer.extract(first_path)
            second_template = recognizer.extract(second_path)
            pairs = {"A": (first_path, second_template), "B": (second_path, first_template)}
            explanations = {
                label: explain_match(
                    recognizer, probe, reference, sample_count=sample_count, seed=seed, progress=progress
                )
                for label, (probe, reference) in pairs.items()
            }
            predicted_finger = None
            visualization = draw_match_explanation(
                {f"A: {first_path.name}": explanations["A"], f"B: {second_path.name}": explanations["B"]}
            )
            text = f"Score: {explanations['A'].score:.3g}"
    save_png(visualization, output_path)
    json_value = {
        "picture": str(output_path),
        "finger": predicted_finger,
        "maps": {
            label: {"score": explanation.score, "weights": explanation.weights.tolist()}
            for label, explanation in explanations.items()
        },
    }
    print_result(f"{text}\nVisualization: {output_path}", json_value, as_json)
