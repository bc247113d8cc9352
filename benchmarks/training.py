"""Compare veinkit's training throughput with a baseline PyTorch loop on the same ROIs and cores.

    python benchmarks/training.py DATASET [--images N] [--epochs N]

The baseline reads pre-cropped ROIs. A DataLoader decodes and augments each image, and the network uses the
layers that its paper lists, in eager mode and the default memory format. It runs with and without worker
processes, and the faster run counts. veinkit's time includes decoding, segmentation and ROI extraction,
amortized over the published number of epochs.
"""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn
from torch.utils.data import DataLoader

from veinkit.core.concurrency import get_cpu_count
from veinkit.core.progress import ignore_progress
from veinkit.datasets import Capture, read_dataset
from veinkit.datasets.dataset import group_by_finger
from veinkit.imaging.enhance import STREAM_TRANSFORMS
from veinkit.methods.preprocessor import build_preprocessor_bundle
from veinkit.methods.trained.base import RoiExtractor
from veinkit.methods.trained.classifier import Classifier
from veinkit.training.loop import fit_network, select_device
from veinkit.training.published.augmentation import NOISE_STANDARD_DEVIATIONS
from veinkit.training.published.recipes import Recipe, build_recipe
from veinkit.training.published.trainer import FingerClassificationTask
from veinkit.training.roi_dataset import extract_rois
from veinkit.training.run import Run

CLASS_COUNT = 300
MAX_SHIFT_PIXELS = 11
MAX_ROTATION_DEGREES = 5
FIRST_NOISE_VARIANT = 6
BILINEAR = Image.Resampling.BILINEAR


class BaselineDataset(torch.utils.data.Dataset):
    """Decodes and augments one image per item, with one item per capture and augmentation variant."""

    def __init__(self, captures: Sequence[Capture], recipe: Recipe, channel_count: int) -> None:
        self.captures = captures
        self.recipe = recipe
        self.channel_count = channel_count
        self.identities = list(group_by_finger(captures))

    def __len__(self) -> int:
        return len(self.captures) * self.recipe.kinds

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        variant, capture_index = divmod(index, len(self.captures))
        capture = self.captures[capture_index]
        image = Image.open(capture.path).convert("L")
        if image.height > image.width:
            image = image.rotate(90, expand=True)
        image = image.resize(self.recipe.shape[::-1], BILINEAR)
        image = Image.fromarray(STREAM_TRANSFORMS[self.recipe.streams[-1]](np.asarray(image)))
        intensities = torch.from_numpy(np.array(_augment_geometry(image, variant)))[None] / 255
        if variant >= FIRST_NOISE_VARIANT:
            noise = NOISE_STANDARD_DEVIATIONS[variant - FIRST_NOISE_VARIANT] * torch.randn_like(intensities)
            intensities = (intensities + noise).clamp(0, 1)
        return intensities.repeat(self.channel_count, 1, 1), self.identities.index(capture.identity)


def _augment_geometry(image: Image.Image, variant: int) -> Image.Image:
    magnitude = 2 * torch.rand(()).item() - 1
    match variant:
        case 1:
            return ImageOps.mirror(image)
        case 2:
            return ImageOps.flip(image)
        case 3:
            return image.rotate(0, BILINEAR, translate=(MAX_SHIFT_PIXELS * magnitude, 0))  # type: ignore[arg-type]
        case 4:
            return image.rotate(MAX_ROTATION_DEGREES * magnitude, BILINEAR)
        case 5:
            return ImageOps.crop(image, round(MAX_SHIFT_PIXELS * magnitude)).resize(image.size, BILINEAR)
    return image


