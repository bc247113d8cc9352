"""The interface of a recognition method. `Recognizer` adds decoding, templates, calibration and threads."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from veinkit.core.bundle import Bundle
from veinkit.core.errors import VeinkitError
from veinkit.imaging.quality import Quality
from veinkit.imaging.segmentation import Contour


class Method(ABC):
    """A recognition method: frame --locate--> contour --extract--> code --compare--> similarity.

    A frame is a float32 (height, width) array of intensities from 0 to 255. A step that cannot use a frame
    raises `UnusableImage`. Threads share one instance, so it must keep no state between calls.
    """

    pipeline: ClassVar[int] = 1
    """The pipeline version. Increment it whenever the same bundle and image would give a different code."""

    code_bytes: int
    """The length of every code."""

    classes: Sequence[str] = ()
    """The fingers that `classify` distinguishes, if the method was trained as a classifier."""

    @abstractmethod
    def __init__(self, bundle: Bundle) -> None:
        """Load the settings and weights of `bundle`. Raise `BundleError` if they are invalid."""

    @classmethod
    def ready(cls) -> Bundle | None:
        """Return the bundle that the method's name loads, or None if the method must be trained first."""
        return None

    @abstractmethod
    def locate(self, frame: np.ndarray) -> Contour:
        """Return the finger's contour in `frame`. Raise `UnusableImage` if there is no finger."""

    @abstractmethod
    def extract(self, frame: np.ndarray, contour: Contour) -> bytes:
        """Return the code of the finger at `contour` in `frame`. Raise `UnusableImage` if it is unusable."""

    @abstractmethod
    def compare(self, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
        """Compare every probe with every reference.

        Args:
            probes: A uint8 (probe count, `code_bytes`) array of codes.
            references: A uint8 (reference count, `code_bytes`) array of codes.

        Returns:
            The (probe count, reference count) similarities. A higher value is more similar.
        """

    @abstractmethod
    def draw(self, frame: np.ndarray, contour: Contour) -> dict[str, np.ndarray]:
        """Return the steps of `extract(frame, contour)` as uint8 grayscale or RGB images, by caption."""

    def judge(self, frame: np.ndarray, contour: Contour) -> Quality:
        """Return the quality of the finger at `contour` in `frame`. By default it is 1 for any usable finger.

        Raises:
            UnusableImage: The finger yields no code.
        """
        self.extract(frame, contour)
        return Quality(1.0)

    def is_enrollable(self, code: np.ndarray) -> bool:
        """Return whether `code` is good enough to be a gallery's reference. By default every code is."""
        return True

    def classify(self, codes: np.ndarray) -> np.ndarray:
        """Return a row of class scores for each uint8 row of `codes`, with a column for each of `classes`.

        Raises:
            VeinkitError: The method is not a classifier.
        """
        raise VeinkitError("this method was not trained as a classifier, so it has no class scores.")

    def coarse(self, code: np.ndarray) -> bytes:
        """Return the index code that a gallery keeps in memory for `code`. By default, the whole code."""
        return code.tobytes()

    def scanner(self, code: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return the index scorer of the probe `code`: it maps rows of index codes to similarities."""
        return lambda index_codes: self.compare(code[None], index_codes)[0]

    def fuse(self, scores: np.ndarray) -> np.ndarray:
        """Fuse the scores of a reference's captures into one. The default is their maximum.

        Args:
            scores: Scores with the captures on the last axis. An excluded capture has negative infinity.

        Returns:
            The fused scores. They must not exceed the maximum, for which the threshold is computed.
        """
        return scores.max(-1)


def draw_vector(values: np.ndarray) -> np.ndarray:
    """Return the vector `values` as a uint8 grayscale image, wrapped into rows and scaled to full range."""
    row_count = max(1, round((len(values) / 2.5) ** 0.5))
    intensities = np.interp(values, (values.min(), values.max()), (0, 255))
    return np.pad(intensities, (0, -len(values) % row_count)).reshape(row_count, -1).astype(np.uint8)
