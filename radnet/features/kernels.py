"""The inner loops of rings and supervoxels."""

import math

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.features.radiomics.kernels.jit import kernel


@kernel("void(f8[:,::1], f8[::1], f8, i4[:,:,::1])")
def mark_balls(centres: FloatArray, spacing: FloatArray, radius: float, steps: IntArray) -> None:
    """Add 1 where a row of voxels enters the ball around a centre, and -1 where it leaves.

    `centres` are (z, y, x) in mm from the first voxel. Rows of `steps` have one place to spare.
    """
    depth, height, width = steps.shape
    for n in range(len(centres)):
        z, y, x = centres[n, 0], centres[n, 1], centres[n, 2]
        first = max(math.ceil((z - radius) / spacing[0]), 0)
        for k in range(first, min(math.floor((z + radius) / spacing[0]) + 1, depth)):
            disc = max(radius**2 - (k * spacing[0] - z) ** 2, 0.0)
            reach = math.sqrt(disc)
            top = max(math.ceil((y - reach) / spacing[1]), 0)
            for j in range(top, min(math.floor((y + reach) / spacing[1]) + 1, height)):
                half = math.sqrt(max(disc - (j * spacing[1] - y) ** 2, 0.0))
                start = max(math.ceil((x - half) / spacing[2]), 0)
                stop = min(math.floor((x + half) / spacing[2]) + 1, width - 1)
                if start < stop:
                    steps[k, j, start] += 1
                    steps[k, j, stop] -= 1


@kernel("void(f4[:,::1], i8[::1], i8[:,::1], i8, i8[::1])")
def slic(
    points: FloatArray, seeds: IntArray, near: IntArray, rounds: int, labels: IntArray
) -> None:
    """k-means in which a point may join only the clusters `near` its seed, where -1 is none.

    `labels` start as `seeds`. scikit-image's SLIC takes seconds to seed a mask or to fill its box.
    """
    count, width = points.shape
    for _ in range(rounds):
        centres, sizes = np.zeros((len(near), width)), np.zeros(len(near))
        for n in range(count):
            sizes[labels[n]] += 1
            for column in range(width):
                centres[labels[n], column] += points[n, column]
        centres /= sizes.reshape(-1, 1)
        for n in range(count):
            least = np.inf
            for other in near[seeds[n]]:
                if other >= 0 and sizes[other]:
                    distance = 0.0
                    for column in range(width):
                        distance += (points[n, column] - centres[other, column]) ** 2
                    if distance < least:
                        least, labels[n] = distance, other
