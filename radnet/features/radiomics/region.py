"""Regions as cropped masks, the image that holds them, and their feature values."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radnet.arrays import BoolArray, IntArray
from radnet.imaging.grid import Grid, bounding_box

Box = tuple[slice, ...]


@dataclass
class RegionValues:
    """Features by name, NaN where undefined, and the reasons for those NaNs."""

    values: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CroppedMask:
    """A mask cut to a box of its image."""

    box: Box
    mask: BoolArray


@dataclass(frozen=True)
class PreparedImage:
    """An image that is ready for the filters, with its regions. Axes are in (z, y, x) order."""

    array: NDArray[Any]
    spacing: tuple[float, ...]
    regions: dict[str, CroppedMask]
    # Where the array lies in space.
    grid: Grid

    @cached_property
    def magnitude(self) -> np.float64:
        """The largest absolute value."""
        return np.abs(np.array([self.array.min(), self.array.max()], np.float64)).max()

    @cached_property
    def in_regions(self) -> BoolArray:
        """The voxels that are in any region."""
        in_regions = np.zeros(self.array.shape, bool)
        for region in self.regions.values():
            in_regions[region.box] |= region.mask
        return in_regions


def find_region(mask: BoolArray | IntArray) -> CroppedMask | None:
    """The non-zero voxels in their bounding box, or None when there are none."""
    box = bounding_box(mask)
    return CroppedMask(box, mask[box] != 0) if mask[box].size else None


def grow(box: Box, margin: int | IntArray, shape: tuple[int, ...]) -> Box:
    """The box with a margin on each side, as far as the array goes."""
    margins = np.broadcast_to(margin, len(box)).tolist()
    return tuple(
        slice(max(side.start - extra, 0), min(side.stop + extra, size))
        for side, extra, size in zip(box, margins, shape, strict=True)
    )


def within(inner: Box, outer: Box) -> Box:
    """Where the inner box lies in an array that was cut to the outer one."""
    return tuple(
        slice(side.start - around.start, side.stop - around.start)
        for side, around in zip(inner, outer, strict=True)
    )
