"""Voxel values: missing values, the foreground, and z-scores."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.errors import CaseError
from radnet.imaging.checks import Check
from radnet.imaging.grid import bounding_box
from radnet.imaging.volume import Volume

AIR_HU = -1000.0
# Scanners pad the corners outside their field of view with -2000 or -3024.
PADDING_HU = -1500.0
MAX_MISSING_SHARE = 0.001


def background_value(modality: str | None) -> float:
    return AIR_HU if modality == "ct" else 0.0


def finite_intensities(volume: Volume, name: str, channel: str, modality: str | None) -> Volume:
    """The volume as float32, with NaN and infinity replaced. A constant image is refused."""
    with np.errstate(over="ignore"):
        array = volume.array.astype(np.float32, copy=False)
    volume = replace(volume, array=array)
    low, high = array.min(), array.max()
    if np.isfinite(low) and np.isfinite(high):
        if low == high:
            raise CaseError(
                f"{name} is {low:g} everywhere, so it is not an image. Export it again."
            )
        return volume
    missing = ~np.isfinite(array)
    if missing.all() or np.ptp(array[~missing]) == 0:
        raise CaseError(f"{name} is constant or NaN everywhere. Export it again.")
    inner = missing & fill_holes(~missing)
    array[missing] = background_value(modality)
    if inner.any():
        box = bounding_box(inner, margin=1)
        nearest = ndimage.distance_transform_edt(
            missing[box], volume.grid.spacing[::-1], return_distances=False, return_indices=True
        )
        array[box][inner[box]] = array[box][tuple(nearest[:, inner[box]])]
    share = inner.sum() / (inner | ~missing).sum()
    note = (
        f"{missing.sum():,} voxels were NaN or infinite; {inner.sum():,} inside the image took "
        "the nearest value, and the rest became background"
    )
    finding = f"has no value in {share:.1%} of its inner voxels. Export it again."
    check = Check.at_most("missing_voxels", channel, share, MAX_MISSING_SHARE, finding)
    return replace(volume, notes=[*volume.notes, note], checks=[*volume.checks, check])


def fill_holes(mask: BoolArray) -> BoolArray:
    """The mask with its enclosed holes filled."""
    if not mask.any():
        return mask
    box = bounding_box(mask)
    parts, _ = ndimage.label(np.pad(~mask[box], 1, constant_values=True))
    result = np.zeros_like(mask)
    result[box] = parts[1:-1, 1:-1, 1:-1] != parts[0, 0, 0]
    return result


def blank_value(array: FloatArray) -> float | None:
    """The constant background value of a masked image, or None if it was not masked."""
    faces = [np.moveaxis(array, axis, 0)[end].ravel() for axis in range(3) for end in (0, -1)]
    values, counts = np.unique(np.concatenate(faces), return_counts=True)
    return float(values[counts.argmax()]) if counts.max() > 0.5 * counts.sum() else None


def subsample(array: FloatArray) -> FloatArray:
    """About 200,000 evenly spread voxels."""
    step = max(1, round((array.size / 200_000) ** (1 / 3)))
    return array[::step, ::step, ::step]


def tissue_threshold(array: FloatArray) -> float:
    """A tenth of the way from the 2nd to the 98th percentile, which air in MRI stays under."""
    low, high = np.percentile(subsample(array), (2, 98))
    return float(low + 0.1 * (high - low))


@dataclass(frozen=True)
class ZScore:
    """The mean and standard deviation of an MRI channel's anatomy."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, values: FloatArray, channel: str) -> "ZScore":
        spread = values.std(dtype=np.float64) if values.size else 0.0
        if spread == 0:
            raise CaseError(
                f"{channel} is constant or empty over the anatomy. Check that it is an image of "
                "this patient, and not a mask."
            )
        return cls(float(np.float32(values.mean(dtype=np.float64))), float(np.float32(spread)))

    def standardise(self, array: FloatArray) -> FloatArray:
        return (array - np.float32(self.mean)) / np.float32(self.deviation)

    def invert(self, scores: FloatArray) -> FloatArray:
        """The intensities that had these z-scores. The background around the anatomy stays 0."""
        # A voxel that equals the mean is 0 too, so holes are filled to tell it from background.
        imaged = fill_holes(scores != 0)
        offsets = scores[imaged].astype(np.float64) * self.deviation
        values = offsets + self.mean
        # Restore whole numbers, since rounding just below one would change its grey level.
        whole = np.rint(values)
        noise = 2 * np.finfo(np.float32).eps * np.abs(offsets)
        result = np.zeros_like(scores)
        result[imaged] = np.where(np.abs(values - whole) <= noise, whole, values)
        return result
