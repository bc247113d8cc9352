from dataclasses import replace

import numpy as np
import pytest

import veinkit
from veinkit.datasets import read_dataset
from veinkit.evaluation.evaluating import evaluate
from veinkit.imaging.roi import ROI_HEIGHT, ROI_WIDTH, UnwrappedRoi
from veinkit.matching.elastic.code_layout import CODE_COLUMNS, CODE_ROWS
from veinkit.matching.elastic.config import ElasticMatcherConfig
from veinkit.methods.default.generation_2 import pack_code_with_metadata
from veinkit.training.default.fine_tuning import RealPairTask, tune_prefilter
from veinkit.training.run import Changes
from veinkit.training.training import train


def generate_finger_codes(rng, patch_size, flip_probability):
    """Return four shifted, noisy copies of a code that consists of random patches of `patch_size` cells."""
    bits = rng.random((8, CODE_ROWS // patch_size, CODE_COLUMNS // patch_size)) < 0.5
    bits = bits.repeat(patch_size, 1).repeat(patch_size, 2)
    mask = np.ones((CODE_ROWS, CODE_COLUMNS), bool)
    codes = []
    for shift in range(4):
        noisy_bits = np.roll(bits, shift, 1) ^ (rng.random(bits.shape) < flip_probability)
        pixels = rng.uniform(50, 150, (ROI_HEIGHT, ROI_WIDTH)).astype(np.float32)
        roi = UnwrappedRoi(pixels, np.ones(ROI_WIDTH, bool))
        codes.append(np.frombuffer(pack_code_with_metadata(noisy_bits, mask, roi), np.uint8))
    return np.array(codes)


@pytest.mark.parametrize(
    ("patch_size", "flip_probability", "expected_config"),
    [(2, 0.05, ElasticMatcherConfig()), (1, 0.28, ElasticMatcherConfig(prefilter_threshold=None))],
)
def test_prefilter_is_disabled_only_if_it_rejects_genuine_pairs(
    patch_size, flip_probability, expected_config, recognizer
):
    rng = np.random.default_rng(0)
    codes_by_finger = [generate_finger_codes(rng, patch_size, flip_probability) for _ in range(12)]
    bundle = replace(recognizer.bundle, matching=ElasticMatcherConfig().to_manifest())
    assert tune_prefilter(bundle, codes_by_finger, rng) == expected_config.to_manifest()


def test_generation_1_is_rejected_as_a_base(small_dataset):
    base = veinkit.load("40859d8736df2ca4842f27df16f27c75").bundle
    with pytest.raises(veinkit.BundleError, match="generation 2"):
        train("default", read_dataset(small_dataset), protocol="all-pairs", base=base)


def test_fine_tuning_changes_only_the_descriptor_and_records_its_subjects(
    synthetic_dataset, recognizer, monkeypatch
):
    monkeypatch.setattr(RealPairTask, "steps_per_epoch", 4)
    dataset = read_dataset(synthetic_dataset)
    bundle = train("default", dataset.select("odd"), protocol="all-pairs", changes=Changes(epochs=1))

    changed_files = {name for name, data in bundle.files.items() if data != recognizer.bundle.files[name]}
    assert changed_files == {"descriptor.onnx", "descriptor.safetensors"}
    assert bundle.calibration is None
    assert bundle.preprocessing == recognizer.bundle.preprocessing
    assert bundle.trained_on["pairs"] > 60
    methods = {"fine-tuned": veinkit.load(bundle)}
    assert evaluate(dataset.select("even"), methods).results["fine-tuned"].metrics.eer.value < 0.02
    with pytest.raises(veinkit.DatasetError, match="was trained on"):
        evaluate(dataset, methods)
