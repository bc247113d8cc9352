"""Time ratios of veinkit to the peer and to eager PyTorch, on one core unless stated otherwise."""

import json
import os
import statistics
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from timing import (
    VEINKIT_COMMAND,
    format_duration,
    format_table,
    limit_cores,
    measure_median_seconds,
    measure_process,
)

import veinkit
from veinkit.core.jit import kernel, popcount
from veinkit.matching.elastic import prefilter
from veinkit.matching.elastic.config import ElasticMatcherConfig
from veinkit.matching.elastic.matcher import ElasticMatcher
from veinkit.methods.classical.line_tracking import track_lines
from veinkit.methods.classical.maximum_curvature import detect_maximum_curvature
from veinkit.methods.classical.wide_line import detect_wide_lines
from veinkit.methods.onnx_model import OnnxModel

FULL_ROUND_COUNT = 31
QUICK_ROUND_COUNT = 5
STARTUP_RUN_COUNT = 5
POPCOUNT_PASS_COUNT = 20_000
TABLE_HEADER = ["operation", "baseline", "veinkit", "ratio"]
PEER_IMPORTS = "import bob.bio.vein.algorithm, bob.bio.vein.extractor, bob.bio.vein.preprocessor"

type Detector = Callable[[np.ndarray, np.ndarray], np.ndarray]
type PeerCall = Callable[..., float]
type Row = list[str]

# Each entry has the detector with the peer's settings, the factor by which the peer first resizes the image,
# and the number of images to time.
CLASSICAL_DETECTORS: dict[str, tuple[Detector, float, int]] = {
    "maximum-curvature": (partial(detect_maximum_curvature, sigma=5), 1, 4),
    "repeated-line-tracking": (
        partial(track_lines, track_count=3000, profile_distance=1, profile_width=21, seed=0),
        0.6,
        2,
    ),
    "wide-line": (partial(detect_wide_lines, radius=5, threshold=1, max_similar_count=41), 0.24, 4),
}


def measure_ratios(peer_python: str, paths: Sequence[Path], work_directory: Path, *, quick: bool) -> str:
    """Measure the ratios, and return them as Markdown.

    Args:
        peer_python: The interpreter of an environment with bob.bio.vein.
        paths: SDUMLA-HMT frames, of which the first two show the same finger.
        work_directory: A directory for temporary files.
        quick: Measure only the ratios to the peer and the start-up times, in fewer rounds.

    Returns:
        The table of ratios, followed by the prefilter's throughput unless `quick` is set.
    """
    round_count = QUICK_ROUND_COUNT if quick else FULL_ROUND_COUNT
    recognizer = veinkit.load(threads=1)
    results = veinkit.load().extract_many(paths)
    templates = [result for result in results if isinstance(result, veinkit.Template)]
    with limit_cores(1):
        with _start_peer(peer_python) as call_peer:
            rows = [
                *_measure_decisions(call_peer, recognizer, paths, round_count),
                _measure_comparisons(call_peer, recognizer, paths, templates, round_count),
                *_measure_classical_detectors(call_peer, paths, work_directory / "peer-inputs.npz"),
            ]
        rows += _measure_startup(peer_python, paths)
        if quick:
            return format_table(TABLE_HEADER, rows)
        rows += _measure_networks()
        prefilter_summary = _measure_prefilter_throughput(recognizer.codes(templates))
    with limit_cores(2):
        rows.append(_measure_two_core_speedup(recognizer, templates, round_count))
    return f"{format_table(TABLE_HEADER, rows)}\n\n{prefilter_summary}"


