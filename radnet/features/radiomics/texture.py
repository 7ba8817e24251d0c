"""First-order and texture features, for a batch of regions of one shape or as local maps."""

import functools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from radnet.arrays import FloatArray, IntArray
from radnet.errors import CaseError
from radnet.features.radiomics.binning import MAX_BINS, bin_edges, needs_bins
from radnet.features.radiomics.catalogue import FEATURES, SHAPE_CLASSES
from radnet.features.radiomics.kernels.directional import pairs_and_runs
from radnet.features.radiomics.kernels.intensity import first_order, quantise
from radnet.features.radiomics.kernels.neighbourhood import neighbourhoods
from radnet.features.radiomics.kernels.sizes import MEASURES, ORDER
from radnet.features.radiomics.kernels.zones import zones
from radnet.features.radiomics.layout import VoxelLayout, voxel_layout
from radnet.features.radiomics.params import Params, RadiomicsSettings
from radnet.features.radiomics.region import CroppedMask, grow

_BATCH = 1024


def measure_batch(
    values: FloatArray,
    layout: VoxelLayout,
    spacing: tuple[float, ...],
    settings: RadiomicsSettings,
    features: dict[str, tuple[str, ...]],
) -> FloatArray:
    """Features [region, feature] of finite values [region, voxel], in the order of `features`."""
    if values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    regions, voxels = values.shape
    ordered = np.sort(values, axis=1)
    found = {
        family: np.zeros((regions, MEASURES if family in ORDER else len(names)))
        for family, names in FEATURES.items()
    }

    counts = np.zeros((regions, 1), np.int64)
    if needs_bins(features):
        edges = bin_edges(ordered[:, 0], ordered[:, -1], settings)
        levels, ranks = np.zeros((2, regions, layout.cells), np.uint16)
        grey, counts = np.zeros((2, regions, min(edges.shape[1], voxels + 1)), np.int64)
        quantise(values, ordered, edges, layout.positions, levels, ranks, grey, counts)

    if "firstorder" in features:
        volume = spacing[0] * spacing[1] * spacing[2]
        first_order(ordered, counts, settings.voxelArrayShift, volume, found["firstorder"])
    if "glcm" in features or "glrlm" in features:
        pair_weights, run_weights = _weights(layout, spacing, settings.weightingNorm)
        pairs_and_runs(
            ranks,
            grey,
            layout.positions,
            layout.offsets,
            pair_weights * ("glcm" in features),
            run_weights * ("glrlm" in features),
            layout.longest,
            settings.weightingNorm is not None,
            settings.symmetricalGLCM,
            "MCC" in features.get("glcm", ()),
            found["glcm"],
            found["glrlm"],
        )
    if "gldm" in features or "ngtdm" in features:
        offsets, alpha = layout.offsets[layout.at_distance], min(settings.gldm_a, MAX_BINS + 2)
        gldm, ngtdm = found["gldm"], found["ngtdm"]
        neighbourhoods(levels, ranks, grey, counts, layout.positions, offsets, alpha, gldm, ngtdm)
    if "glszm" in features:
        offsets = layout.offsets[: layout.adjacent]
        zones(ranks, grey, layout.positions, offsets, layout.links, found["glszm"])
    return np.hstack([found[family][:, _columns(family, features[family])] for family in features])


@functools.cache
def _columns(family: str, names: tuple[str, ...]) -> IntArray:
    order = ORDER.get(family, range(len(FEATURES[family])))
    return np.array([order[FEATURES[family].index(name)] for name in names])


def _weights(
    layout: VoxelLayout, spacing: tuple[float, ...], norm: str | None
) -> tuple[FloatArray, FloatArray]:
    """A direction of length d weighs exp(-d^2) in the GLCM and d in the GLRLM; 0 if unused."""
    if norm is None or norm == "no_weighting":
        return layout.at_distance.astype(float), layout.has_runs.astype(float)
    order = {"manhattan": 1, "euclidean": 2, "infinity": np.inf}[norm]
    lengths = np.linalg.norm(layout.steps * spacing, ord=order, axis=1)
    return np.exp(-(lengths**2)) * layout.at_distance, lengths * layout.has_runs


def local_features(
    image: FloatArray, region: CroppedMask, window: tuple[int, ...], params: Params
) -> FloatArray:
    """Features [voxel, feature] for the region's voxels in C order, on the unfiltered image.

    `window` has an odd size for each axis. It takes in voxels outside the region too, and beyond
    the image's edge their mirror image. Each window is binned on its own, and its voxels count
    as 1 mm wide. The columns are those of `feature_names(params, shape=False)`.
    """
    half = np.array(window) // 2
    outer = grow(region.box, half, image.shape)
    missing = [
        (reach - (side.start - around.start), reach - (around.stop - side.stop))
        for reach, side, around in zip(half, region.box, outer, strict=True)
    ]
    windows = sliding_window_view(np.pad(image[outer], missing, mode="symmetric"), window)
    settings = params.settings
    layout = voxel_layout(np.ones(window, bool), settings.distances, settings.flat_axis)
    features = {kind: names for kind, names in params.features.items() if kind not in SHAPE_CLASSES}

    centres = np.argwhere(region.mask)
    table = np.empty((len(centres), sum(map(len, features.values()))))
    for start in range(0, len(centres), _BATCH):
        batch = slice(start, start + _BATCH)
        values = windows[tuple(centres[batch].T)].reshape(-1, layout.positions.size)
        if not np.isfinite(values).all():
            raise CaseError("the image has NaN or infinite voxels near the region. Fill them in.")
        table[batch] = measure_batch(
            np.ascontiguousarray(values), layout, (1.0, 1.0, 1.0), settings, features
        )
    return table
