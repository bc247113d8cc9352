"""Error rates of the default method with one component disabled at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from context import DEFAULT_THRESHOLD, FV_USM, FV_USM_RECROPPED, REAL_DATASETS, SDUMLA, AccuracyContext

import veinkit
from veinkit.core.bundle import Bundle
from veinkit.datasets import Capture
from veinkit.evaluation.det import DetCurve
from veinkit.matching.elastic.capture_metadata import get_metadata
from veinkit.matching.elastic.code_layout import CODE_BYTES
from veinkit.matching.elastic.config import ElasticMatcherConfig
from veinkit.methods.default.generation_2 import TYPICAL_REDUNDANCY

IMPOSTORS_PER_PROBE = 10  # Gives about 20,000 impostor pairs per dataset.
MATCHER_ABLATIONS: dict[str, dict[str, Any]] = {
    "as shipped": {},
    "one transverse scale": {"transverse_scales": [0]},
    "one longitudinal scale": {"longitudinal_scales": [0]},
    "no symmetric prefilter": {"symmetric_prefilter_threshold": None},
    "no symmetric comparison": {"symmetric_comparison_threshold": 2.0},
    "rigid alignment": {"transverse_step_penalty": 0.1, "longitudinal_step_penalty": 0.1},
    "no overlap normalization": {"overlap_exponent": 0.0},
    # Linear block scores are larger, so the penalties and the threshold are raised with them.
    "no quadratic block weight": {
        "quadratic_weight": 0.0,
        "transverse_step_penalty": 0.002,
        "longitudinal_step_penalty": 0.003,
        "symmetric_comparison_threshold": 0.2,
    },
    "no block variance normalization": {"normalization_exponent": 0.0},
    "no block offsets": {"block_offset_penalty": None},
}
# A correction is disabled by giving all templates the same value of the metadata field that drives it.
METADATA_ABLATIONS = {
    "no redundancy correction": ("redundancy", TYPICAL_REDUNDANCY),
    "no sparsity correction": ("sparsity", 0),
    "no fixed-pattern discount": ("thumbnail", 0),
}


def report_prefilter_cost(context: AccuracyContext) -> None:
    """Print each dataset's FNMR at the default threshold with and without the prefilter."""
    bundle = context.recognizer.bundle
    exhaustive_recognizer = veinkit.load(_override_matching(bundle, {"prefilter_threshold": None}))
    for name in REAL_DATASETS:
        captures = context.load_dataset(name).captures
        results = context.recognizer.extract_many([capture.path for capture in captures])
        fnmrs = [
            np.mean(_score_sampled_pairs(recognizer, captures, results, 0)[0] < DEFAULT_THRESHOLD)
            for recognizer in (context.recognizer, exhaustive_recognizer)
        ]
        print(f"{name}: FNMR {fnmrs[0]:.2%} with the prefilter, and {fnmrs[1]:.2%} without", flush=True)


def report_ablation(context: AccuracyContext) -> None:
    """Print the EER and the FNMR at FMR 0.1% of each ablation on three datasets in `context`."""
    bundles = build_ablated_bundles(context.recognizer.bundle)
    for dataset_name in (SDUMLA, FV_USM, FV_USM_RECROPPED):
        captures = context.load_dataset(dataset_name).captures
        results_by_extractor = {}
        for ablation_name, bundle in bundles.items():
            recognizer = veinkit.load(replace(bundle, calibration=None))
            if recognizer.extractor not in results_by_extractor:
                paths = [capture.path for capture in captures]
                results_by_extractor[recognizer.extractor] = recognizer.extract_many(paths)
            results = results_by_extractor[recognizer.extractor]
            if ablation_name in METADATA_ABLATIONS:
                results = [
                    _override_metadata(result, *METADATA_ABLATIONS[ablation_name]) for result in results
                ]
            curve = DetCurve.from_scores(
                *_score_sampled_pairs(recognizer, captures, results, IMPOSTORS_PER_PROBE)
            )
            print(
                f"{dataset_name}, {ablation_name}: EER {curve.compute_eer():.2%}, "
                f"FNMR at FMR 0.1% {curve.compute_fnmr_at_fmr(0.001):.2%}",
                flush=True,
            )


def build_ablated_bundles(bundle: Bundle) -> dict[str, Bundle]:
    """Return copies of `bundle` with one component disabled, by ablation name."""
    bundles = {name: _override_matching(bundle, overrides) for name, overrides in MATCHER_ABLATIONS.items()}
    bundles |= dict.fromkeys(METADATA_ABLATIONS, bundle)
    # The raw mapping is part of the extractor id, so these overrides use the stored keys.
    binarization = {**bundle.preprocessing["binarizing"], "surround_share": 0}
    preprocessing_ablations: dict[str, dict[str, Any]] = {
        "no local mean subtraction": {"binarizing": binarization},
        "no inpainting": {"speck_limit": None},
        "no extrapolation of an occluded edge": {"hidden_share": 0},
    }
    for name, overrides in preprocessing_ablations.items():
        bundles[name] = replace(bundle, preprocessing={**bundle.preprocessing, **overrides})
    return bundles


def _override_matching(bundle: Bundle, overrides: dict[str, Any]) -> Bundle:
    config = ElasticMatcherConfig.from_manifest(bundle.matching, "matching")
    return replace(bundle, matching=ElasticMatcherConfig(**config.model_dump() | overrides).to_manifest())


def _override_metadata(
    result: veinkit.Template | veinkit.UnusableImage, field_name: str, value: float
) -> veinkit.Template | veinkit.UnusableImage:
    if isinstance(result, veinkit.UnusableImage):
        return result
    metadata = get_metadata(np.frombuffer(result.code, np.uint8)[None])
    metadata[field_name] = value
    return replace(result, code=result.code[:CODE_BYTES] + metadata.tobytes())


def _score_sampled_pairs(
    recognizer: veinkit.Recognizer,
    captures: Sequence[Capture],
    results: Sequence[veinkit.Template | veinkit.UnusableImage],
    impostors_per_probe: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores of all genuine and of sampled impostor pairs, across sessions if there are two."""
    rng = np.random.default_rng(0)
    identities = np.array([capture.identity for capture in captures])
    sessions = np.array([capture.session for capture in captures])
    has_one_session = len(set(sessions)) == 1
    templates = {
        index: result for index, result in enumerate(results) if isinstance(result, veinkit.Template)
    }
    is_usable = np.array([index in templates for index in range(len(results))])

    genuine_scores: list[float] = []
    impostor_scores: list[float] = []
    for probe_index in range(len(results)):
        is_eligible = (sessions != sessions[probe_index]) | has_one_session
        is_same_finger = identities == identities[probe_index]
        genuine_indices = np.flatnonzero((is_same_finger & is_eligible)[:probe_index])
        impostor_indices = rng.choice(
            np.flatnonzero(~is_same_finger & is_eligible & is_usable), impostors_per_probe
        )
        if not is_usable[probe_index]:
            genuine_scores += [-np.inf for _ in genuine_indices]
            continue
        genuine_scores += [-np.inf for index in genuine_indices if not is_usable[index]]
        references = [templates[index] for index in (*impostor_indices, *genuine_indices) if is_usable[index]]
        [scores] = recognizer.score_matrix([templates[probe_index]], references)
        impostor_scores += scores[:impostors_per_probe].tolist()
        genuine_scores += scores[impostors_per_probe:].tolist()
    return np.array(genuine_scores), np.array(impostor_scores)
