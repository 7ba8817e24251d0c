"""What the viewer and the still pictures of one case show."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import SimpleITK as sitk

from radnet.arrays import FloatArray
from radnet.cohort.protocol import Protocol
from radnet.imaging import Scan
from radnet.imaging.grid import bounding_box
from radnet.imaging.intensity import subsample
from radnet.report.viewer.boxes import VoxelBox
from radnet.report.viewer.overlays import Overlay

# One for each region, and none is like the orange and blue of the CNN's maps.
OUTLINES = ("#F0E442", "#FF7AC8", "#00D49A", "#B79CFF", "#9BE7FF")
REFERENCE = "#FF4545"
type Window = tuple[float, float]
# The darkest and brightest value, in HU.
CT_WINDOWS: dict[str, Window] = {
    "Soft tissue": (-160, 240),
    "Lung": (-1350, 150),
    "Bone": (-500, 1300),
    "Liver": (-15, 135),
    "Brain": (0, 80),
}
_LUNG_HU = (-950, -500)
_LUNG_SHARE = 0.15
_SURROUNDINGS_MM = 20


class Plane(NamedTuple):
    """Axes are those of a (z, y, x) array on the working grid, which is always close to LPS."""

    name: str
    axis: int
    down: int
    across: int
    # Whether the first row is at the bottom.
    flipped: bool
    # The patient's directions at the picture's left, right, top and bottom.
    sides: str


PLANES = (
    Plane("Axial", 0, 1, 2, False, "RLAP"),
    Plane("Coronal", 1, 0, 2, True, "RLSI"),
    Plane("Sagittal", 2, 0, 1, True, "APSI"),
)


@dataclass(frozen=True)
class Scene:
    scan: Scan
    protocol: Protocol
    # Label maps. The first is empty for a case in which nothing was found.
    mask: VoxelBox
    reference: VoxelBox | None
    overlays: Sequence[Overlay] = ()

    @classmethod
    def of(cls, scan: Scan, protocol: Protocol, mask: Path | None, reference: Path | None) -> Self:
        """The masks are files on the user's grid."""

        def read(path: Path) -> VoxelBox:
            # The scan has the grid in full precision; NIfTI rounds it.
            labels = scan.user_grid.image(sitk.GetArrayFromImage(sitk.ReadImage(path)))
            return VoxelBox.of(sitk.GetArrayFromImage(scan.from_user_grid(labels)))

        found = read(mask) if mask else VoxelBox(np.zeros((0, 0, 0), np.uint8))
        return cls(scan, protocol, found, read(reference) if reference else None)

    @property
    def spacing(self) -> float:
        return self.scan.grid.spacing[0]

    @property
    def regions(self) -> list[tuple[str, str, tuple[int, ...]]]:
        """Each one's name, colour and labels."""
        colours = region_colours(self.protocol).items()
        return [(name, colour, self.protocol.region_labels(name)) for name, colour in colours]

    @property
    def planes(self) -> Sequence[Plane]:
        """With no sides, if a header did not say how its image lies."""
        if any(one.name == "orientation_stated" and not one.passed for one in self.scan.checks):
            return [plane._replace(sides="????") for plane in PLANES]
        return PLANES

    @cached_property
    def anatomy(self) -> tuple[slice, ...]:
        """The scan without the blank space around a stripped or padded image."""
        voxels = sitk.GetArrayViewFromImage(self.scan.channels[self.scan.reference])
        blank = 0 if self.scan.reference in self.scan.scales else voxels.min()
        parts = [bounding_box(voxels != blank, 2), *map(_extent, self._masks)]
        return _enclosing(parts) or tuple(slice(0, size) for size in voxels.shape)

    @cached_property
    def lesion(self) -> tuple[slice, ...]:
        """The box around both masks or, with neither, the anatomy."""
        return _enclosing(list(map(_extent, self._masks))) or self.anatomy

    @cached_property
    def at(self) -> list[int]:
        """The slices through the lesion's largest sections."""
        if not self._masks:
            return [(side.start + side.stop) // 2 for side in self.anatomy]
        return largest_slices(self._masks[0].values > 0, self._masks[0])

    def region_image(self, name: str) -> sitk.Image:
        """A region of the mask, cropped."""
        region = np.isin(self.mask.values, self.protocol.region_labels(name))
        return self.scan.grid.cropped(_extent(self.mask)).image(region)

    def around_lesion(self, margin_mm: float) -> tuple[slice, ...]:
        margin = round(margin_mm / self.spacing)
        return tuple(
            slice(max(own.start - margin, whole.start), min(own.stop + margin, whole.stop))
            for own, whole in zip(self.lesion, self.anatomy, strict=True)
        )

    def view(self, times: float, least_mm: float) -> tuple[list[float], float]:
        """The centre and edge, in voxels, of a cube so many times as wide as the lesion."""
        widest = [
            max(side.stop - side.start for side in box) for box in (self.lesion, self.anatomy)
        ]
        edge = min(max(times * widest[0], least_mm / self.spacing), widest[1])
        centre = []
        for own, whole in zip(self.lesion, self.anatomy, strict=True):
            middle, slack = (whole.start + whole.stop) / 2, (whole.stop - whole.start - edge) / 2
            shift = (own.start + own.stop) / 2 - middle
            centre.append(middle + float(np.clip(shift, -max(slack, 0), max(slack, 0))))
        return centre, edge

    def voxels(self, channel: str, part: tuple[slice, ...]) -> VoxelBox:
        """On the scanner's scale, on which the space around a stripped brain is black."""
        values = sitk.GetArrayViewFromImage(self.scan.channels[channel])[part]
        if scale := self.scan.scales.get(channel):
            values = (values * scale.deviation + scale.mean) * (values != 0)
        return VoxelBox(values, tuple(side.start for side in part))

    def windows(self, channel: str) -> dict[str, Window]:
        """The presets of a channel, with the one that suits this lesion first."""
        near = self.voxels(channel, self.around_lesion(_SURROUNDINGS_MM)).values
        values, modality = subsample(near), self.protocol.channels[channel]
        if modality == "ct":
            in_lung = np.mean((values > _LUNG_HU[0]) & (values < _LUNG_HU[1])) > _LUNG_SHARE
            first = "Lung" if in_lung else "Brain" if self.protocol.brain else "Soft tissue"
            return {first: CT_WINDOWS[first]} | CT_WINDOWS
        tissue = values[values != 0] if values.any() else values
        low, high = display_range(tissue)
        if modality == "pet":
            return {"Automatic": (0, high)} | {f"SUV 0 to {n}": (0, n) for n in (5, 10, 20)}
        # Where nothing is much brighter than the rest, ordinary tissue is kept from being white.
        return {"Automatic": (min(low, low / 2), max(high, 1.6 * float(np.median(tissue))))}

    @property
    def _masks(self) -> list[VoxelBox]:
        return [one for one in (self.mask, self.reference) if one and one.values.size]


def region_colours(protocol: Protocol) -> dict[str, str]:
    return dict(zip(protocol.regions, cycle(OUTLINES), strict=False))


def display_range(values: FloatArray) -> Window:
    low, high = np.percentile(values, (0.5, 99.8))
    return float(low), float(max(high, low + 1e-6))


def largest_slices(weights: np.ndarray, box: VoxelBox) -> list[int]:
    """The working grid's slices in which the weights of a box's voxels have the largest sum."""
    slices = []
    for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
        sums = weights.sum(others)
        # Thick slices tie once they are resampled, and the first of them may be the lesion's edge.
        tied = np.flatnonzero(sums == sums.max())
        slices.append(int(box.start[axis] + (tied[len(tied) // 2] + 0.5) * box.step[axis]))
    return slices


def _extent(box: VoxelBox) -> tuple[slice, ...]:
    sides = zip(box.start, box.values.shape, strict=True)
    return tuple(slice(int(start), int(start) + size) for start, size in sides)


def _enclosing(boxes: Sequence[tuple[slice, ...]]) -> tuple[slice, ...]:
    filled = (box for box in boxes if box[0].stop > box[0].start)
    return tuple(
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*filled, strict=True)
    )
