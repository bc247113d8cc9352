import shutil
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

import veinkit
from veinkit import BundleError, DatasetError, VeinkitError
from veinkit.datasets import read_dataset
from veinkit.datasets.splits import assign_splits
from veinkit.evaluation.calibration import calibrate
from veinkit.evaluation.evaluating import evaluate
from veinkit.methods.trained.classifier import select_stream
from veinkit.training.published.recipes import build_recipe
from veinkit.training.run import Changes, Run
from veinkit.training.training import train, train_bundle

SHORT_TRAININGS = {
    "cnn": Changes(epochs=60, recipe="tuned"),
    "veinatnnet": Changes(epochs=8, learning_rate=1e-3, attention="positions", streams=("clahe",)),
    "deep-fusion": Changes(epochs=5),
    "multi-attention": Changes(epochs=2),
    "resnet18": Changes(epochs=12, weights="random"),
}


@pytest.fixture
def dataset(small_dataset):
    return read_dataset(small_dataset)


def evaluate_bundle(bundle, dataset, **options):
    return evaluate(dataset, {"bundle": veinkit.load(bundle)}, **options).results["bundle"]


def assert_onnx_embedding_equals_pytorch_embedding(bundle, changes, frame):
    recognizer = veinkit.load(bundle)
    body = build_recipe(bundle.method, changes).build_network(2).body.eval()
    inspection = recognizer.inspect(frame)
    stream_inputs = recognizer.method.roi_extractor.extract_stream_inputs(
        inspection.frame, inspection.contour
    )
    expected = []
    for stream, image in stream_inputs.items():
        body.load_state_dict(safetensors.torch.load(bundle.files[f"{stream}.safetensors"]))
        expected += body(torch.from_numpy(image)[None, None] / 255)[0].tolist()
    np.testing.assert_allclose(np.frombuffer(recognizer.extract(frame).code, "<f4"), expected, atol=1e-3)


def test_published_networks_give_the_same_embedding_in_onnx_and_pytorch(
    cbam_bundle, two_stream_bundle, frames
):
    for bundle in (cbam_bundle, two_stream_bundle):
        assert_onnx_embedding_equals_pytorch_embedding(bundle, Changes(), frames[0])


@pytest.mark.parametrize("method", SHORT_TRAININGS)
def test_network_learns_its_classes_and_exports_to_onnx(method, dataset, frames):
    changes = SHORT_TRAININGS[method]
    bundle = train(method, dataset, protocol="random-split", changes=changes)
    [curves] = bundle.trained_on["curves"].values()
    assert curves["loss"][-1] < 0.9 * curves["loss"][0]

    recognizer = veinkit.load(bundle)
    captures = assign_splits(dataset, "random-split").get_split("train")
    predictions = recognizer.class_scores(
        recognizer.extract_many(capture.path for capture in captures)
    ).argmax(1)
    labels = [recognizer.method.classes.index(capture.identity) for capture in captures]
    assert np.mean(predictions == labels) >= 0.5
    assert_onnx_embedding_equals_pytorch_embedding(bundle, changes, frames[0])


@pytest.mark.parametrize(("method", "expected_scored_by"), [("pca", "templates"), ("sparse", "class scores")])
def test_subspace_method_identifies_training_fingers_and_compares_unseen_ones(
    method, expected_scored_by, synthetic_dataset
):
    dataset = read_dataset(synthetic_dataset)
    bundle = train(method, dataset.select("odd"), protocol="random-split")

    closed_set_result = evaluate_bundle(bundle, dataset)
    assert closed_set_result.comparisons.scored_by == expected_scored_by
    assert closed_set_result.metrics.rank_1.value > 0.7
    unseen_result = evaluate_bundle(bundle, dataset.select("even"))
    assert unseen_result.comparisons.scored_by == "templates"
    assert unseen_result.metrics.eer.value < 0.35


def test_evaluation_restores_the_split_from_the_bundle_after_the_dataset_moves(
    cbam_bundle, small_dataset, tmp_path
):
    moved_dataset = read_dataset(shutil.copytree(small_dataset, tmp_path / "moved"))
    result = evaluate_bundle(cbam_bundle, moved_dataset, protocol="random-split", seed=99)

    images = cbam_bundle.trained_on["sources"][0]["images"]
    expected_digests = {digest for *_, digest, split in images if split == "test"}
    assert {probe.digest for probe in result.comparisons.plan.probes} == expected_digests
    assert result.comparisons.scored_by == "class scores"
    assert result.comparisons.scores.shape == (10, 5)
    np.testing.assert_allclose(result.comparisons.scores.sum(1), 1, atol=1e-5)
    assert result.metrics.classification.accuracy.value >= 0.6


def test_class_scores_are_summed_over_streams(two_stream_bundle, dataset):
    plain_scores = evaluate_bundle(select_stream(two_stream_bundle, "plain"), dataset).comparisons.scores
    clahe_scores = evaluate_bundle(select_stream(two_stream_bundle, "clahe"), dataset).comparisons.scores
    fused_scores = evaluate_bundle(two_stream_bundle, dataset).comparisons.scores
    assert np.abs(plain_scores - clahe_scores).max() > 0.01
    np.testing.assert_allclose(fused_scores, plain_scores + clahe_scores, atol=1e-6)


