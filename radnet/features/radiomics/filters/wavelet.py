"""The stationary wavelet transform."""

import functools
from collections.abc import Iterator

import numpy as np
import pywt
from numpy.lib.stride_tricks import as_strided

from radnet.arrays import FloatArray, IntArray
from radnet.features.radiomics.kernels.convolution import convolve
from radnet.features.radiomics.params import RadiomicsSettings
from radnet.features.radiomics.region import Box, PreparedImage


def bands(image: PreparedImage, box: Box, settings: RadiomicsSettings) -> Iterator[FloatArray]:
    """The details of each level, then the last approximation. A band's letters run x, y, z.

    The boundary is periodic, after an axis of odd length is padded with its first plane. As in
    PyRadiomics, every level applies the same filters, without dilating them.
    """
    axes = [a for a in (2, 1, 0) if a != settings.flat_axis]
    levels = settings.start_level + settings.level
    ahead = pywt.Wavelet(settings.wavelet).dec_len // 2
    behind = ahead - 1
    # PyWavelets sums in another order where a filter wraps around, so it gets those axes whole.
    # From the second level on, a box at the start of an axis depends on its end too.
    whole = [
        axis
        for axis in axes
        if box[axis].stop + levels * ahead > image.array.shape[axis]
        or box[axis].start < (levels - 1) * behind
    ]

    indices = []
    for axis, (side, size) in enumerate(zip(box, image.array.shape, strict=True)):
        period = size + size % 2
        if axis in whole:
            index = np.arange(period)
        else:
            reach = levels if axis in axes else 0
            index = np.arange(side.start - reach * behind, side.stop + reach * ahead)
        indices.append(index % period % size)
    dtype = np.float32 if image.array.dtype == np.float32 else np.float64
    approximation: FloatArray = _gather(image.array, indices).astype(dtype, copy=False)

    for level in range(levels):
        spare = (levels - 1 - level) * behind
        starts = [box[a].start if a in whole else spare if a in axes else 0 for a in range(3)]
        inner = tuple(slice(s, s + b.stop - b.start) for s, b in zip(starts, box, strict=True))
        split = _split(approximation, axes, whole, settings.wavelet)
        approximation = next(split)
        if level >= settings.start_level:
            yield from (detail[inner] for detail in split)
    yield approximation[inner]


def _gather(array: FloatArray, indices: list[IntArray]) -> FloatArray:
    """A copy of array[np.ix_(*indices)], by slices where that is possible."""
    array = array[tuple(slice(index.min(), index.max() + 1) for index in indices)]
    for axis, index in enumerate(indices):
        if np.any(np.diff(index) != 1):
            array = array.take(index - index.min(), axis)
    return array.copy()


def _split(block: FloatArray, axes: list[int], whole: list[int], name: str) -> Iterator[FloatArray]:
    """Each combination of low and high pass along the axes."""
    if not axes:
        yield block
        return
    if axes[0] in whole:
        halves = pywt.swt(block, name, level=1, axis=axes[0])[0]
    else:
        halves = (_convolve_along(block, axes[0], taps) for taps in _taps(name, block.dtype.name))
    for half in halves:
        yield from _split(half, axes[1:], whole, name)


def _convolve_along(block: FloatArray, axis: int, taps: FloatArray) -> FloatArray:
    """A convolution in "valid" mode, on the flat array so that one kernel serves every axis."""
    strides = np.array(block.strides) // block.itemsize
    flat = as_strided(block, (int((np.array(block.shape) - 1) @ strides) + 1,), (block.itemsize,))
    filtered = np.empty(flat.size - (taps.size - 1) * strides[axis], block.dtype)
    convolve(flat, taps, strides[axis], filtered)
    shape = [size - (taps.size - 1) * (a == axis) for a, size in enumerate(block.shape)]
    return as_strided(filtered, shape, block.strides)


@functools.cache
def _taps(name: str, dtype: str) -> FloatArray:
    """The low-pass and high-pass taps, from PyWavelets' impulse response in this precision."""
    length = pywt.Wavelet(name).dec_len
    impulse: FloatArray = np.zeros(2 * length, dtype)
    impulse[length // 2] = 1
    return np.ascontiguousarray(np.array(pywt.swt(impulse, name, level=1)[0])[:, :length])
