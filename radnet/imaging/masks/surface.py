"""A lesion's surface, between the voxels of its mask."""

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging.grid import Grid, apply, bounding_box


def surface_points(mask: BoolArray, grid: Grid) -> FloatArray:
    """Positions on a smooth surface that has the mask's voxel centres inside it, and no others.

    They are about a millimetre apart at most. Distances to the voxels' centres would be too long,
    and those to their faces too short, most of all between thick slices.
    """
    box, spacing = bounding_box(mask), np.array(grid.spacing[::-1])
    inside = np.pad(mask[box], 1)
    # In voxels. These widths were chosen to give the rings around spheres their true volumes.
    sigma = 0.67 * np.sqrt(spacing.max() / spacing)
    blurred = ndimage.gaussian_filter(inside.astype(np.float32), sigma, mode="constant")
    # Twicing gives back what one blur takes from a curved surface.
    level = 2 * blurred - ndimage.gaussian_filter(blurred, sigma, mode="constant") - 0.5
    level = np.where(inside, np.maximum(level, 0.01), np.minimum(level, -0.01))
    factors = np.rint(spacing / min(spacing.min(), 1)).astype(int)
    for axis, factor in enumerate(factors):
        level = _refined(level, axis, factor)
    index = np.vstack([_crossings(level, axis) for axis in range(3)]) / factors
    return apply(grid.affine, (index + [side.start - 1 for side in box])[:, ::-1])


def _refined(values: FloatArray, axis: int, factor: int) -> FloatArray:
    """With `factor` times as many steps along an axis, by Catmull-Rom interpolation."""
    if factor == 1:
        return values
    values = np.moveaxis(values, axis, 0)
    fine = np.empty(((len(values) - 1) * factor + 1, *values.shape[1:]), values.dtype)
    fine[-1], rise = values[-1], np.diff(values, axis=0)
    bend = np.diff(rise, axis=0, prepend=np.float32(0), append=np.float32(0))
    for step in range(factor):
        t = step / factor
        sag = t * (1 - t) / 2 * (bend[:-1] * (1 - t) + bend[1:] * t)
        fine[step:-1:factor] = values[:-1] + rise * t - sag
    return np.moveaxis(fine, 0, axis)


def _crossings(level: FloatArray, axis: int) -> FloatArray:
    """The indices, which are not whole along `axis`, at which the level passes through 0."""
    changes = np.diff(level > 0, axis=axis)
    before = np.column_stack(np.unravel_index(np.flatnonzero(changes), changes.shape))
    step = np.eye(3, dtype=int)[axis]
    low, high = level[tuple(before.T)], level[tuple((before + step).T)]
    return before + step * (low / (low - high))[:, None]
