"""Where voxels lie, by PyRadiomics' tolerance and with the rounding of ITK's arithmetic."""

from dataclasses import replace
from itertools import product

import numpy as np
import SimpleITK as sitk

from radnet.errors import CaseError
from radnet.features.radiomics.region import Box
from radnet.imaging.grid import Grid, apply


def coincide(first: Grid, second: Grid, tolerance: float | None = None) -> bool:
    """Whether the voxels are the same. The default allows for headers in single precision."""
    tolerance = tolerance or 1e-4
    length = tolerance * min(first.spacing)
    return first == second or (
        first.size == second.size
        and np.allclose(first.origin, second.origin, rtol=0, atol=length)
        and np.allclose(first.spacing, second.spacing, rtol=0, atol=length)
        and np.allclose(first.direction, second.direction, rtol=0, atol=tolerance)
    )


def frame(grid: Grid) -> sitk.Image:
    """The grid's first voxel, whose methods go between indices and positions."""
    return replace(grid, size=(1, 1, 1)).image(np.zeros((1, 1, 1), np.uint8))


def require_same_grid(image: sitk.Image, region: sitk.Image) -> None:
    if not coincide(Grid.of(image), Grid.of(region)):
        raise CaseError(
            f"the region, on {Grid.of(region)!r}, is not on the image's {Grid.of(image)!r}. "
            "Resample it."
        )


def require_inside(image: Grid, mask: Grid, box: Box) -> None:
    """Refuse a box of the mask with voxel centres outside the image, which has no values there."""
    if image == mask:
        return
    corners = np.array(list(product(*((side.start, side.stop - 1) for side in reversed(box)))))
    index = apply(np.linalg.solve(image.affine, mask.affine), corners)
    if np.any(index < -0.501) or np.any(index > np.array(image.size) - 0.499):
        raise CaseError(
            f"the region of the mask ({mask}) reaches outside the image ({image}). Check that "
            "the two belong together, or register them."
        )
