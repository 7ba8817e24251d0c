"""First-order and texture features, for a batch of regions of one shape or as local maps."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.errors import CaseError
from radnet.features.radiomics.binning import MAX_BINS, bin_edges, needs_bins
from radnet.features.radiomics.catalogue import FEATURES, SHAPE_CLASSES
from radnet.features.radiomics.kernels.directional import pairs_and_runs
from radnet.features.radiomics.kernels.intensity import first_order, quantise
from radnet.features.radiomics.kernels.neighbourhood import neighbourhoods
from radnet.features.radiomics.kernels.sizes import MEASURES, ORDER
from radnet.features.radiomics.kernels.windows import rank_levels, two_on_a_line
from radnet.features.radiomics.kernels.zones import zones
from radnet.features.radiomics.layout import VoxelLayout, line_numbers, voxel_layout
from radnet.features.radiomics.params import Params, RadiomicsSettings
from radnet.features.radiomics.region import CroppedMask, grow

# Windows that are measured together, and the cells of a 3 x 3 x 3 one with its padding.
_BATCH, _USUAL_CELLS = 1024, 125
# The features of each class.
Features = dict[str, tuple[str, ...]]


class _Levels(NamedTuple):
    """Some regions' grey levels, as the kernels take them. Ranks count the levels that occur."""

    # [region, cell]
    levels: IntArray
    ranks: IntArray
    # [region, rank]. In place of rank 0, `grey` has how many there are.
    grey: IntArray
    counts: IntArray

    @classmethod
    def zeros(cls, regions: int, cells: int, ranks: int) -> "_Levels":
        by_cell = np.zeros((2, regions, cells), np.uint16)
        return cls(*by_cell, *np.zeros((2, regions, ranks), np.int64))


def measure_batch(
    values: FloatArray,
    layout: VoxelLayout,
    spacing: tuple[float, ...],
    settings: RadiomicsSettings,
    features: Features,
) -> FloatArray:
    """Features [region, feature] of finite values [region, voxel], in the order of `features`."""
    if values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    ordered = np.sort(values, axis=1)
    binned = _Levels.zeros(len(values), 0, 1)
    if needs_bins(features):
        binned = _quantised(values, ordered, layout.positions, layout.cells, settings)
    return _measure(ordered, binned, layout, layout.has_runs[None], 0, spacing, settings, features)


def _quantised(
    values: FloatArray,
    ordered: FloatArray,
    positions: IntArray,
    cells: int,
    settings: RadiomicsSettings,
) -> _Levels:
    edges = bin_edges(ordered[:, 0], ordered[:, -1], settings)
    binned = _Levels.zeros(len(values), cells, min(edges.shape[1], positions.size + 1))
    quantise(values, ordered, edges, positions, *binned)
    return binned


def _measure(
    ordered: FloatArray,
    binned: _Levels,
    layout: VoxelLayout,
    has_runs: BoolArray,
    highest: int,
    spacing: tuple[float, ...],
    settings: RadiomicsSettings,
    features: Features,
) -> FloatArray:
    levels, ranks, grey, counts = binned
    found = {
        family: np.zeros((len(grey), MEASURES if family in ORDER else len(names)))
        for family, names in FEATURES.items()
    }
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
            run_weights * has_runs * ("glrlm" in features),
            layout.longest,
            highest,
            settings.weightingNorm is not None,
            settings.symmetricalGLCM,
            "MCC" in features.get("glcm", ()),
            found["glcm"],
            found["glrlm"],
        )
    if "gldm" in features or "ngtdm" in features:
        offsets, alpha = layout.offsets[layout.at_distance], min(settings.gldm_a, MAX_BINS + 2)
        gldm, ngtdm = (found[k] if k in features else found[k][:0] for k in ("gldm", "ngtdm"))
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
        return layout.at_distance.astype(float), np.ones(len(layout.steps))
    order = {"manhattan": 1, "euclidean": 2, "infinity": np.inf}[norm]
    lengths = np.linalg.norm(layout.steps * spacing, ord=order, axis=1)
    return np.exp(-(lengths**2)) * layout.at_distance, lengths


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


def voxel_features(
    block: FloatArray,
    centres: BoolArray,
    inside: BoolArray,
    radius: int,
    spacing: tuple[float, ...],
    settings: RadiomicsSettings,
    features: Features,
) -> FloatArray:
    """Features [voxel, feature] of the window around each of `centres`, as PyRadiomics maps them.

    Unlike in `local_features`, a window holds only what is `inside`, which is binned as one.
    """
    reach = [0 if axis == settings.flat_axis else radius for axis in range(3)]
    window = np.ones([2 * r + 1 for r in reach], bool)
    layout = voxel_layout(window, settings.distances, settings.flat_axis)
    if "glrlm" in features:
        lines = np.array([line_numbers(window, step) for step in layout.steps[: layout.adjacent]])
    values = block[inside][None]
    if values.dtype != np.float32:
        values = values.astype(np.float64)
    inside = np.pad(inside, np.transpose([reach, reach]))
    # With the padding, a voxel's index is that of its window's corner.
    starts, cells = (np.ravel_multi_index(np.nonzero(a), inside.shape) for a in (centres, window))
    positions = np.flatnonzero(inside).astype(np.uint32)
    image, levels, highest = np.full(inside.size, np.nan), np.zeros(inside.size, np.uint16), 0
    image[positions] = values
    if needs_bins(features):
        whole = _quantised(values, np.sort(values), positions, inside.size, settings)
        levels = whole.levels[0]
        highest = int(levels.max()) if whole.grey[0, 0] > 1 else 0

    table = np.empty((len(starts), sum(map(len, features.values()))))
    size = max(1, _BATCH * _USUAL_CELLS // layout.cells)
    for start in range(0, len(starts), size):
        at = starts[start : start + size, None] + cells
        windows, binned = levels[at], _Levels.zeros(len(at), layout.cells, cells.size + 1)
        rank_levels(windows, layout.positions, *binned)
        has_runs = np.zeros((len(at), len(layout.steps)), bool)
        if "glrlm" in features:
            two_on_a_line(windows, lines, has_runs)
        ordered = np.sort(image[at]) if "firstorder" in features else image[:0]
        table[start : start + size] = _measure(
            ordered, binned, layout, has_runs, highest, spacing, settings, features
        )
    return table
