"""From a case's sources to its scan."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from radnet.arrays import BoolArray, FloatArray
from radnet.cohort.case import Point, Source
from radnet.cohort.protocol import BrainSteps, Protocol
from radnet.errors import CaseError
from radnet.imaging import intensity
from radnet.imaging.brain.bias import bias_corrected
from radnet.imaging.brain.quality import sequence_checks
from radnet.imaging.brain.study import plan_brain_grid
from radnet.imaging.channels import overlap_check, read_channel, refuse_copies, study_checks
from radnet.imaging.checks import quality
from radnet.imaging.formats.reading import CaseReader
from radnet.imaging.grid import Grid, resample
from radnet.imaging.point import BOX_MM, box_around, refuse_point_outside, voxel_of
from radnet.imaging.scan import GridPlan, Placement, Scan
from radnet.imaging.signature import signature
from radnet.imaging.volume import Volume

# Both are part of the cache key. Raise the first when the voxels of a scan change, which saved
# models then warn of. Raise the second when only checks, notes or the files that are read change.
VERSION = 6
READING_VERSION = 2

MIN_BRAIN_COVERAGE = 0.95


def prepare_scan(
    images: Mapping[str, Source],
    protocol: Protocol,
    point: Point | None = None,
    box_mm: float = BOX_MM,
) -> Scan:
    """Read a case's channels, and interpolate each once onto the working grid.

    With a point, the scan is a box around it, whose voxels are those of the whole scan.
    """
    if problem := protocol.shortfall(images):
        raise CaseError(problem)
    with CaseReader() as reader:
        volumes = {c: read_channel(images[c], c, protocol, reader) for c in protocol.channels}
    refuse_copies(volumes)
    if point:
        refuse_point_outside(point, volumes[protocol.reference].grid, protocol.reference)
    checks = study_checks(volumes)
    for name, volume in volumes.items():
        checks += quality.image_checks(volume, name, protocol.channels[name])
    signatures = {name: signature(volume.array) for name, volume in volumes.items()}

    if protocol.brain:
        plan = plan_brain_grid(volumes, protocol, protocol.brain)
    else:
        whole = volumes[protocol.reference].grid.upright(protocol.spacing)
        plan = GridPlan(whole, {name: np.eye(4) for name in volumes})
    to_reference = plan.transforms[protocol.reference]
    grid = _box(point, to_reference, plan, box_mm) if point else plan.grid
    if protocol.brain:
        arrays = _brain_channels(volumes, protocol, protocol.brain, plan)
        arrays = {name: _cut(array, plan.grid, grid) for name, array in arrays.items()}
    else:
        arrays = _body_channels(volumes, protocol, plan, grid)
    notes = [f"{name}: {note}" for name, volume in volumes.items() for note in volume.notes]
    return Scan(
        {name: grid.image(arrays.pop(name)) for name in protocol.channels},
        protocol.reference,
        {
            c: Placement(v.grid, plan.transforms[c], v.provenance, signatures[c])
            for c, v in volumes.items()
        },
        (*notes, *plan.notes),
        (*checks, *plan.checks),
        voxel_of(point, grid, to_reference) if point else None,
        plan.scales,
    )


def _box(point: Point, to_reference: FloatArray, plan: GridPlan, edge_mm: float) -> Grid:
    whole = plan.grid
    if not whole.moved(to_reference).contains(np.array([point]))[0] and plan.brain is not None:
        raise CaseError("the point is outside the brain. Move it into the lesion, or leave it out.")
    plan.notes.append(f"kept a box of {edge_mm:g} mm around the point")
    return whole.cropped(
        whole.clipped(box_around(voxel_of(point, whole, to_reference), whole, edge_mm))
    )


def _cut(array: FloatArray, whole: Grid, box: Grid) -> FloatArray:
    return array if box == whole else resample(array, whole, box)


def _body_channels(
    volumes: Mapping[str, Volume], protocol: Protocol, plan: GridPlan, box: Grid
) -> dict[str, FloatArray]:
    plan.checks += [overlap_check(volumes, c, protocol) for c in volumes if c != protocol.reference]
    arrays = {}
    for name, volume in volumes.items():
        modality = protocol.channels[name]
        if modality == "mr":
            # Over the whole anatomy, so that the z-scores do not depend on the point.
            scores = _z_scored_in_foreground(volume, name, plan)
            arrays[name] = _cut(scores, plan.grid, box)
        else:
            part = volume if box == plan.grid else _part_under(volume, box)
            arrays[name] = _on_grid(part, name, modality, replace(plan, grid=box))
    first = {modality: name for name, modality in reversed(list(protocol.channels.items()))}
    if "pet" in first and "ct" in first:
        pet, ct, grid = arrays[first["pet"]], arrays[first["ct"]], box
        if box != plan.grid:
            # The check needs the body's outline, which a box does not hold.
            grid = plan.grid.upright(4.0)
            pet, ct = (_coarse(volumes[first[kind]], kind, grid) for kind in ("pet", "ct"))
        plan.checks.append(quality.pet_alignment(pet, ct, grid, first["pet"]))
    return arrays


def _coarse(volume: Volume, modality: str, grid: Grid) -> FloatArray:
    return resample(volume.array, volume.grid, grid, fill=intensity.background_value(modality))


def _part_under(volume: Volume, box: Grid) -> Volume:
    part = volume.grid.box_covering(box)
    if not volume.array[part].size:
        return volume
    return replace(volume, array=volume.array[part], grid=volume.grid.cropped(part))


def _brain_channels(
    volumes: Mapping[str, Volume], protocol: Protocol, steps: BrainSteps, plan: GridPlan
) -> dict[str, FloatArray]:
    assert plan.brain is not None
    arrays = {c: _on_grid(volumes[c], c, m, plan) for c, m in protocol.channels.items()}
    sequences = {name: arrays[name] for name in arrays if protocol.channels[name] == "mr"}
    in_all = plan.brain.copy()
    for name, volume in volumes.items():
        imaged = _imaged(volume, name, plan, within=plan.brain if steps.strip_skull else None)
        within = imaged & plan.brain
        share = np.count_nonzero(within) / np.count_nonzero(plan.brain)
        plan.checks.append(quality.coverage(share, name, "the brain", MIN_BRAIN_COVERAGE))
        if name not in sequences:
            continue
        in_all &= within
        if steps.n4 and within.any():
            sequences[name] = bias_corrected(sequences[name], within, plan.grid)
            plan.notes.append(f"{name}: bias field corrected by N4")
        plan.scales[name] = intensity.ZScore.of(sequences[name][within], name)
        arrays[name] = plan.scales[name].standardise(sequences[name])
        arrays[name][~(within if steps.strip_skull else imaged)] = 0
    plan.checks += sequence_checks(sequences, in_all, plan.grid)
    return arrays


def _on_grid(volume: Volume, name: str, modality: str, plan: GridPlan) -> FloatArray:
    array, transform = volume.array, plan.transforms[name]
    if modality == "ct" and array.min() <= intensity.PADDING_HU:
        # In place, since a copy of a large CT takes a gigabyte.
        for plane in array:
            plane[plane <= intensity.PADDING_HU] = intensity.AIR_HU
        plan.notes.append(f"{name}: padding outside the scanned circle was set to air")
    fill = intensity.background_value(modality)
    result = resample(array, volume.grid, plan.grid, transform, fill=fill)
    if not plan.grid.lies_on(volume.grid, transform):
        before = " x ".join(f"{edge:.3g}" for edge in volume.grid.spacing)
        plan.notes.append(
            f"{name}: interpolated from {before} mm to a working grid of "
            f"{plan.grid.spacing[0]:g} mm"
        )
        sample = intensity.subsample(array)
        # IBSI recommends rounding to whole HU after interpolation.
        if modality == "ct" and np.array_equal(sample, sample.round()):
            np.rint(result, out=result)
            result += 0.0
    return result


def _imaged(
    volume: Volume, name: str, plan: GridPlan, within: BoolArray | None = None
) -> BoolArray:
    """Where on the working grid a channel has data: in its field of view, and not masked out."""
    blank = intensity.blank_value(volume.array)
    shown = np.ones(volume.array.shape, bool) if blank is None else volume.array != blank
    shown = resample(shown, volume.grid, plan.grid, plan.transforms[name], labels=True)
    # Filling holes is slow, so it is skipped where the region of interest has none.
    complete = shown.all() if within is None else shown[within].all()
    return shown if complete else intensity.fill_holes(shown)


def _z_scored_in_foreground(volume: Volume, name: str, plan: GridPlan) -> FloatArray:
    array = _on_grid(volume, name, "mr", plan)
    imaged = _imaged(volume, name, plan)
    tissue = imaged & intensity.fill_holes(array > intensity.tissue_threshold(volume.array))
    # In a masked image all non-background voxels count as anatomy, unless many of them are air.
    masked = intensity.blank_value(volume.array) is not None and tissue.sum() > 0.8 * imaged.sum()
    plan.scales[name] = intensity.ZScore.of(array[imaged if masked else tissue], name)
    result = plan.scales[name].standardise(array)
    result[~imaged] = 0
    return result
