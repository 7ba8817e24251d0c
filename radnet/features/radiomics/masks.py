"""Turn the mask that a user brings into a region on the image's grid."""

import warnings

import numpy as np
import SimpleITK as sitk

from radnet.errors import CaseError
from radnet.features.radiomics.placement import coincide, require_inside
from radnet.features.radiomics.voxels import Voxels
from radnet.imaging.grid import Grid, bounding_box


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
    image: Voxels, region: sitk.Image, tolerance: float | None = None, warn: bool = True
) -> sitk.Image:
    """The region on the image's grid, by nearest neighbour in physical space if it is not."""
    grid = Grid.of(region)
    if coincide(image.grid, grid, tolerance):
        return region
    require_inside(image.grid, grid, bounding_box(sitk.GetArrayViewFromImage(region)))
    if warn:
        message = f"the mask ({grid}) was resampled to the image's grid ({image.grid})"
        warnings.warn(message, stacklevel=3)
    return sitk.Resample(region, image.image, sitk.Transform(), sitk.sitkNearestNeighbor)
