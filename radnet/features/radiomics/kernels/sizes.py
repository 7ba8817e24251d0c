"""The features that runs, zones and dependences share: each is a count by grey level and size."""

import math

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.features.radiomics.kernels.jit import helper

# For each class, the measure behind each of its features in the catalogue's order.
ORDER = {
    "glrlm": [0, 1, 2, 3, 4, 5, 6, 7, 13, 8, 9, 14, 15, 10, 11, 12],
    "glszm": list(range(16)),
    "gldm": [13, 8, 9, 15, 0, 2, 3, 4, 5, 6, 7, 10, 11, 12],
}
MEASURES = 16


@helper()
def margins(matrix: FloatArray) -> tuple[FloatArray, FloatArray, float]:
    """The sum of each row, of each column, and of all."""
    by_row, by_column = np.empty(matrix.shape[0]), np.zeros(matrix.shape[1])
    total = 0.0
    for row in range(by_row.size):
        count = 0.0
        for column in range(by_column.size):
            count += matrix[row, column]
            by_column[column] += matrix[row, column]
        by_row[row] = count
        total += count
    return by_row, by_column, total


@helper()
def add_size_features(
    matrix: FloatArray, grey: IntArray, sizes: FloatArray, out: FloatArray
) -> None:
    """Add the measures of P[rank - 1, column], for level i, size j, N = sum P and p = P / N.

    0, 1   level non-uniformity: sum_i (sum_j P)^2 / N, and that over N
    2, 15  variance of i, and of j, under p
    3, 7   high and low level emphasis: sum p i^2, sum p / i^2
    4-6    large size emphasis: sum p j^2, then with a factor i^2, then with 1 / i^2
    8, 9   size non-uniformity: sum_j (sum_i P)^2 / N, and that over N
    10-12  small size emphasis: sum p / j^2, then with a factor i^2, then with 1 / i^2
    13     entropy: -sum p log2 p
    14     percentage: N / sum P j
    """
    rows, columns = matrix.shape
    by_level, by_size, total = margins(matrix)
    level_sum = size_sum = 0.0
    for row in range(rows):
        level_sum += by_level[row] * grey[row + 1]
    for column in range(columns):
        size_sum += by_size[column] * sizes[column]

    for row in range(rows):
        large = small = entropy = 0.0
        for column in range(columns):
            if matrix[row, column]:
                p = matrix[row, column] / total
                square = sizes[column] * sizes[column]
                large += p * square
                small += p / square
                entropy -= p * math.log2(p)
        level, share = float(grey[row + 1]), by_level[row] / total
        square = level * level
        out[0] += share * by_level[row]
        out[1] += share * share
        out[2] += share * (level - level_sum / total) ** 2
        out[3] += share * square
        out[4] += large
        out[5] += large * square
        out[6] += large / square
        out[7] += share / square
        out[10] += small
        out[11] += small * square
        out[12] += small / square
        out[13] += entropy
    for column in range(columns):
        share = by_size[column] / total
        out[8] += share * by_size[column]
        out[9] += share * share
        out[15] += share * (sizes[column] - size_sum / total) ** 2
    out[14] += total / size_sum
