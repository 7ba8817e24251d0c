"""The entry points: every feature of one image, for several regions or for one mask."""

import logging
import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from radnet.errors import InputError, MissingExtraError
from radnet.features.radiomics.catalogue import SHAPE_CLASSES
from radnet.features.radiomics.masks import onto_grid, require_same_grid, select_region
from radnet.features.radiomics.names import feature_names
from radnet.features.radiomics.params import Params, load_params
from radnet.features.radiomics.prepare import prepare_images
from radnet.features.radiomics.region import RegionValues
from radnet.features.radiomics.voxels import ImageSource, LazyImage
from radnet.text import first_names

ENGINES = ("radnet", "pyradiomics")


def extract_regions(
    image: sitk.Image,
    regions: Mapping[str, sitk.Image],
    params: Params,
    engine: str = "radnet",
    shape: bool = True,
) -> dict[str, RegionValues]:
    """The features of each region, given as a 0/1 image on the image's grid."""
    if engine not in ENGINES:
        raise InputError(f"features.engine is {engine!r}. Use one of: {', '.join(ENGINES)}.")
    if (params.settings.label, params.settings.label_channel) != (1, 0):
        raise InputError(
            "the radiomics settings label and label_channel cannot choose a region here, because "
            "the data's label map does. Remove them from the parameter file."
        )
    # With resampling, a region may be on any grid in the image's physical space.
    for region in () if params.settings.resampledPixelSpacing else regions.values():
        require_same_grid(image, region)
    return _measure(LazyImage(image), regions, params, engine, shape)


def extract_features(
    image: ImageSource,
    mask: ImageSource,
    params: Params | Mapping[str, Any] | str | Path | None = None,
    label: int = 1,
) -> dict[str, float]:
    """Compute the radiomic features of one region, with PyRadiomics' names and values.

    Parameters
    ----------
    image, mask : path or SimpleITK image
        A 3D image, and a label map in the same physical space.
    params : path or dict, optional
        A PyRadiomics parameter file, a dict in that format, or a flat dict of settings. The
        default is PyRadiomics' own: every 3D feature class on the unfiltered image.
    label : int, default 1
        The region's value in the mask. If it is left at 1, a `label` in `params` is used. A
        warning says which was measured where the two differ.

    Returns
    -------
    dict of str to float
        The features by name. An undefined feature is NaN, and a warning gives the reason.

    Examples
    --------
    >>> import radnet
    >>> features = radnet.extract_features("ct.nii.gz", "mask.nii.gz", {"binWidth": 10})
    >>> len(features)
    107
    >>> 0 < features["original_shape_Sphericity"] < 1
    True
    >>> features = radnet.extract_features("ct.nii.gz", "mask.nii.gz", "Params.yaml")
    """
    params = load_params(params)
    settings = params.settings
    if settings.label not in (1, label):
        measured = settings.label if label == 1 else label
        warnings.warn(
            f"the parameters have label {settings.label} and the call has {label}, so label "
            f"{measured} was measured. Give both the same, or take it out of the parameters.",
            stacklevel=2,
        )
        label = measured
    volume = LazyImage(image)
    region = select_region(LazyImage(mask, "mask", settings.label_channel).image, label)
    # Resampling starts from the mask's own grid, so that the mask is not interpolated twice.
    if not settings.resampledPixelSpacing:
        region = onto_grid(volume, region, settings.geometryTolerance, not settings.correctMask)
    result = _measure(volume, {"mask": region}, params, "radnet", shape=True)["mask"]
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    return result.values


def _measure(
    image: LazyImage, regions: Mapping[str, sitk.Image], params: Params, engine: str, shape: bool
) -> dict[str, RegionValues]:
    resampled = params.settings.resampledPixelSpacing
    empty = "the region is empty once resampled" if resampled else "the region is empty"
    results = {name: RegionValues(notes=[empty]) for name in regions}
    for volume in prepare_images(image, regions, params):
        if engine == "pyradiomics":
            masks = {name: regions[name] for name in volume.regions}
            results |= _measure_with_pyradiomics(image.image, masks, params, shape)
        else:
            # Imported here, because loading the kernels is slow and reading parameters needs none.
            from radnet.features.radiomics.engine import measure

            results |= measure(volume, params, shape)
    names = feature_names(params, shape)
    return {name: _with_all_names(result, names) for name, result in results.items()}


def _with_all_names(result: RegionValues, names: list[str]) -> RegionValues:
    """A value for each name. A missing or infinite one becomes NaN, with a note on why."""
    found = (float(result.values.get(name, math.nan)) for name in names)
    values = {n: v if math.isfinite(v) else math.nan for n, v in zip(names, found, strict=True)}
    missing = [name for name, value in values.items() if math.isnan(value)]
    if missing and not result.notes:
        return RegionValues(values, [f"no value for {first_names(missing, 3)}"])
    return RegionValues(values, result.notes if missing else [])


def _measure_with_pyradiomics(
    image: sitk.Image, regions: Mapping[str, sitk.Image], params: Params, shape: bool
) -> dict[str, RegionValues]:
    """Run PyRadiomics itself on each region. A region that it rejects gets only a note."""
    try:
        from radiomics.featureextractor import RadiomicsFeatureExtractor
    except ImportError:
        raise MissingExtraError("features.engine=pyradiomics", "pyradiomics") from None
    logging.getLogger("radiomics").setLevel(logging.ERROR)

    content = params.to_dict()
    extractor = RadiomicsFeatureExtractor(**{**content["setting"], "additionalInfo": False})
    extractor.enabledImagetypes = content["imageType"]
    extractor.enabledFeatures = {
        family: names
        for family, names in content["featureClass"].items()
        if shape or family not in SHAPE_CLASSES
    }
    results = {}
    for name, region in regions.items():
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                found = extractor.execute(image, region, label=1)
        except (ValueError, IndexError, RuntimeError) as error:
            results[name] = RegionValues(notes=[f"PyRadiomics refused the region: {error}"])
        else:
            results[name] = RegionValues({key: float(np.real(found[key])) for key in found})
    return results
