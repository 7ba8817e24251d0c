"""The window around each voxel, as a small region in the form that the other kernels take."""

import numpy as np

from radnet.arrays import BoolArray, IntArray
from radnet.features.radiomics.kernels.jit import kernel


@kernel("void(u2[:,::1], u4[::1], u2[:,::1], u2[:,::1], i8[:,::1], i8[:,::1])")
def rank_levels(
    windows: IntArray,
    positions: IntArray,
    levels: IntArray,
    ranks: IntArray,
    grey: IntArray,
    counts: IntArray,
) -> None:
    """As `quantise`, for voxels that have their levels already. Level 0 is outside the region."""
    tally = np.zeros(windows.max() + 1, np.uint32)
    for region in range(windows.shape[0]):
        window, own = windows[region], grey[region]
        found = 0
        for level in window:
            if level and not tally[level]:
                found += 1
                place = found
                while place > 1 and own[place - 1] > level:
                    own[place] = own[place - 1]
                    place -= 1
                own[place] = level
            tally[level] += 1
        own[0] = found
        # From here the tally holds each level's rank.
        tally[0] = 0
        for rank in range(1, found + 1):
            counts[region, rank], tally[own[rank]] = tally[own[rank]], rank
        for voxel in range(window.size):
            levels[region, positions[voxel]] = window[voxel]
            ranks[region, positions[voxel]] = tally[window[voxel]]
        for rank in range(1, found + 1):
            tally[own[rank]] = 0


@kernel("void(u2[:,::1], i8[:,::1], b1[:,::1])")
def two_on_a_line(windows: IntArray, lines: IntArray, out: BoolArray) -> None:
    """Whether a line in each direction meets two voxels of the region. `lines` numbers them."""
    seen, mark = np.zeros(lines.shape[1], np.int64), 0
    for region in range(windows.shape[0]):
        for direction in range(lines.shape[0]):
            mark += 1
            for voxel in range(lines.shape[1]):
                if windows[region, voxel]:
                    if seen[lines[direction, voxel]] == mark:
                        out[region, direction] = True
                        break
                    seen[lines[direction, voxel]] = mark
