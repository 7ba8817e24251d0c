"""A quick look at a case, without registration or skull stripping."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from radnet.arrays import FloatArray
from radnet.cohort.case import Case, Point, Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, collecting
from radnet.imaging.channels import overlap_check, read_channel, refuse_copies, study_checks
from radnet.imaging.checks import Check, quality
from radnet.imaging.formats.reading import CaseReader
from radnet.imaging.grid import Grid, apply, bounding_box, resample
from radnet.imaging.intensity import blank_value
from radnet.imaging.masks.labels import labels_on_reference, mask_problems, outside_brain
from radnet.imaging.point import box_around, refuse_mask_outside, refuse_point_outside, voxel_of
from radnet.imaging.scan import Placement
from radnet.imaging.signature import signature
from radnet.imaging.volume import Volume

THUMBNAIL_PIXELS = 128


@dataclass(frozen=True, eq=False)
class Inspection:
    # Errors, each of which would make the case fail.
    problems: tuple[str, ...]
    notes: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    acquisition: dict[str, dict[str, float | str]] = field(default_factory=dict)
    # The reference's axial slice through the lesion, and its labels. Anterior is up, and the
    # patient's left is on the right.
    thumbnail: tuple[FloatArray, NDArray[np.uint8]] | None = None
    # Each channel's signature, for finding the same image under two patients.
    signatures: dict[str, tuple[float, ...]] = field(default_factory=dict)


def inspect_case(case: Case, protocol: Protocol) -> Inspection:
    """Check a case's images and mask. Problems are returned, and not raised."""
    with CaseReader() as reader:
        return _inspection(case, protocol, reader)


def _inspection(case: Case, protocol: Protocol, reader: CaseReader) -> Inspection:
    problem = case.problem or protocol.shortfall(case.images)
    problems = [problem] if problem else []
    volumes, checks = {}, []
    for name, modality in protocol.channels.items():
        if name in case.images:
            with collecting(CaseError, problems):
                volumes[name] = read_channel(case.images[name], name, protocol, reader)
                checks += quality.image_checks(volumes[name], name, modality)
    with collecting(CaseError, problems):
        refuse_copies(volumes)
    checks += study_checks(volumes)
    notes = [f"{name}: {note}" for name, volume in volumes.items() for note in volume.notes]
    acquisition = {name: _acquisition(volume) for name, volume in volumes.items()}
    reference = volumes.get(protocol.reference)
    if reference is None:
        if case.mask:
            problems += mask_problems(case.mask, protocol, reader)
        return Inspection(tuple(dict.fromkeys(problems)), tuple(notes), tuple(checks), acquisition)

    if not (protocol.brain and protocol.brain.register):
        for name in (name for name in volumes if name != protocol.reference):
            with collecting(CaseError, problems):
                checks.append(overlap_check(volumes, name, protocol))
    labels = np.zeros(reference.grid.unsheared().shape, np.uint8)
    if case.mask:
        with collecting(CaseError, problems):
            labels, found = _labels(case.mask, volumes, protocol, reader)
            notes += [f"mask: {note}" for note in found]
    if case.point:
        with collecting(CaseError, problems):
            refuse_point_outside(case.point, reference.grid, protocol.reference)
            whole = reference.grid.upright(protocol.spacing)
            box = whole.cropped(box_around(voxel_of(case.point, whole), whole))
            if case.mask:
                refuse_mask_outside(labels, reference.grid.unsheared(), box, case.mask.path.name)
    thumbnail = _thumbnail(reference, labels, case.point)
    signatures = {name: signature(volume.array) for name, volume in volumes.items()}
    return Inspection(
        tuple(problems), tuple(notes), tuple(checks), acquisition, thumbnail, signatures
    )


def _labels(
    mask: Source, volumes: Mapping[str, Volume], protocol: Protocol, reader: CaseReader
) -> tuple[NDArray[np.uint8], list[str]]:
    placements = {c: Placement(v.grid, np.eye(4), v.provenance) for c, v in volumes.items()}
    labels, found = labels_on_reference(mask, placements, protocol, reader)
    if not labels.any():
        raise CaseError(f"no tumour found in {mask.path.name}. Give a mask of the lesion.")
    array = volumes[protocol.reference].array
    strips = protocol.brain and protocol.brain.strip_skull and labels.shape == array.shape
    if strips and (blank := blank_value(array)) is not None:
        found += outside_brain(float(np.mean(array[labels != 0] == blank)), mask.path.name)
    return labels, found


def _acquisition(volume: Volume) -> dict[str, float | str]:
    short, middle, long = sorted(volume.grid.spacing)
    # The slice spacing is the one that differs from the other two. In PET it is often the shortest.
    across = short if long - middle < middle - short else long
    return {
        "size": " x ".join(map(str, volume.grid.size)),
        "spacing": " x ".join(f"{edge:.3g}" for edge in volume.grid.spacing),
        "pixel_mm": round(middle, 3),
        "slice_thickness_mm": round(across, 3),
        **volume.acquisition,
    }


def _thumbnail(
    reference: Volume, labels: NDArray[np.uint8], point: Point | None
) -> tuple[FloatArray, NDArray[np.uint8]]:
    grid = reference.grid.unsheared()
    upright = grid.upright(1.0)
    pixel = max(max(upright.size[:2]) / (THUMBNAIL_PIXELS - 0.5), min(grid.spacing))
    upright = grid.upright(pixel)
    # The file's own axis that is nearest to the body's, counted as in its (z, y, x) array.
    axis = 2 - int(np.abs(upright.axes[:, 2] @ grid.axes).argmax())
    index = np.array(voxel_of(point, grid)) if point else (np.array(labels.shape) - 1) / 2
    if labels.any():
        box = bounding_box(labels)
        areas = np.count_nonzero(labels[box], axis=tuple({0, 1, 2} - {axis}))
        index[axis] = box[axis].start + areas.argmax()
    affine = upright.affine
    height = (apply(grid.affine, index[::-1]) - affine[:3, 3]) @ upright.axes[:, 2]
    affine[:3, 3] += height * upright.axes[:, 2]
    plane = Grid.from_affine((*upright.size[:2], 1), affine)
    image = resample(reference.array, reference.grid, plane, extrapolate=True)
    return image[0], resample(labels, grid, plane, labels=True)[0]
