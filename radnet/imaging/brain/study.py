"""Plan a brain study's working grid, brain mask and registrations. No image is resampled here."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.cohort.case import Source
from radnet.cohort.protocol import BrainSteps, Protocol
from radnet.errors import CaseError, InputError
from radnet.imaging.brain.quality import mask_checks
from radnet.imaging.brain.registration import Alignment, Pyramid, Registration
from radnet.imaging.brain.stripping import is_stripped, predicted_mask, refuse_no_brain
from radnet.imaging.checks import Check
from radnet.imaging.formats.reading import CaseReader
from radnet.imaging.grid import Grid, bounding_box, resample
from radnet.imaging.intensity import blank_value, fill_holes
from radnet.imaging.names import channel_kind
from radnet.imaging.scan import GridPlan
from radnet.imaging.volume import Volume

MARGIN_MM = 5.0
# A channel on the same grid that would move less than this, in mm, is left where it is.
MIN_SHIFT_MM = 1.0
# A stripped brain on the atlas's own grid that overlaps it this well is in its space already.
IN_ATLAS_DICE = 0.85
MAX_RESIDUAL_MM = 3.0
MIN_SHARPNESS = 0.15
MIN_ATLAS_DICE = 0.75


@dataclass(frozen=True, eq=False)
class _Head:
    """An image with its brain mask, to which others are aligned."""

    volume: Volume
    brain: BoolArray
    brain_grid: Grid
    came_stripped: bool

    @classmethod
    def of(cls, volume: Volume, name: str) -> "_Head":
        stripped = is_stripped(volume)
        if stripped:
            brain, grid = fill_holes(volume.array != blank_value(volume.array)), volume.grid
        else:
            brain, grid = predicted_mask(volume, name)
        if np.count_nonzero(brain[::2, ::2, ::2]) < 50:
            refuse_no_brain(name)
        return cls(volume, brain, grid, stripped)

    @cached_property
    def pyramid(self) -> Pyramid:
        return Pyramid(self.volume.array, self.volume.grid)

    @cached_property
    def registration(self) -> Registration:
        return Registration(self.pyramid, self.brain, self.brain_grid)

    @cached_property
    def inner_registration(self) -> Registration:
        """A registration that ignores the outline, which images stripped with one mask share."""
        coarse = self.brain_grid.upright(2.0)
        brain = resample(self.brain, self.brain_grid, coarse, labels=True)
        inner = ndimage.binary_erosion(brain, iterations=4)
        return Registration(
            self.pyramid, inner if inner.sum() > 1000 else brain, coarse, reach=0.25
        )

    def brain_only(self) -> Pyramid:
        array, grid = self.volume.array, self.volume.grid
        inside = resample(self.brain, self.brain_grid, grid, labels=True)
        return Pyramid(np.where(inside, array, array.min()), grid)

    def shares_mask_with(self, other: Volume) -> bool:
        blank = blank_value(other.array)
        if not self.came_stripped or blank is None:
            return False
        other_mask = resample(other.array != blank, other.grid, self.brain_grid, labels=True)
        # A shift of 1 mm would put about 2% of a brain outside its own outline.
        extra = np.count_nonzero(other_mask & ~self.brain) / np.count_nonzero(self.brain)
        return bool(extra < 0.002)


def plan_brain_grid(
    volumes: Mapping[str, Volume], protocol: Protocol, steps: BrainSteps
) -> GridPlan:
    anchor = _anchor(volumes, protocol)
    head = _Head.of(volumes[anchor], anchor)
    found = (
        "was already skull-stripped" if head.came_stripped else "gave the brain mask, by deepbet"
    )
    plan = GridPlan(volumes[protocol.reference].grid.upright(protocol.spacing), {})
    plan.notes.append(f"{anchor}: {found}")
    plan.checks += mask_checks(head.brain, head.brain_grid, anchor)
    if not head.came_stripped and not _is_t1(anchor, protocol):
        finding = "gave the brain mask, by a network trained only on T1. Check the skull stripping."
        plan.checks.append(Check.failed("stripped_on_t1", anchor, finding))
    from_anchor = {
        name: _registered(head, volume, name, anchor, plan)
        if steps.register and name != anchor
        else np.eye(4)
        for name, volume in volumes.items()
    }
    to_anchor = np.linalg.inv(from_anchor[protocol.reference])
    if steps.atlas:
        atlas = _atlas(steps.atlas)
        plan.grid = atlas.volume.grid.upright(protocol.spacing)
        to_anchor = _from_atlas(atlas, head, anchor, plan)
    plan.transforms = {name: transform @ to_anchor for name, transform in from_anchor.items()}
    if not steps.atlas:
        plan.transforms[protocol.reference] = np.eye(4)

    if steps.strip_skull:
        # An atlas's own field of view must not cut a larger brain.
        padding = round(30 / protocol.spacing) if steps.atlas else 0
        plan.grid = plan.grid.cropped(tuple(slice(-padding, n + padding) for n in plan.grid.shape))
    plan.brain = resample(head.brain, head.brain_grid, plan.grid, to_anchor, labels=True)
    if not plan.brain.any():
        raise CaseError(
            f"{protocol.reference} does not show the brain of {anchor}. Check that they are of "
            "one patient."
        )
    if steps.strip_skull:
        box = bounding_box(plan.brain, margin=round(MARGIN_MM / protocol.spacing))
        plan.grid, plan.brain = plan.grid.cropped(box), plan.brain[box]
    return plan


def _anchor(volumes: Mapping[str, Volume], protocol: Protocol) -> str:
    """The channel that gives the brain mask: the reference, unless deepbet needs a T1."""
    weighted = [channel for channel in protocol.channels if _is_t1(channel, protocol)]
    if not weighted or protocol.reference in weighted or is_stripped(volumes[protocol.reference]):
        return protocol.reference
    return min(weighted, key=lambda channel: max(volumes[channel].grid.spacing))


def _is_t1(channel: str, protocol: Protocol) -> bool:
    return channel_kind(channel, protocol.channels[channel]) in ("t1", "t1c")


def _registered(head: _Head, volume: Volume, name: str, anchor: str, plan: GridPlan) -> FloatArray:
    moving = Pyramid(volume.array, volume.grid)
    on_lattice = head.volume.grid.lies_on(volume.grid)
    if on_lattice and head.shares_mask_with(volume):
        shift = head.inner_registration.align(moving, search=False).shift
        finding = (
            f"was stripped with the mask of {anchor}, but lies {shift:.1f} mm from it. "
            "Give the images as they were before stripping."
        )
        plan.checks.append(Check.at_most("residual_shift", name, shift, MAX_RESIDUAL_MM, finding))
        plan.notes.append(f"{name}: was already stripped and registered")
        return np.eye(4)
    alignment = head.registration.align(moving)
    finding = (
        f"has no clear best alignment with {anchor} (sharpness {alignment.sharpness:.2f}). "
        "Check that both show the same head."
    )
    plan.checks.append(
        Check.at_least("registration", name, alignment.sharpness, MIN_SHARPNESS, finding)
    )
    if on_lattice and alignment.shift < MIN_SHIFT_MM:
        plan.notes.append(f"{name}: was already registered")
        return np.eye(4)
    plan.notes.append(f"{name}: registered to {anchor}, {_movement(alignment)}")
    return alignment.transform


def _movement(alignment: Alignment) -> str:
    angle = np.degrees(np.arccos(np.clip((np.trace(alignment.transform[:3, :3]) - 1) / 2, -1, 1)))
    return f"by {alignment.shift:.1f} mm and {angle:.1f} degrees"


def _atlas(path: str) -> _Head:
    try:
        with CaseReader() as reader:
            return _Head.of(reader.channel(Source(Path(path)), "atlas", "mr"), "the atlas")
    except CaseError as error:
        raise InputError(f"data.brain.atlas: {error}") from None


def _from_atlas(atlas: _Head, head: _Head, anchor: str, plan: GridPlan) -> FloatArray:
    """The transform from the atlas to the head. It is rigid, to keep volumes and distances."""

    def overlap(transform: FloatArray) -> float:
        moved = resample(head.brain, head.brain_grid, atlas.brain_grid, transform, labels=True)
        return float(2 * np.sum(moved & atlas.brain) / (moved.sum() + atlas.brain.sum()))

    transform: FloatArray = np.eye(4)
    done = "was already in the atlas's space"
    same_grid = head.volume.grid.upright(1.0).matches(atlas.volume.grid.upright(1.0))
    if not (head.came_stripped and same_grid and overlap(transform) >= IN_ATLAS_DICE):
        registration = Registration(atlas.brain_only(), atlas.brain, atlas.brain_grid)
        alignment = registration.align(head.brain_only())
        transform, done = alignment.transform, f"registered to the atlas, {_movement(alignment)}"
    dice = overlap(transform)
    finding = f"overlaps the atlas's brain at Dice {dice:.2f}. Check its orientation and coverage."
    plan.checks.append(Check.at_least("atlas_overlap", anchor, dice, MIN_ATLAS_DICE, finding))
    plan.notes.append(f"{anchor}: {done}")
    return transform
