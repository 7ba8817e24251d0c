"""Training examples for the segmenter, written once for each case."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.cohort.protocol import Protocol
from radnet.imaging import Scan
from radnet.imaging.grid import resample
from radnet.segmentation.labels import nested_regions
from radnet.segmentation.lungs import find_lungs
from radnet.segmentation.settings import UNetTraining
from radnet.segmentation.unet.symmetry import with_reflection
from radnet.segmentation.unet.volumes import channel_volume, coarsen, imaged_box

# The scale of the voxels on which a network refines its outline.
FINE = 0.5
_POINTS, _CHEST_POINTS = 500, 20_000
# The share of the healthy tissue that counts as looking like the lesion.
_ALIKE = 0.02
_AROUND_LUNGS_MM = 60
# Opening a file for each patch would double the time that sampling takes. macOS allows 256.
_OPEN_FILES = 128


@dataclass(frozen=True)
class StoredExample:
    """A case's volumes at each scale, and places for patches. Both stay on disk.

    A volume holds the images, then each region's share of every voxel, and for a whole chest
    last the share of the lungs.
    """

    folder: Path
    is_chest: bool = False

    def volume(self, scale: float = 1) -> FloatArray:
        """Indexed (channel, z, y, x). A voxel's channels lie together, which is faster to read."""
        return np.moveaxis(_mapped(self.folder / f"volume_{scale:g}.npy"), -1, 0)

    def points(self, place: str) -> IntArray:
        """Voxels of scale 1 in the `lesion`, `elsewhere` or, for a whole chest, in the `lungs`."""
        return _mapped(self.folder / f"{place}.npy")

    def lesion_voxels(self, channels: int) -> FloatArray:
        z, y, x = self.points("lesion")[:_POINTS].T
        return np.asarray(self.volume()[:channels, z, y, x])


@lru_cache(maxsize=_OPEN_FILES)
def _mapped(path: Path) -> Any:
    return np.load(path, mmap_mode="c")


def close_examples() -> None:
    _mapped.cache_clear()


def write_example(
    folder: Path,
    scan: Scan,
    mask: sitk.Image,
    protocol: Protocol,
    settings: UNetTraining,
) -> StoredExample:
    channels, values = list(protocol.channels), protocol.written_labels
    whole = settings.chest and scan.point is None
    lungs = find_lungs(scan.channels[scan.reference]) if whole else None
    box = lungs.box(scan.grid, _AROUND_LUNGS_MM) if lungs else imaged_box(scan)
    forth = scan.placements[scan.reference].transform
    shares = [
        resample(region.astype(np.float32), scan.user_grid, scan.grid.cropped(box), forth)
        for region in nested_regions(sitk.GetArrayFromImage(mask), values)
    ]
    if lungs:
        shares.append(lungs.widened().share_on(scan.grid.cropped(box)))
    folder.mkdir()
    for scale in (*(settings.scales if lungs else (1,)), *([FINE] if settings.refine else [])):
        spacing = settings.spacing * scale
        images = channel_volume(scan, channels, box, spacing)
        if settings.symmetry and scale != FINE:
            images = with_reflection(images)
        labels = coarsen(np.stack(shares), scan, spacing).clamp(0, 1)
        np.save(
            folder / f"volume_{scale:g}.npy",
            torch.cat([images, labels]).movedim(0, -1).contiguous(),
        )
    example = StoredExample(folder, lungs is not None)
    volume = example.volume()
    first = len(volume) - len(shares)
    regions = volume[first : first + len(values)]
    inside = [region >= region.max() / 2 for region in regions if region.any()]
    # As many points from each region, so that a small enhancing rim is sampled as often as oedema.
    np.save(folder / "lesion.npy", np.concatenate([_points(region) for region in inside]))
    if lungs:
        np.save(folder / "lungs.npy", _points(volume[-1] > 0.5, _CHEST_POINTS))
        np.save(
            folder / "elsewhere.npy",
            _mimics(volume[0], volume[-1] > 0.5, inside[0], settings.spacing),
        )
    else:
        np.save(
            folder / "elsewhere.npy", _elsewhere(np.nan_to_num(volume[: len(channels)]), inside[0])
        )
    return example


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


def _mimics(hu: FloatArray, lungs: BoolArray, lesion: BoolArray, spacing: float) -> IntArray:
    """Points on what could be taken for a lesion: vessels, hila, bone, organs, and bowel."""
    solid, around = (hu > -300) & ~lesion, ndimage.uniform_filter(hu, round(15 / spacing))
    vessels = solid & lungs & (around < -450)
    # Solid tissue with lung on most sides.
    hila = (
        solid
        & ~lungs
        & (ndimage.uniform_filter(lungs.astype(np.float32), round(40 / spacing)) > 0.55)
    )
    bordering = solid & (around < -150)
    places = (
        vessels,
        vessels,
        hila,
        hila,
        bordering & lungs,
        bordering,
        hu > 250,
        solid & (hu > 10),
        lungs,
    )
    return np.concatenate([_points(one, _CHEST_POINTS // 4) for one in places if one.any()])


def _points(region: BoolArray, count: int = _POINTS) -> IntArray:
    chosen = np.random.default_rng(0).choice(np.flatnonzero(region), count)
    return np.stack(np.unravel_index(chosen, region.shape), axis=1)
