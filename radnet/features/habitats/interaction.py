"""How habitats border each other: the multiregional spatial interaction (MSI) matrix."""

from itertools import combinations_with_replacement

import numpy as np

from radnet.arrays import IntArray

_SUMMARIES = ("contrast", "homogeneity", "correlation", "energy")


def interaction_matrix(labels: IntArray, count: int) -> IntArray:
    """Entry (i, j) counts the voxels of habitat i by their face neighbours in habitat j.

    0 is all that is outside the lesion. Entry (0, 0) would measure the image, and is left at 0.
    """
    padded, size = np.pad(labels.astype(np.intp), 1), count + 1
    pairs = np.zeros(size * size, np.intp)
    for axis in range(3):
        along = np.moveaxis(padded, axis, 0)
        pairs += np.bincount((along[:-1] * size + along[1:]).ravel(), minlength=size * size)
    pairs[0] = 0
    return pairs.reshape(size, size) + pairs.reshape(size, size).T


def interaction_measures(count: int) -> dict[str, tuple[int, int] | None]:
    """Each feature's name, with the two habitats that it is of."""
    pairs = list(combinations_with_replacement(range(count + 1), 2))[1:]
    return {
        **{f"msi_{i}_{j}{end}": (i, j) for end in ("", "_share") for i, j in pairs},
        **dict.fromkeys(f"msi_{name}" for name in _SUMMARIES),
    }


def interaction_features(labels: IntArray, count: int) -> dict[str, float]:
    """The matrix's upper triangle, the same as shares of its sum, and four GLCM statistics."""
    from skimage.feature import graycoprops

    matrix = interaction_matrix(labels, count)
    entries = matrix[np.triu_indices(count + 1)][1:]
    summaries = [graycoprops(matrix[..., None, None], name).item() for name in _SUMMARIES]
    values = map(float, [*entries, *entries / entries.sum(), *summaries])
    return dict(zip(interaction_measures(count), values, strict=True))
