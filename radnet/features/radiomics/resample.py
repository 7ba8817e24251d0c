"""Resample the surroundings of a region onto PyRadiomics' grid."""

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from radnet.arrays import FloatArray, IntArray
from radnet.errors import CaseError
from radnet.features.radiomics.masks import first_voxel, require_inside, same_grid
from radnet.features.radiomics.params import RadiomicsSettings
from radnet.features.radiomics.region import Box
from radnet.features.radiomics.voxels import LazyImage
from radnet.imaging.grid import Grid


def plan_grid(image: Grid, mask: Grid, box: Box, settings: RadiomicsSettings) -> Grid | None:
    """The new grid, or None when both images have its spacing already.

    It shares its outer corner with the mask's grid, and covers the region's box plus padDistance.
    An axis keeps its spacing where 0 is asked for, or where the region is one voxel thick.
    """
    old = np.array(mask.spacing)
    start, stop = np.transpose([(side.start, side.stop) for side in reversed(box)])
    asked = np.array(settings.resampledPixelSpacing)
    new = np.where((asked == 0) | (stop - start == 1), old, asked)
    if np.allclose(old, new) and same_grid(image, mask, settings.geometryTolerance):
        return None
    require_inside(image, mask, box)
    ratio = old / new
    first = np.maximum(np.floor((start - 0.5) * ratio - settings.padDistance), 0)
    last = np.ceil((stop - 0.5) * ratio + settings.padDistance)
    size = np.minimum(last, np.ceil(mask.size * ratio) - 1) - first + 1
    if np.prod(size) > 2**31:
        raise CaseError(
            f"resampledPixelSpacing {new.tolist()} makes {np.prod(size):,.0f} voxels of an image "
            f"with spacing {old.tolist()}. Check that both are in mm."
        )
    index = 0.5 * (new - old) / old + first / ratio
    origin = first_voxel(mask).TransformContinuousIndexToPhysicalPoint(tuple(index.tolist()))
    return Grid(tuple(size.astype(int).tolist()), tuple(new.tolist()), origin, mask.direction)


def resample(image: LazyImage, grid: Grid, interpolator: str) -> NDArray[Any]:
    """SimpleITK's result as an array in the image's own pixel type, so integers are truncated.

    Where the axes agree, the two usual interpolators work one axis at a time, which is many times
    faster. SimpleITK takes over where its rounding errors would decide a voxel.
    """
    fast = {"sitkBSpline": _spline, "sitkNearestNeighbor": _nearest}.get(interpolator)
    if fast and image.grid.direction == grid.direction:
        start = first_voxel(image.grid).TransformPhysicalPointToContinuousIndex(grid.origin)
        step = np.divide(grid.spacing, image.grid.spacing)
        places = [start[axis] + step[axis] * np.arange(grid.size[axis]) for axis in (2, 1, 0)]
        if (result := fast(image, places)) is not None:
            return result
    if interpolator == "sitkBSpline" and 2 in image.grid.size:
        # Past the second of two planes ITK reads outside its buffer. Four planes a, b, a, b have
        # the same spline.
        array = np.tile(image.block(), [2 if size == 2 else 1 for size in image.grid.size[::-1]])
        inside = _with_itk(
            image.grid.image(np.ones_like(image.block())), grid, "sitkNearestNeighbor"
        )
        doubled = replace(image.grid, size=array.shape[::-1]).image(array)
        return _with_itk(doubled, grid, interpolator) * inside
    return _with_itk(image.image, grid, interpolator)


def _with_itk(image: sitk.Image, grid: Grid, interpolator: str) -> NDArray[Any]:
    geometry = (grid.origin, grid.spacing, grid.direction)
    method = getattr(sitk, interpolator)
    return sitk.GetArrayFromImage(
        sitk.Resample(image, grid.size, sitk.Transform(), method, *geometry)
    )


def _near_whole(values: FloatArray, tolerance: float = 1e-9) -> bool:
    return bool(np.min(np.abs(values - np.rint(values))) <= tolerance)


