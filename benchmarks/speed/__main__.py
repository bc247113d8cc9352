"""Time veinkit and the peer, and rewrite the generated sections of docs/benchmarks.md.

    python benchmarks/speed DATA --peer PYTHON --work DIRECTORY [ratios|images|bulk|duplicates]...
    python benchmarks/speed DATA --peer PYTHON --quick

DATA holds `sdumla/` and `fv-usm-recropped/`. PYTHON is the interpreter of an environment with bob.bio.vein.
This benchmark requires Linux.
"""

import argparse
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))
os.environ["OPENCV_FOR_THREADS_NUM"] = "1"  # The command-line tool sets this too.

from distractors import add_distractors, load_distractor_codes
from duplicate_search import estimate_duplicate_search
from ratios import measure_ratios
from scaling import measure_scaling
from single_image import measure_single_images
from timing import AVAILABLE_CORES

import veinkit
from veinkit.core.atomic_io import write_atomically
from veinkit.datasets import read_dataset
from veinkit.gallery.storage.encryption_keys import use_temporary_key

PAGE_PATH = Path(__file__).parents[2] / "docs/benchmarks.md"
SECTION_NAMES = ("ratios", "images", "bulk", "duplicates")
DISTRACTOR_COUNT = 9000
RATIO_FRAME_COUNT = 400


def replace_page_section(name: str, content: str) -> None:
    """Replace the text between the page's comments `<!-- name -->` and `<!-- end of name -->`."""
    start_marker = f"<!-- {name} -->"
    end_marker = f"<!-- end of {name} -->"
    prefix, remainder = PAGE_PATH.read_text(encoding="utf-8").split(start_marker)
    _, suffix = remainder.split(end_marker)
    page = f"{prefix}{start_marker}\n{content}\n{end_marker}{suffix}"
    with write_atomically(PAGE_PATH) as staging_path:
        staging_path.write_text(page, encoding="utf-8")


def describe_machine() -> str:
    """Return a sentence that names the core count, the processor and the Python version."""
    model_name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model_name[1] if model_name else platform.machine()
    core_count = len(AVAILABLE_CORES)
    return f"Measured on {core_count} cores of an {processor}, with Python {platform.python_version()}."


def select_ratio_frames(data_directory: Path) -> list[Path]:
    """Return two frames of one SDUMLA-HMT finger, followed by every fourth frame of the other fingers."""
    paths = [capture.path for capture in read_dataset(data_directory / "sdumla").select("even").captures]
    return [*paths[:2], *paths[6::4]][:RATIO_FRAME_COUNT]


def create_distractor_gallery(cache_directory: Path, output_directory: Path, finger_count: int) -> Path:
    """Create a gallery of `finger_count` distractors in `output_directory`, and return its path."""
    gallery_path = output_directory / f"{finger_count}-distractors.db"
    with veinkit.Gallery.open(gallery_path, create=True) as gallery:
        add_distractors(gallery, load_distractor_codes(cache_directory, DISTRACTOR_COUNT), finger_count)
    return gallery_path


def main() -> None:
    """Run the sections that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("sections", nargs="*", choices=SECTION_NAMES)
    parser.add_argument("--peer", required=True, metavar="PYTHON", help="an interpreter with bob.bio.vein")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--work", type=Path, metavar="DIRECTORY", help="caches distractors")
    mode.add_argument(
        "--quick",
        action="store_true",
        help="print only the ratios to the peer and the start-up times, and leave the page unchanged",
    )
    arguments = parser.parse_intermixed_args()
    if arguments.quick and arguments.sections:
        parser.error("--quick cannot be combined with section names.")

    data_directory = arguments.data_directory.resolve()
    frame_paths = select_ratio_frames(data_directory)
    if arguments.quick:
        with tempfile.TemporaryDirectory() as directory:
            print(measure_ratios(arguments.peer, frame_paths, Path(directory), quick=True))
        return

    arguments.work.mkdir(parents=True, exist_ok=True)
    with use_temporary_key(), tempfile.TemporaryDirectory(dir=arguments.work) as directory:
        run_directory = Path(directory).resolve()
        create_gallery = partial(create_distractor_gallery, arguments.work, run_directory)
        sections: dict[str, Callable[[], str]] = {
            "ratios": lambda: measure_ratios(arguments.peer, frame_paths, run_directory, quick=False),
            "images": lambda: measure_single_images(data_directory, run_directory),
            "bulk": lambda: measure_scaling(data_directory, run_directory, create_gallery),
            "duplicates": lambda: estimate_duplicate_search(create_gallery(DISTRACTOR_COUNT)),
        }
        for name in arguments.sections or SECTION_NAMES:
            replace_page_section(name, sections[name]())
    replace_page_section("machine", describe_machine())


if __name__ == "__main__":
    main()
