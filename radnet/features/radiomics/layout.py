"""A region's voxels and their neighbours, as indices into a flat, padded box."""

import functools
from dataclasses import dataclass
from itertools import product

import numpy as np

from radnet.arrays import BoolArray, IntArray


@dataclass(frozen=True)
class VoxelLayout:
    """What the texture kernels need to know of a region's shape."""

    cells: int
    positions: IntArray
    longest: int  # no run is longer
    steps: IntArray  # [direction, axis], one of each opposite pair; those of length 1 come first
    offsets: IntArray  # the same steps, in cells
    adjacent: int  # the number of steps of length 1
    at_distance: BoolArray  # the steps whose length is one of the chosen distances
    has_runs: BoolArray  # the steps of length 1 along which some line meets two voxels

    @property
    def links(self) -> IntArray:
        return _links(tuple(map(tuple, self.steps[: self.adjacent].tolist())))


def voxel_layout(mask: BoolArray, distances: tuple[int, ...], flat_axis: int | None) -> VoxelLayout:
    """The layout of a mask cut to its bounding box. No step goes along `flat_axis`."""
    reach = tuple(
        0 if axis == flat_axis else min(max(distances), size - 1)
        for axis, size in enumerate(mask.shape)
    )
    steps, lengths = _steps(reach, distances)
    padded = np.zeros([size + 2 * r for size, r in zip(mask.shape, reach, strict=True)], bool)
    padded[tuple(slice(r, r + size) for size, r in zip(mask.shape, reach, strict=True))] = mask
    positions = np.flatnonzero(padded)
    offsets = steps @ np.array(padded.strides, np.int64)

    # A sample of voxels nearly always shows that a direction has runs, without a full search.
    sample = positions[:: max(positions.size // 64, 1)]
    has_runs = padded.ravel()[sample[:, None] + offsets].any(axis=0) & (lengths == 1)
    for direction in np.flatnonzero(~has_runs & (lengths == 1)):
        has_runs[direction] = line_numbers(mask, steps[direction]).max() + 1 < positions.size
    return VoxelLayout(
        cells=padded.size,
        positions=positions.astype(np.uint32),
        longest=max(mask.shape),
        steps=steps,
        offsets=offsets,
        adjacent=int(np.sum(lengths == 1)),
        at_distance=np.isin(lengths, distances),
        has_runs=has_runs,
    )


@functools.cache
def _steps(reach: tuple[int, ...], distances: tuple[int, ...]) -> tuple[IntArray, IntArray]:
    """The forward steps whose longest side is 1 or one of the distances, and that side."""
    found = sorted(
        (max(map(abs, step)), step)
        for step in product(*(range(-r, r + 1) for r in reach))
        if step > (0, 0, 0) and max(map(abs, step)) in (1, *distances)
    )
    steps = np.array([step for _, step in found], np.int64).reshape(-1, 3)
    return steps, np.array([length for length, _ in found], np.int64)


def line_numbers(mask: BoolArray, step: IntArray) -> IntArray:
    """For each voxel, which of the lines along a step of length 1 it lies on, counted from 0."""
    points = np.argwhere(mask)
    axis = np.flatnonzero(step)[0]
    where_lines_start = points - points[:, [axis]] * step
    return np.unique(where_lines_start, axis=0, return_inverse=True)[1].ravel()


@functools.cache
def _links(steps: tuple[tuple[int, ...], ...]) -> IntArray:
    """A table from a bit set of earlier neighbours to one neighbour of each connected group.

    The chosen directions count from 1 and take four bits each. There are never more than four.
    """
    points = np.array(steps).reshape(-1, 3)
    touching = np.abs(points[:, None] - points).max(axis=2, initial=0) <= 1
    sets = np.arange(1 << len(steps))
    around, lowest = np.zeros_like(sets), np.zeros_like(sets)
    for direction in reversed(range(len(steps))):
        member = (sets >> direction & 1).astype(bool)
        around[member] |= touching[direction] @ (1 << np.arange(len(steps)))
        lowest[member] = direction + 1
    links, left = np.zeros_like(sets), sets
    for slot in range(4):
        links |= lowest[left] << 4 * slot
        group = left & -left
        for _ in steps:
            group = around[group] & left
        left = left & ~group
    return links.astype(np.uint16)
