"""The steps before the filters: normalise, resample or crop, and resegment."""

from collections.abc import Iterator, Mapping

import numpy as np
import SimpleITK as sitk

from radnet.arrays import BoolArray
from radnet.errors import CaseError
from radnet.features.radiomics.binning import check_binning
from radnet.features.radiomics.params import Params, RadiomicsSettings
from radnet.features.radiomics.region import CroppedMask, PreparedImage, find_region, grow, within
from radnet.features.radiomics.resample import plan_grid, resample
from radnet.features.radiomics.voxels import LazyImage
from radnet.imaging.grid import Grid


def _normalise(image: LazyImage, settings: RadiomicsSettings) -> LazyImage:
    """normalizeScale * z-score over the whole image, with z cut off at removeOutliers."""
    if not settings.normalize:
        return image
    values = image.block()
    if not -np.inf < values.min() < values.max() < np.inf:
        raise CaseError(
            "the image cannot be normalised, because it is constant or has NaN or infinite "
            "voxels. Fix the image, or turn the setting normalize off."
        )
    scores = sitk.Normalize(image.image)
    if limit := settings.removeOutliers:
        scores = sitk.Clamp(scores, lowerBound=-limit, upperBound=limit)
    return LazyImage(scores * settings.normalizeScale)


def prepare_images(
    image: LazyImage, masks: Mapping[str, sitk.Image], params: Params
) -> Iterator[PreparedImage]:
    """One prepared image for all regions or, with resampling or cropping, one for each region.

    Regions without voxels, before or after resampling, are left out.
    """
    scaled = _normalise(image, params.settings)
    for prepared in _resample_or_crop(scaled, masks, params.settings):
        for region in prepared.regions.values():
            values = prepared.array[region.box][region.mask].astype(np.float64)
            if bad := np.count_nonzero(~np.isfinite(values)):
                raise CaseError(
                    f"the image is NaN or infinite at {bad} voxels of the region. Fill in such "
                    "voxels, in the region and, if it is resampled, around it."
                )
            check_binning(values, scaled, params)
        yield prepared


def _resample_or_crop(
    image: LazyImage, masks: Mapping[str, sitk.Image], settings: RadiomicsSettings
) -> Iterator[PreparedImage]:
    spacing = image.grid.spacing[::-1]
    found = {name: find_region(sitk.GetArrayViewFromImage(mask)) for name, mask in masks.items()}
    regions = {name: region for name, region in found.items() if region}
    if not settings.resampledPixelSpacing and not settings.preCrop:
        yield PreparedImage(image.block(), spacing, regions, image.grid)
        return
    for name, region in regions.items():
        if settings.resampledPixelSpacing and (
            grid := plan_grid(image.grid, Grid.of(masks[name]), region.box, settings)
        ):
            if moved := find_region(resample(LazyImage(masks[name]), grid, "sitkNearestNeighbor")):
                resampled = resample(image, grid, settings.interpolator)
                yield PreparedImage(resampled, grid.spacing[::-1], {name: moved}, grid)
        else:
            outer = grow(region.box, settings.padDistance, image.grid.size[::-1])
            inner = CroppedMask(within(region.box, outer), region.mask)
            yield PreparedImage(
                image.block(outer), spacing, {name: inner}, image.grid.cropped(outer)
            )


def resegment(
    prepared: PreparedImage, region: CroppedMask, settings: RadiomicsSettings
) -> BoolArray:
    """The region's mask, less the voxels outside resegmentRange. Its ends are included.

    The range is absolute, relative to the region's maximum, or in standard deviations from
    its mean. A single number is a lower limit.
    """
    if not settings.resegmentRange:
        return region.mask
    block = prepared.array[region.box]
    values, limits = block[region.mask], sorted(settings.resegmentRange)
    if settings.resegmentMode == "relative":
        limits = [values.max() * limit for limit in limits]
    elif settings.resegmentMode == "sigma":
        limits = [values.mean() + values.std() * limit for limit in limits]
    kept = region.mask & (block >= limits[0])
    return kept & (block <= limits[1]) if len(limits) == 2 else kept
