"""Measure the upgrade of a gallery that release 0.4.2 enrolled, on FV-USM.

Usage: python benchmarks/upgrade.py FV_USM_DIRECTORY RELEASE_SOURCE_DIRECTORY

The second argument is the `src` directory of release 0.4.2. That release enrolls the first three captures of
session 1 of 300 fingers, and identifies session 2. This release then upgrades the gallery, and identifies the
same probes. The other subjects are the impostors.
"""

import itertools
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import veinkit
from veinkit.datasets import read_dataset
from veinkit.datasets.dataset import Capture, group_by_finger
from veinkit.gallery.acquisition import Acquisition
from veinkit.gallery.storage.encryption_keys import use_temporary_key

FINGER_COUNT = 300
ENROLLED_CAPTURE_COUNT = 3
IMPOSTOR_ATTEMPT_COUNT = 10_000
MISLABELED_DIRECTORY = "2nd_session/extractedvein/vein050_3"  # It shows finger 4 of the same subject.
# Runs under release 0.4.2. It prints the name that each probe is identified as.
RELEASE_PROGRAM = """
import json, sys, veinkit
job = json.load(sys.stdin)
with veinkit.Gallery.open(job["gallery"], create=True, threads=1) as gallery:
    for subject, finger, paths in job["enrollments"]:
        try:
            gallery.enroll(subject, paths, finger=finger)
        except (veinkit.UnusableImage, veinkit.EnrollmentRefused) as error:
            print(error, file=sys.stderr)
    gallery.backup(job["backup"])
    names = []
    for path in job["probes"]:
        try:
            names.append(gallery.identify(path).subject)
        except veinkit.UnusableImage:
            names.append(None)
print(json.dumps(names))
"""


def run_release(source_directory: Path, job: dict[str, object]) -> list[str | None]:
    """Run `RELEASE_PROGRAM` on `job` with the release in `source_directory`, and return its output."""
    process = subprocess.run(
        [sys.executable, "-c", RELEASE_PROGRAM],
        input=json.dumps(job),
        env={**os.environ, "PYTHONPATH": str(source_directory)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return json.loads(process.stdout)


def identify_capture(gallery: veinkit.Gallery, capture: Capture) -> str | None:
    """Return the name that `gallery` gives `capture`, or None if it is rejected."""
    with suppress(veinkit.UnusableImage):
        return gallery.identify(capture.path).subject
    return None


def count_errors(probes: list[Capture], names: list[str | None]) -> str:
    """Return table cells with the rejected and the wrongly named of `probes`, which were given `names`."""
    wrong_count = sum(name not in (None, probe.subject) for probe, name in zip(probes, names, strict=True))
    return f"{names.count(None) / len(names):.2%} | {wrong_count}"


def run_impostor_attempts(gallery: veinkit.Gallery, impostors: list[Capture]) -> None:
    """Identify each of `impostors`, verify them as random subjects, and print what that changed."""
    probes = []
    recognizers = gallery.search_engine.get_recognizers()
    for capture in impostors:
        with suppress(veinkit.UnusableImage):
            probes += Acquisition(gallery.store, "").extract_probes([capture.path], recognizers)
    names = gallery.subjects()
    generator = random.Random(0)
    accepted_count = sum(bool(gallery.identify(probe)) for probe in probes)
    for probe in itertools.islice(itertools.cycle(probes), IMPOSTOR_ATTEMPT_COUNT - len(probes)):
        accepted_count += gallery.verify(generator.choice(names), probe).match
    print(
        f"Impostor attempts: {IMPOSTOR_ATTEMPT_COUNT:,}, of which {len(probes):,} are identifications; "
        f"accepted: {accepted_count}; templates changed: {len(gallery.events(kind='template'))}"
    )


def main(dataset_directory: Path, source_directory: Path) -> None:
    """Print the errors of each round of probes before and after the upgrade, and the impostors' effect."""
    captures = [
        capture
        for capture in read_dataset(dataset_directory).captures
        if MISLABELED_DIRECTORY not in capture.name
    ]
    fingers = [
        finger
        for finger in group_by_finger(captures).values()
        if any(capture.session == "2" for capture in finger)
    ]
    enrollments = []
    probes_by_finger = []
    for finger in fingers[:FINGER_COUNT]:
        paths = [str(capture.path) for capture in finger if capture.session == "1"]
        enrollments.append((finger[0].subject, finger[0].finger, paths[:ENROLLED_CAPTURE_COUNT]))
        probes_by_finger.append([capture for capture in finger if capture.session == "2"])
    rounds = [list(probes) for probes in zip(*probes_by_finger, strict=True)]
    enrolled_subjects = {subject for subject, _, _ in enrollments}
    impostors = [
        capture for capture in captures if capture.subject not in enrolled_subjects and capture.session == "2"
    ]

    with tempfile.TemporaryDirectory() as directory, use_temporary_key():
        job = {
            "gallery": f"{directory}/release.db",
            "backup": f"{directory}/enrolled.db",
            "enrollments": enrollments,
            "probes": [str(probe.path) for probes in rounds for probe in probes],
        }
        old_names = itertools.batched(run_release(source_directory, job), FINGER_COUNT, strict=True)
        with veinkit.Gallery.open(
            shutil.copy(job["backup"], f"{directory}/upgraded.db"), threads=1
        ) as gallery:
            print(gallery.status(), flush=True)
            gallery.upgrade()
            print("| probe | rejected before | wrong before | rejected after | wrong after | fingers moved |")
            for number, (probes, names) in enumerate(zip(rounds, old_names, strict=True), 1):
                new_names = [identify_capture(gallery, probe) for probe in probes]
                status = gallery.status()
                print(
                    f"| {number} | {count_errors(probes, list(names))} | {count_errors(probes, new_names)} | "
                    f"{1 - status.pending_fingers / status.fingers:.1%} |",
                    flush=True,
                )
            print(gallery.status(), flush=True)
        # With no finger moved, every false match with the margin would change a template.
        with veinkit.Gallery.open(job["backup"], threads=1) as gallery:
            gallery.upgrade()
            run_impostor_attempts(gallery, impostors)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
