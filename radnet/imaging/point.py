"""A point that the user gives in the lesion, and the box around it that the scan is cropped to."""

import math

import numpy as np
from numpy.typing import NDArray

from radnet.arrays import FloatArray
from radnet.cohort.case import Point
from radnet.errors import CaseError
from radnet.imaging.grid import Grid, apply

BOX_MM = 128.0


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


def box_around(voxel: Point, grid: Grid) -> tuple[slice, ...]:
    """The cube of BOX_MM on an isotropic grid's lattice. It may reach outside the grid."""
    edge = round(BOX_MM / grid.spacing[0])
    # The small term keeps rounding noise from moving the cube by a voxel.
    starts = (math.floor(at - edge / 2 + 1 - 1e-6) for at in voxel)
    return tuple(slice(start, start + edge) for start in starts)


def refuse_mask_outside(labels: NDArray[np.uint8], grid: Grid, box: Grid, name: str) -> None:
    inside = box.contains(grid.positions(labels))
    if not inside.all():
        raise CaseError(
            f"{name} has {np.count_nonzero(~inside):,} of its {inside.size:,} voxels outside the "
            f"box of {BOX_MM:g} mm around the point, where they would not be measured. Move the "
            "point to the lesion's middle, give a mask of that lesion alone, or give no point."
        )


def _format(point: FloatArray) -> str:
    return "({:g}, {:g}, {:g})".format(*(point.round(1) + 0.0))
