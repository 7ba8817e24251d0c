"""Voxel grids in DICOM's patient space (mm; x to the left, y to the back, z to the head)."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray

from radnet.arrays import BoolArray, FloatArray
from radnet.errors import CaseError

# Two lattices that agree to this fraction of a voxel, everywhere, are the same lattice.
LATTICE_TOLERANCE = 0.01
# Cosines written with three decimals are this far from orthogonal. A tilt of 0.2 degrees is more.
ROUNDING_SKEW = 2e-3
# Moves a nearest-neighbour lookup off the border between two voxels, where rounding or the file's
# axis order would otherwise pick the voxel.
_TIE_BREAK_MM = 1e-3
# SimpleITK copies its input, so a larger array than this goes through it in slabs.
_SLAB_VOXELS = 64_000_000


@dataclass(frozen=True)
class Grid:
    """SimpleITK's description of where voxels are. The axes are oblique after a gantry tilt."""

    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]

    @classmethod
    def of(cls, image: sitk.Image) -> Self:
        return cls(image.GetSize(), image.GetSpacing(), image.GetOrigin(), image.GetDirection())

    @classmethod
    def from_affine(cls, size: ArrayLike, affine: FloatArray) -> Self:
        spacing = np.linalg.norm(affine[:3, :3], axis=0)
        return cls(
            tuple(np.asarray(size, int).tolist()),
            tuple(spacing.tolist()),
            tuple(affine[:3, 3].tolist()),
            tuple((affine[:3, :3] / spacing + 0.0).ravel().tolist()),
        )

    @property
    def axes(self) -> FloatArray:
        """The unit vector of each index, as columns."""
        return np.reshape(self.direction, (3, 3))

    @property
    def affine(self) -> FloatArray:
        """Takes the index (x, y, z, 1) to the position."""
        affine = np.eye(4)
        affine[:3, :3] = self.axes * self.spacing
        affine[:3, 3] = self.origin
        return affine

    @property
    def shape(self) -> tuple[int, ...]:
        return self.size[::-1]

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine))) / 1000

    @property
    def skew(self) -> float:
        """The largest cosine between two axes."""
        return float(np.abs(self.axes.T @ self.axes - np.eye(3)).max())

    @property
    def sheared(self) -> bool:
        return self.skew > ROUNDING_SKEW

    def corners(self) -> FloatArray:
        """Positions of the eight outer corners."""
        indices = itertools.product(*((-0.5, n - 0.5) for n in self.size))
        return apply(self.affine, np.array(list(indices)))

    def positions(self, where: NDArray[Any], step: int = 1) -> FloatArray:
        """Positions of the voxels that are not zero, among every `step`th along each axis."""
        where = where[::step, ::step, ::step]
        box = bounding_box(where)
        index = np.argwhere(where[box]) + [part.start for part in box]
        return apply(self.affine, index[:, ::-1] * step)

    def contains(self, points: FloatArray) -> BoolArray:
        index = apply(np.linalg.inv(self.affine), points)
        return np.all((index >= -0.5) & (index <= np.array(self.size) - 0.5), axis=1)

    def image(self, array: NDArray[Any]) -> sitk.Image:
        """A (z, y, x) array as an image on this grid."""
        if array.shape != self.shape:
            raise ValueError(f"the array has shape {array.shape}, and the grid {self.shape}")
        image = sitk.GetImageFromArray(array.view(np.uint8) if array.dtype == bool else array)
        image.SetSpacing(self.spacing)
        image.SetOrigin(self.origin)
        image.SetDirection(self.direction)
        return image

    def matches(self, other: "Grid") -> bool:
        return self.size == other.size and self._misfit(other, np.eye(4)) < LATTICE_TOLERANCE

    def lies_on(self, other: "Grid", transform: FloatArray | None = None) -> bool:
        """Whether each voxel centre, moved by `transform`, falls on the other's lattice."""
        moved = self.moved(transform)
        whole = np.round(np.linalg.solve(other.affine, moved.affine))
        return moved._misfit(other, whole) < LATTICE_TOLERANCE

    def _misfit(self, other: "Grid", index_map: FloatArray) -> float:
        error = np.linalg.solve(other.affine, self.affine) - index_map
        ends = np.array(list(itertools.product(*((0, max(n - 1, 1)) for n in self.size))))
        return float(np.abs(apply(error, ends)).max())

    def moved(self, transform: FloatArray | None) -> "Grid":
        return self if transform is None else Grid.from_affine(self.size, transform @ self.affine)

    def cropped(self, box: tuple[slice, ...]) -> "Grid":
        """The grid of `array[box]`. The box may reach outside this grid."""
        start = np.array([[part.start for part in box[::-1]]])
        size = tuple(int(part.stop - part.start) for part in box[::-1])
        return replace(self, size=size, origin=tuple(apply(self.affine, start)[0].tolist()))

    def with_shape(self, shape: Sequence[int]) -> "Grid":
        """The same extent, divided into another number of voxels."""
        ratios = np.divide(self.size, shape[::-1])
        scaling = np.diag([*ratios, 1])
        scaling[:3, 3] = (ratios - 1) / 2
        return Grid.from_affine(shape[::-1], self.affine @ scaling)

    def clipped(self, box: tuple[slice, ...]) -> tuple[slice, ...]:
        """The part of a box that is on this grid, which may be empty."""
        ends = ((max(b.start, 0), min(b.stop, n)) for b, n in zip(box, self.shape, strict=True))
        return tuple(slice(low, max(low, high)) for low, high in ends)

    def box_covering(self, other: "Grid") -> tuple[slice, ...]:
        """The part of this grid that another overlaps, with the neighbours to interpolate from."""
        corners = apply(np.linalg.inv(self.affine), other.corners())[:, ::-1]
        low, high = np.floor(corners.min(axis=0)), np.ceil(corners.max(axis=0)) + 1
        return self.clipped(tuple(map(slice, low.astype(int), high.astype(int))))

    def upright(self, spacing: float) -> "Grid":
        """The isotropic grid that covers this one, with the same centre.

        It keeps the scan's own axes, reordered and reversed to be closest to left, back and head.
        So an oblique scan gets no empty corners, and one with the right spacing keeps its voxels.
        """
        axes = self._orthogonal_axes()
        order = max(itertools.permutations(range(3)), key=lambda p: np.abs(axes[range(3), p]).sum())
        axes = axes[:, order]
        return self._enclosing(axes * np.where(np.diag(axes) < 0, -1, 1), np.full(3, spacing))

    def unsheared(self) -> "Grid":
        """The grid with right angles that covers this one and keeps its slice planes."""
        if not self.sheared:
            return self
        axes = self._orthogonal_axes()
        return self._enclosing(axes, np.diag(axes.T @ self.affine[:3, :3]))

    def _orthogonal_axes(self) -> FloatArray:
        if self.skew == 0:
            return self.axes
        q, r = np.linalg.qr(self.axes)
        return q * np.sign(np.diag(r))

    def _enclosing(self, axes: FloatArray, spacing: FloatArray) -> "Grid":
        along = self.corners() @ axes
        low, high = along.min(axis=0), along.max(axis=0)
        size = np.maximum(np.ceil((high - low) / spacing - 2 * LATTICE_TOLERANCE), 1)
        origin = axes @ ((low + high - (size - 1) * spacing) / 2)
        return Grid(
            tuple(int(n) for n in size),
            tuple(spacing.tolist()),
            tuple(origin.tolist()),
            tuple((axes + 0.0).ravel().tolist()),
        )

    def __str__(self) -> str:
        corners = self.corners()
        spans = zip("xyz", corners.min(axis=0), corners.max(axis=0), strict=True)
        return (
            f"{' x '.join(map(str, self.size))} voxels of "
            f"{' x '.join(f'{s:.3g}' for s in self.spacing)} mm, spanning "
            + ", ".join(f"{axis} {low:.0f} to {high:.0f}" for axis, low, high in spans)
        )


