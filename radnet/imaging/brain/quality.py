"""Checks of a brain study on the working grid. docs/quality.md gives the reasons."""

from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging.checks import Check
from radnet.imaging.grid import Grid
from radnet.imaging.names import channel_kind

MIN_BRAIN_ML, MAX_BRAIN_ML = 800.0, 2200.0
MAX_CUT_SHARE = 0.4
MIN_ENHANCEMENT_SKEW = 0.15
MIN_BRIGHT_TAIL = 1.0
# Limits on the intensity rank of fluid in each sequence. Fluid is what is darkest on T1.
MAX_FLUID_RANK = {"t1": 0.5, "flair": 0.15}
MIN_FLUID_RANK_T2 = 0.3
_FLATTENING_MM = 16.0


def mask_checks(brain: BoolArray, grid: Grid, channel: str) -> list[Check]:
    """Check the brain's volume, and whether it is cut off. The mask has its image's axes."""
    volume = np.count_nonzero(brain) * grid.voxel_ml
    finding = (
        f"has a brain of {volume:,.0f} ml, outside {MIN_BRAIN_ML:,.0f} to {MAX_BRAIN_ML:,.0f}. "
        "Check its coverage, its voxel size and the skull stripping."
    )
    if volume > MAX_BRAIN_ML:
        size = Check.at_most("brain_volume", channel, volume, MAX_BRAIN_ML, finding)
    else:
        size = Check.at_least("brain_volume", channel, volume, MIN_BRAIN_ML, finding)
    profiles = (np.count_nonzero(brain, axis=axes) for axes in ((1, 2), (0, 2), (0, 1)))
    # Use the two outermost slices, since a predicted mask rounds off the edge of a cut.
    sections = [areas[areas > 0] for areas in profiles]
    cut = max(max(areas[:2].max(), areas[-2:].max()) / areas.max() for areas in sections)
    finding = (
        f"ends at a section {cut:.0%} as large as the brain's largest, so part of the brain is "
        "cut off. Check that the lesion is whole."
    )
    return [size, Check.at_most("brain_cut_off", channel, cut, MAX_CUT_SHARE, finding)]


def sequence_checks(arrays: Mapping[str, FloatArray], brain: BoolArray, grid: Grid) -> list[Check]:
    """Whether aligned MR channels, not yet z-scored, look like what their names say."""
    step = max(1, round(2 / grid.spacing[0]))
    every = (slice(None, None, step),) * 3
    layer = max(1, round(4 / (step * grid.spacing[0])))
    inner = ndimage.binary_erosion(brain[every], iterations=layer)
    deep = ndimage.binary_erosion(inner, iterations=layer + layer // 2)
    if np.count_nonzero(deep) < 1000:
        return []
    named = {channel_kind(channel, "mr"): channel for channel in arrays}
    sigma = _FLATTENING_MM / (step * grid.spacing[0])
    weight = ndimage.gaussian_filter(inner.astype(np.float32), sigma, truncate=2)
    flat = {name: _debiased(array[every], inner, weight, sigma) for name, array in arrays.items()}
    checks = []
    if "t1c" in named:
        t1 = flat[named["t1"]][inner] if "t1" in named else None
        checks.append(_contrast_uptake(flat[named["t1c"]][inner], t1, named["t1c"]))
    if t1_name := named.get("t1c") or named.get("t1"):
        values = flat[t1_name][deep]
        fluid = values <= np.percentile(values, 10)
        checks += [
            _weighting(flat[channel][deep], fluid, channel, kind, t1_name)
            for kind, channel in named.items()
            if kind in ("t1", "t2", "flair") and channel != t1_name
        ]
    return checks


def _contrast_uptake(t1c: FloatArray, t1: FloatArray | None, channel: str) -> Check:
    """Contrast brightens vessels and dura in every patient, whether or not the tumour enhances."""
    remedy = "Check that contrast was given, and that no channels are swapped."
    if t1 is None:
        quartile, ninth, top = np.percentile(t1c, (25, 90, 99.8))
        tail = (top - ninth) / max(ninth - quartile, 1e-9)
        finding = f"has few bright vessels (tail {tail:.2f}). {remedy}"
        return Check.at_least("contrast_uptake", channel, tail, MIN_BRIGHT_TAIL, finding)
    low, middle, high = np.percentile(t1c - t1, (0.2, 50, 99.8))
    skew = np.log((high - middle + 1e-3) / (middle - low + 1e-3))
    finding = f"is hardly brighter than the plain T1 anywhere (skew {skew:.2f}). {remedy}"
    return Check.at_least("contrast_uptake", channel, skew, MIN_ENHANCEMENT_SKEW, finding)


def _debiased(array: FloatArray, inner: BoolArray, weight: FloatArray, sigma: float) -> FloatArray:
    """The image over its local mean, so that a bias field is not taken for tissue contrast."""
    # An image that is already z-scored is shifted to start at 0.
    array = (array - array[inner].min(initial=0)) * inner
    return array * weight / (ndimage.gaussian_filter(array, sigma, truncate=2) + 1e-12)


def _weighting(
    values: FloatArray, fluid: BoolArray, channel: str, kind: str, t1_name: str
) -> Check:
    # A large tumour is dark on T1 too, but bright on FLAIR, so FLAIR uses a low percentile.
    rank = float(np.mean(values < np.percentile(values[fluid], 10 if kind == "flair" else 50)))
    looks = "dark" if kind == "t2" else "bright"
    finding = (
        f"is {looks} where {t1_name} shows fluid, unlike a {kind}. Check for swapped channels."
    )
    if kind == "t2":
        return Check.at_least("sequence", channel, rank, MIN_FLUID_RANK_T2, finding)
    return Check.at_most("sequence", channel, rank, MAX_FLUID_RANK[kind], finding)
