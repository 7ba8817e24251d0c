"""Rings: the tissue within some distance outside a lesion's surface."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.cohort.protocol import Protocol
from radnet.imaging import Scan
from radnet.imaging.grid import Grid, apply, bounding_box, resample
from radnet.imaging.masks import surroundings
from radnet.imaging.masks.surface import surface_points

# Part of the cache key: raise it with any change to a ring.
VERSION = 6
WIDEST_MM = 50
# A ring is cut if more than this share of it is outside the image.
_CUT = 0.01
# Where several cases have a cut ring, and more than this share, the images are taken for crops.
_CROPPED = 0.05
# The share of the crops that may be tighter than the margins, so that one bad mask decides nothing.
_OUTLIERS = 0.01
# The share of the narrowest ring that must be lung, for a lesion to count as bordering it.
_LEAST_LUNG = 0.05

# In mm beyond the lesion's bounding box: to the sides, to the front and back, to head and foot.
Margins = tuple[float, float, float]


@dataclass(frozen=True)
class RingSettings:
    widths: tuple[float, ...]
    within: Literal["body", "lung"]
    # How far rings reach. With margins, a ring that the image still cuts is not measured.
    margins: Margins | None

    @property
    def regions(self) -> dict[str, float]:
        return {f"ring{width:g}".replace(".", "_"): width for width in self.widths}

    @property
    def reach(self) -> float:
        """How far from the lesion the image decides what is in a ring."""
        return max(self.widths) + 2 * surroundings.VESSEL_RADIUS_MM

    @property
    def limits(self) -> list[str]:
        """In words, the margins that cut a ring short."""
        sides = "to the sides", "to the front and back", "to head and foot"
        margins = zip(self.margins or (), sides, strict=False)
        return [f"{mm:g} mm {side}" for mm, side in margins if mm < max(self.widths)]


@dataclass(frozen=True)
class RoomAround:
    """Whether a case's image cuts its rings, and the margins that the image leaves."""

    cut: bool
    margins: Sequence[float]


def common_margins(cases: Sequence[RoomAround], settings: RingSettings) -> Margins:
    """The margins that every crop has, or margins that cut nothing if few rings are cut.

    A ring's features follow how much of it there is, so rings must not reach further in some
    cases than in others.
    """
    margins = np.full(3, settings.reach)
    if sum(case.cut for case in cases) > max(_CROPPED * len(cases), 1):
        ordered = np.sort([case.margins for case in cases], axis=0)
        margins = np.minimum(margins, ordered[int(_OUTLIERS * len(cases))])
    x, y, z = (np.floor(margins * 10 + 1e-3) / 10).tolist()
    return x, y, z


