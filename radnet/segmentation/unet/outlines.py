"""Outlining a scan's lesion: on one size of voxel, or on those that suit the lesion's size."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.cohort.case import diameter_mm
from radnet.imaging import Scan
from radnet.imaging.grid import Grid, bounding_box, resample_part
from radnet.segmentation.postprocessing import chosen_lesions, surest_parts
from radnet.segmentation.unet.prediction import Predictor
from radnet.segmentation.unet.volumes import box_around, imaged_box

# How far around a point the networks look at first: in mm, and in a chest in their own voxels.
_AROUND_POINT_MM, _AROUND_POINT_VOXELS = 32, 20
_SOLID_HU, _EMBEDDED = -200, 0.7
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

    def overlaps(self, other: "Outline") -> bool:
        theirs = resample_part(other.lesions, other.grid, self.grid, labels=True)
        return bool(theirs[self.lesions].any())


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
    """A mass is outlined by the two coarsest scales that suit it, and a nodule by the finest."""
    settings, scan = predictor.settings, predictor.scan
    shortest_mm = min(one.stop - one.start for one in imaged_box(scan)) * scan.grid.spacing[0]
    smallest = {s: _FEWEST_VOXELS * s * settings.spacing for s in reversed(settings.scales[1:])}
    looks = {s: _look(predictor, s) for s, size_mm in smallest.items() if size_mm <= shortest_mm}

    def mass(cut: Callable[[FloatArray, Grid, Predictor], Outline]) -> Outline | None:
        found = {scale: cut(*look, predictor) for scale, look in looks.items()}
        suited = [scale for scale, one in found.items() if one.diameter_mm >= smallest[scale]][:2]
        if not suited:
            return None
        grid = found[suited[0]].grid
        each = [resample_part(looks[scale][0][0], looks[scale][1], grid) for scale in suited]
        together = cut(np.mean(each, axis=0)[None], grid, predictor)
        return together if together.lesions.any() else found[suited[0]]

    if large := mass(_cut):
        return large
    nodule = _cut(*(finest := _look(predictor, 1)), predictor)
    if not nodule.lesions.any():
        return mass(_cut_faint) or _cut_faint(*finest, predictor)
    faint = mass(_cut_faint) if _is_embedded(nodule, scan) else None
    return faint if faint and faint.overlaps(nodule) else nodule


def _look(predictor: Predictor, scale: float) -> tuple[FloatArray, Grid]:
    """The probabilities around the point or in the whole crop, with cavities filled for a mass."""
    scan, near = predictor.scan, _AROUND_POINT_VOXELS * scale * predictor.settings.spacing
    for radius in (near, 2 * near):
        box = box_around(scan, scan.point, radius) if scan.point else imaged_box(scan)
        prediction = predictor.predict(box, scale, fill_holes=scale > 1)
        probabilities, grid = prediction.on_grid(), prediction.grid
        if not scan.point or not _reaches_edge(_cut(probabilities, grid, predictor).lesions):
            break
    return probabilities, grid


def _is_embedded(found: Outline, scan: Scan) -> bool:
    """Whether solid tissue lies nearly all around it, as it does around a piece of a mass."""
    box = bounding_box(found.lesions, margin=4)
    inside, ct = found.lesions[box], sitk.GetArrayViewFromImage(scan.channels[scan.reference])
    shell = ndimage.binary_dilation(inside, iterations=3) & ~ndimage.binary_dilation(inside)
    hu = resample_part(ct, scan.grid, found.grid.cropped(box))
    return bool(shell.any() and (hu[shell] > _SOLID_HU).mean() > _EMBEDDED)


def _cut_faint(probabilities: FloatArray, grid: Grid, predictor: Predictor) -> Outline:
    """With a lower threshold, since a point or a crop says that there is a lesion."""
    near = chosen_lesions(probabilities[0] > _FAINTEST, grid, predictor.scan, 1)
    if not near.any():
        return _cut(probabilities, grid, predictor)
    peak = float(probabilities[0][near].max())
    threshold = min(_SHARE_OF_PEAK * peak, predictor.settings.threshold / 2)
    warning = "the segmenter hardly sees a lesion here, and its outline is a guess"
    return replace(_cut(probabilities * near, grid, predictor, threshold), warnings=(warning,))


def _cut(
    probabilities: FloatArray, grid: Grid, predictor: Predictor, threshold: float | None = None
) -> Outline:
    settings = predictor.settings
    cut = threshold or settings.threshold
    # The odds are scaled so that the threshold becomes a half.
    nested = probabilities * (1 - cut) / (cut + probabilities * (1 - 2 * cut))
    lesions = chosen_lesions(nested[0] > 0.5, grid, predictor.scan, settings.smallest_share)
    if settings.confidence_share and lesions.any():
        lesions = surest_parts(lesions, probabilities[0], settings.confidence_share)
    return Outline(grid, nested, lesions)


def _reaches_edge(lesions: BoolArray) -> bool:
    return bool(lesions.sum() != lesions[1:-1, 1:-1, 1:-1].sum())
