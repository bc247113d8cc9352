"""Time the peer, bob.bio.vein, in its own Python 3.11 environment.

Each input line is a JSON array of a task name and its arguments. Each output line is that task's median time
in seconds. The caller alternates with this process, so that both are measured under the same machine load.
"""

import json
import sys
from collections.abc import Callable

import bob.io.base
import numpy as np
from bob.bio.vein import extractor, preprocessor
from bob.bio.vein.algorithm import MiuraMatch
from timing import measure_median_seconds

PREPROCESSOR = preprocessor.Preprocessor(
    crop=preprocessor.NoCrop(),
    mask=preprocessor.TomesLeeMask(),
    normalize=preprocessor.HuangNormalization(),
    filter=preprocessor.NoFilter(),
)
# Each extractor has the matcher settings of the peer's own configuration for it.
PIPELINES = {
    "maximum-curvature": (extractor.MaximumCurvature(), MiuraMatch(ch=80, cw=90)),
    "wide-line": (extractor.WideLineDetector(), MiuraMatch(ch=18, cw=28)),
    "repeated-line-tracking": (extractor.RepeatedLineTracking(), MiuraMatch(ch=65, cw=55)),
}


def preprocess_file(path: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the normalized image and the finger mask of the file at `path`."""
    image = bob.io.base.load(path)
    return PREPROCESSOR(image if image.ndim == 2 else image[0])


def measure_decision(pipeline_name: str, paths: list[str]) -> float:
    """Return the median seconds from a file in `paths` to its score against the first file."""
    extract, matcher = PIPELINES[pipeline_name]
    reference = extract(preprocess_file(paths[0]))
    return measure_median_seconds(
        lambda path: matcher.score(reference, extract(preprocess_file(path))), paths, warm_up=False
    )


def measure_comparison(paths: list[str]) -> float:
    """Return the median seconds to compare the maximum curvature templates of the first two `paths`."""
    extract, matcher = PIPELINES["maximum-curvature"]
    reference = extract(preprocess_file(paths[0]))
    probe = extract(preprocess_file(paths[1]))
    return measure_median_seconds(lambda _: matcher.score(reference, probe), range(200))


def measure_extraction(pipeline_name: str, paths: list[str], inputs_path: str) -> float:
    """Return the extractor's median seconds on `paths`, and save its inputs to `inputs_path`."""
    extract, _ = PIPELINES[pipeline_name]
    inputs = [preprocess_file(path) for path in paths]
    np.savez(inputs_path, images=[image for image, _ in inputs], masks=[mask for _, mask in inputs])
    return measure_median_seconds(extract, inputs, warm_up=False)


TASKS: dict[str, Callable[..., float]] = {
    "decision": measure_decision,
    "comparison": measure_comparison,
    "extraction": measure_extraction,
}

if __name__ == "__main__":
    for line in sys.stdin:
        task_name, *arguments = json.loads(line)
        print(json.dumps(TASKS[task_name](*arguments)), flush=True)
