"""The options and arguments that several commands have in common."""

from pathlib import Path
from typing import Annotated

import typer

from veinkit.core.protocols import SubjectSelection

CAMERA_HELP = "A camera's index or path, a video file, or - for MJPEG on standard input."
DATASET_HELP = "A dataset directory, or a CSV manifest."

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value on standard output.")]
SeedOption = Annotated[int, typer.Option("--seed", min=0, help="The random seed. It fixes the result.")]
FmrOption = Annotated[float, typer.Option("--fmr", help="The target false-match rate of the decision.")]
MethodOption = Annotated[
    str, typer.Option("--method", metavar="NAME|BUNDLE", help="A method name, or a bundle directory.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster of this scheduler."),
]

# Datasets
SubjectSelectionOption = Annotated[
    SubjectSelection, typer.Option("--subjects", help="Select the odd- or even-numbered subjects.")
]
SessionsOption = Annotated[
    str | None, typer.Option("--sessions", metavar="1,2", help="Select only these sessions.")
]
ExcludeOption = Annotated[
    list[str] | None,
    typer.Option("--exclude", metavar="NAME", help="Exclude a capture, by its path in the dataset."),
]
VariantOption = Annotated[
    str | None,
    typer.Option("--variant", help="The image variant of a dataset that has several, such as raw_data."),
]
ReportDirectoryOption = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="The output directory of the report.")
]

# Training
EpochCountOption = Annotated[
    int | None, typer.Option("--epochs", min=1, help="Override the published number of training epochs.")
]
DeviceOption = Annotated[
    str, typer.Option("--device", help="The training device: auto (CUDA if available), cpu or cuda:1.")
]

# Galleries and enrollment
GalleryOption = Annotated[
    str | None,
    typer.Option(
        "--gallery",
        metavar="FILE|URL",
        help="Defaults to VEINKIT_GALLERY, or else to a file in the user's data directory.",
    ),
]
NewGalleryMethodOption = Annotated[
    str | None,
    typer.Option("--method", metavar="NAME|BUNDLE", help="The method of a new gallery, if not the default."),
]
FingerNameOption = Annotated[str, typer.Option("--finger", help="The finger's name, such as right-index.")]
CaptureCountOption = Annotated[
    int, typer.Option("--captures", min=1, help="The number of captures to take from the camera.")
]