@pytest.mark.parametrize("protocol", ["all-pairs", "cross-session", "open-set", "fv300"])
def test_evaluation_rejects_a_protocol_that_tests_on_training_data(cbam_bundle, dataset, protocol):
    with pytest.raises(DatasetError, match="was trained on"):
        evaluate_bundle(cbam_bundle, dataset, protocol=protocol, seed=1)


def test_training_subjects_are_detected_by_image_or_by_name(
    two_stream_bundle, dataset, small_dataset, tmp_path
):
    renamed_captures = tuple(replace(capture, subject="x" + capture.subject) for capture in dataset.captures)
    renamed_dataset = replace(dataset, name="renamed", captures=renamed_captures)
    reencoded_directory = shutil.copytree(small_dataset, tmp_path / small_dataset.name)
    for path in reencoded_directory.rglob("*.png"):
        Image.open(path).copy().save(path, compress_level=9)

    for test_dataset in (renamed_dataset, read_dataset(reencoded_directory), dataset.select_sessions(["2"])):
        with pytest.raises(DatasetError, match="5 of the subjects"):
            evaluate_bundle(two_stream_bundle, test_dataset, protocol="all-pairs")
    with pytest.raises(DatasetError, match="all of its subjects"):
        calibrate(veinkit.load(two_stream_bundle), [dataset])


def test_copies_of_training_images_and_unusable_images_are_excluded(fully_usable_dataset):
    shutil.copy(
        fully_usable_dataset / "001/right-index/1-01.png", fully_usable_dataset / "001/right-index/2-01.png"
    )
    (fully_usable_dataset / "002/right-index/1-01.png").write_bytes(b"")
    dataset = read_dataset(fully_usable_dataset)
    bundle = train("sparse", dataset, protocol="cross-session")

    metrics = evaluate_bundle(bundle, dataset).metrics
    assert metrics.genuine_pair_count == 47
    assert metrics.impostor_pair_count == 47 * 23
    unusable_names = [message.split(":")[0] for message in bundle.trained_on["unusable"]]
    assert unusable_names == ["002/right-index/1-01.png"]


def test_fine_tuning_inherits_the_weights_and_the_sources_of_its_base(
    cbam_bundle, dataset, synthetic_dataset
):
    bundle = train(
        "cnn-cbam",
        read_dataset(synthetic_dataset),
        protocol="fv300",
        changes=Changes(epochs=1, learning_rate=1e-9),
        base=cbam_bundle,
        run=Run(seed=7),
    )
    base_weights = safetensors.torch.load(cbam_bundle.files["plain.safetensors"])
    weights = safetensors.torch.load(bundle.files["plain.safetensors"])
    torch.testing.assert_close(weights["cbam.spatial.weight"], base_weights["cbam.spatial.weight"])
    assert len(bundle.trained_on["curves"]["plain"]["validation error"]) == 1
    with pytest.raises(DatasetError, match="was trained on"):
        evaluate_bundle(bundle, dataset, protocol="all-pairs")


def test_fine_tuning_rejects_a_base_of_another_network(cbam_bundle, dataset):
    with pytest.raises(BundleError, match="no plain stream of this network"):
        train("veinatnnet", dataset, changes=Changes(epochs=1), base=cbam_bundle)


def test_open_set_training_records_why_it_could_not_calibrate(synthetic_dataset):
    bundle = train("pca", read_dataset(synthetic_dataset))
    assert "too small to calibrate" in bundle.trained_on["uncalibrated"]


def test_open_set_training_calibrates_on_its_validation_subjects(synthetic_dataset, monkeypatch):
    monkeypatch.setattr("veinkit.evaluation.calibration.MIN_SUBJECT_COUNT", 2)
    monkeypatch.setattr("veinkit.evaluation.calibration.MIN_IMPOSTOR_COUNT", 16)
    monkeypatch.setattr("veinkit.evaluation.calibration.TAIL_SAMPLE_COUNT", 8)
    monkeypatch.setattr("veinkit.evaluation.calibration.MIN_KNOT_SAMPLE_COUNT", 4)
    dataset = read_dataset(synthetic_dataset)
    # Each finger becomes a subject, which doubles the number of subjects.
    captures = tuple(replace(capture, subject=capture.identity) for capture in dataset.captures)
    dataset = replace(dataset, captures=captures)

    bundle = train("pca", dataset)
    assert "subjects: 2," in bundle.calibration["fitted_to"][0]
    assert evaluate_bundle(bundle, dataset).metrics.open_set["FPIR at the default threshold"].value < 0.5


@pytest.mark.parametrize("method", ["lbp", "network", "unknown"])
def test_method_without_a_trainer_or_a_recipe_is_rejected(method, dataset):
    with pytest.raises(VeinkitError, match="nor the name of a trainable method"):
        train(method, dataset)


@pytest.mark.parametrize(
    ("method", "has_dataset", "options", "expected_message"),
    [
        ("cnn", False, {}, "takes a dataset"),
        ("default", True, {"scale": 2.0}, "no --scale"),
        ("default", False, {"changes": Changes(learning_rate=0.1)}, "takes only --from"),
        ("default", False, {"scale": 0.0}, "scale must be positive"),
        ("default", True, {"changes": Changes(learning_rate=0.1)}, "takes only the epochs"),
        ("pca", True, {"changes": Changes(epochs=1)}, "no settings to change"),
    ],
)
def test_options_that_do_not_apply_are_rejected(method, has_dataset, options, expected_message, dataset):
    with pytest.raises(VeinkitError, match=expected_message):
        train_bundle(method, dataset if has_dataset else None, **options)
