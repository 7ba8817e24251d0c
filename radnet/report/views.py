"""A case's images and its mask's measurements, as its page and the gallery show them."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from scipy import ndimage

from radnet.cohort.protocol import Protocol
from radnet.features.radiomics.shape import shape_3d
from radnet.pipeline.stages import MaskedScan, PreparedScan
from radnet.report.names import word
from radnet.report.pages import picture_url
from radnet.report.viewer.data import strongest_slice, viewer_data
from radnet.report.viewer.scene import PLANES, Scene
from radnet.report.viewer.stills import still

# Part of the cache key: raise it with any change to what `views_of` returns.
VERSION = 2
# How many times as wide as the lesion a view is, and its least width in mm.
_WITH_SURROUNDINGS, _CLOSE_UP = (2.8, 110), (1.5, 40)
_STILL_PIXELS, _MAP_PIXELS = 300, 200
# For all of a page's images, which keeps it under 5 MB.
_MOST_BYTES = 4_600_000


class Still(TypedDict):
    picture: str
    # The patient's directions at its left, right, top and bottom.
    sides: str
    title: str


class MapStill(Still):
    """With these fields of its overlay."""

    kind: str
    caption: str
    key: Sequence[tuple[Sequence[str], str]]


class Views(TypedDict):
    """Plain values, so that they can be cached."""

    # What viewer.js reads.
    data: dict[str, Any]
    # By channel, its three planes.
    planes: dict[str, list[Still]]
    maps: list[MapStill]
    # By region: `colour`, `longest_mm`, `longest_axial_mm`, and its number of separate `parts`.
    regions: dict[str, dict[str, Any]]


def views_of(scene: Scene) -> Views:
    windows = {channel: scene.windows(channel) for channel in scene.scan.channels}
    view, close_up = scene.view(*_WITH_SURROUNDINGS), scene.view(*_CLOSE_UP)

    def picture(channel: str, *how: Any) -> str:
        return picture_url(still(scene, channel, next(iter(windows[channel].values())), *how))

    planes = {
        channel: [
            Still(
                picture=picture(channel, plane, scene.at[plane.axis], view, _STILL_PIXELS),
                sides=plane.sides,
                title=f"{word(channel)}, {plane.name.lower()}",
            )
            for plane in scene.planes
        ]
        for channel in windows
    }
    maps, axial = [], scene.planes[0]
    for one in scene.overlays:
        channel, strongest = one.channel or scene.scan.reference, strongest_slice(one)
        at = scene.at[0] if strongest is None else strongest
        drawn = picture(channel, axial, at, close_up, _MAP_PIXELS, one)
        maps.append(
            MapStill(
                picture=drawn,
                sides=axial.sides,
                title=one.title,
                kind=one.kind,
                caption=one.caption,
                key=one.key,
            )
        )
    room = _MOST_BYTES - sum(len(one["picture"]) for one in chain(maps, *planes.values()))
    data = viewer_data(scene, windows, room) | {"views": {"lesion": close_up, "first": view}}
    return Views(data=data, planes=planes, maps=maps, regions=_regions(scene))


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


def _regions(scene: Scene) -> dict[str, dict[str, Any]]:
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
                "parts": int(count),
            }
    return rows