def build_baseline_network(method_name: str) -> Any:
    """Return the network of `method_name`, built from standard PyTorch layers in the paper's order."""
    network: Any = build_recipe(method_name).build_network(CLASS_COUNT)
    layers: list[nn.Module] = []
    for index, block in enumerate(network.body.convolutions):
        original = block[0]
        convolution = nn.Conv2d(
            original.in_channels,
            original.out_channels,
            original.kernel_size,
            original.stride,
            original.padding,
        )
        if method_name == "cnn-cbam":
            layers += [convolution, nn.BatchNorm2d(16 << index), nn.ReLU(), nn.MaxPool2d(3, 3)]
        else:
            layers += [convolution, nn.GroupNorm(1, original.out_channels), nn.ReLU(), nn.MaxPool2d(3, 2)]
    network.body.convolutions = nn.Sequential(*layers)
    return network


def measure_baseline_epoch(
    method_name: str, captures: Sequence[Capture], epoch_count: int, worker_count: int
) -> float:
    """Return the seconds of the baseline's fastest epoch on `captures`, with `worker_count` loaders."""
    recipe = build_recipe(method_name)
    device = select_device("auto")
    network = build_baseline_network(method_name).to(device).train()
    dataset = BaselineDataset(captures, recipe, network.body.convolutions[0].in_channels)
    loader = DataLoader(
        dataset,
        recipe.batch_size,
        shuffle=True,
        num_workers=worker_count,
        persistent_workers=worker_count > 0,
    )
    optimizer = torch.optim.Adam(network.parameters(), recipe.schedule.learning_rate)
    durations = []
    for _ in range(epoch_count):
        start_time = time.perf_counter()
        for images, labels in loader:
            loss = network.loss(images.to(device), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()  # Waits for the device.
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def measure_veinkit_epoch(method_name: str, captures: Sequence[Capture], epoch_count: int) -> float:
    """Return the seconds of veinkit's fastest epoch on `captures`, plus the amortized ROI extraction."""
    recipe = build_recipe(method_name)
    stream = recipe.streams[-1]
    roi_extractor = RoiExtractor(build_preprocessor_bundle(Classifier, shape=recipe.shape, streams=[stream]))
    start_time = time.perf_counter()
    rois = extract_rois(roi_extractor, captures, list(group_by_finger(captures)), ignore_progress)
    extraction_seconds = time.perf_counter() - start_time

    task = FingerClassificationTask(recipe, stream, {"train": rois}, name="", cache_key=None)
    schedule = replace(recipe.schedule, epochs=epoch_count)
    curves = fit_network(recipe.build_network(CLASS_COUNT), task, schedule, Run())
    epoch_seconds = min(curves["seconds"]) + extraction_seconds / recipe.schedule.epochs
    return epoch_seconds * len(captures) / len(rois.labels)  # Compensates for failures to acquire.


def run_in_new_process(measure: Callable[..., float], *arguments: object) -> float:
    """Return `measure(*arguments)` from a new process, so that no loop inherits allocator settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def main() -> None:
    """Print one table row for each of the two published networks."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", metavar="DATASET")
    parser.add_argument("--images", type=int, default=720, help="images per epoch, including augmented ones")
    parser.add_argument("--epochs", type=int, default=3, help="epochs to run; the fastest counts")
    arguments = parser.parse_args()

    all_captures = read_dataset(arguments.dataset).captures
    print("| network | baseline, images/s | veinkit, images/s | ratio |\n|---|---|---|---|")
    for name in ("cnn-cbam", "veinatnnet"):
        variant_count = build_recipe(name).kinds
        captures = all_captures[: arguments.images // variant_count]
        image_count = len(captures) * variant_count
        baseline_seconds = min(
            run_in_new_process(measure_baseline_epoch, name, captures, arguments.epochs, worker_count)
            for worker_count in (0, get_cpu_count())
        )
        veinkit_seconds = run_in_new_process(measure_veinkit_epoch, name, captures, arguments.epochs)
        print(
            f"| `{name}` | {image_count / baseline_seconds:.0f} | {image_count / veinkit_seconds:.0f} "
            f"| {baseline_seconds / veinkit_seconds:.2f} |"
        )


if __name__ == "__main__":
    main()
