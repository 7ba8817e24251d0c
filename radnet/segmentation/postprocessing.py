"""From probabilities on a part of the working grid to a mask on the user's grid."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.errors import NothingAtPointError
from radnet.imaging import Scan
from radnet.imaging.grid import Grid, bounding_box, resample
from radnet.segmentation.base import Segmentation
from radnet.segmentation.labels import label_map

# A point need not be inside its lesion: a click can miss, and a cavity has no tissue at its middle.
_POINT_TOLERANCE_MM = 5
# Lower probabilities are background noise, whose sum grows with the size of the scan.
_NOISE_FLOOR = 0.1


def chosen_lesions(found: BoolArray, grid: Grid, scan: Scan, smallest_share: float) -> BoolArray:
    """The connected part at the scan's point or, with no point, the large parts, if any."""
    if scan.point is None:
        return _best_parts(found, found, len, smallest_share)
    point = scan.grid.affine[:3] @ (*scan.point[::-1], 1)
    distances = np.linalg.norm(grid.positions(found) - point, axis=1)
    if distances.min(initial=np.inf) > _POINT_TOLERANCE_MM:
        return np.zeros_like(found)
    parts = ndimage.label(found, np.ones((3, 3, 3)))[0]
    return parts == parts[found][distances.argmin()]


def confidence(probabilities: FloatArray) -> float:
    """The mean of the highest quarter, since the rim of any lesion has middling probabilities."""
    return float(probabilities[probabilities >= np.quantile(probabilities, 0.75)].mean())


def surest_parts(lesions: BoolArray, probability: FloatArray, share: float) -> BoolArray:
    """The parts whose confidence is at least a share of the surest part's.

    Parts that are at most four voxels apart count as one.
    """

    def score(values: FloatArray) -> float:
        return confidence(values[values > 0])

    return lesions & _best_parts(_surroundings(lesions), probability * lesions, score, share)


def to_segmentation(
    nested: FloatArray,
    lesions: BoolArray,
    grid: Grid,
    scan: Scan,
    values: tuple[int, ...],
    review_above: float,
    warnings: Sequence[str] = (),
) -> Segmentation:
    """The mask of the chosen lesions, from each nested region's probability on `grid`."""
    if scan.point is not None and not lesions.any():
        raise NothingAtPointError(
            f"no tumour found within {_POINT_TOLERANCE_MM} mm of the point. Check that the point "
            "is in mm, in DICOM patient coordinates (LPS), or give a mask."
        )
    mask = scan.user_grid.image(user_labels(nested, lesions, grid, scan, values))
    # With a point, other lesions do not count towards the uncertainty.
    counted = nested if scan.point is None else nested * _surroundings(lesions)
    uncertainty = _uncertainty(counted, (nested > 0.5) & lesions)
    if uncertainty > review_above:
        unsure = f"the segmenter is unsure of its mask (uncertainty {uncertainty:.2f})"
        warnings = [*warnings, unsure]
    return Segmentation(mask, uncertainty, tuple(warnings))


def _best_parts(
    region: BoolArray, values: FloatArray | BoolArray, score: Callable[[Any], float], share: float
) -> BoolArray:
    """The connected parts whose values score at least a share of the best part's."""
    if not region.any():
        return region
    box, kept = bounding_box(region), np.zeros_like(region)
    parts, count = ndimage.label(region[box], np.ones((3, 3, 3)))
    if count < 2:
        return region
    scores = ndimage.labeled_comprehension(values[box], parts, range(1, count + 1), score, float, 0)
    kept[box] = np.array([False, *(scores >= share * scores.max())])[parts]
    return kept


def _uncertainty(probabilities: FloatArray, regions: BoolArray) -> float:
    """One minus the mean expected Dice, 2 sum(p in mask) / (|mask| + sum(p)), of the regions found.

    Both arrays are indexed (region, z, y, x).
    """
    expected = [
        2 * p[region].sum() / (region.sum() + p[p > _NOISE_FLOOR].sum())
        for p, region in zip(probabilities, regions, strict=True)
        if region.any()
    ]
    return 1 - float(np.mean(expected)) if expected else 1.0


def _surroundings(lesions: BoolArray) -> BoolArray:
    """The lesions and all within two voxels of them."""
    near = np.zeros_like(lesions)
    box = bounding_box(lesions, margin=2)
    near[box] = ndimage.maximum_filter(lesions[box], 5)
    return near


def user_labels(
    nested: FloatArray, lesions: BoolArray, grid: Grid, scan: Scan, values: tuple[int, ...]
) -> IntArray:
    """The label map of the chosen lesions. Probabilities are interpolated, then cut at 0.5."""
    user, labels = scan.user_grid, np.zeros(scan.user_grid.shape, np.uint8)
    if not lesions.any():
        return labels
    near = _surroundings(lesions)
    box = bounding_box(near)
    forth = scan.placements[scan.reference].transform
    part, back = grid.cropped(box), np.linalg.inv(forth)
    target = user.box_covering(part.moved(forth))
    regions = [
        resample(probability[box] * near[box], part, user.cropped(target), back) > 0.5
        for probability in nested
    ]
    labels[target] = label_map(regions, values)
    return labels
