"""Dividing one lesion into small patches of like intensity and texture."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Self

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.errors import CaseError

# A supervoxel starts as a cube with this many voxels along an edge.
EDGE = 4
_ROUNDS = 5
# A voxel that is one edge from a supervoxel's centre is as far from it as one that differs by this
# many of the lesion's standard deviations.
_COMPACTNESS = 0.7
_SMOOTHING_VOXELS = 0.7


@dataclass(frozen=True)
class Supervoxels:
    # For each voxel of the lesion, in C order, the row of its supervoxel.
    labels: IntArray
    # [supervoxel, column]: the mean of each channel, and then that of each channel's texture.
    values: FloatArray

    @classmethod
    def find(cls, channels: FloatArray, lesion: BoolArray) -> Self:
        """By SLIC, from images [channel, z, y, x]. No voxel outside the lesion is looked at."""
        from radnet.features.kernels import slic

        intensities = channels[:, lesion]
        if not np.isfinite(intensities).all():
            raise CaseError("the lesion has NaN or infinite voxels. Fill them in.")
        measures = np.vstack([intensities, [texture(image, lesion) for image in channels]])
        spread = np.tile(intensities.std(axis=1, dtype=np.float64), 2)
        scale = np.where(spread > 0, spread, 1) * _COMPACTNESS * np.sqrt(len(channels))
        where = np.argwhere(lesion)
        where -= where.min(axis=0)
        smooth = _smoothed(measures - measures.mean(axis=1, keepdims=True), lesion)
        points = np.hstack([where / EDGE, smooth.T / scale]).astype(np.float32, order="C")
        seeds, near = _cubes(where)
        labels = seeds.copy()
        slic(points, seeds, near, _ROUNDS, labels)
        labels = np.unique(labels, return_inverse=True)[1]
        sums = np.column_stack([np.bincount(labels, measure) for measure in measures])
        return cls(labels.astype(np.int32), sums / np.bincount(labels)[:, None])

    def sample(self, count: int) -> FloatArray:
        """The values of `count` supervoxels, spread over the lesion in proportion to volume."""
        ends = np.bincount(self.labels).cumsum()
        return self.values[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]

    def save(self, folder: Path) -> None:
        np.savez(folder / "supervoxels.npz", labels=self.labels, values=self.values)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with np.load(folder / "supervoxels.npz") as arrays:
            return cls(**arrays)


def texture(image: FloatArray, lesion: BoolArray) -> FloatArray:
    """For each voxel of the lesion, the median absolute difference from its six neighbours there.

    Unlike a local variance or entropy, it does not rise along the border of two even tissues,
    which would make a habitat of that border.
    """
    padded = np.pad(np.where(lesion, image, np.nan), 1, constant_values=np.nan)
    values, at = padded.ravel(), np.flatnonzero(np.pad(lesion, 1))
    steps = np.array([1, padded.shape[2], padded.shape[1] * padded.shape[2]])
    differences = np.sort(np.abs(values[at[:, None] + [*steps, *-steps]] - values[at, None]))
    count = np.isfinite(differences).sum(axis=1, keepdims=True)
    middle = np.take_along_axis(differences, np.hstack([(count - 1) // 2, count // 2]), axis=1)
    return np.nan_to_num(middle.mean(axis=1))


def _smoothed(measures: FloatArray, lesion: BoolArray) -> FloatArray:
    """Each row of values of the lesion's voxels, under a Gaussian that stays inside it."""

    def blurred(values: FloatArray | float) -> FloatArray:
        image = np.zeros(lesion.shape, np.float32)
        image[lesion] = values
        return ndimage.gaussian_filter(image, _SMOOTHING_VOXELS, mode="constant", radius=1)[lesion]

    return np.array([blurred(row) for row in measures]) / blurred(1)


def _cubes(where: IntArray) -> tuple[IntArray, IntArray]:
    """Each voxel's cube among those that have any, and the 27 cubes around each, or -1."""
    cubes = where // EDGE + 1
    shape = cubes.max(axis=0) + 2
    used, seeds = np.unique(np.ravel_multi_index(tuple(cubes.T), shape), return_inverse=True)
    numbers = np.full(shape.prod(), -1)
    numbers[used] = np.arange(len(used))
    steps = np.array(list(product((-1, 0, 1), repeat=3))) @ (shape[1] * shape[2], shape[2], 1)
    return seeds, numbers[used[:, None] + steps]
