"""Masks whose header was lost, as when an array is saved without the image's geometry."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from radnet.errors import CaseError
from radnet.imaging.grid import Grid
from radnet.imaging.scan import Placement
from radnet.imaging.volume import Volume

# The identity matrix as ITK writes it (LPS), and as nibabel does (RAS).
_DEFAULT_AXES = (np.eye(3), np.diag([-1.0, -1.0, 1.0]))


def with_geometry(mask: Volume, name: str, reference: Placement) -> Volume:
    """Give a trustworthy grid to a mask that matches no channel's grid.

    The mask keeps its own grid, or takes the reference image's if its header is empty and its
    array matches that image unambiguously. Any other mask with an empty header is refused.
    """
    grid, image = mask.grid, reference.grid
    failed = {check.name for check in mask.checks if not check.passed}
    if "form_disagreement" in failed:
        raise CaseError(
            f"{name} has an sform and a qform that disagree, and its sform ({grid}) is not the "
            f"image's ({image}). Copy the right form over the other."
        )
    unstated = "orientation_stated" in failed
    same_field = _same_field_of_view(grid, image)
    if grid.size == image.size and (unstated or _is_partly_default(grid, image)):
        if reference.provenance.series:
            _refuse(name, grid, image, "a DICOM series does not say in which order an array has it")
        if grid.size[0] == grid.size[2]:
            _refuse(name, grid, image, "its size does not tell (x, y, z) from (z, y, x)")
        if same_field and not np.allclose(grid.axes, image.axes, atol=0.1):
            _refuse(name, grid, image, "that header would also fit a mirrored copy of the mask")
        note = "its header lacks the image's geometry, so it was taken voxel for voxel"
        return replace(mask, grid=image, notes=[*mask.notes, note])
    # A mask that covers just what the image covers was resampled from it, whatever its header.
    if same_field and not unstated:
        return mask
    if sorted(grid.size) == sorted(image.size) and (unstated or _is_unplaced(grid)):
        _refuse(name, grid, image, "its axes are in another order than the image's")
    if unstated or (_is_unplaced(grid) and np.allclose(grid.spacing, 1)):
        _refuse(name, grid, image, "it is not of the image's size")
    return mask


def _has_default_axes(grid: Grid) -> bool:
    return any(np.allclose(grid.axes, axes) for axes in _DEFAULT_AXES)


def _is_unplaced(grid: Grid) -> bool:
    return _has_default_axes(grid) and np.allclose(grid.origin, 0)


def _is_partly_default(grid: Grid, image: Grid) -> bool:
    """Whether each of spacing, origin and direction is the image's or a library's default."""
    return _is_unplaced(grid) or (
        any(np.allclose(grid.spacing, value, rtol=1e-4) for value in (1, image.spacing))
        and any(np.allclose(grid.origin, value, atol=1e-3) for value in (0, image.origin))
        and (_has_default_axes(grid) or np.allclose(grid.axes, image.axes, atol=1e-4))
    )


def _same_field_of_view(grid: Grid, image: Grid) -> bool:
    spans = [np.percentile(each.corners(), (0, 100), axis=0) for each in (grid, image)]
    return bool(np.abs(spans[0] - spans[1]).max() <= max(*grid.spacing, *image.spacing))


def _refuse(name: str, grid: Grid, image: Grid, reason: str) -> NoReturn:
    raise CaseError(
        f"{name} has an empty header, as if it was saved from an array, and {reason}. The mask "
        f"has {grid}; the image has {image}. Save it with the image's header (SimpleITK's "
        "CopyInformation, or the image's affine in nibabel)."
    )
