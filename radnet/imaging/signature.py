"""Recognising one image in two files, whatever their formats, types and orientations."""

from collections.abc import Sequence

import numpy as np

from radnet.arrays import FloatArray

# Rounding to float32, or to DICOM's decimal strings, moves a signature by less than this.
_TOLERANCE = 2e-6


def signature(array: FloatArray) -> tuple[float, ...]:
    """A few moments of the voxels, none of which changes when axes are swapped or flipped."""
    rows = np.stack([plane.sum(axis=1, dtype=np.float64) for plane in array])
    columns = sum(plane.sum(axis=0, dtype=np.float64) for plane in array)
    mean = float(rows.sum() / array.size)
    squares = sum(float(np.square(plane - np.float64(mean)).sum()) for plane in array)
    spread = np.sqrt(squares / array.size)
    unit, variations, slopes = abs(mean) + spread, [], []
    for sums in (rows.sum(axis=1), rows.sum(axis=0), np.asarray(columns)):
        profile = (sums * len(sums) / array.size - mean) / unit
        variations.append(float(profile.std()))
        slopes.append(abs(float(np.mean(profile * np.linspace(-1, 1, len(profile))))))
    return array.size, float(np.log(unit)), float(mean / unit), *sorted(variations), *sorted(slopes)


def same_images(signatures: Sequence[Sequence[float]]) -> list[tuple[int, int]]:
    """Pairs of positions, the earlier first."""
    from scipy.spatial import KDTree

    return sorted(KDTree(signatures).query_pairs(_TOLERANCE, p=np.inf)) if signatures else []
