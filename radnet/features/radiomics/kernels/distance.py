"""The largest distance within groups of points."""

import math

from radnet.arrays import FloatArray, IntArray
from radnet.features.radiomics.kernels.jit import kernel


@kernel("f8(f8[:,::1], f8[::1], i8[::1])")
def largest_distance(points: FloatArray, radii: FloatArray, groups: IntArray) -> float:
    """Points must be sorted by group, and then by falling distance `radii` from its centre.

    Two points are no further apart than the sum of their radii, which ends most searches early.
    """
    best = best_square = 0.0
    for i in range(radii.size):
        for j in range(i + 1, radii.size):
            if groups[j] != groups[i] or radii[i] + radii[j] < best:
                break
            square = 0.0
            for axis in range(points.shape[1]):
                square += (points[i, axis] - points[j, axis]) ** 2
            if square > best_square:
                best, best_square = math.sqrt(square), square
    return best
