"""Outlining a scan's lesion: on one size of voxel, or on those that suit the lesion's size."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.cohort.case import diameter_mm
from radnet.imaging.grid import Grid, resample_part
from radnet.segmentation.postprocessing import chosen_lesions
from radnet.segmentation.unet.prediction import Predictor
from radnet.segmentation.unet.volumes import Box, box_around, imaged_box

# How far around a point the networks look: at scale 1, and further for each step in scale.
_AROUND_POINT_MM, _MM_PER_SCALE = 32, 14
# A coarser scale suits a lesion that is at least so many of its voxels across.
_FEWEST_VOXELS = 9
# Where nothing passes the threshold, a fainter lesion is cut at this share of its highest
# probability, if that is at least `_FAINTEST`.
_SHARE_OF_PEAK, _FAINTEST = 0.6, 0.1


@dataclass(frozen=True)
class Outline:
    grid: Grid
    # Each nested region's probability, scaled so that it is cut at a half.
    nested: FloatArray
    lesions: BoolArray
    warnings: tuple[str, ...] = ()

    @property
    def diameter_mm(self) -> float:
        return diameter_mm(np.count_nonzero(self.lesions) * self.grid.voxel_ml)


def outline(predictor: Predictor) -> Outline:
    """The lesion at the scan's point or, with no point, the large ones."""
    scan, settings = predictor.scan, predictor.settings
    if settings.chest:
        return _across_scales(predictor)
    boxes = [imaged_box(scan)]
    if scan.point is not None and not settings.symmetry:
        boxes.insert(0, box_around(scan, scan.point, _AROUND_POINT_MM))
    for box in boxes:
        prediction = predictor.predict(predictor.whole_voxels(box) if settings.refine else box)
        found = _cut(prediction.on_grid(), prediction.grid, predictor)
        if settings.refine and found.lesions.any():
            found = _cut(predictor.refined(prediction, found.lesions), prediction.grid, predictor)
        # The wider box is needed only if the lesion reaches the edge of the narrow one.
        if not _reaches_edge(found.lesions):
            break
    return found


def _across_scales(predictor: Predictor) -> Outline:
    """The mean of the two coarsest scales that suit the lesion. A nodule gets the finest."""
    whole = imaged_box(predictor.scan)
    seen: list[tuple[FloatArray, Outline]] = []
    shortest_mm = min(one.stop - one.start for one in whole) * predictor.scan.grid.spacing[0]
    for scale in sorted(predictor.settings.scales[1:], reverse=True):
        smallest_mm = _FEWEST_VOXELS * scale * predictor.settings.spacing
        if shortest_mm >= smallest_mm and len(seen) < 2:
            probabilities, found = _at_scale(predictor, scale)
            if found.diameter_mm >= smallest_mm:
                seen.append((probabilities, found))
    if not seen:
        probabilities, found = _at_scale(predictor, 1)
        return found if found.lesions.any() else _faint(probabilities, found.grid, predictor)
    if len(seen) == 1 and seen[0][1].diameter_mm < 30:
        seen.append(_at_scale(predictor, 1))
    grid = seen[0][1].grid
    each = [resample_part(probabilities[0], one.grid, grid) for probabilities, one in seen]
    found = _cut(np.mean(each, axis=0)[None], grid, predictor)
    found = found if found.lesions.any() else seen[0][1]
    # A cavity belongs to its tumour.
    filled = ndimage.binary_fill_holes(found.lesions)
    return Outline(grid, np.maximum(found.nested, filled & ~found.lesions), filled)


def _at_scale(predictor: Predictor, scale: float) -> tuple[FloatArray, Outline]:
    scan, radius = predictor.scan, _AROUND_POINT_MM + _MM_PER_SCALE * (scale - 1)
    while True:
        box: Box = box_around(scan, scan.point, radius) if scan.point else imaged_box(scan)
        prediction = predictor.predict(box, scale)
        found = _cut(probabilities := prediction.on_grid(), prediction.grid, predictor)
        if not scan.point or not _reaches_edge(found.lesions) or radius > 100:
            return probabilities, found
        radius *= 2


def _faint(probabilities: FloatArray, grid: Grid, predictor: Predictor) -> Outline:
    """The user has said that there is a lesion, by a point or by a crop."""
    near = chosen_lesions(probabilities[0] > _FAINTEST, grid, predictor.scan, 0)
    if not near.any():
        return _cut(probabilities, grid, predictor)
    peak = float(probabilities[0][near].max())
    found = _cut(probabilities * near, grid, predictor, _SHARE_OF_PEAK * peak)
    warning = f"the segmenter hardly sees a lesion here (probability {peak:.2f} at most)"
    return Outline(grid, found.nested, found.lesions, (warning,))


def _cut(
    probabilities: FloatArray, grid: Grid, predictor: Predictor, threshold: float | None = None
) -> Outline:
    settings = predictor.settings
    cut = threshold or settings.threshold
    # The odds are scaled so that the threshold becomes a half.
    nested = probabilities * (1 - cut) / (cut + probabilities * (1 - 2 * cut))
    lesions = chosen_lesions(nested[0] > 0.5, grid, predictor.scan, settings.smallest_share)
    return Outline(grid, nested, lesions)


def _reaches_edge(lesions: BoolArray) -> bool:
    return bool(lesions.sum() != lesions[1:-1, 1:-1, 1:-1].sum())
