"""A series' slices in order, and the even grid that holds each at its true position."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from radnet.arrays import FloatArray
from radnet.errors import CaseError
from radnet.imaging.checks import Check
from radnet.imaging.dicom.headers import Frame
from radnet.imaging.dicom.pixels import PixelReader
from radnet.imaging.grid import Grid, checked_grid
from radnet.imaging.limits import limit_voxels_read

# Slices nearer than this, in mm, are at the same place.
_SAME_PLACE = 0.01
# A gap wider than this, in mm and in usual steps, is refused and not filled.
MAX_GAP_MM, MAX_GAP_STEPS = 10.0, 3.5


@dataclass(frozen=True, eq=False)
class Stack:
    # The series' name in messages.
    name: str
    frames: list[Frame]
    # Each frame's distance from the first, and each of the grid's planes', in mm along the normal.
    offsets: FloatArray
    even: FloatArray
    grid: Grid
    notes: list[str]
    checks: list[Check]

    @classmethod
    def of(cls, frames: Sequence[Frame], name: str, channel: str, repeat: int | None) -> "Stack":
        first = frames[0]
        plane_size = (int(first.get("Columns")), int(first.get("Rows")))
        limit_voxels_read(name, (*plane_size, len(frames)))
        affine = first.affine()
        frames, notes = _one_at_each_place(frames, affine[:3, 2], name, repeat)
        if len(frames) < 2:
            raise CaseError(f"{name} has one slice. Give the whole series.")
        offsets, affine = _slice_axis(frames, affine, name)
        even, checks = _even_offsets(offsets, frames, name, channel)
        limit_voxels_read(name, (*plane_size, len(even)))
        affine[:3, 2] *= even[1]
        grid, repairs = checked_grid(name, (*plane_size, len(even)), affine)
        return cls(name, frames, offsets, even, grid, notes + repairs, checks)

    @property
    def is_even(self) -> bool:
        """Whether the frames are the grid's planes."""
        if len(self.even) != len(self.offsets):
            return False
        return bool(np.abs(self.even - self.offsets).max() <= 0.05 * self.even[1])


def _one_at_each_place(
    frames: Sequence[Frame], normal: FloatArray, name: str, repeat: int | None
) -> tuple[list[Frame], list[str]]:
    """Frames in order along the normal, without copies, and of one volume if there are several."""
    offsets = np.array([frame.position @ normal for frame in frames])
    order = np.argsort(offsets, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(offsets[order]) > _SAME_PLACE) + 1)
    places = [sorted((frames[i] for i in group), key=_time_order) for group in groups]
    depths = {len(place) for place in places}
    if repeat is not None:
        if len(depths) > 1 or repeat >= min(depths):
            raise CaseError(
                f"{name} has no complete volume {repeat}: its positions have {min(depths)} to "
                f"{max(depths)} slices each. Count from 0, or export the one volume."
            )
        return [place[repeat] for place in places], [f"read volume {repeat} of the series"]
    pixels = PixelReader()
    for place in places:
        if not all(
            np.array_equal(pixels.of(a), pixels.of(b)) for a, b in itertools.pairwise(place)
        ):
            raise CaseError(
                f"{name} has up to {max(depths)} different slices at one position, so it holds "
                "several volumes. Choose one, counting from 0, by adding @0 to the choice of "
                "series (5@0), or export it alone."
            )
    copies = len(frames) - len(places)
    return [place[0] for place in places], [f"left out {copies} duplicate slices"] * (copies > 0)


def _time_order(frame: Frame) -> tuple[float, ...]:
    values = (
        frame.number("TemporalPositionIndex", "FrameContentSequence"),
        *map(frame.number, ("TemporalPositionIdentifier", "AcquisitionNumber", "InstanceNumber")),
    )
    return (*(value or 0 for value in values), frame.index)


def _slice_axis(
    frames: Sequence[Frame], affine: FloatArray, name: str
) -> tuple[FloatArray, FloatArray]:
    """Each slice's distance along the normal, and the affine whose third axis follows them."""
    positions = np.array([frame.position for frame in frames])
    local = np.linalg.solve(affine[:3, :3], (positions - positions[0]).T).T
    offsets = local[:, 2]
    # A gantry tilt shifts each slice in its plane. A shift under 0.1 pixel is only rounding.
    slide = local[-1, :2] / offsets[-1] if np.abs(local[-1, :2]).max() > 0.1 else np.zeros(2)
    if np.abs(local[:, :2] - np.outer(offsets, slide)).max() > 0.3:
        raise CaseError(
            f"the slices of {name} do not lie along one line, so it joins several stacks. "
            "Export one of them."
        )
    affine = affine.copy()
    affine[:3, 2] += affine[:3, :2] @ slide
    affine[:3, 3] = positions[0]
    return offsets, affine


def _even_offsets(
    offsets: FloatArray, frames: Sequence[Frame], name: str, channel: str
) -> tuple[FloatArray, list[Check]]:
    """Evenly spaced planes that keep the slices where they can, and a check if some are missing."""
    steps = np.diff(offsets)
    usual = float(np.quantile(steps, 0.5, method="lower"))
    step = usual if steps.min() > 0.9 * usual else max(steps.min(), usual / 4)
    if steps.max() < 1.1 * usual and step == usual:
        return np.linspace(0, offsets[-1], len(offsets)), []
    even = np.linspace(0, offsets[-1], round(offsets[-1] / step) + 1)
    thickness = np.array([frame.thickness or 0 for frame in frames])
    # Thicker slices in one part of a scan do not count as a gap.
    expected = np.where(
        np.maximum(thickness[1:], thickness[:-1]) > 1.1 * np.median(thickness), steps, usual
    )
    gaps = steps / expected
    if ((gaps > MAX_GAP_STEPS) & (steps > MAX_GAP_MM)).any():
        raise CaseError(
            f"{name} has a gap of {steps.max():.3g} mm between slices that are usually "
            f"{usual:.3g} mm apart. Copy or export the missing slices."
        )
    missing = int(np.round(gaps[gaps > 1.5] - 1).sum())
    finding = f"lacks {missing} slices, which were interpolated. Export the series again."
    return even, [Check.at_most("missing_slices", channel, missing, 0, finding)]
