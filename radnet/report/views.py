"""Slices of a scan with the mask's outlines, as radiologists look at them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image, ImageColor
from scipy import ndimage

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.protocol import Protocol
from radnet.features.crop import largest_sections, planes
from radnet.imaging import Scan
from radnet.pipeline.stages import MaskedScan
from radnet.report.names import word
from radnet.report.pages import COLOURS, picture_url
from radnet.report.text import readable
from radnet.segmentation.labels import nested_regions

OUTLINES = ("#F0E442", "#56B4E9", "#D55E00", "#009E73", "#CC79A7")
_RGB = np.array([ImageColor.getrgb(colour) for colour in COLOURS])


@dataclass(frozen=True)
class Views:
    # Channel to its three planes.
    pictures: dict[str, list[str]]
    # Caption to an axial close-up.
    maps: dict[str, str]
    # Outline colour to what it encloses, and that volume in ml.
    legend: list[tuple[str, str, float]]
    source: str


def three_planes(
    scan: Scan,
    mask: sitk.Image,
    protocol: Protocol,
    source: str,
    evidence: Mapping[tuple[str, str | None, str], sitk.Image],
    clusters: Mapping[str, sitk.Image],
) -> Views:
    """Each channel through the lesion's largest section in each plane, and the maps over it.

    `evidence`, by target, channel and method, is in the working space.
    `clusters`, by channel, are on the user's grid.
    """
    labels = sitk.GetArrayFromImage(scan.from_user_grid(mask))
    at = largest_sections(labels > 0)
    pictures, greys = {}, {}
    for channel, image in scan.channels.items():
        slices = planes(sitk.GetArrayViewFromImage(image), at)
        window = display_range(np.concatenate([part.ravel() for part in slices]))
        greys[channel] = _grey(slices[0], window)
        pictures[channel] = [
            picture_url(outlined(part, outlines, protocol.written_labels, window, 260))
            for part, outlines in zip(slices, planes(labels, at), strict=True)
        ]
    maps, lesion = {}, labels[at[0]] > 0
    for (target, source_channel, method), image in evidence.items():
        axial = scan.channels[scan.reference][:, :, at[0] : at[0] + 1]
        values = sitk.GetArrayFromImage(sitk.Resample(image, axial))[0]
        values = (values / max(float(np.percentile(np.abs(values[lesion]), 99)), 1e-12)).clip(-1, 1)
        channel = source_channel or ""
        colours = np.where(values[..., None] > 0, *_RGB[[1, 0]])
        caption = f"{readable(method)}{f', {word(channel)}' if channel else ''}: {target}"
        maps[caption] = _close_up(greys[channel or scan.reference], colours, np.abs(values), lesion)
    for channel, image in clusters.items():
        found = sitk.GetArrayFromImage(scan.from_user_grid(image))[at[0]]
        colours = _RGB[(found.astype(int) - 1) % len(_RGB)]
        maps[f"ITH clusters, {word(channel)}"] = _close_up(
            greys[channel], colours, found > 0, lesion
        )
    tissues, voxel_ml = list(protocol.labels), float(np.prod(mask.GetSpacing())) / 1000
    regions = nested_regions(sitk.GetArrayViewFromImage(mask), protocol.written_labels)
    legend = [
        (OUTLINES[level % len(OUTLINES)], " + ".join(tissues[level:]), region.sum() * voxel_ml)
        for level, region in enumerate(regions)
    ]
    return Views(pictures, maps, legend, source)


def thumbnail(
    masked: MaskedScan, protocol: Protocol, size: int = 160, reference: Path | None = None
) -> str:
    """A data URL of the lesion's largest axial section, with the mask's outlines."""
    scan, mask = masked.load()
    labels = sitk.GetArrayFromImage(scan.from_user_grid(mask))
    at = largest_sections(labels > 0)[0]
    pixels = sitk.GetArrayViewFromImage(scan.channels[scan.reference])[at]
    window = display_range(pixels)
    return picture_url(outlined(pixels, labels[at], protocol.written_labels, window, size))


def display_range(values: FloatArray) -> tuple[float, float]:
    low, high = np.percentile(values, (0.5, 99.8))
    return float(low), float(max(high, low + 1e-6))


def outlined(
    pixels: FloatArray,
    labels: IntArray,
    values: Sequence[int],
    window: tuple[float, float],
    size: int,
) -> Image.Image:
    """A grey slice whose longer side has `size` pixels, with each nested region's outline."""
    grey = _grey(pixels, window)
    shape = [max(1, round(length * size / max(pixels.shape))) for length in pixels.shape[::-1]]
    picture = Image.fromarray(grey.astype(np.uint8)).resize(shape, Image.Resampling.BICUBIC)
    outlines = Image.fromarray(labels.astype(np.uint8)).resize(shape, Image.Resampling.NEAREST)
    colours = np.array(picture.convert("RGB"))
    for level, region in enumerate(nested_regions(np.asarray(outlines), values)):
        rim = region & ~ndimage.binary_erosion(region)
        colours[rim] = ImageColor.getrgb(OUTLINES[level % len(OUTLINES)])
    return Image.fromarray(colours)


def _grey(pixels: FloatArray, window: tuple[float, float]) -> FloatArray:
    grey = np.interp(pixels, window, (0, 255))
    # Outside a stripped brain the z-score is exactly 0, which would be mid-grey.
    return grey * (pixels != 0) if (pixels[[0, -1]] == 0).mean() > 0.5 else grey


def _close_up(
    grey: FloatArray, colours: np.ndarray, strength: np.ndarray, lesion: np.ndarray
) -> str:
    opacity = 0.85 * strength[..., None]
    blended = 0.8 * grey[..., None] * (1 - opacity) + colours * opacity
    rows, columns = ndimage.find_objects(lesion.view(np.uint8))[0]
    half = max(rows.stop - rows.start, columns.stop - columns.start) * 2 // 3 + 2
    y, x = (rows.start + rows.stop) // 2, (columns.start + columns.stop) // 2
    square = Image.fromarray(blended.astype(np.uint8)).crop(
        (x - half, y - half, x + half, y + half)
    )
    return picture_url(square.resize((192, 192), Image.Resampling.NEAREST))
