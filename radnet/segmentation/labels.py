"""Converting between label maps and nested regions.

Tissues are listed outermost first, and nested region k is tissue k with all that follow it. For
a glioma that gives whole tumour, core and enhancing tumour.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, IntArray


def nested_regions(labels: IntArray, values: Sequence[int]) -> BoolArray:
    return np.stack([np.isin(labels, values[level:]) for level in range(len(values))])


def label_map(
    regions: Iterable[BoolArray], values: Sequence[int], smallest_share: float
) -> IntArray:
    """Labels from regions that may not be quite nested. The outer region bounds the inner one."""
    regions = iter(regions)
    inside = large_parts(next(regions), smallest_share)
    labels = inside * np.uint8(values[0])
    for region, value in zip(regions, values[1:], strict=True):
        inside = inside & region
        labels[inside] = value
    return labels


def large_parts(region: BoolArray, smallest_share: float) -> BoolArray:
    """The connected parts that have at least a share of the largest part's volume."""
    parts, count = ndimage.label(region, np.ones((3, 3, 3)))
    if count < 2:
        return region
    sizes = np.bincount(parts[region])
    return region & (sizes >= smallest_share * sizes.max())[parts]