def checked_grid(name: str, size: ArrayLike, affine: FloatArray) -> tuple[Grid, list[str]]:
    """The grid that a header describes, with rounded cosines repaired, and notes."""
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) <= 0.1 * math.prod(lengths):
        raise CaseError(
            f"{name} has no usable geometry: its voxel axes are zero, parallel or not numbers. "
            "Export it again."
        )
    grid = Grid.from_affine(size, affine)
    if grid.sheared:
        degrees = math.degrees(math.asin(grid.skew))
        return grid, [f"axes sheared by {degrees:.1f} degrees; resampled from true positions"]
    if grid.skew < 1e-6:
        return grid, []
    u, _, vt = np.linalg.svd(grid.axes)
    repaired = replace(grid, direction=tuple((u @ vt).ravel().tolist()))
    return repaired, ["direction cosines were off by rounding; repaired"] * (grid.skew > 1e-5)


def apply(affine: FloatArray, points: NDArray[Any]) -> FloatArray:
    return points @ affine[:3, :3].T + affine[:3, 3]


def resample(
    array: NDArray[Any],
    source: Grid,
    target: Grid,
    transform: FloatArray | None = None,
    *,
    labels: bool = False,
    fill: float = 0,
    extrapolate: bool = False,
) -> NDArray[Any]:
    """Values at the target's voxels: linear, or nearest for labels, or copied on one lattice.

    `transform` takes a position in the target's space to one in the source's. Outside the
    source the value is `fill` or, with `extrapolate`, the nearest one.
    """
    if not extrapolate and target.lies_on(source, transform):
        index_map = np.linalg.solve(source.affine, target.moved(transform).affine)
        index_map = np.round(index_map).astype(int)
        if (np.abs(index_map[:3, :3]).sum(axis=0) == 1).all():
            return _copied(array, index_map, target, fill)
    if array.size <= _SLAB_VOXELS or extrapolate:
        return _interpolated(array, source, target, transform, labels, fill, extrapolate)
    result = np.full(target.shape, fill, array.dtype)
    depth = math.ceil(len(result) * _SLAB_VOXELS / array.size / 4)
    for start in range(0, len(result), depth):
        box = target.clipped(
            (slice(start, start + depth), *(slice(0, n) for n in target.shape[1:]))
        )
        taken = source.box_covering(target.cropped(box).moved(transform))
        if array[taken].size:
            grids = source.cropped(taken), target.cropped(box)
            result[box] = _interpolated(array[taken], *grids, transform, labels, fill, False)
    return result


