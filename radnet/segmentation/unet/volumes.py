"""Cropping and resampling a scan to the U-Net's input."""

from collections.abc import Sequence

import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn import functional

from radnet.arrays import FloatArray
from radnet.imaging import Scan
from radnet.imaging.grid import bounding_box
from radnet.networks.runtime import send

Box = tuple[slice, ...]
# Around a skull-stripped brain, so that mirror padding puts no second brain next to it.
_MARGIN_MM = 8
_CPU = torch.device("cpu")


def imaged_box(scan: Scan) -> Box:
    """The part of the working grid that is not blank, with a margin."""
    shown = sitk.GetArrayViewFromImage(scan.channels[scan.reference]) != 0
    return bounding_box(shown, round(_MARGIN_MM / scan.grid.spacing[0]))


def box_around(scan: Scan, point: Sequence[float], radius_mm: float) -> Box:
    radius = round(radius_mm / scan.grid.spacing[0])
    return scan.grid.clipped(tuple(slice(round(at) - radius, round(at) + radius) for at in point))


def channel_volume(
    scan: Scan, channels: Sequence[str], box: Box, spacing: float, device: torch.device = _CPU
) -> Tensor:
    """The named channels within a box, as (channel, z, y, x). One that the scan lacks is NaN."""
    present = {
        name: coarsen(sitk.GetArrayViewFromImage(image)[box][None], scan, spacing, device)[0]
        for name, image in scan.channels.items()
    }
    missing = torch.full_like(present[scan.reference], torch.nan)
    return torch.stack([present.get(name, missing) for name in channels])


def coarsen(volume: FloatArray, scan: Scan, spacing: float, device: torch.device = _CPU) -> Tensor:
    """A (channel, z, y, x) array of the scan's voxels, averaged onto voxels of about `spacing`."""
    fine = scan.grid.spacing[0]
    result = torch.tensor(volume, device=device)
    for axis, length in enumerate(volume.shape[1:], start=1):
        if (size := max(1, round(length * fine / spacing))) != length:
            shares = send(_shares(length, size), device)
            result = (result.movedim(axis, -1) @ shares).movedim(-1, axis)
    return result.contiguous()


def _shares(before: int, after: int) -> Tensor:
    """Each old voxel's weight in each new one: by overlap, or linear when upsampling."""
    if after > before:
        return functional.interpolate(torch.eye(before)[None], after, mode="linear")[0]
    old, new = torch.arange(before + 1.0)[:, None], torch.linspace(0, before, after + 1)
    overlap = torch.minimum(old[1:], new[1:]) - torch.maximum(old[:-1], new[:-1])
    return overlap.clamp(min=0) * after / before
