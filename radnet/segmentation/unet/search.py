"""Finding lesions in a whole chest CT: a sweep of the lungs, and a second look at each find."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.cohort.case import Lesion, Point, diameter_mm
from radnet.imaging.point import position_of, voxel_of
from radnet.segmentation.lungs import Lungs
from radnet.segmentation.postprocessing import chosen_lesions, confidence, user_labels
from radnet.segmentation.unet.outlines import Outline, outline
from radnet.segmentation.unet.prediction import PLAIN, Predictor
from radnet.segmentation.unet.volumes import box_around

# The scales of the sweep, each with the diameters in mm that it is trusted with.
_SWEEPS = {5: (40, 250), 3: (20, 60), 1.4: (3, 30)}
# A mass is no part of the aerated lung, and may reach this far beyond it.
_AROUND_LUNGS_MM = 30
# In voxels of the sweep: a tile's edge, and the surroundings that are seen with it.
_TILE, _CONTEXT = 72, 8
_SWEEP_THRESHOLD = 0.3
_MOST_CANDIDATES = 60
# The confidence that a candidate needs falls between these diameters in mm: little mimics a mass,
# and the networks are less sure of one that lies against the mediastinum.
_DIAMETERS_MM, _LEAST_CONFIDENCES = (25, 45), (0.9, 0.75)
_SMALLEST_MM, _SAME_LESION_MM = 3.5, 5


@dataclass(frozen=True)
class Candidate:
    # Well inside it, as (z, y, x) on the working grid.
    point: Point
    diameter_mm: float
    scale: float
    confidence: float

    @property
    def is_likely(self) -> bool:
        least = np.interp(self.diameter_mm, _DIAMETERS_MM, _LEAST_CONFIDENCES)
        return bool(self.confidence >= least)


def find_lesions(predictor: Predictor, lungs: Lungs) -> list[Lesion]:
    """Each candidate that is likely enough and no part of another, the largest first."""
    scan, lesions = predictor.scan, []
    taken: list[Outline] = []
    likely = [one for one in candidates(predictor, lungs) if one.is_likely]
    for candidate in sorted(likely, key=lambda one: (-one.scale, -one.confidence)):
        # Rounded as in lesions.csv, so that a point from there gives this very outline.
        x, y, z = (round(at, 1) for at in scan.position(candidate.point))
        if any(_holds(one, position_of(candidate.point, scan.grid)) for one in taken):
            continue
        found = outline(replace(predictor, scan=scan.at((x, y, z))))
        if found.diameter_mm < _SMALLEST_MM or any(found.overlaps(one) for one in taken):
            continue
        taken.append(found)
        # Counted on the user's grid, so that it is the volume of the mask that they get.
        if voxels := np.count_nonzero(
            user_labels(found.nested, found.lesions, found.grid, scan, (1,))
        ):
            lesions.append(
                Lesion((x, y, z), voxels * scan.user_grid.voxel_ml, candidate.confidence)
            )
    return sorted(lesions, key=lambda one: -one.volume_ml)


def _holds(found: Outline, position: Point) -> bool:
    distances = np.linalg.norm(found.grid.positions(found.lesions, step=2) - position, axis=1)
    return bool(distances.min(initial=np.inf) < _SAME_LESION_MM)


def candidates(predictor: Predictor, lungs: Lungs) -> list[Candidate]:
    """What may be a lesion, with its confidence after the second look. Some are the same lesion."""
    first, found = replace(predictor, networks=predictor.networks[:1]), []
    for scale in _SWEEPS:
        swept = _sweep(first if scale < 2 else predictor, lungs, scale)
        likeliest = sorted(swept, key=lambda one: -one.confidence)[:_MOST_CANDIDATES]
        found += [_second_look(predictor, one) if scale < 2 else one for one in likeliest]
    return found


def _sweep(predictor: Predictor, lungs: Lungs, scale: float) -> Iterator[Candidate]:
    """The parts that touch the lungs, and have a size that suits the scale."""
    scan = predictor.scan
    box = lungs.box(scan.grid, _AROUND_LUNGS_MM if scale > 2 else 4)
    volume = predictor.volume(box, scale)
    grid = scan.grid.cropped(box).with_shape(volume.shape[1:])
    in_lungs = lungs.widened().share_on(grid) > 0.5
    probability = np.zeros(grid.shape, np.float32)
    for tile in _tiles(grid.shape):
        if in_lungs[tile].any() or scale > 2:
            seen = grid.clipped(tuple(slice(s.start - _CONTEXT, s.stop + _CONTEXT) for s in tile))
            inner = [
                slice(a.start - b.start, a.stop - b.start) for a, b in zip(tile, seen, strict=True)
            ]
            probability[tile] = predictor.probabilities(volume[:, *seen], PLAIN)[0][*inner]
    parts, _ = ndimage.label(probability > _SWEEP_THRESHOLD)
    low, high = _SWEEPS[scale]
    for number, part in enumerate(ndimage.find_objects(parts), start=1):
        inside = parts[part] == number
        size = diameter_mm(inside.sum() * grid.voxel_ml)
        if low <= size <= high and in_lungs[part][inside].mean() > 0.05:
            voxel = _deepest(inside, probability[part]) + [one.start for one in part]
            point = voxel_of(position_of(tuple(voxel), grid), scan.grid)
            yield Candidate(point, size, scale, confidence(probability[part][inside]))


def _second_look(predictor: Predictor, candidate: Candidate) -> Candidate:
    scan = replace(predictor.scan, point=candidate.point)
    prediction = predictor.predict(box_around(scan, candidate.point, 9 + candidate.diameter_mm / 2))
    probability = prediction.on_grid()[0]
    inside = chosen_lesions(probability > _SWEEP_THRESHOLD, prediction.grid, scan, 1)
    return replace(candidate, confidence=confidence(probability[inside]) if inside.any() else 0)


def _deepest(inside: BoolArray, probability: FloatArray) -> FloatArray:
    depth = ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1, 1:-1]
    return np.array(np.unravel_index((depth * probability).argmax(), inside.shape), float)


def _tiles(shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    edges = [np.linspace(0, n, -(-n // _TILE) + 1).astype(int).tolist() for n in shape]
    return itertools.product(*([slice(*ends) for ends in itertools.pairwise(one)] for one in edges))
