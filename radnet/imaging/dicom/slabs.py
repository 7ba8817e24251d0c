"""A plane of a mask as a one-slice grid, as thick as the planes beside it allow."""

from collections.abc import Sequence

import numpy as np

from radnet.arrays import FloatArray
from radnet.imaging.grid import Grid

# Points within this many mm along the normal are in one plane.
SAME_PLANE = 0.1
# No series that is contoured has slices further apart than this, in mm.
MAX_SLICE_STEP = 10.0


def distinct(offsets: Sequence[float]) -> FloatArray:
    ordered = np.sort(offsets)
    return ordered[np.diff(ordered, prepend=-np.inf) > SAME_PLANE]


def step_along(image: Grid, normal: FloatArray) -> float:
    return image.spacing[int(np.abs(normal @ image.axes).argmax())]


def slab(
    affine: FloatArray,
    shape: tuple[int, ...],
    places: FloatArray,
    step: float,
    *,
    bridge: bool = False,
) -> Grid:
    """A plane as a grid that reaches halfway to the planes beside it, but not across a gap.

    With `bridge`, three equal distances in a row are thicker slices than the image's, and no gaps.
    """
    steps = np.diff(places)
    joined = steps < 1.5 * step
    for first in range(len(steps) - 2) if bridge else ():
        run = steps[first : first + 3]
        joined[first : first + 3] |= np.ptp(run) < SAME_PLANE and run[0] <= MAX_SLICE_STEP
    reach = np.pad(np.where(joined, steps, 0), 1) / 2
    index = np.abs(places - affine[:3, 3] @ affine[:3, 2]).argmin()
    below, above = reach[index], reach[index + 1]
    # At an end of the structure, the slice is as thick on its outer side as on its inner one.
    below, above = below or above or step / 2, above or below or step / 2
    affine = affine.copy()
    affine[:3, 3] += affine[:3, 2] * (above - below) / 2
    affine[:3, 2] *= above + below
    return Grid.from_affine((*shape[::-1], 1), affine)
