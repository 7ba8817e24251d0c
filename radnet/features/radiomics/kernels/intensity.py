"""Grey levels, and the first-order features."""

import math

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.features.radiomics.kernels.jit import helper, kernel


@helper()
def _count_below(ordered: FloatArray, limit: float) -> int:
    low, high = 0, ordered.size
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low


@kernel(
    *(
        f"void({real}[:,::1], {real}[:,::1], f8[:,::1], u4[::1],"
        " u2[:,::1], u2[:,::1], i8[:,::1], i8[:,::1])"
        for real in ("f4", "f8")
    )
)
def quantise(
    values: FloatArray,
    ordered: FloatArray,
    edges: FloatArray,
    positions: IntArray,
    levels: IntArray,
    ranks: IntArray,
    grey: IntArray,
    counts: IntArray,
) -> None:
    """Give level k to the values in [edge k - 1, edge k), and count the voxels of each rank.

    The first edge must not be above any value, and the last must be above all.
    """
    bins = edges.shape[1] - 1
    rank_of = np.zeros(bins + 1, np.uint16)
    for region in range(values.shape[0]):
        edge = edges[region]
        found = done = 0
        for level in range(1, bins + 1):
            below = _count_below(ordered[region], edge[level])
            if below > done:
                found += 1
                rank_of[level] = found
                grey[region, found] = level
                counts[region, found] = below - done
                done = below
            if done == positions.size:
                break
        grey[region, 0] = found

        first = edge[0]
        per_unit = (bins - 1) / (edge[bins - 1] - first) if bins > 1 else 0.0
        for voxel in range(positions.size):
            value = values[region, voxel]
            # Division estimates the bin, and comparing with the edges corrects its rounding.
            k = np.uint32(min(int((value - first) * per_unit), bins - 1))
            while value < edge[k]:
                k = np.uint32(k - 1)
            k = np.uint32(k + 1)
            while value >= edge[k]:
                k = np.uint32(k + 1)
            levels[region, positions[voxel]] = k
            ranks[region, positions[voxel]] = rank_of[k]


@helper()
def _quantile(ordered: FloatArray, share: float) -> float:
    """Linear between the two nearest values, rounded as NumPy's default method rounds."""
    place = (ordered.size - 1) * share
    index = int(place)
    part = place - index
    low, high = np.float64(ordered[index]), np.float64(ordered[min(index + 1, ordered.size - 1)])
    return low + (high - low) * part if part < 0.5 else high - (high - low) * (1 - part)


@helper(reorder=True)
def _moments(ordered: FloatArray) -> tuple[float, float, float, float, float]:
    """The mean, the mean absolute deviation, and the central moments of order 2, 3 and 4."""
    n = ordered.size
    if n and ordered[0] == ordered[n - 1]:
        return np.float64(ordered[0]), 0.0, 0.0, 0.0, 0.0
    mean = absolute = second = third = fourth = 0.0
    for index in range(n):
        mean += ordered[index]
    mean /= n
    for index in range(n):
        deviation = ordered[index] - mean
        square = deviation * deviation
        absolute += abs(deviation)
        second += square
        third += square * deviation
        fourth += square * square
    return mean, absolute / n, second / n, third / n, fourth / n


@kernel(*(f"void({real}[:,::1], i8[:,::1], f8, f8, f8[:,::1])" for real in ("f4", "f8")))
def first_order(
    ordered: FloatArray, counts: IntArray, shift: float, voxel_volume: float, out: FloatArray
) -> None:
    """Statistics of the n values x, with central moments m2, m3, m4 and bin probabilities p.

    Energy = sum (x + shift)^2          TotalEnergy = voxel volume * Energy
    RootMeanSquared = sqrt(Energy / n)  Variance = m2
    Skewness = m3 / m2^1.5              Kurtosis = m4 / m2^2 (both 0 in a flat region)
    Entropy = -sum p log2 p             Uniformity = sum p^2
    MeanAbsoluteDeviation = mean |x - mean x|; the robust one keeps to P10 <= x <= P90

    A row may end in NaN, for the voxels of a window that are outside the region.
    """
    for region in range(ordered.shape[0]):
        n = _count_below(ordered[region], np.inf)
        x, row = ordered[region, :n], out[region]
        mean, absolute, m2, m3, m4 = _moments(x)
        p10, p90 = _quantile(x, 0.1), _quantile(x, 0.9)
        central = x[_count_below(x, p10) : _count_below(x, np.nextafter(p90, np.inf))]
        mean_square = m2 + (mean + shift) ** 2
        entropy = uniformity = 0.0
        for count in counts[region]:
            if count:
                entropy -= count / n * math.log2(count / n)
                uniformity += (count / n) ** 2
        row[0] = p10
        row[1] = p90
        row[2] = n * mean_square
        row[3] = entropy
        row[4] = _quantile(x, 0.75) - _quantile(x, 0.25)
        row[5] = m4 / m2 / m2 if m2 else 0.0
        row[6] = x[n - 1]
        row[7] = absolute
        row[8] = mean
        row[9] = _quantile(x, 0.5)
        row[10] = x[0]
        row[11] = row[6] - row[10]
        row[12] = _moments(central)[1]
        row[13] = math.sqrt(mean_square)
        row[14] = m3 / m2 / math.sqrt(m2) if m2 else 0.0
        row[15] = voxel_volume * n * mean_square
        row[16] = uniformity
        row[17] = m2
        row[18] = math.sqrt(m2)
