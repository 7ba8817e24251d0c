"""A point that the user gives in the lesion, and the box around it that the scan is cropped to."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from radnet.arrays import FloatArray
from radnet.cohort.case import Point
from radnet.errors import CaseError
from radnet.imaging.grid import Grid, apply, bounding_box

# The edge of the box, which doubles while it does not hold the lesion.
BOX_MM, LARGEST_BOX_MM = 128.0, 512.0


def refuse_point_outside(point: Point, grid: Grid, name: str) -> None:
    """The message says which other convention would put the point inside the image."""
    given = np.array([point])
    if grid.contains(given)[0]:
        return
    message = (
        f"the point {_format(given[0])} is outside {name}, which has {grid}. Give it in mm, in "
        "DICOM's patient coordinates (LPS)."
    )
    if grid.contains(ras := given * (-1, -1, 1))[0]:
        message += f" If it is in RAS, as 3D Slicer shows it, write {_format(ras[0])}."
    if grid.contains(indexed := apply(grid.affine, given))[0]:
        message += f" If it is a voxel index (x, y, z, from 0), write {_format(indexed[0])}."
    raise CaseError(message)


def voxel_of(point: Point, grid: Grid, transform: FloatArray | None = None) -> Point:
    """The (z, y, x) position on a grid that `transform` takes to the point's space."""
    x, y, z = apply(np.linalg.inv(grid.moved(transform).affine), np.array(point)).tolist()
    return z, y, x


def position_of(voxel: Point, grid: Grid, transform: FloatArray | None = None) -> Point:
    """The inverse of `voxel_of`."""
    x, y, z = apply(grid.moved(transform).affine, np.array(voxel[::-1])).tolist()
    return x, y, z


def box_around(voxel: Point, grid: Grid, edge_mm: float = BOX_MM) -> tuple[slice, ...]:
    """A cube on an isotropic grid's lattice. It may reach outside the grid."""
    edge = round(edge_mm / grid.spacing[0])
    # The small term keeps rounding noise from moving the cube by a voxel.
    starts = (math.floor(at - edge / 2 + 1 - 1e-6) for at in voxel)
    return tuple(slice(start, start + edge) for start in starts)


def box_holding(positions: FloatArray, voxel: Point, grid: Grid, margin_mm: float = 0) -> float:
    """The edge of the smallest box around a voxel that holds these positions, with a margin."""
    edge = BOX_MM
    while not grid.cropped(box_around(voxel, grid, edge - 2 * margin_mm)).contains(positions).all():
        edge *= 2
    return edge


def refuse_mask_outside(labels: NDArray[np.uint8], grid: Grid, box: Grid, name: str) -> None:
    """Refuse a mask with a part that lies wholly outside the box, and so is another lesion."""
    inside = box.contains(grid.positions(labels))
    if inside.all():
        return
    drawn = labels[bounding_box(labels)] > 0
    parts = ndimage.label(drawn, np.ones((3, 3, 3)))[0][drawn]
    if apart := np.count_nonzero(~np.isin(parts, parts[inside])):
        raise CaseError(
            f"{name} has {apart:,} of its {inside.size:,} voxels outside the box of {BOX_MM:g} mm "
            "around the point, and apart from the lesion there. Move the point to the lesion's "
            "middle, give a mask of that lesion alone, or give no point."
        )


def _format(point: FloatArray) -> str:
    return "({:g}, {:g}, {:g})".format(*(point.round(1) + 0.0))
