"""Grey-level discretisation: bin edges, and checks that the bins suit the image."""

import numpy as np

from radnet.arrays import FloatArray
from radnet.errors import CaseError
from radnet.features.radiomics.catalogue import SHAPE_CLASSES, TEXTURE_CLASSES
from radnet.features.radiomics.params import Params, RadiomicsSettings
from radnet.features.radiomics.voxels import LazyImage

# One co-occurrence matrix of this many levels takes 800 MB.
MAX_BINS = 10_000
_BINNED_FIRST_ORDER = {"Entropy", "Uniformity"}


def needs_bins(features: dict[str, tuple[str, ...]]) -> bool:
    """Whether any of these features depends on the grey levels."""
    return any(
        family in TEXTURE_CLASSES or _BINNED_FIRST_ORDER.intersection(names)
        for family, names in features.items()
        if family not in SHAPE_CLASSES
    )


def bin_edges(low: FloatArray, high: FloatArray, settings: RadiomicsSettings) -> FloatArray:
    """Edges [region, edge] for regions with these least and greatest values.

    A width W gives level floor(x / W) - floor(min / W) + 1. A count N gives level
    floor(N (x - min) / (max - min)) + 1, with the maximum in level N.

    As in PyRadiomics, the edges are worked out in the image's own precision. That decides the
    bin of a value that lies on an edge.
    """
    require_few_enough_bins(low, high, settings)
    if settings.binCount:
        flat = np.where(low == high, 0.5, 0).astype(low.dtype)
        edges = np.linspace(low - flat, high + flat, settings.binCount + 1, axis=1, dtype=low.dtype)
        edges = np.ascontiguousarray(edges, np.float64)
    else:
        first = low - low % settings.binWidth
        width = (first + settings.binWidth).astype(np.float64) - first
        if np.any(np.abs(width - settings.binWidth) > 0.01 * settings.binWidth):
            raise CaseError(
                f"a bin width of {settings.binWidth:g} is finer than the precision of values "
                f"near {np.abs(low).max():g}. Use a wider bin."
            )
        bins = int(np.max((high - first) / width)) + 2
        edges = first[:, None] + width[:, None] * np.arange(bins + 1)
    edges[:, -1] = np.inf
    return edges


def require_few_enough_bins(low: FloatArray, high: FloatArray, settings: RadiomicsSettings) -> None:
    span = float(np.max(high - low))
    bins = settings.binCount or span / settings.binWidth
    if bins > MAX_BINS:
        choice = "binCount" if settings.binCount else f"a bin width of {settings.binWidth:g}"
        raise CaseError(
            f"{choice} cuts the range {np.min(low):g} to {np.max(high):g} into {bins:,.0f} bins, "
            f"and the limit is {MAX_BINS:,}. Use a width near {span / 64:.2g}, or a bin count "
            "such as 32."
        )


def require_width_fits_scale(values: FloatArray, image: LazyImage, width: float) -> None:
    """Refuse a width that was meant for another unit, such as 25 on z-scores or on SUV.

    A cyst on CT also falls in one or two bins. So the width is refused only if it is also far
    above the whole image's standard deviation, and the values are not whole numbers.
    """
    low, high = float(values.min()), float(values.max())
    if low == high or high // width - low // width > 1 or np.all(values % 1 == 0):
        return
    whole = image.block()
    spread = float(np.std(whole[np.isfinite(whole)], dtype=np.float64))
    if width > 4 * spread:
        raise CaseError(
            f"a bin width of {width:g} puts the whole region ({low:.3g} to {high:.3g}) into one "
            f"or two bins, and the image's standard deviation is only {spread:.3g}. Is it "
            f"z-scored, or in SUV? Use a width near {(high - low) / 32:.1g}, a bin count such as "
            "32, or normalize with normalizeScale 100."
        )


def check_binning(values: FloatArray, image: LazyImage, params: Params) -> None:
    """Check the binning on the unfiltered values only, since a filtered image may be narrow."""
    on_image_scale = [s for name, s in params.image_types.items() if not name.startswith("LBP")]
    if not needs_bins(params.features) or not on_image_scale:
        return
    settings = params.image_types.get("Original") or min(on_image_scale, key=lambda s: s.binWidth)
    if not settings.binCount:
        require_width_fits_scale(values, image, settings.binWidth)
    if "Original" in params.image_types and not params.settings.resegmentRange:
        require_few_enough_bins(values.min(keepdims=True), values.max(keepdims=True), settings)
