"""What a generation 2 code records about its capture. It follows the `CODE_BYTES` of bits and mask."""

import numpy as np

from veinkit.matching.elastic.code_layout import CODE_BYTES

EDGE_POINT_COUNT = 21  # Evenly spaced from the first to the last column of the ROI.
THUMBNAIL_SIZE = 160
THUMBNAIL_SCALE = 200  # Stored units for each unit of log intensity.

# Coordinates are fractions of the frame's size, as in a `Contour`.
METADATA_DTYPE = np.dtype(
    [
        ("redundancy", "<f4"),
        ("sparsity", "<f4"),
        ("is_vertical", "<u4"),
        ("start", "<f4"),
        ("end", "<f4"),
        ("top", "<f4", EDGE_POINT_COUNT),
        ("bottom", "<f4", EDGE_POINT_COUNT),
        ("thumbnail", "i1", THUMBNAIL_SIZE),
    ]
)


def get_metadata(codes: np.ndarray) -> np.ndarray:
    """Return a copy of the metadata of the uint8 rows `codes`, as an array of `METADATA_DTYPE`."""
    return np.array(codes[:, CODE_BYTES:]).view(METADATA_DTYPE)[:, 0]
