"""Linear filters along one axis."""

import numpy as np

from radnet.arrays import FloatArray
from radnet.features.radiomics.kernels.jit import helper, kernel

_BLOCK = 2048
_LINES = 32


@kernel(*(f"void({real}[::1], {real}[::1], i8, {real}[::1])" for real in ("f4", "f8")))
def convolve(source: FloatArray, taps: FloatArray, stride: int, out: FloatArray) -> None:
    """out[i] = sum_j taps[j] * source[i + (taps.size - 1 - j) * stride].

    The sum runs in the order and precision of PyWavelets', so that it rounds the same way.
    """
    for start in range(0, out.size, _BLOCK):
        block = out[start : start + _BLOCK]
        block.fill(0)
        for j in range(taps.size):
            tap, shifted = taps[j], source[start + (taps.size - 1 - j) * stride :]
            for index in range(block.size):
                block[index] += tap * shifted[index]


@helper(reorder=True)
def _recurse(x: FloatArray, y: FloatArray, rows: int, coeffs: FloatArray) -> None:
    """y[i] = sum_k coeffs[k] x[i - k] - coeffs[4 + k] y[i - 1 - k], for k in 0..3 and i from 4.

    A row is one sample of _LINES lines. That constant distance lets the flat loop vectorise.
    Before row 4, y is the response to a constant x.
    """
    n0, n1, n2, n3 = coeffs[0], coeffs[1], coeffs[2], coeffs[3]
    d1, d2, d3, d4 = coeffs[4], coeffs[5], coeffs[6], coeffs[7]
    gain = (n0 + n1 + n2 + n3) / (1 + d1 + d2 + d3 + d4)
    for i in range(4 * _LINES):
        y[i] = gain * x[i]
    for i in range(np.uint32(rows * _LINES)):
        y[i + 4 * _LINES] = (
            n0 * x[i + 4 * _LINES]
            + n1 * x[i + 3 * _LINES]
            + n2 * x[i + 2 * _LINES]
            + n3 * x[i + _LINES]
            - d4 * y[i]
            - d3 * y[i + _LINES]
            - d2 * y[i + 2 * _LINES]
            - d1 * y[i + 3 * _LINES]
        )


@kernel(*(f"void({real}[:,:,::1], f8[:,::1], i8, f4[:,:,::1])" for real in ("f4", "f8")))
def recursive_filter(source: FloatArray, coeffs: FloatArray, start: int, out: FloatArray) -> None:
    """A forward plus a backward recursion of order four along axis 1, kept from `start` on.

    Each line continues at both ends with its last value. The backward recursion leaves out a
    sample's own value, which the forward one has counted.
    """
    size, kept, width = source.shape[1], out.shape[1], source.shape[2]
    x = np.zeros((size + 4) * _LINES)
    forward, backward = np.empty(x.size), np.empty(x.size)
    for plane in range(source.shape[0]):
        for first in range(0, width, _LINES):
            lines, at = np.uint64(min(_LINES, width - first)), np.uint64(first)
            for reverse in range(2):
                rows = size - start if reverse else start + kept
                for row in range(rows + 4):
                    sample = size - 1 - max(row - 5, 0) if reverse else max(row - 4, 0)
                    to = np.uint64(row * _LINES)
                    for line in range(lines):
                        x[to + line] = source[plane, np.uint64(sample), at + line]
                _recurse(x, backward if reverse else forward, rows, coeffs[reverse])
            for row in range(kept):
                ahead = np.uint64((start + row + 4) * _LINES)
                behind = np.uint64((size - start - row + 3) * _LINES)
                for line in range(lines):
                    out[plane, row, at + line] = forward[ahead + line] + backward[behind + line]
