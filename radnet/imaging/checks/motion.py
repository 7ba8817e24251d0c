"""A measure of motion in an MR image, taken along the axes of the acquired slices."""

import numpy as np
from scipy import fft, ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging.grid import Grid, bounding_box
from radnet.imaging.intensity import tissue_threshold

_SLICES = 12
# Beyond the width of a gyrus, and well within that of a head.
_LAGS_MM = (12.0, 70.0)
# In less tissue than this, over all the slices, chance alone correlates the edges.
_MIN_VOXELS = 20_000
_MIN_AREA_MM2 = 60_000


def central_slices(array: FloatArray, grid: Grid) -> tuple[FloatArray, tuple[float, float]]:
    """Slices from the middle half of the anatomy, across the thickest axis, and pixel sizes."""
    spacing = np.array(grid.spacing[::-1])
    axis = int(np.argmax(spacing > 0.95 * spacing.max()))
    array = np.moveaxis(array, axis, 0)
    sparse = array[:, ::4, ::4]
    area = (sparse > tissue_threshold(sparse)).sum(axis=(1, 2))
    share = np.cumsum(area) / max(area.sum(), 1)
    chosen = np.unique(np.searchsorted(share, np.linspace(0.25, 0.75, _SLICES)))
    rows, columns = np.delete(spacing, axis)
    return array[np.minimum(chosen, len(array) - 1)], (rows, columns)


def _body(slices: FloatArray, level: float) -> BoolArray:
    """Each slice's largest bright parts, with their holes filled."""
    body = np.zeros(slices.shape, bool)
    for plane, values in zip(body, slices, strict=True):
        dark, _ = ndimage.label(np.pad(values <= level, 1, constant_values=True))
        parts, count = ndimage.label(dark[1:-1, 1:-1] != dark[0, 0])
        if count:
            sizes = np.bincount(parts.ravel())[1:]
            plane[:] = np.r_[False, sizes > 0.3 * sizes.max()][parts]
    return body


def edge_autocorrelation(
    slices: FloatArray, pixel: tuple[float, float], rim_mm: float
) -> float | None:
    """The median absolute autocorrelation of the tissue's edges, at lags of 12 to 70 mm.

    Motion repeats every edge at many distances along the phase-encoding axis, which anatomy does
    not. Resampling from thick slices repeats edges at a few distances only, and the median ignores
    those. The larger of the two axes' values counts, and the outer `rim_mm` are left out. None for
    a small image.
    """
    margin = [1, *(2 * round(rim_mm / size) + 1 for size in pixel)]
    inside = ndimage.minimum_filter(_body(slices, tissue_threshold(slices)), margin)
    if np.count_nonzero(inside) < max(_MIN_VOXELS, _MIN_AREA_MM2 / (pixel[0] * pixel[1])):
        return None
    box = bounding_box(inside)
    slices, inside = slices[box], inside[box]
    medians = []
    for axis, size in zip((1, 2), pixel, strict=True):
        edges = ndimage.gaussian_filter1d(slices, max(1 / size, 0.7), axis, order=2) * inside
        # A few bright vessels must not outweigh the rest.
        edges = np.clip(edges, *np.percentile(edges[inside], (2, 98)))
        length = edges.shape[axis]
        power = np.abs(fft.rfft(edges, 2 * length, axis)) ** 2
        correlation = fft.irfft(power.sum(axis=(0, 3 - axis)))[:length]
        far = np.abs(correlation[slice(*(round(lag / size) for lag in _LAGS_MM))])
        medians.append(np.median(far) / correlation[0] if far.size and correlation[0] else 0)
    return float(max(medians))