def _interpolated(
    array: NDArray[Any],
    source: Grid,
    target: Grid,
    transform: FloatArray | None,
    labels: bool,
    fill: float,
    extrapolate: bool,
) -> NDArray[Any]:
    matrix = np.eye(4) if transform is None else transform
    shift = matrix[:3, 3] + (_TIE_BREAK_MM if labels else 0)
    image = sitk.Resample(
        source.image(array),
        target.size,
        sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), shift.tolist()),
        sitk.sitkNearestNeighbor if labels else sitk.sitkLinear,
        target.origin,
        target.spacing,
        target.direction,
        float(fill),
        useNearestNeighborExtrapolator=extrapolate,
    )
    return sitk.GetArrayFromImage(image).astype(array.dtype, copy=False)


def resample_part(
    array: NDArray[Any],
    source: Grid,
    target: Grid,
    transform: FloatArray | None = None,
    *,
    labels: bool = False,
    fill: float = 0,
) -> NDArray[Any]:
    """As `resample`, in a time that depends only on where the two grids overlap."""
    result = np.zeros(target.shape, array.dtype)
    if fill:
        result[:] = fill
    taken = source.box_covering(target.moved(transform))
    put = target.moved(transform).box_covering(source)
    if array[taken].size and result[put].size:
        grids = source.cropped(taken), target.cropped(put)
        result[put] = resample(array[taken], *grids, transform, labels=labels, fill=fill)
    return result


def _copied(
    array: NDArray[Any], index_map: NDArray[Any], target: Grid, fill: float
) -> NDArray[Any]:
    """Reorder, reverse, crop and pad, for an index map that is a signed permutation."""
    order = np.abs(index_map[:3, :3]).argmax(axis=0)
    view = array.T.transpose(order)
    result = np.full(target.shape, fill, array.dtype)
    taken, put = [], []
    for axis, source_axis in enumerate(order):
        start = index_map[source_axis, 3]
        if index_map[source_axis, axis] < 0:
            view, start = np.flip(view, axis), view.shape[axis] - 1 - start
        low, high = max(start, 0), min(start + target.size[axis], view.shape[axis])
        if low >= high:
            return result
        taken.append(slice(low, high))
        put.append(slice(low - start, high - start))
    result.T[tuple(put)] = view[tuple(taken)]
    return result


def bounding_box(where: NDArray[Any], margin: int = 0) -> tuple[slice, ...]:
    """The box around the voxels that are not zero, grown by `margin` as far as the array reaches.

    It is empty if there are none.
    """
    # On bytes, max is vectorised and any is not.
    reduce: Any = np.max if where.dtype in (bool, np.uint8) else np.any
    slices = np.flatnonzero(reduce(where, axis=(1, 2)))
    if not slices.size:
        return (slice(0, 0),) * 3
    plane = reduce(where[slices[0] : slices[-1] + 1], axis=0)
    found = [slices, np.flatnonzero(plane.any(axis=1)), np.flatnonzero(plane.any(axis=0))]
    return tuple(
        slice(max(int(at[0]) - margin, 0), min(int(at[-1]) + 1 + margin, n))
        for at, n in zip(found, where.shape, strict=True)
    )
