"""Dependence (GLDM) and grey tone difference (NGTDM): each voxel against all its neighbours."""

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.features.radiomics.kernels.jit import helper, kernel
from radnet.features.radiomics.kernels.sizes import add_size_features

# Cells handled together: enough for vector instructions, few enough for the first-level cache.
_BLOCK = 1024


@helper()
def _add_opposite_neighbours(
    levels: IntArray,
    start: int,
    size: int,
    offset: int,
    alpha: int,
    sums: IntArray,
    tallies: IntArray,
) -> None:
    """Add two opposite neighbours to each cell's level sum, neighbour count and dependence."""
    centre, behind, ahead = levels[start:], levels[start - offset :], levels[start + offset :]
    limit, span = np.uint16(alpha), np.uint16(2 * alpha)
    for cell in range(size):
        a, b, lowest = behind[cell], ahead[cell], np.uint16(centre[cell] - limit)
        # Below the lowest close level, the unsigned difference wraps round to a large one.
        near_a = (a != 0) & (np.uint16(a - lowest) <= span)
        near_b = (b != 0) & (np.uint16(b - lowest) <= span)
        sums[cell] += np.uint16(a + b)
        tallies[cell] += np.uint16(a != 0) + np.uint16(b != 0)
        tallies[_BLOCK + cell] += np.uint16(near_a) + np.uint16(near_b)


@helper()
def _ngtdm_features(s: FloatArray, counts: IntArray, grey: IntArray, out: FloatArray) -> None:
    """For n voxels in G levels i with probabilities p, and s(i) = sum |i - mean of the neighbours|:

    Busyness = sum p s / sum_ij |i p(i) - j p(j)|
    Coarseness = 1 / sum p s, or 1e6 in a flat region
    Complexity = sum_ij |i - j| (p(i) s(i) + p(j) s(j)) / (p(i) + p(j)) / n
    Contrast = sum_ij p(i) p(j) (i - j)^2 / (G (G - 1)) * sum s / n
    Strength = sum_ij (p(i) + p(j)) (i - j)^2 / sum s

    Apart from Coarseness, a feature whose denominator is 0 is 0.
    """
    top = grey[0]
    n = total = weighted = imbalance = complexity = contrast = strength = 0.0
    for i in range(1, top + 1):
        n += counts[i]
        total += s[i]
        weighted += counts[i] * s[i]
        for j in range(1, i):
            gap = float(grey[i] - grey[j])
            imbalance += 2 * abs(grey[i] * counts[i] - grey[j] * counts[j])
            complexity += 2 * gap * (counts[i] * s[i] + counts[j] * s[j]) / (counts[i] + counts[j])
            contrast += 2 * gap * gap * counts[i] * counts[j]
            strength += 2 * gap * gap * (counts[i] + counts[j])
    out[0] = weighted / imbalance if imbalance else 0.0
    out[1] = n / weighted if weighted else 1e6
    out[2] = complexity / n
    out[3] = contrast / (n * n * top * (top - 1)) * total / n if top > 1 else 0.0
    out[4] = strength / n / total if total else 0.0


@kernel(
    "void(u2[:,::1], u2[:,::1], i8[:,::1], i8[:,::1], u4[::1], i8[::1], i8, f8[:,::1], f8[:,::1])"
)
def neighbourhoods(
    levels: IntArray,
    ranks: IntArray,
    grey: IntArray,
    counts: IntArray,
    positions: IntArray,
    offsets: IntArray,
    alpha: int,
    gldm: FloatArray,
    ngtdm: FloatArray,
) -> None:
    """A voxel's dependence is 1 plus its neighbours whose level is within `alpha` of its own.

    A class whose array is empty is skipped.
    """
    sums, tallies = np.empty(_BLOCK, np.int32), np.empty(2 * _BLOCK, np.uint16)
    dependences = np.empty(2 * offsets.size + 1)
    for column in range(dependences.size):
        dependences[column] = column + 1
    end = int(positions[-1]) + 1
    for region in range(levels.shape[0]):
        level, rank = levels[region], ranks[region]
        matrix = np.zeros((grey[region, 0] + 1, dependences.size))
        differences = np.zeros(grey[region, 0] + 1)
        voxel = 0
        while voxel < positions.size:
            start = int(positions[voxel])
            size = min(_BLOCK, end - start)
            for cell in range(size):
                sums[cell] = tallies[cell] = tallies[_BLOCK + cell] = 0
            for offset in offsets:
                _add_opposite_neighbours(level, start, size, offset, alpha, sums, tallies)
            while voxel < positions.size and positions[np.uint64(voxel)] < start + size:
                here = positions[np.uint64(voxel)]
                at = np.uint32(here - start)
                matrix[rank[here], tallies[np.uint32(_BLOCK + at)]] += 1
                neighbours = tallies[at]
                if neighbours:
                    differences[rank[here]] += abs(level[here] - sums[at] / neighbours)
                voxel += 1
        if gldm.size:
            add_size_features(matrix[1:], grey[region], dependences, gldm[region])
        if ngtdm.size:
            _ngtdm_features(differences, counts[region], grey[region], ngtdm[region])
