import shutil

import numpy as np
import pytest

from veinkit.evaluation.score_file import write_scores
from veinkit.evaluation.score_store import ScoreStore


@pytest.mark.parametrize(
    "options", [{}, {"protocol": "cross-session", "enroll": 2}, {"protocol": "open-set"}]
)
def test_results_do_not_depend_on_tile_size_or_score_storage(
    evaluate_default, mutable_dataset, tmp_path, monkeypatch, options
):
    (mutable_dataset / "003/right-index/1-01.png").write_bytes(b"")
    shutil.copy(mutable_dataset / "009/left-index/1-01.png", mutable_dataset / "009/left-index/2-02.png")
    expected_result = evaluate_default(mutable_dataset, cache=tmp_path, **options)
    write_scores(expected_result.comparisons, tmp_path / "expected.csv")

    monkeypatch.setattr("veinkit.evaluation.scoring.TILE_SIZE", 7)
    monkeypatch.setattr("veinkit.evaluation.scoring.DIAGONAL_STEP_ROW_COUNT", 3)
    monkeypatch.setattr("veinkit.evaluation.comparisons.MAX_BLOCK_SCORE_COUNT", 250)
    monkeypatch.setattr("veinkit.evaluation.score_store.MAX_IN_MEMORY_SCORE_COUNT", 0)
    streamed_result = evaluate_default(mutable_dataset, cache=tmp_path, **options)
    write_scores(streamed_result.comparisons, tmp_path / "streamed.csv")

    assert isinstance(streamed_result.comparisons.scores, ScoreStore)
    np.testing.assert_array_equal(streamed_result.comparisons.scores[:], expected_result.comparisons.scores)
    assert streamed_result.to_dict() == expected_result.to_dict()
    assert (tmp_path / "streamed.csv").read_bytes() == (tmp_path / "expected.csv").read_bytes()
