"""The ITH score of a region, and the cluster map behind it."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from radnet.arrays import IntArray
from radnet.features.ith.clusters import cluster, scatter_score
from radnet.features.ith.settings import IthSettings
from radnet.features.radiomics.binning import require_width_fits_scale
from radnet.features.radiomics.masks import onto_grid, select_region
from radnet.features.radiomics.params import load_params
from radnet.features.radiomics.placement import require_same_grid
from radnet.features.radiomics.region import Region, find_region
from radnet.features.radiomics.voxels import ImageSource, Voxels
from radnet.imaging.grid import Grid


@dataclass(frozen=True)
class IthResult:
    """The score (NaN when undefined, with the reason in `note`) and each voxel's cluster."""

    score: float
    clusters: sitk.Image
    note: str | None = None


def measure_ith(image: sitk.Image, region: sitk.Image, settings: IthSettings) -> IthResult:
    """Cluster the voxels of a 0/1 region by their local features, and score the pattern.

    In two dimensions, only the axial slice with the largest area is used. Clusters are numbered
    from 1 by rising mean intensity.
    """
    from radnet.features.radiomics.local import local_features

    require_same_grid(image, region)
    array = sitk.GetArrayViewFromImage(image)
    labels = np.zeros(array.shape, np.uint8)
    found = find_region(sitk.GetArrayViewFromImage(region))
    if found is None:
        return _result(math.nan, labels, image, "the region is empty")
    values = array[found.box][found.mask].astype(np.float64)
    require_width_fits_scale(values, Voxels(image), settings.bin_width)

    window = [settings.window] * 3
    if settings.dimensions == 2:
        axis = _axial_axis(image)
        found, window[axis] = _largest_slice(found, axis), 1
    voxels = np.count_nonzero(found.mask)
    if voxels <= settings.clusters:
        note = f"{voxels} voxels are too few for an ITH score with {settings.clusters} clusters"
        return _result(math.nan, labels, image, note)

    params = load_params({"binWidth": settings.bin_width})
    assigned = cluster(local_features(array, found, tuple(window), params), settings)
    _, assigned = np.unique(assigned, return_inverse=True)
    means = np.bincount(assigned, array[found.box][found.mask]) / np.bincount(assigned)
    labels[found.box][found.mask] = 1 + np.argsort(np.argsort(means, kind="stable"))[assigned]
    return _result(scatter_score(labels[found.box]), labels, image)


def _axial_axis(image: sitk.Image) -> int:
    """The array's axis that runs most nearly from foot to head."""
    return int(np.argmax(np.abs(image.GetDirection()[6:])[::-1]))


def _largest_slice(region: Region, axis: int) -> Region:
    areas = region.mask.sum(axis=tuple(other for other in range(3) if other != axis))
    index = int(areas.argmax())
    box = list(region.box)
    box[axis] = slice(box[axis].start + index, box[axis].start + index + 1)
    return Region(tuple(box), region.mask.take([index], axis))


def _result(
    score: float, labels: IntArray, image: sitk.Image, note: str | None = None
) -> IthResult:
    return IthResult(score, Grid.of(image).image(labels), note)


def ith_score(image: ImageSource, mask: ImageSource, clusters: int = 5, seed: int = 0) -> float:
    """The ITH score of a CT in HU, from 0 (each cluster in one piece) towards 1 (scattered).

    `image` and `mask` are paths or SimpleITK images; every non-zero voxel of the mask is tumour.
    The score is NaN, with a warning, where the tumour is too small to cluster.
    """
    settings = IthSettings(clusters=clusters, seed=seed)
    volume = Voxels(image)
    region = select_region(Voxels(mask, "mask").image, None)
    result = measure_ith(volume.image, onto_grid(volume, region), settings)
    if result.note:
        warnings.warn(result.note, stacklevel=2)
    return result.score
