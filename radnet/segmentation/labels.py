"""Converting between label maps and nested regions.

Tissues are listed outermost first, and nested region k is tissue k with all that follow it. For
a glioma that gives whole tumour, core and enhancing tumour.
"""

from collections.abc import Sequence

import numpy as np

from radnet.arrays import BoolArray, IntArray


def nested_regions(labels: IntArray, values: Sequence[int]) -> BoolArray:
    return np.stack([np.isin(labels, values[level:]) for level in range(len(values))])


def label_map(regions: Sequence[BoolArray], values: Sequence[int]) -> IntArray:
    """Labels from regions that may not be quite nested. The outer region bounds the inner one."""
    inside, labels = regions[0], np.zeros(regions[0].shape, np.uint8)
    for region, value in zip(regions, values, strict=True):
        inside = inside & region
        labels[inside] = value
    return labels