class Rings:
    """One case's rings, which can be laid on any grid. `lesion` is on the user's grid."""

    def __init__(
        self, scan: Scan, lesion: sitk.Image, protocol: Protocol, settings: RingSettings
    ) -> None:
        self._scan, self._settings = scan, settings
        inside, user_grid = sitk.GetArrayViewFromImage(lesion), Grid.of(lesion)
        box = bounding_box(inside)
        self._lesion_box = user_grid.cropped(box)
        self._surface = surface_points(inside[box] > 0, self._lesion_box)
        # The working grid around the lesion, which may go on beyond the image.
        to_reference = scan.placements[scan.reference].transform
        whole = scan.grid.moved(to_reference)
        reach = settings.reach if settings.within == "lung" else max(settings.widths)
        self._grid = whole.cropped(self._around(whole, reach + protocol.spacing))
        own = resample(inside[box], self._lesion_box, self._grid, labels=True) > 0
        self._balls = {w: self._within(w, self._grid) for w in settings.widths}
        wanted = {w: ball & ~own for w, ball in self._balls.items()}
        imaged = np.logical_and.reduce([_inside(one, self._grid) for one in _fields_of_view(scan)])
        self._ct = next((k for k in scan.channels if protocol.channels[k] == "ct"), None)
        # The box around what is not padding, if there is any.
        self.unpadded: Grid | None = None
        if self._ct and settings.within == "lung":
            # Where a lung meets padding, the image has ended. Elsewhere that may be blanked air.
            hu = sitk.GetArrayViewFromImage(scan.channels[self._ct])
            padding = surroundings.padding(resample(hu, whole, self._grid, extrapolate=True)) & ~own
            if padding.any():
                imaged &= ~padding
                self.unpadded = self._grid.cropped(bounding_box(imaged | own))
        allowed = self._allowed(self._grid)
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._tissue = self._find_tissue(protocol, own, imaged & allowed, wanted[min(wanted)])
        # For each ring that is cut, the share of it that is outside the image.
        self.cut: dict[str, float] = {}
        for name, width in settings.regions.items():
            ring = wanted[width] & allowed & self._tissue
            if (share := int((ring & ~imaged).sum()) / max(int(ring.sum()), 1)) > _CUT:
                self.cut[name] = share
                finding = f"{name}: the image's edge cuts off {share:.0%} of it"
                self.notes.append(finding)
                if settings.margins:
                    self.warnings.append(f"{finding}, so its features are missing")
            if not (ring & imaged).any():
                self.notes.append(f"{name}: the region is absent")
        self._tissue &= imaged

    @property
    def unmeasured(self) -> Sequence[str]:
        return list(self.cut) if self._settings.margins else []

    def maps(self, lesion: sitk.Image) -> dict[str, sitk.Image]:
        return self.on(lesion, np.eye(4))

    def on(self, lesion: sitk.Image, to_reference: FloatArray) -> dict[str, sitk.Image]:
        """Each ring on the grid of `lesion`, which is the lesion's mask there."""
        grid = Grid.of(lesion)
        moved = grid.moved(to_reference)
        box = moved.clipped(self._around(moved, max(self._settings.widths)))
        part = moved.cropped(box)
        free = resample(self._tissue, self._grid, part, labels=True) & self._allowed(part)
        free &= sitk.GetArrayViewFromImage(lesion)[box] == 0
        same = part.lies_on(self._grid) and np.allclose(part.spacing, self._grid.spacing)
        rings = {}
        for name, width in self._settings.regions.items():
            ring = np.zeros(grid.shape, bool)
            if same:
                ring[box] = free & resample(self._balls[width], self._grid, part, labels=True)
            else:
                ring[box] = free & self._within(width, part)
            rings[name] = grid.image(ring)
        return rings

    def _around(self, grid: Grid, distance: float) -> tuple[slice, ...]:
        """The box of a grid that holds all within this distance of the lesion."""
        index = apply(np.linalg.inv(grid.affine), self._surface)
        steps = distance / np.array(grid.spacing)
        low, high = np.floor(index.min(axis=0) - steps), np.ceil(index.max(axis=0) + steps) + 1
        return tuple(map(slice, low[::-1].astype(int), high[::-1].astype(int)))

    def _within(self, width: float, grid: Grid) -> BoolArray:
        """The voxels whose centres are within `width` of the lesion's surface."""
        from radnet.features.kernels import mark_balls

        spacing = np.array(grid.spacing[::-1])
        centres = apply(np.linalg.inv(grid.affine), self._surface)[:, ::-1] * spacing
        steps = np.zeros(np.add(grid.shape, (0, 0, 1)), np.int32)
        mark_balls(np.ascontiguousarray(centres), spacing, width + 1e-4, steps)
        return steps.cumsum(axis=2, dtype=np.int32)[..., :-1] > 0

    def _allowed(self, grid: Grid) -> BoolArray:
        """The voxels within the margins."""
        if (margins := self._settings.margins) is None:
            return np.ones(grid.shape, bool)
        voxels = np.empty(3)
        voxels[_nearest_axes(self._lesion_box)] = margins
        return _inside(self._lesion_box, grid, voxels / self._lesion_box.spacing)

    def _find_tissue(
        self, protocol: Protocol, lesion: BoolArray, seen: BoolArray, narrowest: BoolArray
    ) -> BoolArray:
        """Where rings may lie. Beyond what is `seen`, each voxel is taken to be as its nearest."""
        if not seen.any():
            return ~seen
        scan, box = self._scan, bounding_box(seen)
        to_reference = scan.placements[scan.reference].transform
        whole, part = scan.grid.moved(to_reference), self._grid.cropped(box)
        channels: Mapping[str, NDArray[Any]] = {
            name: resample(sitk.GetArrayViewFromImage(image), whole, part)
            for name, image in scan.channels.items()
        }
        tissue = np.ones(part.shape, bool)
        for name in scan.scales:
            # A z-score is exactly 0 where the image was masked, as it is outside a stripped brain.
            tissue &= channels[name] != 0
        if self._ct and self._settings.within == "lung":
            hu = channels[self._ct]
            tissue &= seen[box] & ~surroundings.plain_air(hu, seen[box])
            lung = surroundings.lung_around(lesion[box], hu, tissue, part.spacing[0])
            if (lung & narrowest[box]).sum() > _LEAST_LUNG * (seen & narrowest).sum():
                tissue = lung | lesion[box]
            else:
                self.notes.append("no lung borders the lesion, so rings are not kept to it")
        elif self._ct:
            if channels[self._ct].min() < surroundings.AERATED_HU:
                tissue &= _body(sitk.GetArrayViewFromImage(scan.channels[self._ct]), whole, part)
        elif scan.scales and not (protocol.brain and protocol.brain.strip_skull):
            tissue &= np.logical_or.reduce(
                [surroundings.body_in_mr(channels[k], scale) for k, scale in scan.scales.items()]
            )
        if not seen[box].all():
            nearest = ndimage.distance_transform_edt(~seen[box], None, False, True)
            tissue = tissue[tuple(nearest)]
        beyond = [(side.start, n - side.stop) for side, n in zip(box, seen.shape, strict=True)]
        return np.pad(tissue, beyond, mode="edge")


