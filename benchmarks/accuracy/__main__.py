"""Measure the figures in the default method's model card.

    python benchmarks/accuracy DATA [SECTION...] [--method BUNDLE] [--subjects even]

DATA holds `sdumla/`, `fv-usm/`, `fv-usm-recropped/`, `vera/` and `raw-samples/`. Without a SECTION, all
sections run.
"""

import argparse
import tempfile
from pathlib import Path

import ablation
import degraded_sensor
import error_rates
import robustness
from context import AccuracyContext

import veinkit

SECTIONS = {
    "error-rates": error_rates.report_error_rates,
    "large-search": error_rates.report_large_search,
    "calibration-transfer": error_rates.report_calibration_transfer,
    "error-versus-reject": error_rates.report_error_versus_reject,
    "raw-samples": robustness.report_raw_samples,
    "non-finger-inputs": robustness.report_non_finger_inputs,
    "sensor-artifacts": robustness.report_sensor_artifacts,
    "synthetic-sensors": robustness.report_synthetic_sensors,
    "degraded-pairs": degraded_sensor.report_degraded_pairs,
    "smudged-gallery": degraded_sensor.report_smudged_gallery,
    "clean-sensors": degraded_sensor.report_clean_sensors,
    "prefilter": ablation.report_prefilter_cost,
    "ablation": ablation.report_ablation,
}


def main() -> None:
    """Run the sections that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data_directory", type=Path, metavar="DATA")
    parser.add_argument("sections", nargs="*", choices=list(SECTIONS))
    parser.add_argument("--method", default="default", help="a bundle of the default method")
    parser.add_argument("--subjects", default="even", choices=["all", "odd", "even"])
    arguments = parser.parse_intermixed_args()

    recognizer = veinkit.load(arguments.method)
    with tempfile.TemporaryDirectory() as cache_directory:
        context = AccuracyContext(
            recognizer, arguments.data_directory, arguments.subjects, Path(cache_directory)
        )
        for name in arguments.sections or SECTIONS:
            print(f"## {name}", flush=True)
            SECTIONS[name](context)


if __name__ == "__main__":
    main()
