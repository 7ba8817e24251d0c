"""Training examples for the segmenter, written once for each case."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.imaging import Scan
from radnet.imaging.grid import resample
from radnet.segmentation.labels import nested_regions
from radnet.segmentation.unet.volumes import channel_volume, coarsen, imaged_box

_POINTS = 500
# The share of the healthy tissue that counts as looking like the lesion.
_ALIKE = 0.02


def write_example(
    folder: Path,
    scan: Scan,
    mask: sitk.Image,
    channels: Sequence[str],
    values: Sequence[int],
    spacing: float,
) -> None:
    """Save the channels, each region's share of every voxel, and the centres for patches."""
    box, forth = imaged_box(scan), scan.placements[scan.reference].transform
    shares = [
        resample(region.astype(np.float32), scan.user_grid, scan.grid, forth)[box]
        for region in nested_regions(sitk.GetArrayFromImage(mask), values)
    ]
    images = channel_volume(scan, channels, box, spacing)
    regions = coarsen(np.stack(shares), scan, spacing).clamp(0, 1)
    folder.mkdir()
    np.save(folder / "volume.npy", torch.cat([images, regions]))
    inside = [region >= region.max() / 2 for region in regions.numpy() if region.any()]
    # As many points from each region, so that a small enhancing rim is sampled as often as oedema.
    np.save(folder / "lesion.npy", np.concatenate([_points(region) for region in inside]))
    np.save(folder / "elsewhere.npy", _elsewhere(images.nan_to_num().numpy(), inside[0]))


def read_volume(example: Path) -> FloatArray:
    return np.load(example / "volume.npy", mmap_mode="c")


def lesion_voxels(example: Path, channels: int) -> FloatArray:
    z, y, x = np.load(example / "lesion.npy")[:_POINTS].T
    return np.asarray(read_volume(example)[:channels, z, y, x])


def _elsewhere(images: FloatArray, lesion: BoolArray) -> IntArray:
    """Points all over the scan, and as many where it looks like the lesion, such as the bladder."""
    imaged = np.asarray(images.any(axis=0))
    healthy = imaged & ~ndimage.maximum_filter(lesion, 7)
    if not healthy.any():
        return _points(imaged)
    smooth = ndimage.uniform_filter(images, (1, 3, 3, 3))
    unlike = sum(
        ((channel - channel[lesion].mean()) / (channel[lesion].std() + 1e-6)) ** 2
        for channel in smooth
    )
    alike = healthy & (unlike <= np.quantile(np.asarray(unlike)[healthy], _ALIKE))
    return np.concatenate([_points(imaged), _points(alike)])


def _points(region: BoolArray) -> IntArray:
    chosen = np.random.default_rng(0).choice(np.flatnonzero(region), _POINTS)
    return np.stack(np.unravel_index(chosen, region.shape), axis=1)
