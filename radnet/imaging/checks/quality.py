"""Checks that need one image alone, or two on one grid. docs/quality.md gives the reasons."""

import numpy as np
from scipy import fft, ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging.brain.stripping import is_stripped
from radnet.imaging.checks import Check
from radnet.imaging.grid import Grid, bounding_box
from radnet.imaging.intensity import PADDING_HU, subsample, tissue_threshold
from radnet.imaging.volume import Volume

MAX_SLICE_MM = {"mr": 7.0, "ct": 5.0, "pet": 7.0}
MAX_LOWEST_HU = -20.0
MAX_UPPER_QUARTILE_HU = 700.0
MAX_SUV = 200.0
MAX_NEGATIVE_SHARE = 0.02
MAX_SATURATED_SHARE = 0.02
MIN_GREY_LEVELS = 16
MAX_EDGE_AUTOCORRELATION = 0.016
MIN_COVERAGE = 0.9
MAX_UPTAKE_IN_AIR = 0.03

# The motion check samples this many slices.
_SLICES = 12
# Its autocorrelation lags are longer than a gyrus is wide, and much shorter than a head.
_LAGS_MM = (12.0, 70.0)
# With less tissue than this over all the slices, edges correlate by chance.
_MIN_VOXELS = 20_000
_MIN_AREA_MM2 = 60_000


def image_checks(volume: Volume, channel: str, modality: str) -> list[Check]:
    checks = [
        *volume.checks,
        _slice_thickness(volume, channel, modality),
        *_intensity_range(volume.array, channel, modality),
    ]
    return checks + _motion(volume, channel) if modality == "mr" else checks


def _slice_thickness(volume: Volume, channel: str, modality: str) -> Check:
    """The longest voxel edge, or DICOM's stated thickness where slices overlap."""
    stated = float(volume.acquisition.get("slice_thickness_mm", 0))
    value, limit = round(max(*volume.grid.spacing, stated), 2), MAX_SLICE_MM[modality]
    finding = (
        f"has {value:g} mm slices, over {limit:g} mm, so its texture and shape are unreliable. "
        "Use a thinner series if there is one."
    )
    return Check.at_most("slice_thickness", channel, value, limit, finding)


def _intensity_range(array: FloatArray, channel: str, modality: str) -> list[Check]:
    values = subsample(array).ravel()
    levels, counts = np.unique(values, return_counts=True)
    finding = f"has only {len(levels)} different values. Check that it is an image and not a mask."
    checks = [Check.at_least("grey_levels", channel, len(levels), MIN_GREY_LEVELS, finding)]
    saturated = (counts[-1] - 1) / max(len(values) - counts[0], 1)
    finding = (
        f"has {saturated:.0%} of its voxels at its highest value, so it was clipped or "
        "windowed. Give the original image."
    )
    checks.append(Check.at_most("saturation", channel, saturated, MAX_SATURATED_SHARE, finding))
    if modality == "ct":
        return checks + _hounsfield(values, channel)
    # Neither MRI nor SUV goes this far below zero, even after a z-score.
    negative = float(np.mean(values < -50))
    finding = (
        f"has {negative:.0%} of its voxels under -50, like CT. Check for swapped channels, or "
        "for a phase image."
    )
    checks.append(Check.at_most("negative_values", channel, negative, MAX_NEGATIVE_SHARE, finding))
    if modality == "pet":
        top = float(np.percentile(values, 99.9))
        finding = f"reaches {top:,.0f}, so it is not in SUV. Give the DICOM series, or convert it."
        checks.append(Check.at_most("suv_range", channel, top, MAX_SUV, finding))
    return checks


def _hounsfield(values: FloatArray, channel: str) -> list[Check]:
    scanned = values[values > PADDING_HU]
    low, quartile = np.percentile(scanned if scanned.size else values, (0.1, 75))
    remedy = "so it may not be CT in HU. Check for swapped channels, scaling or an offset of 1024."
    no_air = f"has no air or fat (lowest {low:.3g}), {remedy}"
    too_dense = f"has a quarter of its voxels over {quartile:.0f}, {remedy}"
    return [
        Check.at_most("hu_lowest", channel, low, MAX_LOWEST_HU, no_air),
        Check.at_most("hu_upper_quartile", channel, quartile, MAX_UPPER_QUARTILE_HU, too_dense),
    ]


