"""Maps as colours over the scan, each with its key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import SimpleITK as sitk
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import ImageColor

from radnet.features.legend import MapLegend
from radnet.imaging import Scan
from radnet.report.names import word
from radnet.report.text import measurement, readable
from radnet.report.viewer.boxes import VoxelBox

# The orange and blue of the page's bars, made lighter for a dark image.
_FOR, _AGAINST = "#FF8A1F", "#3FA9FF"
_LABELS = ("#E69F00", "#56B4E9", "#009E73", "#CC79A7", "#0072B2", "#D55E00", "#F0E442", "#BBBBBB")
type Palette = NDArray[np.uint8]


@dataclass(frozen=True)
class Overlay:
    title: str
    # The name of all maps that have this caption.
    kind: str
    caption: str
    # The channel to show it over.
    channel: str | None
    # Positions in `palette`, which has 256 RGBA colours. Position 0 is clear.
    box: VoxelBox
    palette: Palette
    # Each entry's colours, of which several make a bar, and its text.
    key: Sequence[tuple[Sequence[str], str]]
    smooth: bool = False


class Evidence(NamedTuple):
    """Which map of what moved the CNN's output."""

    target: str
    channel: str | None
    method: str


def measured_overlay(image: sitk.Image, legend: MapLegend, scan: Scan) -> Overlay | None:
    """An extractor's map on the user's grid. None if nothing of it lies in the scan."""
    values = np.nan_to_num(sitk.GetArrayFromImage(scan.from_user_grid(image)), copy=False)
    box = VoxelBox.of(values)
    values, drawn = box.values, box.values != 0
    if not drawn.any():
        return None
    key: list[tuple[Sequence[str], str]] = []
    if legend.labels:
        palette = np.zeros((256, 4), np.uint8)
        for place, (label, name) in enumerate(legend.labels.items()):
            colour = _LABELS[place % len(_LABELS)]
            palette[label] = ImageColor.getcolor(colour, "RGBA")
            key += [([colour], name)] * bool((values == label).any())
    else:
        ends = np.percentile(values[drawn], (1, 99)).tolist()
        values, palette = np.interp(values, ends, (1, 255)).round() * drawn, ramp("viridis")
        key = [
            (
                stops(palette),
                "{} to {}; 0 is left clear".format(*(measurement(end, 3) for end in ends)),
            )
        ]
    title = _titled(legend.title, legend.channel)
    box = replace(box, values=values.astype(np.uint8))
    return Overlay(title, legend.title, legend.caption, legend.channel, box, palette, key)


def evidence_overlay(
    image: sitk.Image, evidence: Evidence, directions: tuple[str, str], scan: Scan
) -> Overlay:
    """`directions` are where positive values push the prediction, and where negative ones do."""
    box = VoxelBox.placed(image, scan.grid)
    sizes = np.abs(box.values[box.values != 0])
    largest = np.percentile(sizes, 99) if sizes.size else 1
    places = 128 + np.rint(127 * (box.values / largest).clip(-1, 1))
    palette = np.zeros((256, 4), np.uint8)
    palette[128:, :3], palette[:128, :3] = map(ImageColor.getrgb, (_FOR, _AGAINST))
    palette[1:, 3] = 255 * np.abs(np.linspace(-1, 1, 255)) ** 0.7
    found = (places > 128).any(), (places < 128).any()
    key = [
        ([colour], text)
        for colour, text, shown in zip((_FOR, _AGAINST), directions, found, strict=True)
        if shown
    ]
    return Overlay(
        f"{_titled(readable(evidence.method), evidence.channel)}: {evidence.target}",
        "The CNN's maps" if key else readable(evidence.method),
        "Where the image moved the CNN's output. Each map has its own scale."
        if key
        else "This map is empty: the method found no evidence for the prediction.",
        evidence.channel,
        replace(box, values=places.astype(np.uint8)),
        palette,
        key,
        smooth=True,
    )


def ramp(name: str) -> Palette:
    palette: Any = colormaps[name](np.arange(256), bytes=True)
    palette[0] = 0
    return palette


def stops(palette: Palette) -> list[str]:
    return [f"#{bytes(colour[:3]).hex()}" for colour in palette[1::63]]


def _titled(title: str, channel: str | None) -> str:
    return f"{title}, {word(channel)}" if channel else title
