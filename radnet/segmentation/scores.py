"""Dice, HD95 and surface Dice of one mask against another.

They equal MONAI's, which are not used because they are slower and would load torch into every
worker process. benchmarks/mask_scores.py measures that, and docs/segmentation.md has the figures.
"""

from typing import SupportsFloat

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from radnet.arrays import BoolArray, FloatArray
from radnet.cohort.protocol import Protocol
from radnet.imaging.grid import Grid, bounding_box

_MEASURES = ("dice", "hd95", "surface_dice")
_MISSED = (0, np.nan, 0)
# NIfTI rounds spacings, which would put five voxels of 0.4 mm just outside a tolerance of 2 mm.
_ROUNDING_MM = 1e-5


def mask_scores(
    found: sitk.Image, reference: sitk.Image, protocol: Protocol, tolerance_mm: float = 2.0
) -> dict[str, float]:
    """`dice_<region>`, `hd95_<region>` and `surface_dice_<region>`, as MONAI defines them.

    Dice is 2 |A and B| / (|A| + |B|). A surface is the voxels with a face on the outside. HD95 is
    the larger of the two 95th percentiles of the distance in mm from one surface to the other.
    Surface Dice is the share of both surfaces that lies within the tolerance of the other.

    Where one mask lacks a region, both Dice are 0 and HD95 is NaN. Where both do, all are NaN.
    """
    if not Grid.of(found).matches(Grid.of(reference)):
        raise ValueError(f"one mask has {Grid.of(found)}, and the other {Grid.of(reference)}")
    arrays = [sitk.GetArrayViewFromImage(image) for image in (found, reference)]
    either = np.logical_or(*arrays)
    box = bounding_box(either) if either.any() else (slice(0, 1),) * 3
    scores: dict[str, float] = {}
    for region in protocol.regions:
        labels = protocol.region_labels(region)
        ours, theirs = (np.isin(array[box], labels, kind="sort") for array in arrays)
        values = _scores(ours, theirs, reference.GetSpacing()[::-1], tolerance_mm)
        scores |= _named(values, region)
    return scores


def missed_scores(protocol: Protocol) -> dict[str, float]:
    """The scores of a mask that misses every region."""
    return {k: v for region in protocol.regions for k, v in _named(_MISSED, region).items()}


def score_name(measure: str, region: str) -> str:
    return f"{measure}_{region}"


def _named(values: tuple[SupportsFloat, ...], region: str) -> dict[str, float]:
    return {score_name(name, region): float(v) for name, v in zip(_MEASURES, values, strict=True)}


def _scores(
    ours: BoolArray, theirs: BoolArray, spacing: tuple[float, ...], tolerance_mm: float
) -> tuple[SupportsFloat, ...]:
    sizes = np.count_nonzero(ours), np.count_nonzero(theirs)
    if not all(sizes):
        return _MISSED if any(sizes) else (np.nan, np.nan, np.nan)
    first, second = _surface(ours), _surface(theirs)
    distances = _distances(first, second, spacing), _distances(second, first, spacing)
    return (
        2 * np.count_nonzero(ours & theirs) / sum(sizes),
        max(np.percentile(one_way, 95) for one_way in distances),
        np.mean(np.concatenate(distances) <= tolerance_mm + _ROUNDING_MM),
    )


def _surface(region: BoolArray) -> BoolArray:
    inner = np.zeros_like(region)
    middle = inner[1:-1, 1:-1, 1:-1]
    middle[...] = region[:-2, 1:-1, 1:-1] & region[2:, 1:-1, 1:-1]
    middle &= region[1:-1, :-2, 1:-1] & region[1:-1, 2:, 1:-1]
    middle &= region[1:-1, 1:-1, :-2] & region[1:-1, 1:-1, 2:]
    return region & ~inner


def _distances(source: BoolArray, target: BoolArray, spacing: tuple[float, ...]) -> FloatArray:
    """From each source voxel to the nearest target voxel, in no order.

    A k-d tree's cost grows with the surface, and a distance transform's with the volume.
    """
    tree = KDTree(np.argwhere(target) * spacing, balanced_tree=False, compact_nodes=False)
    apart, _ = tree.query(np.argwhere(source & ~target) * spacing)
    return np.concatenate([apart, np.zeros(np.count_nonzero(source & target))])
