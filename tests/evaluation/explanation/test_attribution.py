from functools import partial

import numpy as np
import pytest

import veinkit
from veinkit.evaluation.explanation.attribution import explain_class, explain_match

OCCLUDED_SUPERPIXEL_COUNT = 10
RANDOM_OCCLUSION_COUNT = 20


def score_occlusions(explanation, score_image):
    """Return the score with the top superpixels occluded, and scores with as many random ones occluded."""
    rng = np.random.default_rng(0)
    superpixels = explanation.superpixels
    is_top = explanation.weights >= np.sort(explanation.weights)[-OCCLUDED_SUPERPIXEL_COUNT]
    random_scores = [
        score_image(superpixels.occlude(rng.permutation(is_top))) for _ in range(RANDOM_OCCLUSION_COUNT)
    ]
    return score_image(superpixels.occlude(is_top)), random_scores


def compute_class_score(stream, class_index, image):
    return stream.compute_probabilities(stream.run_network(image)[0])[class_index]


@pytest.mark.parametrize("method", ["default", "gabor", "cbam_bundle"])
def test_occluding_the_top_superpixels_lowers_a_match_score_most(method, frames, request):
    recognizer = veinkit.load(request.getfixturevalue(method) if method == "cbam_bundle" else method)
    reference = recognizer.extract(frames[0])
    contour = recognizer.inspect(frames[1]).contour
    explanation = explain_match(recognizer, frames[1], reference, sample_count=200)

    def score_image(frame):
        probe = veinkit.Template(recognizer.extractor, recognizer.method.extract(frame, contour))
        return recognizer.score_matrix([probe], [reference])[0, 0]

    top_occluded_score, random_scores = score_occlusions(explanation, score_image)
    assert top_occluded_score < min(random_scores)
    assert top_occluded_score < explanation.score


@pytest.mark.parametrize(
    ("bundle_fixture", "expected_streams"),
    [("cbam_bundle", ["plain"]), ("two_stream_bundle", ["plain", "clahe"])],
)
def test_occluding_the_top_superpixels_lowers_every_streams_class_score_most(
    bundle_fixture, expected_streams, small_dataset, request
):
    recognizer = veinkit.load(request.getfixturevalue(bundle_fixture))
    explanation = explain_class(recognizer, small_dataset / "002/right-index/2-01.png", sample_count=200)
    assert list(explanation.streams) == expected_streams
    class_index = recognizer.method.classes.index(explanation.finger)
    for stream_name, stream_explanation in explanation.streams.items():
        score_image = partial(compute_class_score, recognizer.method.streams[stream_name], class_index)
        top_occluded_score, random_scores = score_occlusions(stream_explanation, score_image)
        assert top_occluded_score < min(random_scores)
    if bundle_fixture == "cbam_bundle":
        assert explanation.finger == "002/right-index"
        assert explanation.channel_attention.shape == (32,)
        assert explanation.spatial_attention.shape == (9, 37)
