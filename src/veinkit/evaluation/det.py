"""The detection error trade-off (DET) between FMR and FNMR. A score equal to the threshold is a match."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

MIN_FALSE_MATCH_COUNT = 10  # A target rate is measurable only if it corresponds to this many errors.


@dataclass(frozen=True, eq=False)
class DetCurve:
    """Error rates at ascending thresholds, from accepting every pair to accepting none.

    Attributes:
        fmr: False match rates, shape (..., threshold_count). A leading axis indexes bootstrap replicates.
        fnmr: False non-match rates, with the same shape.
    """

    fmr: np.ndarray
    fnmr: np.ndarray

    @classmethod
    def from_scores(cls, genuine_scores: np.ndarray, impostor_scores: np.ndarray) -> Self:
        """Return the exact curve of `genuine_scores` and `impostor_scores`.

        A genuine score of minus infinity is a failure to acquire, and is rejected at every threshold.
        """
        return cls.from_batches(genuine_scores, [impostor_scores], compute_det_thresholds(genuine_scores))

    @classmethod
    def from_batches(
        cls, genuine_scores: np.ndarray, impostor_batches: Iterable[np.ndarray], thresholds: np.ndarray
    ) -> Self:
        """Compute a curve without holding all impostor scores in memory.

        Args:
            genuine_scores: The scores of all genuine pairs.
            impostor_batches: The scores of all impostor pairs, in one-dimensional arrays of any size.
            thresholds: Ascending thresholds.

        Returns:
            The error rates at `thresholds`.
        """
        impostor_count = 0
        rejected_counts = np.zeros(len(thresholds), np.int64)
        for batch in impostor_batches:
            impostor_count += len(batch)
            rejected_counts += np.searchsorted(np.sort(batch), thresholds)
        fmr = (impostor_count - rejected_counts) / impostor_count
        fnmr = np.searchsorted(np.sort(genuine_scores), thresholds) / len(genuine_scores)
        return cls(fmr, fnmr)

    def compute_eer(self) -> np.ndarray:
        """Return the equal error rate. A discontinuity caused by tied scores is interpolated linearly."""
        differences = self.fmr - self.fnmr
        index_after = np.argmax(differences <= 0, -1)[..., None]  # The first threshold past the crossing.
        indices = np.concatenate([np.maximum(index_after - 1, 0), index_after], -1)
        difference_before, difference_after = np.moveaxis(np.take_along_axis(differences, indices, -1), -1, 0)
        fnmr_before, fnmr_after = np.moveaxis(np.take_along_axis(self.fnmr, indices, -1), -1, 0)
        fraction = difference_before / np.maximum(difference_before - difference_after, np.finfo(float).tiny)
        return fnmr_before + fraction * (fnmr_after - fnmr_before)

    def compute_fnmr_at_fmr(self, max_fmr: float) -> np.ndarray:
        """Return the lowest FNMR at an FMR of at most `max_fmr`, or NaN for a replicate without impostors."""
        has_impostors = ~np.isnan(self.fmr[..., 0])
        return np.where(has_impostors, np.where(self.fmr <= max_fmr, self.fnmr, 1.0).min(-1), np.nan)


def compute_det_thresholds(genuine_scores: np.ndarray) -> np.ndarray:
    """Return thresholds at and just above each of `genuine_scores`. Between these, a DET curve is linear."""
    scores = np.unique(genuine_scores[np.isfinite(genuine_scores)]).astype(float)
    return np.unique([np.finfo(float).min, *scores, *np.nextafter(scores, np.inf), np.inf])
