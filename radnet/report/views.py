"""A case's images and its mask's measurements, as its page and the gallery show them."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import ndimage

from radnet.cohort.protocol import Protocol
from radnet.features.radiomics.shape import shape_3d
from radnet.pipeline.stages import MaskedScan, PreparedScan
from radnet.report.names import word
from radnet.report.pages import picture_url
from radnet.report.viewer.data import strongest_slice, viewer_data
from radnet.report.viewer.overlays import Overlay
from radnet.report.viewer.scene import PLANES, Scene
from radnet.report.viewer.stills import still

# How many times as wide as the lesion a view is, and its least width in mm.
_WITH_SURROUNDINGS, _CLOSE_UP = (2.8, 110), (1.5, 40)
_STILL_PIXELS = 300
# For all of a page's images, which keeps it under 5 MB.
_MOST_BYTES = 4_600_000


class Still(NamedTuple):
    picture: str
    # The patient's directions at its left, right, top and bottom.
    sides: str
    title: str


@dataclass(frozen=True)
class Views:
    # What viewer.js reads.
    data: dict[str, Any]
    # By channel, its three planes.
    planes: Mapping[str, list[Still]]
    maps: list[tuple[Still, Overlay]]
    # By region: `colour`, `longest_mm`, `longest_axial_mm`, and its number of separate `parts`.
    regions: pd.DataFrame

    @classmethod
    def of(cls, scene: Scene) -> Self:
        windows = {channel: scene.windows(channel) for channel in scene.scan.channels}
        first = {channel: next(iter(presets.values())) for channel, presets in windows.items()}
        view, close_up = scene.view(*_WITH_SURROUNDINGS), scene.view(*_CLOSE_UP)
        planes: dict[str, list[Still]] = {channel: [] for channel in windows}
        for channel, stills in planes.items():
            for plane in scene.planes:
                at = scene.at[plane.axis]
                picture = still(scene, channel, first[channel], plane, at, view, _STILL_PIXELS)
                stills.append(
                    Still(
                        picture_url(picture), plane.sides, f"{word(channel)}, {plane.name.lower()}"
                    )
                )
        maps, axial = [], scene.planes[0]
        for overlay in scene.overlays:
            channel, strongest = overlay.channel or scene.scan.reference, strongest_slice(overlay)
            at = scene.at[0] if strongest is None else strongest
            picture = still(scene, channel, first[channel], axial, at, close_up, 200, overlay)
            maps.append((Still(picture_url(picture), axial.sides, overlay.title), overlay))
        views = {"lesion": close_up, "first": view}
        drawn = [*chain(*planes.values()), *(one for one, _ in maps)]
        data = viewer_data(scene, windows, _MOST_BYTES - sum(len(one.picture) for one in drawn))
        return cls(data | {"views": views}, planes, maps, _regions(scene))


def thumbnail(
    case: MaskedScan | PreparedScan,
    protocol: Protocol,
    size: int = 160,
    reference: Path | None = None,
) -> str:
    """A data URL of the lesion's largest axial section, with the outlines of both masks."""
    prepared, mask = (case.prepared, case.path) if isinstance(case, MaskedScan) else (case, None)
    scene = Scene.of(prepared.scan(), protocol, mask, reference)
    channel = scene.scan.reference
    window, view = next(iter(scene.windows(channel).values())), scene.view(*_CLOSE_UP)
    return picture_url(still(scene, channel, window, PLANES[0], scene.at[0], view, size))


def _regions(scene: Scene) -> pd.DataFrame:
    """Diameters are those of a region's largest part, so that a stray voxel cannot stretch them."""
    rows: dict[str, dict[str, Any]] = {}
    for name, colour, labels in scene.regions:
        rows[name] = {
            "colour": colour,
            "longest_mm": np.nan,
            "longest_axial_mm": np.nan,
            "parts": 0,
        }
        if (region := np.isin(scene.mask.values, labels)).any():
            parts, count = ndimage.label(region, np.ones((3, 3, 3)))
            largest = parts == np.bincount(parts[region]).argmax()
            shape = shape_3d(largest, np.full(3, scene.spacing))
            rows[name] |= {
                "longest_mm": shape["Maximum3DDiameter"],
                "longest_axial_mm": shape["Maximum2DDiameterSlice"],
                "parts": count,
            }
    return pd.DataFrame.from_dict(rows, "index")
