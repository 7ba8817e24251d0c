"""Mask planes: the pixels inside contours given as (column, row), and each plane's thickness."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from skimage.draw import line

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging.grid import Grid

# How far a point may be from a pixel's centre and still be on it, in pixels.
_ON_CENTRE = 0.05
# Points within this many mm along the normal are in one plane.
SAME_PLANE = 0.1
# No series that is contoured has slices further apart than this, in mm.
MAX_SLICE_STEP = 10.0


def fill_outlines(rings: Sequence[FloatArray], columns: int, rows: int, *, xor: bool) -> BoolArray:
    """The pixels whose centres the contours enclose.

    A contour within another is a hole, and one within a hole an island. Contours that overlap in
    part are united, or with `xor` cancel there. A repeated contour counts once.
    """
    if len(rings) == 1:
        return _even_odd(rings, columns, rows)
    inside = np.zeros(rows * columns, bool)
    # The smallest contour so far around each pixel, counting from 1.
    innermost = np.zeros(rows * columns, np.intp)
    areas, solid = [inside.size], [False]
    filled = [(_pixels_in(ring, columns), ring) for ring in rings]
    for pixels, ring in sorted(filled, key=lambda pair: -len(pair[0])):
        if not len(pixels):
            continue
        counts = np.bincount(innermost[pixels])
        parent = int(counts.argmax())
        beyond, wall = len(pixels) - counts[parent], areas[parent] - counts[parent]
        # Two contours that are on average under a quarter of a pixel apart count as a repeat.
        if parent and beyond + wall <= np.linalg.norm(_edges(ring), axis=1).sum() / 4:
            continue
        # A hole may touch its outline, and so cross it a little.
        nested = beyond <= 0.1 * min(len(pixels), wall)
        solid.append(not (nested and solid[parent]))
        inside[pixels] = ~inside[pixels] if xor else solid[-1]
        innermost[pixels] = len(areas)
        areas.append(len(pixels))
    return inside.reshape(rows, columns)


def fill_traces(rings: Sequence[FloatArray], columns: int, rows: int) -> BoolArray:
    """The mask whose edge pixels the contours run through, as OpenCV traces them."""
    # Adding 0 turns -0.0 into 0.0, so that equal contours have equal bytes.
    rounded = (ring.round() + 0.0 for ring in rings)
    traces = list({ring.tobytes(): ring for ring in rounded}.values())
    inside = _even_odd(traces, columns, rows)
    for trace in traces:
        for (x0, y0), (x1, y1) in zip(trace, np.roll(trace, -1, axis=0), strict=True):
            inside[line(int(y0), int(x0), int(y1), int(x1))] = True
    return inside


def traced_pixel_size(rings: Sequence[FloatArray], *, by_rt_utils: bool) -> float | None:
    """The size of a mask's pixels, in the image's, if the contours were traced around that mask.

    Traces run between pixel centres along rows, columns and diagonals. A manual box can do so too,
    so without rt-utils' name in the file, they must also take a step of one pixel somewhere.
    """
    points, edges = np.concatenate(rings), np.abs(np.concatenate([_edges(r) for r in rings]))
    short, long = edges.min(axis=1), edges.max(axis=1)
    if np.minimum(short, long - short).max() > _ON_CENTRE:
        return None
    if _are_whole(points):
        return 1.0 if by_rt_utils or (np.abs(long - 1) < _ON_CENTRE).any() else None
    if not by_rt_utils or short.max() <= _ON_CENTRE:
        return None
    # The mask had another grid, as when the image was resampled or its gantry tilt undone.
    steps = long[long > _ON_CENTRE]
    size = float(steps.sum() / np.round(steps / steps.min()).sum())
    return size if _are_whole(steps / size) else None


def with_spacings_unswapped(rings: list[FloatArray], aspect: float) -> list[FloatArray]:
    """Undo a bug of rt-utils, which swaps the row spacing and the column spacing.

    Points are (column, row, height), and `aspect` is a pixel's width over its length. Only
    contours that show the mistake are changed.
    """
    points, factors = np.concatenate(rings), np.array([aspect, 1 / aspect, 1])
    swapped = _are_whole((points * factors)[:, :2]) and not _are_whole(points[:, :2])
    return [ring * factors for ring in rings] if swapped else rings


def _are_whole(values: FloatArray) -> bool:
    return bool(np.abs(values - values.round()).max() <= _ON_CENTRE)


def _edges(ring: FloatArray) -> FloatArray:
    return np.roll(ring, -1, axis=0) - ring


def _pixels_in(ring: FloatArray, columns: int) -> NDArray[np.intp]:
    """The flat indices inside a contour. Only its own box is filled, as a plane can have many."""
    corner = np.floor(ring.min(axis=0)).astype(int)
    size = np.ceil(ring.max(axis=0)).astype(int) - corner + 1
    row, column = np.nonzero(_even_odd([ring - corner], *size))
    return (row + corner[1]) * columns + column + corner[0]


def _even_odd(rings: Sequence[FloatArray], columns: int, rows: int) -> BoolArray:
    """The pixels whose centre has an odd number of edges to its left, so inner rings are holes."""
    crossings = np.zeros((rows, columns + 1), np.uint8)
    # Rounding keeps noise from deciding a centre that lies exactly on an edge.
    x0, y0 = np.concatenate(rings).round(4).T
    x1, y1 = np.concatenate([np.roll(ring, -1, axis=0) for ring in rings]).round(4).T
    line = np.arange(rows)[:, None]
    row, edge = np.nonzero((y0 <= line) != (y1 <= line))
    x = x0[edge] + (row - y0[edge]) / (y1 - y0)[edge] * (x1 - x0)[edge]
    np.add.at(crossings, (row, np.ceil(x).astype(int)), 1)
    return crossings.cumsum(axis=1)[:, :-1] % 2 == 1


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

    With `bridge`, three equal distances in a row count as thick slices, and not as gaps.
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
