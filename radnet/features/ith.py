"""The ITH score of a region: cluster its voxels by local texture, and score the fragmentation."""

import math
import warnings
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import SimpleITK as sitk

from radnet.arrays import FloatArray, IntArray
from radnet.errors import InputError
from radnet.features.radiomics.binning import require_width_fits_scale
from radnet.features.radiomics.masks import onto_grid, require_same_grid, select_region
from radnet.features.radiomics.params import load_params
from radnet.features.radiomics.region import CroppedMask, find_region
from radnet.features.radiomics.voxels import ImageSource, LazyImage
from radnet.imaging.grid import Grid

# Part of the cache key: raise it with any change to a score.
VERSION = 1

SCALINGS = ("minmax", "standard", "none")


@dataclass(frozen=True)
class IthSettings:
    """The defaults are those of the reference package, ITHscore, with five clusters."""

    clusters: int = 5
    window: int = 5  # voxels on each side of the square or cube
    bin_width: float = 25.0
    scaling: str = "minmax"
    starts: int = 10  # runs of k-means; the one with the lowest inertia is kept
    dimensions: int = 2  # 2: the largest axial slice; 3: the whole region
    seed: int = 0

    def __post_init__(self) -> None:
        width = self.bin_width
        rules = {
            "clusters": (_whole(self.clusters, 1, 255), "a whole number from 1 to 255"),
            "window": (_whole(self.window, 3, 31) and self.window % 2, "odd, from 3 to 31"),
            "bin_width": (isinstance(width, Real) and 0 < width < math.inf, "a number above 0"),
            "scaling": (self.scaling in SCALINGS, f"one of {', '.join(SCALINGS)}"),
            "starts": (_whole(self.starts, 1, math.inf), "a whole number from 1"),
            "dimensions": (_whole(self.dimensions, 2, 3), "2 or 3"),
            "seed": (_whole(self.seed, 0, 2**32 - 1), "a whole number from 0"),
        }
        for name, (valid, expected) in rules.items():
            if not valid:
                value = getattr(self, name)
                raise InputError(f"ITH setting {name} is {value!r}, but must be {expected}.")


def _whole(value: object, low: int, high: float) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high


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
    from radnet.features.radiomics.texture import local_features

    require_same_grid(image, region)
    array, grid = sitk.GetArrayViewFromImage(image), Grid.of(image)
    labels = np.zeros(array.shape, np.uint8)
    found = find_region(sitk.GetArrayViewFromImage(region))
    if found is None:
        return IthResult(math.nan, grid.image(labels), "the region is empty")
    values = array[found.box][found.mask].astype(np.float64)
    require_width_fits_scale(values, LazyImage(image), settings.bin_width)

    window = [settings.window] * 3
    if settings.dimensions == 2:
        # The array's axis that runs most nearly from foot to head.
        axis = int(np.argmax(np.abs(grid.axes[2])[::-1]))
        found, window[axis] = _largest_slice(found, axis), 1
    voxels = np.count_nonzero(found.mask)
    if voxels <= settings.clusters:
        note = f"{voxels} voxels are too few for an ITH score with {settings.clusters} clusters"
        return IthResult(math.nan, grid.image(labels), note)

    params = load_params({"binWidth": settings.bin_width})
    assigned = cluster(local_features(array, found, tuple(window), params), settings)
    _, assigned = np.unique(assigned, return_inverse=True)
    means = np.bincount(assigned, array[found.box][found.mask]) / np.bincount(assigned)
    labels[found.box][found.mask] = 1 + np.argsort(np.argsort(means, kind="stable"))[assigned]
    return IthResult(scatter_score(labels[found.box]), grid.image(labels))


def _largest_slice(region: CroppedMask, axis: int) -> CroppedMask:
    areas = region.mask.sum(axis=tuple(other for other in range(3) if other != axis))
    index = int(areas.argmax())
    box = list(region.box)
    box[axis] = slice(box[axis].start + index, box[axis].start + index + 1)
    return CroppedMask(tuple(box), region.mask.take([index], axis))


def ith_score(image: ImageSource, mask: ImageSource, clusters: int = 5, seed: int = 0) -> float:
    """Compute the intratumour heterogeneity (ITH) score of a tumour on CT.

    The pixels of the largest axial slice are clustered by their local radiomic features, and the
    score measures how fragmented the clusters are.

    Parameters
    ----------
    image, mask : path or SimpleITK image
        A CT in HU, and a mask in which every non-zero voxel is tumour.
    clusters : int, default 5
        The number of k-means clusters.
    seed : int, default 0
        The random seed of k-means.

    Returns
    -------
    float
        From 0 (each cluster in one piece) towards 1 (scattered). NaN, with a warning, if the
        tumour is too small to cluster.

    Examples
    --------
    >>> import radnet
    >>> 0 <= radnet.ith_score("ct.nii.gz", "mask.nii.gz") <= 1
    True
    """
    settings = IthSettings(clusters=clusters, seed=seed)
    volume = LazyImage(image)
    region = select_region(LazyImage(mask, "mask").image, None)
    result = measure_ith(volume.image, onto_grid(volume, region), settings)
    if result.note:
        warnings.warn(result.note, stacklevel=2)
    return result.score


def cluster(features: FloatArray, settings: IthSettings) -> IntArray:
    """Each row's cluster from 0, from the seeded k-means run with the lowest inertia."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from threadpoolctl import threadpool_limits

    scaled = _scale(features, settings.scaling)
    if not scaled.size:
        return np.zeros(len(features), int)
    model = KMeans(settings.clusters, n_init=settings.starts, random_state=settings.seed)
    # With several threads, the rounding of k-means' sums differs from run to run.
    with threadpool_limits(1), warnings.catch_warnings():
        # A nearly flat region may have fewer distinct rows than clusters, and gets fewer clusters.
        warnings.simplefilter("ignore", ConvergenceWarning)
        return model.fit_predict(scaled)


def _scale(features: FloatArray, scaling: str) -> FloatArray:
    """Scale the features, and drop those that vary only by rounding error."""
    low, high = features.min(axis=0), features.max(axis=0)
    varies = high - low > 1e-12 * np.maximum(np.abs(low), np.abs(high))
    kept = features[:, varies]
    if scaling == "minmax":
        return (kept - low[varies]) / (high - low)[varies]
    if scaling == "standard":
        return (kept - kept.mean(axis=0)) / kept.std(axis=0)
    return kept


def scatter_score(clusters: IntArray) -> float:
    """1 - (1 / S) * sum over clusters of (largest piece / number of pieces).

    `clusters` is 0 outside the region, whose size is S. Voxels that share a corner are connected,
    and pieces of one voxel are left out.
    """
    from scipy import ndimage

    touching = np.ones((3,) * clusters.ndim)
    coherent = 0.0
    for label in np.unique(clusters[clusters > 0]):
        sizes = np.bincount(ndimage.label(clusters == label, touching)[0].ravel())[1:]
        if pieces := np.count_nonzero(sizes > 1):
            coherent += sizes.max() / pieces
    return float(1 - coherent / np.count_nonzero(clusters))
