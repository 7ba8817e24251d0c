"""The maximal correlation coefficient, by Lanczos iteration instead of a whole spectrum."""

import math

import numpy as np

from radnet.arrays import FloatArray
from radnet.features.radiomics.kernels.jit import helper

# PyRadiomics adds this to px py. It is not negligible for levels that are rare in a large region.
_EPSILON = float(np.spacing(1.0))


@helper()
def _is_above(diagonal: FloatArray, subdiag: FloatArray, size: int, x: float) -> bool:
    """Whether x exceeds every eigenvalue of a tridiagonal T: all minors of x - T are positive."""
    before, minor = 1.0, x - diagonal[0]
    for k in range(1, size):
        if minor <= 0:
            return False
        if minor < 1e-100:
            before, minor = before * 1e100, minor * 1e100
        before, minor = minor, (x - diagonal[k]) * minor - subdiag[k - 1] * subdiag[k - 1] * before
    return minor > 0


@helper()
def _largest_eigenvalue(diagonal: FloatArray, subdiag: FloatArray, size: int, low: float) -> float:
    """The largest eigenvalue of a tridiagonal matrix, by bisection between `low` and 1."""
    high = 1.0
    while high - low > 1e-14 * high + 1e-24:
        middle = (low + high) / 2
        if _is_above(diagonal, subdiag, size, middle):
            high = middle
        else:
            low = middle
    return low


@helper(reorder=True)
def _orthogonalise(vector: FloatArray, basis: FloatArray, size: int) -> float:
    """Remove the basis' first vectors from this one, and return the length that is left.

    Only the two newest overlap it by more than rounding, so they are removed first and again last.
    """
    for step in range(-min(size, 2), size):
        other = np.uint64(size + step if step < 0 else step)
        overlap = 0.0
        for k in range(vector.size):
            overlap += basis[other, k] * vector[k]
        for k in range(vector.size):
            vector[k] -= overlap * basis[other, k]
    square = 0.0
    for k in range(vector.size):
        square += vector[k] * vector[k]
    return math.sqrt(square)


@helper(reorder=True)
def maximal_correlation(p: FloatArray, px: FloatArray, py: FloatArray) -> float:
    """The root of the second eigenvalue of Q(i, j) = sum_k p(i, k) p(j, k) / (px(i) py(k)).

    That is the second singular value of B = p / sqrt(px py). The first is 1, with the right
    vector sqrt(py), so this is the root of the largest eigenvalue of B'B across that vector.
    It is 1 for a region with one grey level.
    """
    n = px.size
    if n < 2:
        return 1.0
    # Zeros fill the rows up to whole vector registers, which halves the time.
    width = n if n < 8 else (n + 15) // 16 * 16
    b, basis, vector = np.zeros((n, width)), np.empty((n, width)), np.zeros(width)
    diagonal, subdiag = np.empty(n), np.empty(n)
    basis[0].fill(0.0)
    for i in range(n):
        for k in range(n):
            b[i, k] = p[i, k] / math.sqrt(px[i] * py[k] + _EPSILON)
        basis[0, i] = math.sqrt(py[i])
        # A fixed, irregular start vector, which is unlikely to be orthogonal to an eigenvector.
        vector[i] = 1.5 + math.sin(1.0 + i * i)
    length = _orthogonalise(vector, basis, np.int64(1))
    largest = 0.0
    for size in range(1, n):
        newest, scale, rayleigh = np.uint64(size), 1 / length, 0.0
        for k in range(width):
            basis[newest, k] = vector[k] * scale
            vector[k] = 0.0
        for i in range(n):
            product = 0.0
            for k in range(width):
                product += b[i, k] * basis[newest, k]
            for k in range(width):
                vector[k] += product * b[i, k]
            rayleigh += product * product
        length = _orthogonalise(vector, basis, size + 1)
        diagonal[size - 1], subdiag[size - 1] = rayleigh, length
        exhausted = length < 1e-13 or size == n - 1
        if exhausted or (size >= 8 and size % 4 == 0):
            # The estimate only rises, so one comparison shows convergence without a bisection.
            if not exhausted and _is_above(diagonal, subdiag, size, largest * (1 + 1e-13)):
                break
            largest = _largest_eigenvalue(diagonal, subdiag, size, largest)
            if exhausted:
                break
    return math.sqrt(largest)