def _motion(volume: Volume, channel: str) -> list[Check]:
    slices = _central_slices(volume.array, volume.grid)
    # Skin, fat and bone also give repeated edges, so a wider rim is left out of a whole head.
    value = _edge_autocorrelation(*slices, rim_mm=3 if is_stripped(volume) else 16)
    if value is None:
        return []
    finding = (
        f"has edges that repeat along one axis (correlation {value:.3f}). Look at it for motion, "
        "and use a repeat of the sequence if there is one."
    )
    return [Check.at_most("motion", channel, value, MAX_EDGE_AUTOCORRELATION, finding)]


def coverage(share: float, channel: str, of_what: str, limit: float = MIN_COVERAGE) -> Check:
    finding = f"covers {share:.0%} of {of_what}. Check that the lesion is inside it."
    return Check.at_least("coverage", channel, share, limit, finding)


def pet_alignment(pet: FloatArray, ct: FloatArray, grid: Grid, channel: str) -> Check:
    """The share of the PET's activity in air that is over 10 mm outside the CT's body."""
    step = max(1, round(4 / grid.spacing[0]))
    pet, ct = (array[::step, ::step, ::step] for array in (np.maximum(pet, 0), ct))
    body: BoolArray = np.array([ndimage.binary_fill_holes(plane > -900) for plane in ct])
    near = ndimage.maximum_filter(body, 2 * round(10 / (step * grid.spacing[0])) + 1)
    share = pet[~near].sum(dtype=np.float64) / max(pet.sum(dtype=np.float64), 1e-9)
    finding = (
        f"has {share:.0%} of its activity in the air around the CT's body. Check that the two "
        "are of one examination, and kept their positions."
    )
    return Check.at_most("pet_alignment", channel, share, MAX_UPTAKE_IN_AIR, finding)


def _central_slices(array: FloatArray, grid: Grid) -> tuple[FloatArray, tuple[float, float]]:
    """Slices from the middle half of the anatomy, across the thickest axis, and pixel sizes."""
    spacing = np.array(grid.spacing[::-1])
    axis = int(np.argmax(spacing > 0.95 * spacing.max()))
    array = np.moveaxis(array, axis, 0)
    sparse = array[:, ::4, ::4]
    area = (sparse > tissue_threshold(sparse)).sum(axis=(1, 2))
    share = np.cumsum(area) / np.maximum(area.sum(), 1)
    chosen = np.unique(np.searchsorted(share, np.linspace(0.25, 0.75, _SLICES)))
    rows, columns = np.delete(spacing, axis)
    return array[np.minimum(chosen, len(array) - 1)], (rows, columns)


def _body(slices: FloatArray, level: float) -> BoolArray:
    """Each slice's largest bright parts, with their holes filled."""
    body = np.zeros(slices.shape, bool)
    for plane, values in zip(body, slices, strict=True):
        dark, _ = ndimage.label(np.pad(values <= level, 1, constant_values=True))
        parts, count = ndimage.label(dark[1:-1, 1:-1] != dark[0, 0])
        if count:
            sizes = np.bincount(parts.ravel())[1:]
            plane[:] = np.r_[False, sizes > 0.3 * sizes.max()][parts]
    return body


def _edge_autocorrelation(
    slices: FloatArray, pixel: tuple[float, float], rim_mm: float
) -> float | None:
    """The median absolute autocorrelation of the tissue's edges, at lags of 12 to 70 mm.

    Motion repeats every edge at many distances along the phase-encoding axis, which anatomy does
    not. Resampling from thick slices repeats edges at a few distances only, and the median ignores
    those. The larger of the two axes' values counts, and the outer `rim_mm` are left out. None for
    a small image.
    """
    margin = [1, *(2 * round(rim_mm / size) + 1 for size in pixel)]
    inside = ndimage.minimum_filter(_body(slices, tissue_threshold(slices)), margin)
    if np.count_nonzero(inside) < max(_MIN_VOXELS, _MIN_AREA_MM2 / (pixel[0] * pixel[1])):
        return None
    box = bounding_box(inside)
    slices, inside = slices[box], inside[box]
    medians = []
    for axis, size in zip((1, 2), pixel, strict=True):
        edges = ndimage.gaussian_filter1d(slices, max(1 / size, 0.7), axis, order=2) * inside
        # A few bright vessels must not outweigh the rest.
        edges = np.clip(edges, *np.percentile(edges[inside], (2, 98)))
        length = edges.shape[axis]
        power = np.abs(fft.rfft(edges, 2 * length, axis)) ** 2
        correlation = fft.irfft(power.sum(axis=(0, 3 - axis)))[:length]
        far = np.abs(correlation[slice(*(round(lag / size) for lag in _LAGS_MM))])
        medians.append(np.median(far) / correlation[0] if far.size and correlation[0] else 0)
    return float(max(medians))
