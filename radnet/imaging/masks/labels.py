"""The user's mask, on the grid of the user's reference image."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from radnet.arrays import FloatArray
from radnet.cohort.case import Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging.dicom.structures import StructureFile
from radnet.imaging.formats.reading import CaseReader, read_file, reading
from radnet.imaging.formats.slicer import read_segments, segments_in
from radnet.imaging.formats.source_files import is_image_file
from radnet.imaging.grid import Grid, bounding_box, resample
from radnet.imaging.masks.geometry import with_geometry
from radnet.imaging.masks.tissues import chosen_structures, label_map
from radnet.imaging.point import box_around, refuse_mask_outside
from radnet.imaging.scan import Placement, Scan, move_labels
from radnet.imaging.volume import DicomIds, Volume

# A mask with more of its volume outside the image, or outside the stripped brain, is refused.
MAX_SHARE_OUTSIDE = 0.2


def read_labels(
    source: Source, scan: Scan, protocol: Protocol
) -> tuple[sitk.Image, tuple[str, ...]]:
    """An image file, RTSTRUCT or SEG as the protocol's written labels, and notes."""
    with CaseReader() as reader:
        labels, notes = labels_on_reference(source, scan.placements, protocol, reader)
    if scan.point:
        box = scan.grid.cropped(box_around(scan.point, scan.grid))
        to_reference = scan.placements[scan.reference].transform
        refuse_mask_outside(labels, scan.user_grid, box.moved(to_reference), source.path.name)
    if protocol.brain and protocol.brain.strip_skull and labels.any():
        notes += _within_brain(labels, scan, source.path.name)
    return scan.user_grid.image(labels), tuple(f"mask: {note}" for note in notes)


def labels_as_drawn(source: Source, scan: Scan, protocol: Protocol) -> sitk.Image | None:
    """The labels of an image file on their own grid, where that is not the reference image's."""
    if not is_image_file(source.path):
        return None
    reference = scan.placements[protocol.reference]
    with reading(source.path):
        volume = _file_labels(source.path, source.choice or protocol.choose.get("mask"), protocol)
    volume = _with_trusted_grid(volume, source.path.name, scan.placements, reference)
    mask_channel = scan.placements[_channel_with_grid(volume.grid, scan.placements)]
    in_place = np.allclose(mask_channel.transform, reference.transform) and not volume.grid.sheared
    if not in_place or volume.grid.matches(scan.user_grid):
        return None
    return volume.grid.image(volume.array)


def labels_on_reference(
    source: Source, placements: Mapping[str, Placement], protocol: Protocol, reader: CaseReader
) -> tuple[NDArray[np.uint8], list[str]]:
    name, reference = source.path.name, placements[protocol.reference]
    choice = source.choice or protocol.choose.get("mask")
    target = reference.grid.unsheared()
    # The reference comes first, so that it wins where several channels fit.
    placements = {protocol.reference: reference, **placements}
    with reading(source.path):
        if is_image_file(source.path):
            volume = _file_labels(source.path, choice, protocol)
            if not volume.array.any():
                return np.zeros(target.shape, np.uint8), volume.notes
            volume = _with_trusted_grid(volume, name, placements, reference)
            if volume.grid.matches(target):
                return volume.array, volume.notes
            mask_channel = _channel_with_grid(volume.grid, placements)
            pieces = [volume]
            notes = [*volume.notes, f"resampled in physical space from {volume.grid}"]
        else:
            structures = StructureFile(_mask_file(source.path, reader))
            mask_channel = _channel_with_series(structures.provenance, placements, name)
            image = placements[mask_channel].grid.unsheared()
            pieces, notes = structures.slabs(choice, protocol, image)
    if not pieces:
        _refuse_empty(name)
    transform = placements[mask_channel].transform @ np.linalg.inv(reference.transform)
    if not np.allclose(transform, np.eye(4)):
        notes.append(f"drawn on {mask_channel}, and moved with it onto {protocol.reference}")
    notes += _within_image(pieces, target.moved(transform), name)
    return _merge_pieces(pieces, target, transform), notes


def mask_problems(source: Source, protocol: Protocol, reader: CaseReader) -> list[str]:
    """The errors in a mask file alone, for a case whose reference image cannot be read."""
    name, choice = source.path.name, source.choice or protocol.choose.get("mask")
    try:
        with reading(source.path):
            if is_image_file(source.path):
                _file_labels(source.path, choice, protocol)
            else:
                structures = StructureFile(_mask_file(source.path, reader))
                chosen_structures(name, structures.names, choice, protocol, structures.numbers)
    except CaseError as error:
        return [str(error)]
    return []