def room_around(
    scan: Scan, lesion: sitk.Image, protocol: Protocol, settings: RingSettings
) -> RoomAround:
    corners = Grid.of(lesion).cropped(bounding_box(sitk.GetArrayViewFromImage(lesion))).corners()

    def margins_in(grid: Grid) -> FloatArray:
        index = apply(np.linalg.inv(grid.affine), corners) + 0.5
        own = np.minimum(index.min(axis=0), grid.size - index.max(axis=0)) * grid.spacing
        return own[_nearest_axes(grid)].clip(0)

    margins = np.min([margins_in(grid) for grid in _fields_of_view(scan)], axis=0)
    if settings.within == "body" and margins.min() >= settings.reach:
        return RoomAround(False, margins.tolist())
    rings = Rings(scan, lesion, protocol, settings)
    if rings.unpadded:
        margins = np.minimum(margins, margins_in(rings.unpadded))
    return RoomAround(bool(rings.cut), margins.tolist())


def _body(hu: FloatArray, grid: Grid, part: Grid) -> BoolArray:
    """On a part of the CT's grid. A couch's foam is told from lung by the air further off."""
    box = grid.box_covering(part)[0], *(slice(0, n) for n in grid.shape[1:])
    body = surroundings.body_in_ct(hu[box], grid.spacing[0])
    return resample(body, grid.cropped(box), part, labels=True)


def _fields_of_view(scan: Scan) -> set[Grid]:
    """Each channel's own grid, in the reference image's space."""
    to_reference = scan.placements[scan.reference].transform
    places = scan.placements.values()
    return {one.grid.moved(to_reference @ np.linalg.inv(one.transform)) for one in places}


def _nearest_axes(grid: Grid) -> NDArray[np.intp]:
    """The grid's axis that is nearest to each of x, y and z."""
    return np.abs(grid.upright(1).axes.T @ grid.axes).argmax(axis=1)


def _inside(field: Grid, grid: Grid, margins: FloatArray | float = 0) -> BoolArray:
    """The voxels of `grid` whose centres are in `field`, grown by margins in its own voxels."""
    to_index = np.linalg.solve(field.affine, grid.affine)
    z, y, x = np.indices(grid.shape, sparse=True)
    halves = np.array(field.size) / 2 + margins + 1e-4
    inside = np.ones(grid.shape, bool)
    for row, size, half in zip(to_index, field.size, halves, strict=False):
        # Leaving out the zero terms keeps this to one line of voxels where the axes are parallel.
        terms = [
            factor * at for factor, at in zip(row, (x, y, z), strict=False) if abs(factor) > 1e-9
        ]
        inside &= np.abs(sum(terms) + row[3] - (size - 1) / 2) <= half
    return inside