def _nearest(image: LazyImage, places: list[FloatArray]) -> IntArray | None:
    if any(_near_whole(place + 0.5) for place in places):
        return None
    array = image.block()
    indices = [np.rint(place).astype(int) for place in places]
    for axis, index in enumerate(indices):
        outside = (index < 0) | (index >= array.shape[axis])
        array = array.take(index, axis, mode="clip")
        array[(slice(None),) * axis + (outside,)] = 0
    return array


def _spline(image: LazyImage, places: list[FloatArray]) -> FloatArray | None:
    matrices, inside, source = [], [], []
    for place, size in zip(places, image.grid.size[::-1], strict=True):
        kept = np.flatnonzero((place > -0.5) & (place < size - 0.5))
        if not kept.size or np.abs(np.abs(place - (size - 1) / 2) - size / 2).min() < 1e-9:
            return None
        matrix = _spline_matrix(place[kept], size)
        used = np.flatnonzero(matrix.any(axis=0))
        inside.append(slice(kept[0], kept[-1] + 1))
        source.append(slice(used[0], used[-1] + 1))
        matrices.append(np.ascontiguousarray(matrix[:, source[-1]]))

    along_z, along_y, along_x = matrices
    block = image.block(tuple(source))
    if block.dtype != np.float32 and all(_near_whole(place) for place in places):
        return None
    noise = 1e-12 * max(abs(float(block.min())), abs(float(block.max())))
    planes = np.array([along_y @ (plane @ along_x.T) for plane in block])
    result = np.zeros([place.size for place in places], block.dtype)
    target = result[tuple(inside)]
    for row in range(0, planes.shape[1], 8):
        values = np.tensordot(along_z, planes[:, row : row + 8], axes=1)
        if _noise_matters(values, block.dtype, noise):
            return None
        if block.dtype.kind != "f":
            values = values.clip(np.iinfo(block.dtype).min, np.iinfo(block.dtype).max)
        target[:, row : row + 8] = values
    return result


def _noise_matters(values: FloatArray, dtype: np.dtype[Any], noise: float) -> bool:
    """Whether errors of this size could change a bin, a truncation or the order of neighbours."""
    if dtype == np.float32:
        # Single precision rounds the noise away, except around 0.
        return bool(np.abs(values).min() <= noise)
    steps = (np.abs(np.diff(values, axis=axis)).min(initial=np.inf) for axis in range(3))
    return _near_whole(values, noise) or (dtype == np.float64 and min(steps) <= noise / 100)


def _spline_matrix(places: FloatArray, size: int) -> FloatArray:
    """The weights [place, sample] of cubic B-spline interpolation with mirrored ends."""
    if size == 1:
        return np.ones((places.size, 1))
    knots = np.floor(places).astype(int)[:, None] + np.arange(-1, 3)
    gap = np.abs(places[:, None] - knots)
    weights = np.where(gap < 1, 2 / 3 - gap**2 + gap**3 / 2, (2 - gap) ** 3 / 6)
    mirrored = size - 1 - np.abs(knots % (2 * size - 2) - (size - 1))
    matrix = np.einsum("pk,pks->ps", weights, _prefilter(size)[mirrored])
    return np.where(np.abs(matrix) > 1e-17, matrix, 0)


@functools.lru_cache(maxsize=6)
def _prefilter(size: int) -> FloatArray:
    """Samples to spline coefficients: Unser's two recursions, with the pole z = sqrt(3) - 2."""
    z = math.sqrt(3) - 2
    index = np.arange(size)
    rows = 6 * np.eye(size)
    # ITK starts the recursion from the terms above 1e-10, and exactly only on shorter lines.
    if size > 18:
        rows[0] = 6 * z**index * (index < 18)
    else:
        reflected = z ** (2 * size - 2 - index) * (index % (size - 1) > 0)
        rows[0] = 6 * (z**index + reflected) / (1 - z ** (2 * size - 2))
    for k in range(1, size):
        rows[k] += z * rows[k - 1]
    rows[-1] = z / (z * z - 1) * (z * rows[-2] + rows[-1])
    for k in range(size - 2, -1, -1):
        rows[k] = z * (rows[k + 1] - rows[k])
    return rows
