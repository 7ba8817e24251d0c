"""Random changes to a mask's contour, which simulate a second reader."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from radnet.segmentation.labels import label_map, nested_regions

VERSION = 1
# The correlation length of the displacement, in multiples of its standard deviation.
_SMOOTHNESS = 4


def perturb(mask: sitk.Image, values: Sequence[int], shift_mm: float, seed: int) -> sitk.Image:
    """Move each region's surface along its normal by a smooth random distance.

    The distance has a standard deviation of `shift_mm`. Half of its variance is common to the
    whole surface, as when a reader outlines generously or tightly.
    """
    labels, spacing = sitk.GetArrayFromImage(mask), np.array(mask.GetSpacing()[::-1])
    margins = np.ceil(4 * shift_mm / spacing).astype(int) + 1
    box = tuple(
        slice(max(side.start - margin, 0), side.stop + margin)
        for side, margin in zip(
            ndimage.find_objects((labels > 0).view(np.uint8))[0], margins, strict=True
        )
    )
    random, moved = np.random.default_rng(seed), []
    for region in nested_regions(labels[box], values):
        field = ndimage.gaussian_filter(
            random.standard_normal(region.shape), _SMOOTHNESS * shift_mm / spacing, mode="wrap"
        )
        wander = (field - field.mean()) / max(field.std(), 1e-12)
        outward = shift_mm * (wander + random.standard_normal()) / np.sqrt(2)
        # The surface lies half a voxel from the centres of the voxels beside it.
        to_inside = ndimage.distance_transform_edt(~region, spacing) - spacing.min() / 2
        to_outside = ndimage.distance_transform_edt(region, spacing) - spacing.min() / 2
        found = np.where(region, -to_outside, to_inside) < outward
        # A reader would still find a small region, and would not invent an absent one.
        moved.append(found if found.any() and region.any() else region)
    labels[box] = label_map(moved, values)
    result = sitk.GetImageFromArray(labels)
    result.CopyInformation(mask)
    return result
