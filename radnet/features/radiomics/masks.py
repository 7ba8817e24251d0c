"""A user's mask as a region on the image's grid, with PyRadiomics' geometry tolerance."""

import warnings
from dataclasses import replace
from itertools import product

import numpy as np
import SimpleITK as sitk

from radnet.errors import CaseError
from radnet.features.radiomics.region import Box
from radnet.features.radiomics.voxels import LazyImage
from radnet.imaging.grid import Grid, apply, bounding_box


def select_region(mask: sitk.Image, label: int | None) -> sitk.Image:
    """1 where the mask has the label, or any non-zero value when the label is None."""
    labels = sitk.GetArrayViewFromImage(mask)
    chosen = (labels != 0) & (labels == labels) if label is None else labels == label
    if not chosen.any():
        found = ", ".join(f"{value:g}" for value in np.unique(labels)[:10])
        wanted = "region" if label is None else f"label {label}"
        raise CaseError(f"the mask has no {wanted}; its values are {found}. Check the label.")
    return Grid.of(mask).image(chosen)


def onto_grid(
    image: LazyImage, region: sitk.Image, tolerance: float | None = None, warn: bool = True
) -> sitk.Image:
    """The region on the image's grid, by nearest neighbour in physical space if it is not."""
    grid = Grid.of(region)
    if same_grid(image.grid, grid, tolerance):
        return region
    require_inside(image.grid, grid, bounding_box(sitk.GetArrayViewFromImage(region)))
    if warn:
        message = f"the mask ({grid}) was resampled to the image's grid ({image.grid})"
        warnings.warn(message, stacklevel=3)
    return sitk.Resample(region, image.image, sitk.Transform(), sitk.sitkNearestNeighbor)


def same_grid(first: Grid, second: Grid, tolerance: float | None = None) -> bool:
    """Whether two grids agree within a tolerance. The default allows for float32 headers."""
    tolerance = tolerance or 1e-4
    length = tolerance * min(first.spacing)
    return first == second or (
        first.size == second.size
        and np.allclose(first.origin, second.origin, rtol=0, atol=length)
        and np.allclose(first.spacing, second.spacing, rtol=0, atol=length)
        and np.allclose(first.direction, second.direction, rtol=0, atol=tolerance)
    )


def first_voxel(grid: Grid) -> sitk.Image:
    """A one-voxel image on the grid, for converting between indices and positions as ITK does."""
    return replace(grid, size=(1, 1, 1)).image(np.zeros((1, 1, 1), np.uint8))


def require_same_grid(image: sitk.Image, region: sitk.Image) -> None:
    if not same_grid(Grid.of(image), Grid.of(region)):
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