def _file_labels(path: Path, choice: str | None, protocol: Protocol) -> Volume:
    """Read a label map. `choice` names Slicer segments, a 4D file's volume, or label values."""
    if segments := segments_in(path):
        volume = read_segments(path, segments, choice, protocol)
    else:
        volume = read_file(path, "mask", None, choice)
        values = choice if volume.volumes == 1 else None
        array, notes = label_map(volume, path.name, values, protocol)
        volume = replace(volume, array=array, notes=volume.notes + notes)
    if not volume.array.any() and not volume.own_labels:
        _refuse_empty(path.name)
    return volume


def _refuse_empty(name: str) -> NoReturn:
    raise CaseError(f"{name} is empty. Give a mask of the lesion, or leave the case out.")


def _mask_file(path: Path, reader: CaseReader) -> Path:
    catalogue = reader.catalogue(path)
    if len(catalogue.masks) == 1:
        return catalogue.masks[0]
    if path in catalogue.damaged:
        raise EOFError
    if catalogue.masks:
        files = ", ".join(f"{mask.parent.name}/{mask.name}" for mask in catalogue.masks)
        raise CaseError(f"{path.name} holds several RTSTRUCT or SEG files ({files}). Give one.")
    raise CaseError(
        f"{path.name} is not, and does not hold, a readable RTSTRUCT or SEG. Give one of those, "
        "or a NIfTI, NRRD or MetaImage label map."
    )


def _with_trusted_grid(
    volume: Volume, name: str, placements: Mapping[str, Placement], reference: Placement
) -> Volume:
    """The mask, with its geometry checked or restored if it matches no channel's grid."""
    grids = (grid for place in placements.values() for grid in (place.grid, place.grid.unsheared()))
    if any(map(volume.grid.matches, grids)):
        return volume
    return with_geometry(volume, name, reference)


def _channel_with_grid(grid: Grid, placements: Mapping[str, Placement]) -> str:
    matches = (name for name, placement in placements.items() if grid.matches(placement.grid))
    return next(matches, next(iter(placements)))


def _channel_with_series(ids: DicomIds, placements: Mapping[str, Placement], name: str) -> str:
    for channel, placement in placements.items():
        if ids.series and ids.series == placement.provenance.series:
            return channel
    for channel, placement in placements.items():
        space = placement.provenance.frame_of_reference
        if not space or not ids.frame_of_reference or space == ids.frame_of_reference:
            return channel
    raise CaseError(
        f"{name} was drawn on another series, in another frame of reference, so its positions "
        "mean nothing in these images. Give the series that it was drawn on."
    )


def _within_image(pieces: list[Volume], image: Grid, name: str) -> list[str]:
    inside = np.concatenate([image.contains(p.grid.positions(p.array)) for p in pieces])
    outside = 1 - inside.mean()
    if outside > MAX_SHARE_OUTSIDE:
        found = "does not overlap" if outside == 1 else f"lies {outside:.0%} outside"
        ends = (pieces[0].grid, pieces[-1].grid)
        where = ends[0] if len(pieces) == 1 else "slices from {} to {}".format(*ends)
        raise CaseError(
            f"{name} {found} the image. The mask has {where}; the image has {image}. Check that "
            "they belong together, and that the mask kept the image's header."
        )
    return [f"{outside:.1%} of it lies outside the image and was left out"] if outside else []


def _merge_pieces(pieces: list[Volume], target: Grid, transform: FloatArray) -> NDArray[np.uint8]:
    labels = np.zeros(target.shape, np.uint8)
    for piece in pieces:
        box = target.moved(transform).box_covering(piece.grid)
        if labels[box].size:
            part = resample(piece.array, piece.grid, target.cropped(box), transform, labels=True)
            np.copyto(labels[box], part, where=part != 0)
    if labels.any():
        return labels
    largest = max(pieces, key=lambda piece: np.count_nonzero(piece.array))
    return move_labels(largest.array, largest.grid, target, transform)


def _within_brain(labels: NDArray[np.uint8], scan: Scan, name: str) -> list[str]:
    """Check that the mask lies in the brain, since skull stripping sets all other voxels to 0."""
    box = bounding_box(labels)
    reference = sitk.GetArrayViewFromImage(scan.channels[scan.reference])
    back = np.linalg.inv(scan.placements[scan.reference].transform)
    under = resample(reference, scan.grid, scan.user_grid.cropped(box), back, labels=True)
    return outside_brain(float(np.mean(under[labels[box] != 0] == 0)), name)


def outside_brain(outside: float, name: str) -> list[str]:
    if outside > MAX_SHARE_OUTSIDE:
        raise CaseError(
            f"{name} lies {outside:.0%} outside the brain. Check that it belongs to these images; "
            "for a lesion outside the brain, set data.brain.strip_skull=false."
        )
    return [f"{outside:.1%} of it lies outside the brain, where images are 0"] * (outside >= 0.01)
