"""A scene as the JSON that templates/viewer.js reads.

Values are rounded, and then compressed without loss. A scan that does not fit the page keeps
its full resolution around the lesion, and is averaged down elsewhere.
"""

import base64
import math
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np

from radnet.report.names import word
from radnet.report.viewer.boxes import VoxelBox
from radnet.report.viewer.overlays import Overlay, ramp, stops
from radnet.report.viewer.scene import REFERENCE, Scene, Window, largest_slices
from radnet.report.viewer.stills import OPACITY

_LEAST_BYTES = 1_000_000
_MARGINS_MM = (96, 64, 48, 32, 16, 8)
# What the averaged copy of a whole scan may take of the page.
_OVERVIEW_SHARE = 0.4
# How many times larger the steps of its values are.
_ROUGHER = {"ct": 8, "mr": 1.5, "pet": 1.5}
# How many grey levels the automatic window of an MR or a PET image has.
_LEVELS = {"mr": 128, "pet": 512}
_UNITS = {"ct": "HU", "pet": "SUV", "mr": ""}


def viewer_data(
    scene: Scene, windows: Mapping[str, dict[str, Window]], room: int
) -> dict[str, Any]:
    """`room` is the number of bytes that it may take."""
    scan, modalities = scene.scan, scene.protocol.channels
    masks = {"mask": scene.mask, "reference": scene.reference}
    packed = {name: box.packed() for name, box in masks.items() if box and box.values.size}
    overlays = [_overlay(one) for one in scene.overlays]
    others = [*packed.values(), *(one["boxes"][0] for one in overlays)]
    room = max(room - sum(len(one["data"]) for one in others), _LEAST_BYTES)
    boxes = _images(scene, {k: next(iter(one.values())) for k, one in windows.items()}, room)
    if len(scan.channels) > 1:
        overlays += [_fusion(name, scene) for name in windows if modalities[name] == "pet"]
    return {
        "planes": [plane._asdict() for plane in scene.planes],
        "spacing": scene.spacing,
        "anatomy": [(side.start, side.stop) for side in scene.anatomy],
        "lesion": [(side.start, side.stop) for side in scene.lesion] if packed else None,
        "at": scene.at,
        # From a voxel's (x, y, z) to the point that a cohort table would give for it.
        "affine": scan.grid.moved(scan.placements[scan.reference].transform).affine[:3].tolist(),
        "channel": scan.reference,
        "channels": [
            {
                "name": name,
                "title": word(name),
                "unit": _UNITS[modalities[name]],
                "windows": list(presets.items()),
                "boxes": boxes[name],
            }
            for name, presets in windows.items()
        ],
        "regions": [
            {"title": word(name), "colour": colour, "labels": labels}
            for name, colour, labels in scene.regions
        ],
        "masks": packed,
        "referenceColour": REFERENCE,
        "overlays": overlays,
        "opacity": OPACITY,
    }


def _unit(box: VoxelBox, modality: str, window: Window) -> float:
    """The step to which values are rounded. The brightest voxel must fit into 16 bits."""
    if modality == "ct":
        return 1
    return max((window[1] - window[0]) / _LEVELS[modality], float(np.abs(box.values).max()) / 32767)


def _images(scene: Scene, windows: Mapping[str, Window], room: float) -> dict[str, list[Any]]:
    """Each channel's packed boxes, the coarse one first."""

    def cut(part: tuple[slice, ...]) -> dict[str, VoxelBox]:
        return {name: scene.voxels(name, part) for name in windows}

    def size(boxes: Mapping[str, VoxelBox], steps: Mapping[str, float]) -> float:
        return sum(box.packed_bytes(steps[name]) for name, box in boxes.items())

    def fitted(
        boxes: Mapping[str, VoxelBox], steps: Mapping[str, float], room: float
    ) -> dict[str, VoxelBox]:
        tries = (
            {name: box.shrunk(factor) for name, box in boxes.items()}
            for factor in count(math.ceil(math.cbrt(size(boxes, steps) / room)))
        )
        return next(one for one in tries if size(one, steps) <= room)

    whole, kinds = cut(scene.anatomy), scene.protocol.channels
    units = {k: _unit(box, kinds[k], windows[k]) for k, box in whole.items()}
    rough = {k: unit * _ROUGHER[kinds[k]] for k, unit in units.items()}
    # Fewer grey levels come before fewer voxels, but HU stay exact around the lesion.
    halfway = {k: units[k] if kinds[k] == "ct" else rough[k] for k in units}
    for steps in (units, halfway):
        if size(whole, steps) <= room:
            return {name: [box.packed(steps[name])] for name, box in whole.items()}
    if scene.lesion == scene.anatomy:
        return {k: [box.packed(rough[k])] for k, box in fitted(whole, rough, room).items()}
    overview = fitted(whole, rough, _OVERVIEW_SHARE * room)
    room -= size(overview, rough)
    for margin in _MARGINS_MM:
        if size(detail := cut(scene.around_lesion(margin)), units) <= room:
            break
    else:
        units, detail = rough, fitted(detail, rough, room)
    return {k: [overview[k].packed(rough[k]), detail[k].packed(units[k])] for k in whole}


def _overlay(overlay: Overlay) -> dict[str, Any]:
    return {
        "title": overlay.title,
        "caption": overlay.caption,
        "channel": overlay.channel,
        "key": overlay.key,
        "smooth": overlay.smooth,
        "palette": base64.b64encode(overlay.palette.tobytes()).decode(),
        "boxes": [overlay.box.packed()],
        "slice": strongest_slice(overlay),
    }


def strongest_slice(overlay: Overlay) -> int | None:
    """The axial slice in which it has the most colour."""
    opacity = overlay.palette[overlay.box.values, 3]
    return largest_slices(opacity, overlay.box)[0] if opacity.any() else None


def _fusion(channel: str, scene: Scene) -> dict[str, Any]:
    """A PET image in colour over another channel. It takes the PET's voxels and window."""
    palette = ramp("hot")
    palette[:, 3] = np.minimum(4 * np.arange(256), 255)
    return {
        "title": f"{word(channel)} fusion",
        "caption": f"The colours span the window of {word(channel)}.",
        "channel": next(name for name in scene.scan.channels if name != channel),
        "key": [(stops(palette), "")],
        "smooth": True,
        "palette": base64.b64encode(palette.tobytes()).decode(),
        "source": channel,
        "slice": None,
    }
