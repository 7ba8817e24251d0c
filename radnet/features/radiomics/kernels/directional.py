"""Co-occurrences (GLCM) and runs (GLRLM), counted together with one increment for each voxel."""

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.features.radiomics.kernels.glcm import add_glcm_features
from radnet.features.radiomics.kernels.jit import helper, kernel
from radnet.features.radiomics.kernels.sizes import add_size_features


@helper()
def _count(
    ranks: IntArray, positions: IntArray, offset: int, n: int, state: IntArray, table: IntArray
) -> None:
    """Count each voxel in its rank's row, by what comes before it in this direction.

    A voxel that starts a run goes in the column of the rank before it (0 outside the region).
    The k-th voxel of a run goes in column n + k - 1. `state` stores each voxel's column.
    """
    first = np.uint32(n)
    for voxel in range(positions.size):
        here = positions[voxel]
        before = np.uint64(here - offset)
        rank, other = ranks[here], ranks[before]
        longer = np.uint32(max(state[before], first) + 1)
        # Arithmetic instead of a branch, which the processor could not predict.
        same = (np.int64(rank ^ other) - 1) >> 63
        column = np.uint32(other + ((longer - other) & same))
        state[here] = column
        table[rank, column] += 1


@helper()
def _add_pairs(table: IntArray, weight: float, symmetric: bool, pairs: FloatArray) -> None:
    n = pairs.shape[0]
    for i in range(n):
        equal = 0
        for column in range(n + 1, table.shape[1]):
            equal += table[i + 1, column]
        pairs[i, i] += weight * equal * (2 if symmetric else 1)
        for j in range(n):
            back = table[i + 1, j + 1] if symmetric else 0
            pairs[i, j] += weight * (table[j + 1, i + 1] + back)


@helper()
def _add_runs(table: IntArray, weight: float, runs: FloatArray) -> None:
    """The runs of length k are those that reach a k-th voxel, less those that reach the next."""
    n = runs.shape[0]
    for i in range(n):
        reaching = 0
        for column in range(n + 1):
            reaching += table[i + 1, column]
        for length in range(runs.shape[1]):
            further = table[i + 1, n + 1 + length]
            runs[i, length] += weight * (reaching - further)
            reaching = further
            if not reaching:
                break


@kernel(
    "void(u2[:,::1], i8[:,::1], u4[::1], i8[::1], f8[::1], f8[:,::1], i8, i8, b1, b1, b1,"
    " f8[:,::1], f8[:,::1])"
)
def pairs_and_runs(
    ranks: IntArray,
    grey: IntArray,
    positions: IntArray,
    offsets: IntArray,
    pair_weights: FloatArray,
    run_weights: FloatArray,
    longest: int,
    highest: int,
    merge: bool,
    symmetric: bool,
    mcc: bool,
    glcm: FloatArray,
    glrlm: FloatArray,
) -> None:
    """The mean of each feature over the directions whose weight is not 0, or NaN without any.

    With `merge`, the features of the weighted sum of the directions' matrices instead.
    `run_weights` has a row for each region, or one for all.
    """
    state = np.zeros(ranks.shape[1], np.uint32)
    lengths = np.empty(longest)
    for length in range(longest):
        lengths[length] = length + 1
    for region in range(ranks.shape[0]):
        n = grey[region, 0]
        table = np.empty((n + 1, n + 1 + longest), np.int32)
        pairs, runs = np.zeros((n, n)), np.zeros((n, longest))
        pair_matrices = run_matrices = 0
        has_runs, weights = False, run_weights[region % run_weights.shape[0]]
        for direction in range(offsets.size):
            table.fill(0)
            _count(ranks[region], positions, offsets[direction], n, state, table)
            if pair_weights[direction]:
                _add_pairs(table, pair_weights[direction], symmetric, pairs)
            if weights[direction]:
                _add_runs(table, weights[direction], runs)
                has_runs = True
            if merge and direction < offsets.size - 1:
                continue
            pair_matrices += add_glcm_features(
                pairs, grey[region], highest, symmetric, mcc, glcm[region]
            )
            pairs.fill(0.0)
            if has_runs:
                add_size_features(runs, grey[region], lengths, glrlm[region])
                run_matrices += 1
                runs.fill(0.0)
                has_runs = False
        for feature in range(glcm.shape[1]):
            glcm[region, feature] /= pair_matrices
        for feature in range(glrlm.shape[1]):
            glrlm[region, feature] /= run_matrices
