"""3D Slicer's segmentation files (.seg.nrrd): named segments, in layers where they overlap."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from radnet.arrays import BoolArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging.formats.itk_files import read_layers
from radnet.imaging.formats.text_header import is_nrrd, read_text_header
from radnet.imaging.masks.tissues import chosen_structures, label_map, unique_names
from radnet.imaging.volume import Volume

_DEFAULT_NAME = re.compile(r"Segment[_ ](\d+)")


@dataclass(frozen=True)
class SlicerSegment:
    name: str
    layer: int
    # None in files from before Slicer 4.11, where each segment has a layer to itself.
    value: int | None

    def voxels(self, layers: Sequence[Volume]) -> BoolArray:
        array = layers[self.layer].array
        inside: BoolArray = array != 0 if self.value is None else array == self.value
        return inside


def segments_in(path: Path) -> list[SlicerSegment]:
    """The segments that a file's header describes; none if it is not a Slicer segmentation."""
    pairs = read_text_header(path).pairs if is_nrrd(path) else {}
    stored = {pairs.get(f"Segmentation_{key}Representation") for key in ("Master", "Source")}
    if "Fractional labelmap" in stored:
        raise CaseError(f"{path.name} is a fractional labelmap. Save it as a binary labelmap.")
    numbers = {int(found[1]) for key in pairs if (found := re.match(r"Segment(\d+)_", key))}
    segments = [_segment(pairs, number) for number in sorted(numbers)]
    names = unique_names([segment.name for segment in segments], range(1, len(segments) + 1))
    return [replace(segment, name=name) for segment, name in zip(segments, names, strict=True)]


def _segment(pairs: Mapping[str, str], number: int) -> SlicerSegment:
    keys = ("Name", "ID", "Layer", "LabelValue")
    name, identifier, layer, value = (pairs.get(f"Segment{number}_{key}") for key in keys)
    name = name or identifier or f"Segment_{number + 1}"
    if value is None:
        return SlicerSegment(name, int(layer or number), None)
    return SlicerSegment(name, int(layer or 0), int(value))


def read_segments(
    path: Path, segments: Sequence[SlicerSegment], choice: str | None, protocol: Protocol
) -> Volume:
    """The chosen segments as the protocol's written labels. Inner tissues overwrite outer ones."""
    layers = read_layers(path)
    _require_described(path.name, segments, layers)
    if choice is None and len(protocol.labels) > 1 and _is_plain_label_map(segments, layers):
        labels, notes = label_map(layers[0], path.name, None, protocol)
        return replace(layers[0], array=labels, notes=layers[0].notes + notes)
    if choice is None:
        # Skip segments that are empty and still have their default name.
        used = [
            s for s in segments if not _DEFAULT_NAME.fullmatch(s.name) or s.voxels(layers).any()
        ]
        segments = used or segments
    # Values repeat from layer to layer, and a number means the segment in the first that has it.
    ordered = sorted(segments, key=lambda segment: segment.layer)
    names, values = [s.name for s in ordered], [s.value for s in ordered]
    labels = np.zeros(layers[0].grid.shape, np.uint8)
    notes = []
    for place, label in chosen_structures(path.name, names, choice, protocol, values).items():
        labels[ordered[place].voxels(layers)] = label
        notes.append(f"segment {names[place]!r} was read as label {label}")
    return replace(layers[0], array=labels, notes=layers[0].notes + notes)


def _is_plain_label_map(segments: Sequence[SlicerSegment], layers: Sequence[Volume]) -> bool:
    """Whether the names only repeat the values, as when Slicer has imported a label map."""
    return len(layers) == 1 and all(
        (default := _DEFAULT_NAME.fullmatch(segment.name)) and int(default[1]) == segment.value
        for segment in segments
    )


def _require_described(
    name: str, segments: Sequence[SlicerSegment], layers: Sequence[Volume]
) -> None:
    """Refuse a file whose voxels do not match its header, as after a script has edited them."""
    remedy = "Save it again from 3D Slicer, or as a plain label map."
    if (needed := max(segment.layer for segment in segments) + 1) > len(layers):
        raise CaseError(f"{name} describes {needed} layers, and holds {len(layers)}. {remedy}")
    for number, layer in enumerate(layers):
        described = {segment.value for segment in segments if segment.layer == number}
        if None in described:
            continue
        if stray := set(np.unique(layer.array[layer.array != 0]).tolist()) - described:
            raise CaseError(f"{name} has value {min(stray):g}, which no segment has. {remedy}")
