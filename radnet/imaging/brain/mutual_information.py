"""Mutual information between sampled points and a moving image, with its exact gradient."""

import numba
import numpy as np

from radnet.arrays import FloatArray

BINS = 32


@numba.njit(cache=True, nogil=True)
def mutual_information(
    points: FloatArray, fixed: FloatArray, moving: FloatArray, to_index: FloatArray
) -> tuple[float, FloatArray, float]:
    """The information in nats, its derivative by the 3 x 4 `to_index`, and the points' overlap.

    Values of `fixed` (one for each point) and of `moving` run from 0 to 1. As in Mattes et al.
    (2003), a cubic B-spline spreads each moving value over four bins. One thread sums in one
    order, so the result is the same on every run.
    """
    count = len(points)
    scale = BINS - 3.001
    joint = np.zeros((BINS, BINS))
    levels = np.full(count, -1.0)
    slopes = np.empty((count, 3))
    depth, height, width = moving.shape
    for n in range(count):
        p, q, r = points[n, 0], points[n, 1], points[n, 2]
        x = to_index[0, 0] * p + to_index[0, 1] * q + to_index[0, 2] * r + to_index[0, 3]
        y = to_index[1, 0] * p + to_index[1, 1] * q + to_index[1, 2] * r + to_index[1, 3]
        z = to_index[2, 0] * p + to_index[2, 1] * q + to_index[2, 2] * r + to_index[2, 3]
        if not (0 <= x < width - 1 and 0 <= y < height - 1 and 0 <= z < depth - 1):
            continue
        i, j, k = int(x), int(y), int(z)
        x, y, z = x - i, y - j, z - k
        d00 = moving[k, j, i + 1] - moving[k, j, i]
        d01 = moving[k, j + 1, i + 1] - moving[k, j + 1, i]
        d10 = moving[k + 1, j, i + 1] - moving[k + 1, j, i]
        d11 = moving[k + 1, j + 1, i + 1] - moving[k + 1, j + 1, i]
        v00, v01 = moving[k, j, i] + x * d00, moving[k, j + 1, i] + x * d01
        v10, v11 = moving[k + 1, j, i] + x * d10, moving[k + 1, j + 1, i] + x * d11
        near, far = v00 + y * (v01 - v00), v10 + y * (v11 - v10)
        slopes[n, 0] = (1 - z) * (d00 + y * (d01 - d00)) + z * (d10 + y * (d11 - d10))
        slopes[n, 1] = (1 - z) * (v01 - v00) + z * (v11 - v10)
        slopes[n, 2] = far - near
        levels[n] = max((near + z * (far - near)) * scale, 0.0)
        row, column = int(fixed[n] * (BINS - 0.001)), int(levels[n])
        t = levels[n] - column
        joint[row, column] += (1 - t) ** 3 / 6
        joint[row, column + 1] += (3 * t**3 - 6 * t**2 + 4) / 6
        joint[row, column + 2] += (-3 * t**3 + 3 * t**2 + 3 * t + 1) / 6
        joint[row, column + 3] += t**3 / 6

    inside = joint.sum()
    gradient = np.zeros((3, 4))
    if inside < 1:
        return 0.0, gradient, 0.0
    rows, columns = joint.sum(axis=1), joint.sum(axis=0)
    ratio = np.zeros((BINS, BINS))
    for row in range(BINS):
        for column in range(BINS):
            if joint[row, column] > 1e-12:
                ratio[row, column] = np.log(
                    joint[row, column] * inside / rows[row] / columns[column]
                )
    for n in range(count):
        if levels[n] < 0:
            continue
        row, column = int(fixed[n] * (BINS - 0.001)), int(levels[n])
        t = levels[n] - column
        by_level = (
            -ratio[row, column] * (1 - t) ** 2
            + ratio[row, column + 1] * (3 * t**2 - 4 * t)
            + ratio[row, column + 2] * (-3 * t**2 + 2 * t + 1)
            + ratio[row, column + 3] * t**2
        ) / 2
        for axis in range(3):
            weight = by_level * slopes[n, axis]
            for other in range(3):
                gradient[axis, other] += weight * points[n, other]
            gradient[axis, 3] += weight
    return (joint * ratio).sum() / inside, gradient * (scale / inside), inside / count
