"""Feature maps: PyRadiomics' voxel-based features, from the window around each voxel."""

import difflib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import numpy as np
import SimpleITK as sitk

from radnet.arrays import FloatArray, IntArray
from radnet.errors import InputError
from radnet.features.radiomics.catalogue import FEATURES, SHAPE_CLASSES
from radnet.features.radiomics.names import feature_parts, image_names
from radnet.features.radiomics.params import Params, RadiomicsSettings, VoxelSettings
from radnet.features.radiomics.prepare import prepare_images
from radnet.features.radiomics.region import Box, PreparedImage, RegionValues, grow, within
from radnet.features.radiomics.voxels import LazyImage
from radnet.text import first_names

# A map's filtered image, feature class and measure.
Parts = tuple[str, str, str]
# The names that these had in PyRadiomics' first releases.
_OLDER = {"Entropy": "JointEntropy", "Energy": "JointEnergy"}


@dataclass
class RegionMaps:
    """The maps of one region, as a value for each of its voxels."""

    # The value of other voxels.
    fill: float
    # Numbers the region's voxels from 1. Those that resegmentation took out come after the others.
    numbers: sitk.Image | None = None
    values: dict[str, FloatArray] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def painted(self, name: str, numbers: IntArray) -> FloatArray:
        """A map, on any grid that `numbers` was moved to."""
        values = np.concatenate([[self.fill], self.values[name], [self.fill]])
        return values.take(numbers, mode="clip")


def choose_maps(wanted: Iterable[str], params: Params) -> dict[str, Parts]:
    """The maps with these names, in which * stands for any text."""
    images = [name for pair in params.image_types.items() for name in image_names(*pair)]
    known = {
        f"{image}_{family}_{measure}": (image, family, measure)
        for image in images
        for family, measures in FEATURES.items()
        if family not in SHAPE_CLASSES
        for measure in measures
    }
    known |= {f"{i}_glcm_{old}": (i, "glcm", new) for i in images for old, new in _OLDER.items()}
    enabled = ["_".join(parts) for _, *parts in feature_parts(params, shape=False)]
    chosen: dict[str, Parts] = {}
    for name in wanted:
        found = [name] if name in known else [one for one in enabled if fnmatchcase(one, name)]
        if not found:
            raise InputError(f"features.maps has {name!r}{_why_not(name, known, images)}")
        chosen |= {one: known[one] for one in found}
    spherical = any(image.startswith("lbp-3D") for image, *_ in chosen.values())
    if spherical and params.voxels and not params.voxels.maskedKernel:
        raise InputError(
            "LBP3D exists only inside the region, so its maps need voxelSetting maskedKernel true."
        )
    return chosen


def _why_not(name: str, known: Iterable[str], images: list[str]) -> str:
    if "_shape" in name:
        return ", and shape has no map: it describes the whole region."
    if name.count("_") >= 2 and not any(fnmatchcase(one, name.split("_")[0]) for one in images):
        return (
            f", and these features have only the images {first_names(images, 6)}. features=all "
            "has every filter, and a parameter file lists its own under imageType."
        )
    near = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    example = "Use a name such as original_glcm_JointEntropy, or original_glcm_*."
    return f", which is no radiomic feature. {f'Did you mean {near[0]}?' if near else example}"


def feature_maps(
    image: sitk.Image, region: sitk.Image, params: Params, chosen: Mapping[str, Parts]
) -> RegionMaps:
    """The chosen maps of a 0/1 region. One that the region does not allow has a note instead."""
    families = {family: FEATURES[family] for _, family, _ in chosen.values()}
    params = replace(params, features=families)
    for prepared in prepare_images(LazyImage(image), {"region": region}, params):
        if prepared.regions:
            return _maps(prepared, params, chosen)
    return RegionMaps(0, notes=["the region is empty"])


def _maps(image: PreparedImage, params: Params, chosen: Mapping[str, Parts]) -> RegionMaps:
    # Imported here, because loading the kernels is slow and choosing maps needs none.
    from radnet.features.radiomics.engine import start_region
    from radnet.features.radiomics.texture import voxel_features

    (whole,), how = image.regions.values(), params.voxels or VoxelSettings()
    found = RegionMaps(float(how.initValue))
    job = start_region(image, whole, params, False, RegionValues(notes=found.notes))
    if job is None:
        return found
    kept, count = job.region, np.count_nonzero(job.region.mask)
    numbers = whole.mask * np.uint32(count + 1)
    numbers[within(kept.box, whole.box)][kept.mask] = np.arange(1, count + 1)
    found.numbers = image.grid.cropped(whole.box).image(numbers)
    box = grow(kept.box, how.kernelRadius, image.array.shape)
    centres = np.zeros(image.array[box].shape, bool)
    centres[within(kept.box, box)] = kept.mask
    inside = centres if how.maskedKernel else np.ones_like(centres)
    wanted = {name: parts for name, parts in chosen.items() if parts[1] in job.features}
    for name, block, settings in _filtered(image, box, params, {v[0] for v in wanted.values()}):
        if isinstance(block, str) or not np.isfinite(block[inside]).all():
            undefined = f"the image {name} is undefined at some voxels"
            found.notes.append(block if isinstance(block, str) else undefined)
            continue
        for family in job.features:
            own = {k: parts[2] for k, parts in wanted.items() if parts[:2] == (name, family)}
            if not own:
                continue
            # PyRadiomics bins in double precision for first order, and else in the image's own.
            values = block.astype(np.float64) if family == "firstorder" else block
            windows = values, centres, inside, how.kernelRadius
            table = voxel_features(*windows, image.spacing, settings, {family: (*own.values(),)})
            found.values |= dict(zip(own, table.T, strict=True))
    return found


def _filtered(
    image: PreparedImage, box: Box, params: Params, wanted: Collection[str]
) -> Iterator[tuple[str, FloatArray | str, RadiomicsSettings]]:
    """The wanted images within the box, each as an array or the reason why there is none."""
    from radnet.features.radiomics.filters import FILTERS

    for image_type, settings in params.image_types.items():
        names = image_names(image_type, settings)
        if any(name in wanted for name in names):
            with np.errstate(divide="ignore", invalid="ignore"):
                blocks = dict(zip(names, FILTERS[image_type](image, box, settings), strict=True))
            yield from ((name, blocks[name], settings) for name in names if name in wanted)
