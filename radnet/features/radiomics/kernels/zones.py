"""Size zones (GLSZM): the connected sets of voxels with one grey level."""

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.features.radiomics.kernels.jit import helper, kernel
from radnet.features.radiomics.kernels.sizes import add_size_features

_BLOCK = 4096


@helper()
def _set_equal(ranks: IntArray, first: int, end: int, offsets: IntArray, equal: IntArray) -> None:
    """Set bit d in each cell whose level is that of the earlier neighbour in direction d."""
    for start in range(first, end, _BLOCK):
        centre, block = ranks[start:], equal[start : min(start + _BLOCK, end)]
        block.fill(0)
        for direction in range(offsets.size):
            behind, bit = ranks[start - offsets[direction] :], np.uint16(1 << direction)
            for cell in range(block.size):
                block[cell] |= bit if centre[cell] == behind[cell] else np.uint16(0)


@helper()
def _root(parent: IntArray, zone: np.uint32) -> np.uint32:
    while parent[zone] != zone:
        parent[zone] = parent[parent[zone]]
        zone = parent[zone]
    return zone


@kernel("void(u2[:,::1], i8[:,::1], u4[::1], i8[::1], u2[::1], f8[:,::1])")
def zones(
    ranks: IntArray,
    grey: IntArray,
    positions: IntArray,
    offsets: IntArray,
    links: IntArray,
    out: FloatArray,
) -> None:
    """Label the zones in one pass, by union-find.

    `links` maps a voxel's set of equal earlier neighbours to those that it must be joined to, as
    directions from 1 in four bits each. Neighbours that touch each other are joined already.
    """
    voxels = positions.size
    equal, label = np.empty(ranks.shape[1], np.uint16), np.empty(ranks.shape[1], np.uint32)
    parent, size = np.empty(voxels, np.uint32), np.empty(voxels, np.uint32)
    zone_rank = np.empty(voxels, np.uint16)
    for region in range(ranks.shape[0]):
        rank = ranks[region]
        _set_equal(rank, np.int64(positions[0]), np.int64(positions[-1]) + 1, offsets, equal)
        found = 0
        for voxel in range(voxels):
            here = positions[voxel]
            if not rank[here]:
                continue
            pending = np.int64(links[equal[here]])
            if pending:
                zone = label[np.uint64(here - offsets[np.uint64((pending & 15) - 1)])]
                while pending > 15:
                    pending >>= 4
                    other = label[np.uint64(here - offsets[np.uint64((pending & 15) - 1)])]
                    a, b = _root(parent, zone), _root(parent, other)
                    zone = min(a, b)
                    parent[max(a, b)] = zone
                size[zone] += 1
            else:
                zone = np.uint32(found)
                parent[zone], size[zone], zone_rank[zone] = zone, 1, rank[here]
                found += 1
            label[here] = zone

        # A parent has a lower number than its children, so sizes flow to the roots in one sweep.
        largest = 0
        for child in range(found - 1, -1, -1):
            largest = max(largest, int(size[child]))
            if parent[child] != child:
                size[parent[child]] += size[child]
                size[child] = 0
        column_of, sizes = np.zeros(largest + 1, np.uint32), np.empty(min(found, largest))
        columns = 0
        for index in range(found):
            if size[index] and not column_of[size[index]]:
                sizes[columns] = size[index]
                columns += 1
                column_of[size[index]] = columns
        matrix = np.zeros((grey[region, 0], columns))
        for index in range(found):
            if size[index]:
                matrix[zone_rank[index] - 1, column_of[size[index]] - 1] += 1
        add_size_features(matrix, grey[region], sizes, out[region])
