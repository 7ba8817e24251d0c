"""radnet's engine: shape for each region, then each filter once for all regions."""

from dataclasses import dataclass, field

import numpy as np

from radnet.arrays import BoolArray, FloatArray
from radnet.errors import CaseError
from radnet.features.radiomics.catalogue import SHAPE_CLASSES, TEXTURE_CLASSES
from radnet.features.radiomics.filters import FILTERS
from radnet.features.radiomics.layout import VoxelLayout, voxel_layout
from radnet.features.radiomics.names import image_names
from radnet.features.radiomics.params import Params, RadiomicsSettings
from radnet.features.radiomics.prepare import resegment
from radnet.features.radiomics.region import (
    CroppedMask,
    PreparedImage,
    RegionValues,
    find_region,
    within,
)
from radnet.features.radiomics.shape import shape_2d, shape_3d
from radnet.features.radiomics.texture import measure_batch


@dataclass
class _RegionJob:
    """One region, the features to compute for it, and the results so far."""

    region: CroppedMask
    features: dict[str, tuple[str, ...]]
    result: RegionValues
    layouts: dict[tuple[tuple[int, ...], int | None], VoxelLayout] = field(default_factory=dict)

    def measure(
        self, name: str, block: FloatArray, image: PreparedImage, settings: RadiomicsSettings
    ) -> None:
        values = block[self.region.mask]
        if not np.isfinite(values).all():
            self.result.notes.append(f"the image {name} is undefined at some voxels of the region")
            return
        key = (settings.distances, settings.flat_axis)
        if key not in self.layouts:
            self.layouts[key] = voxel_layout(self.region.mask, *key)
        try:
            row = measure_batch(
                values[None], self.layouts[key], image.spacing, settings, self.features
            )
        except CaseError as error:
            raise CaseError(f"in the image {name}, {error}") from None
        names = (f"{name}_{kind}_{one}" for kind, chosen in self.features.items() for one in chosen)
        self.result.values.update(zip(names, row[0].tolist(), strict=True))


def measure(image: PreparedImage, params: Params, shape: bool) -> dict[str, RegionValues]:
    """The features that are defined for each region of the volume."""
    results = {name: RegionValues() for name in image.regions}
    started = (start_region(image, image.regions[n], params, shape, results[n]) for n in results)
    if jobs := [job for job in started if job and job.features]:
        _filter_and_measure(image, jobs, params)
    return results


def start_region(
    image: PreparedImage, whole: CroppedMask, params: Params, shape: bool, result: RegionValues
) -> _RegionJob | None:
    """Resegment the region, measure its shape, and decide which other features it has."""
    settings = params.settings
    kept = find_region(resegment(image, whole, settings))
    if kept is None:
        result.notes.append(f"no voxel is within resegmentRange {settings.resegmentRange}")
        return None
    voxels = np.count_nonzero(kept.mask)
    if voxels < (settings.minimumROISize or 0):
        result.notes.append(f"{voxels} voxels are fewer than minimumROISize")
        return None
    if shape:
        # Even without resegmentShape, PyRadiomics crops the mask to the resegmented region's box.
        outline = kept.mask if settings.resegmentShape else whole.mask[kept.box]
        _measure_shape(outline, np.array(image.spacing), params, result)

    skipped: tuple[str, ...] = SHAPE_CLASSES
    dimensions = sum(size > 1 for size in kept.mask.shape)
    if dimensions < settings.minimumROIDimensions:
        skipped += TEXTURE_CLASSES
        result.notes.append(
            f"the region ({voxels} voxels) extends along {dimensions} axes, and texture needs "
            f"{settings.minimumROIDimensions} (minimumROIDimensions)"
        )
    features = {kind: names for kind, names in params.features.items() if kind not in skipped}
    sides = zip(kept.box, whole.box, strict=True)
    box = tuple(slice(at.start + side.start, at.start + side.stop) for side, at in sides)
    return _RegionJob(CroppedMask(box, kept.mask), features, result)


def _measure_shape(
    mask: BoolArray, spacing: FloatArray, params: Params, result: RegionValues
) -> None:
    found = {}
    if "shape" in params.features:
        found["shape"] = shape_3d(mask, spacing)
    if "shape2D" in params.features:
        axis = params.settings.force2Ddimension
        if mask.shape[axis] == 1:
            found["shape2D"] = shape_2d(mask.squeeze(axis), np.delete(spacing, axis))
        else:
            result.notes.append(f"shape2D needs one slice, and the region has {mask.shape[axis]}")
    for family, values in found.items():
        result.values.update({f"original_{family}_{name}": values[name] for name in values})


def _filter_and_measure(image: PreparedImage, jobs: list[_RegionJob], params: Params) -> None:
    # The smallest box that holds every region.
    axes = zip(*(job.region.box for job in jobs), strict=True)
    box = tuple(slice(min(s.start for s in sides), max(s.stop for s in sides)) for sides in axes)
    for image_type, settings in params.image_types.items():
        derived = FILTERS[image_type](image, box, settings)
        for name in image_names(image_type, settings):
            with np.errstate(divide="ignore", invalid="ignore"):
                block = next(derived)
            for job in jobs:
                if isinstance(block, str):
                    job.result.notes.append(block)
                else:
                    job.measure(name, block[within(job.region.box, box)], image, settings)