@contextmanager
def _start_peer(peer_python: str) -> Iterator[PeerCall]:
    """Start `peer.py`, and yield a function that runs one of its tasks and returns the seconds."""
    command = [peer_python, "-W", "ignore", str(Path(__file__).with_name("peer.py"))]
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
    ) as process:

        def call_peer(task_name: str, *arguments: object) -> float:
            assert process.stdout is not None
            print(json.dumps([task_name, *arguments], default=str), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield call_peer


def _report_row(operation: str, baseline_seconds: float, veinkit_seconds: float) -> Row:
    """Print a table row as progress, and return it."""
    ratio = f"{baseline_seconds / veinkit_seconds:,.1f}"
    row = [operation, format_duration(baseline_seconds), format_duration(veinkit_seconds), ratio]
    print(row, flush=True)
    return row


def _select_median_round(
    measure_round: Callable[[int], tuple[float, float]], round_count: int
) -> tuple[float, float]:
    """Return both times of the round with the median ratio, since machine speed drifts within seconds."""
    rounds = sorted(map(measure_round, range(round_count)), key=lambda times: times[0] / times[1])
    return rounds[round_count // 2]


def _measure_decisions(
    call_peer: PeerCall, recognizer: veinkit.Recognizer, paths: Sequence[Path], round_count: int
) -> Iterator[Row]:
    reference = recognizer.extract(paths[0])

    def measure_round(pipeline_name: str, peer_image_count: int, round_index: int) -> tuple[float, float]:
        round_paths = paths[round_index::FULL_ROUND_COUNT]
        peer_seconds = call_peer("decision", pipeline_name, round_paths[:peer_image_count])
        veinkit_seconds = measure_median_seconds(
            lambda path: recognizer.compare(recognizer.extract(path), reference), round_paths
        )
        return peer_seconds, veinkit_seconds

    for pipeline_name, peer_image_count in (("maximum-curvature", 1), ("wide-line", 10)):
        times = _select_median_round(partial(measure_round, pipeline_name, peer_image_count), round_count)
        yield _report_row(
            f"file to decision: the default method, against the peer's `{pipeline_name}`", *times
        )


def _measure_comparisons(
    call_peer: PeerCall,
    recognizer: veinkit.Recognizer,
    paths: Sequence[Path],
    templates: Sequence[veinkit.Template],
    round_count: int,
) -> Row:
    times = _select_median_round(
        lambda _: (call_peer("comparison", paths[:2]), _measure_pair_seconds(recognizer, templates)),
        round_count,
    )
    return _report_row("one comparison in `score_matrix`, against `MiuraMatch.score`", *times)


def _measure_classical_detectors(
    call_peer: PeerCall, paths: Sequence[Path], inputs_path: Path
) -> Iterator[Row]:
    for name, (detect, scale, image_count) in CLASSICAL_DETECTORS.items():
        peer_seconds = call_peer("extraction", name, paths[:image_count], inputs_path)
        with np.load(inputs_path) as archive:
            inputs = list(zip(archive["images"], archive["masks"], strict=True))
        veinkit_seconds = measure_median_seconds(partial(_resize_and_detect, detect, scale), 5 * inputs)
        yield _report_row(f"`{name}` on the peer's input, with its settings", peer_seconds, veinkit_seconds)


def _resize_and_detect(detect: Detector, scale: float, image_and_mask: Sequence[np.ndarray]) -> np.ndarray:
    image, mask = (cv2.resize(array.astype(np.float32), None, fx=scale, fy=scale) for array in image_and_mask)
    return detect(image, mask > 0.5)


def _measure_startup(peer_python: str, paths: Sequence[Path]) -> Iterator[Row]:
    def measure_command(*command: object) -> float:
        return statistics.median(measure_process(*command).seconds for _ in range(STARTUP_RUN_COUNT))

    import_seconds = measure_command(peer_python, "-c", PEER_IMPORTS)
    help_seconds = measure_command(*VEINKIT_COMMAND, "--help")
    yield _report_row("`veinkit --help`, against importing the peer", import_seconds, help_seconds)
    compare_seconds = measure_command(*VEINKIT_COMMAND, "compare", *paths[:2])
    yield _report_row("`veinkit compare`, against importing the peer", import_seconds, compare_seconds)


def _measure_pair_seconds(recognizer: veinkit.Recognizer, templates: Sequence[veinkit.Template]) -> float:
    """Return the seconds per pair of the full score matrix of `templates`."""
    matrix_seconds = measure_median_seconds(
        lambda batch: recognizer.score_matrix(batch, batch), [templates], warm_up=False
    )
    return matrix_seconds / len(templates) ** 2


def _measure_two_core_speedup(
    single_threaded: veinkit.Recognizer, templates: Sequence[veinkit.Template], round_count: int
) -> Row:
    two_threaded = veinkit.load(threads=2)
    times = _select_median_round(
        lambda _: (
            _measure_pair_seconds(single_threaded, templates),
            _measure_pair_seconds(two_threaded, templates),
        ),
        round_count,
    )
    return _report_row("`score_matrix` on two cores, against one", *times)


def _measure_networks() -> Iterator[Row]:
    import torch

    from veinkit.training.export import export_onnx
    from veinkit.training.published.recipes import build_recipe

    def run_eagerly(backbone: torch.nn.Module, image: np.ndarray) -> torch.Tensor:
        return backbone(torch.from_numpy(image[None]))

    torch.set_num_threads(1)
    for name in ("cnn-cbam", "veinatnnet"):
        recipe = build_recipe(name)
        backbone = recipe.build_network(class_count=300).body.eval()
        input_shape = (1, *recipe.shape)
        images = np.random.default_rng(0).random((300, *input_shape), np.float32)
        with torch.inference_mode():
            eager_seconds = measure_median_seconds(partial(run_eagerly, backbone), images)
        onnx_seconds = measure_median_seconds(OnnxModel(export_onnx(backbone, input_shape)), images)
        yield _report_row(f"`{name}` on one image, against eager PyTorch", eager_seconds, onnx_seconds)


@kernel
def _count_differing_bits(words: np.ndarray, pass_count: int) -> int:
    bit_count = 0
    for pass_index in range(pass_count):
        for word_index in range(len(words)):
            bit_count += popcount(words[word_index] ^ np.uint64(pass_index))
    return bit_count


def _measure_prefilter_throughput(codes: np.ndarray) -> str:
    """Return a sentence that compares the prefilter on `codes` with a plain XOR and popcount loop."""
    words = np.random.default_rng(0).integers(2**63, size=1024).astype(np.uint64)
    loop_seconds = measure_median_seconds(
        lambda _: _count_differing_bits(words, POPCOUNT_PASS_COUNT), range(5)
    )
    loop_bytes_per_second = POPCOUNT_PASS_COUNT * words.nbytes / loop_seconds

    # No pair reaches a threshold of 2, so only the prefilter runs.
    matcher = ElasticMatcher(
        ElasticMatcherConfig(prefilter_threshold=2.0, symmetric_prefilter_threshold=None)
    )
    matrix_seconds = measure_median_seconds(lambda _: matcher.compute_similarities(codes, codes), range(2))
    pair_seconds = matrix_seconds / len(codes) ** 2
    bytes_per_second = 2 * prefilter.SAMPLE_COUNT * prefilter.BLOCK_SHIFT_COUNT / pair_seconds
    return (
        f"A plain loop of XOR and popcount processes {loop_bytes_per_second / 1e9:.0f} GB/s. "
        f"The prefilter takes {format_duration(pair_seconds)} per pair and processes "
        f"{bytes_per_second / 1e9:.0f} GB/s, including masking and alignment, "
        f"which is {bytes_per_second / loop_bytes_per_second:.0%} of that rate."
    )
