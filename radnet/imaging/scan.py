"""A case's channels on the working grid, and the transforms back to the user's images."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from radnet.arrays import BoolArray, FloatArray
from radnet.cohort.case import Point
from radnet.imaging.checks import Check
from radnet.imaging.grid import Grid, apply, bounding_box, resample_part
from radnet.imaging.intensity import ZScore
from radnet.imaging.point import BOX_MM, box_holding, position_of, voxel_of
from radnet.imaging.volume import OWN_LABELS, DicomIds


@dataclass
class GridPlan:
    """The working grid and each channel's transform, with the notes and checks made so far."""

    grid: Grid
    # For each channel, from a position on the grid to the same anatomy in its own image.
    transforms: dict[str, FloatArray]
    # On the grid; None unless it is a brain study.
    brain: BoolArray | None = None
    notes: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    scales: dict[str, ZScore] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Placement:
    """A channel's original grid, and its registration to the working grid."""

    grid: Grid
    # Takes a position on the working grid to the same anatomy in the channel's own image.
    transform: FloatArray
    provenance: DicomIds
    signature: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Scan:
    """Float32 channels on the working grid: MRI z-scored, CT in HU, PET in SUV."""

    channels: dict[str, sitk.Image]
    reference: str
    placements: dict[str, Placement]
    notes: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    # The table's point, as a (z, y, x) position in voxels, which need not be whole numbers.
    point: Point | None = None
    # What each MRI channel was z-scored with.
    scales: dict[str, ZScore] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, image in self.channels.items():
            if Grid.of(image) != self.grid or image.GetPixelID() != sitk.sitkFloat32:
                raise ValueError(f"{name} is not float32 on the grid of {self.reference}")

    @property
    def grid(self) -> Grid:
        return Grid.of(self.channels[self.reference])

    @property
    def user_grid(self) -> Grid:
        """The reference image's grid, with any shear taken out, as mask files cannot hold it."""
        return self.placements[self.reference].grid.unsheared()

    def position(self, voxel: Point) -> Point:
        """A (z, y, x) place on the working grid, as a table gives a point."""
        return position_of(voxel, self.grid, self.placements[self.reference].transform)

    def at(self, point: Point) -> Self:
        """The same voxels, with a point as a table gives it."""
        to_reference = self.placements[self.reference].transform
        return replace(self, point=voxel_of(point, self.grid, to_reference))

    def box_needed(self, mask: sitk.Image, margin_mm: float = 0) -> float:
        """The edge of the box around the point that holds a mask on the user's grid."""
        if self.point is None:
            return BOX_MM
        positions = self.user_grid.positions(sitk.GetArrayViewFromImage(mask))
        grid = self.grid.moved(self.placements[self.reference].transform)
        return box_holding(positions, self.point, grid, margin_mm)

    def array(self) -> FloatArray:
        """Indexed (channel, z, y, x)."""
        return np.stack([sitk.GetArrayViewFromImage(image) for image in self.channels.values()])

    def unscaled(self, name: str) -> sitk.Image:
        """A channel on the scanner's own scale, which for CT and PET is the channel itself."""
        image = self.channels[name]
        if name not in self.scales:
            return image
        return self.like(self.scales[name].invert(sitk.GetArrayViewFromImage(image)))

    def like(self, array_zyx: NDArray[Any]) -> sitk.Image:
        """An array as an image on the working grid."""
        return self.grid.image(array_zyx)

    def to_user_grid(self, image: sitk.Image, *, labels: bool) -> sitk.Image:
        """An image in the working space, on the grid of the user's reference image."""
        array = sitk.GetArrayViewFromImage(image)
        if not labels and array.dtype.kind != "f":
            array = array.astype(np.float32)
        back = np.linalg.inv(self.placements[self.reference].transform)
        move = move_labels if labels else resample_part
        result = self.user_grid.image(move(array, Grid.of(image), self.user_grid, back))
        if labels:
            result.SetMetaData("ITK_FileNotes", OWN_LABELS)
        return result

    def from_user_grid(self, labels: sitk.Image) -> sitk.Image:
        """A label map in the space of the user's reference image, on the working grid."""
        return move_label_image(labels, self.grid, self.placements[self.reference].transform)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        arrays: dict[str, Any] = {}
        for name, image in self.channels.items():
            arrays[f"{name}.where"], arrays[name + ".values"] = _packed(image)
        np.savez(folder / "voxels.npz", **arrays)
        description = {
            "grid": asdict(self.grid),
            "reference": self.reference,
            "channels": list(self.channels),
            "placements": {
                name: {**asdict(place), "transform": place.transform.tolist()}
                for name, place in self.placements.items()
            },
            "notes": self.notes,
            "checks": [asdict(check) for check in self.checks],
            "point": self.point,
            "scales": {name: asdict(scale) for name, scale in self.scales.items()},
        }
        (folder / "scan.json").write_text(json.dumps(description), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        description = json.loads((folder / "scan.json").read_text(encoding="utf-8"))
        grid = _grid(description["grid"])
        with np.load(folder / "voxels.npz", allow_pickle=False) as arrays:
            channels = {
                name: _unpacked(arrays[f"{name}.where"], arrays[f"{name}.values"], grid)
                for name in description["channels"]
            }
        placements = {
            name: Placement(
                _grid(place["grid"]),
                np.array(place["transform"]),
                DicomIds(**place["provenance"]),
                tuple(place["signature"]),
            )
            for name, place in description["placements"].items()
        }
        checks = tuple(Check(**check) for check in description["checks"])
        notes = tuple(description["notes"])
        point = tuple(at) if (at := description["point"]) else None
        scales = {name: ZScore(**scale) for name, scale in description["scales"].items()}
        return cls(channels, description["reference"], placements, notes, checks, point, scales)


def move_label_image(labels: sitk.Image, target: Grid, transform: FloatArray) -> sitk.Image:
    array = sitk.GetArrayViewFromImage(labels)
    return target.image(move_labels(array, Grid.of(labels), target, transform))


def move_labels(
    array: NDArray[Any], source: Grid, target: Grid, transform: FloatArray | None = None
) -> NDArray[Any]:
    """Nearest-neighbour resampling, in which a lesion smaller than a target voxel keeps one."""
    box = bounding_box(array)
    array, source = array[box], source.cropped(box)
    result = resample_part(array, source, target, transform, labels=True)
    moved = target.moved(transform)
    if not array.size or result[moved.box_covering(source)].any():
        return result
    where = array != 0
    points = source.positions(where)
    middle = np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()
    index = np.round(apply(np.linalg.inv(moved.affine), points[middle])).astype(int)
    if ((index >= 0) & (index < target.size)).all():
        result[tuple(index[::-1])] = array[where][middle]
    return result


def _grid(fields: dict[str, list[Any]]) -> Grid:
    return Grid(**{name: tuple(values) for name, values in fields.items()})


def _packed(image: sitk.Image) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """A bit mask of the non-zero voxels, and their values, as int16 where that is exact.

    This takes half to two thirds off a brain or a CT, and loads far faster than deflate.
    """
    array = sitk.GetArrayViewFromImage(image).ravel()
    where = array.view(np.uint32) != 0
    values = array[where]
    with np.errstate(invalid="ignore"):
        short = values.astype(np.int16)
    exact = np.array_equal(short.astype(np.float32).view(np.uint32), values.view(np.uint32))
    return np.packbits(where), short if exact else values


def _unpacked(where: NDArray[np.uint8], values: NDArray[Any], grid: Grid) -> sitk.Image:
    array = np.zeros(grid.shape, np.float32)
    array.ravel()[np.unpackbits(where, count=array.size).view(bool)] = values
    return grid.image(array)
