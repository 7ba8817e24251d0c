"""RTSTRUCT and SEG files as slabs: one-slice label maps, each at its own position."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from radnet.arrays import BoolArray, FloatArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging.dicom.contours import fill_outlines, fill_traces, traced_pixel_size
from radnet.imaging.dicom.headers import (
    Frame,
    digest,
    frames_of,
    read_header,
    read_whole,
    without_identifiers,
)
from radnet.imaging.dicom.pixels import stored_frames
from radnet.imaging.grid import Grid, apply
from radnet.imaging.limits import limit_voxels_read
from radnet.imaging.tissues import chosen_structures
from radnet.imaging.volume import Provenance, Volume

# Every other type encloses an area, including makers' own, such as INTERPOLATED_PLANAR.
_NOT_CLOSED = ("POINT", "OPEN_PLANAR", "OPEN_NONPLANAR")
# Points within this many mm along the normal are in one plane.
_SAME_PLANE = 0.1
# No series that is contoured has slices further apart than this, in mm.
_MAX_SLICE_STEP = 10.0


class Structures:
    """The named structures of an RTSTRUCT or SEG file."""

    def __init__(self, path: Path) -> None:
        header = read_header(path)
        if header.Modality == "SEG":
            size = (header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1))
            limit_voxels_read(path.name, size)
        self.path, self.dataset = path, read_whole(path)
        if header.Modality == "SEG":
            items = [s for s in self.dataset.SegmentSequence if s.SegmentNumber != 0]
            named = [(s.SegmentNumber, s.get("SegmentLabel")) for s in items]
        else:
            _refuse_if_cut_short(self.dataset)
            items = self.dataset.StructureSetROISequence
            drawn = [s for s in items if any(map(self._is_closed, self._contours(s.ROINumber)))]
            named = [(s.ROINumber, s.get("ROIName")) for s in drawn]
        self.numbers = [int(number) for number, _ in named]
        names = [without_identifiers(str(name or ""), header) for _, name in named]
        self.names = _told_apart(names, self.numbers)

    @property
    def provenance(self) -> Provenance:
        """The series and the frame of reference that the structures were drawn in."""
        if self.dataset.Modality == "SEG":
            series = list(self.dataset.get("ReferencedSeriesSequence") or [])
            space = self.dataset.get("FrameOfReferenceUID")
        else:
            series = [
                item
                for frame in self.dataset.get("ReferencedFrameOfReferenceSequence") or []
                for study in frame.get("RTReferencedStudySequence") or []
                for item in study.get("RTReferencedSeriesSequence") or []
            ]
            spaces = {
                roi.get("ReferencedFrameOfReferenceUID")
                for roi in self.dataset.StructureSetROISequence
            }
            space = spaces.pop() if len(spaces) == 1 else None
        uid = series[0].get("SeriesInstanceUID") if len(series) == 1 else None
        return Provenance("", digest(uid), digest(space))

    def slabs(
        self, choice: str | None, protocol: Protocol, image: Grid
    ) -> tuple[list[Volume], list[str]]:
        """The chosen structures, outermost tissue first, and notes."""
        chosen = chosen_structures(self.path.name, self.names, choice, protocol)
        read = self._segment if self.dataset.Modality == "SEG" else self._contoured
        slabs = [
            Volume(inside[None] * np.uint8(label), grid)
            for place, label in chosen.items()
            for inside, grid in read(self.numbers[place], image)
            if inside.any()
        ]
        notes = [f"structure {self.names[p]!r} was read as label {v}" for p, v in chosen.items()]
        return slabs, notes

    def _segment(self, number: int, image: Grid) -> list[tuple[BoolArray, Grid]]:
        dataset = self.dataset
        stored = stored_frames(dataset, self.path)
        frames = frames_of(self.path, dataset)
        if not frames or not all(frame.located for frame in frames):
            raise CaseError(
                f"{self.path.name} does not give its frames' positions. Export it again."
            )
        if dataset.SegmentationType == "LABELMAP":
            planes = [(frame, stored[frame.index] == number) for frame in frames]
        else:
            half = int(dataset.get("MaximumFractionalValue") or 1) / 2
            planes = [(f, stored[f.index] >= half) for f in frames if _segment_of(f) == number]
        if not planes:
            return []
        normal = frames[0].affine()[:3, 2]
        stated = frames[0].number("SpacingBetweenSlices", "PixelMeasuresSequence")
        heights = np.array([frame.position @ normal for frame in frames])
        places = _distinct(heights.tolist())
        steps = np.diff(places)
        step = steps.min(initial=frames[0].thickness or _step_along(image, normal))
        # A writer that kept an empty plane left none out, so a wider step there is no gap.
        if len(_distinct(heights[stored.any(axis=(1, 2))].tolist())) < len(places):
            step = steps[steps <= _MAX_SLICE_STEP].max(initial=step)
        step = abs(stated or step)
        return [(inside, _slab(f.affine(), inside.shape, places, step)) for f, inside in planes]

    def _contours(self, number: int) -> list[Dataset]:
        return [
            contour
            for roi in self.dataset.get("ROIContourSequence") or []
            if number == roi.ReferencedROINumber
            for contour in roi.get("ContourSequence") or []
        ]

    @property
    def _by_rt_utils(self) -> bool:
        maker = f"{self.dataset.get('Manufacturer')} {self.dataset.get('ManufacturerModelName')}"
        return "rt-utils" in maker.lower() or "qurit" in maker.lower()

    def _is_closed(self, contour: Dataset) -> bool:
        kind = contour.get("ContourGeometricType")
        if kind == "OPEN_PLANAR":
            points = _points(contour)
            return len(points) > 3 and np.linalg.norm(points[0] - points[-1]) < _SAME_PLANE
        # rt-utils writes a lone pixel as one point, and a line of pixels as two.
        least = 1 if self._by_rt_utils else 3
        return kind not in _NOT_CLOSED and int(contour.NumberOfContourPoints) >= least

    def _contoured(self, number: int, image: Grid) -> list[tuple[BoolArray, Grid]]:
        contours = self._contours(number)
        lines = (c for c in contours if str(c.get("ContourGeometricType")).startswith("OPEN"))
        if not all(map(self._is_closed, lines)):
            raise CaseError(
                f"{self.names[self.numbers.index(number)]!r} in {self.path.name} has contours "
                "that are not closed, so its slices there would be empty. Close them, and export "
                "it again."
            )
        contours = [contour for contour in contours if self._is_closed(contour)]
        xor = any(c.get("ContourGeometricType") == "CLOSEDPLANAR_XOR" for c in contours)
        polygons = [_points(contour) for contour in contours]
        lattice = _contour_lattice(polygons, image)
        to_lattice = np.linalg.inv(lattice)
        polygons = [apply(to_lattice, polygon) for polygon in polygons]
        if max(np.ptp(polygon[:, 2]) for polygon in polygons) > 5 * _SAME_PLANE:
            raise CaseError(
                f"{self.path.name} has contours that are not in parallel planes. "
                "Export the structure as a SEG or a label map."
            )
        normal = lattice[:3, 2]
        heights = np.array([polygon[:, 2].mean() for polygon in polygons])
        planes = _distinct(heights.tolist())
        nearest = np.abs(heights[:, None] - planes).argmin(axis=1)
        step = _contour_step(planes, _step_along(image, normal))
        outlines = [polygon[:, :2] for polygon in polygons]
        traced = traced_pixel_size(outlines, by_rt_utils=self._by_rt_utils)
        slabs = []
        for index, height in enumerate(planes):
            rings = [outlines[i] for i in np.flatnonzero(nearest == index)]
            low, high = np.concatenate(rings).min(axis=0), np.concatenate(rings).max(axis=0)
            corner, pixel = (low, traced) if traced else (np.floor(low), 1.0)
            size = (np.ceil((high - corner) / pixel) + 1).astype(int)
            limit_voxels_read(self.path.name, (*size.tolist(), len(planes)))
            rings = [(ring - corner) / pixel for ring in rings]
            inside = fill_traces(rings, *size) if traced else fill_outlines(rings, *size, xor=xor)
            affine = lattice.copy()
            affine[:3, :2] *= pixel
            affine[:3, 3] = apply(lattice, np.array([*corner, height]))
            places = planes + lattice[:3, 3] @ normal
            slabs.append((inside, _slab(affine, inside.shape, places, step, bridge=True)))
        return slabs


def _told_apart(names: Sequence[str], numbers: Sequence[int]) -> list[str]:
    """A name that is shared or empty gets its structure's number, as in `Tumour@2`."""
    counts = Counter(name.casefold() for name in names)
    return [
        name if name and counts[name.casefold()] == 1 else f"{name or 'unnamed'}@{number}"
        for name, number in zip(names, numbers, strict=True)
    ]


def _refuse_if_cut_short(dataset: Dataset) -> None:
    """pydicom would give the contours that are left, without a word."""
    element: Any = dataset.get_item("ROIContourSequence")
    if element is None or (element.is_raw and len(element.value) < element.length < 0xFFFFFFFF):
        raise EOFError


def _segment_of(frame: Frame) -> int:
    return int(frame.get("ReferencedSegmentNumber", "SegmentIdentificationSequence"))


def _points(contour: Dataset) -> FloatArray:
    # Long contours are stored without a type, and pydicom's decimal strings are slow to make.
    value = contour.get_item("ContourData").value
    values = value.strip(b"\0 ").split(b"\\") if isinstance(value, bytes) else value
    return np.array(values, float).reshape(int(contour.NumberOfContourPoints), 3)


def _contour_lattice(polygons: Sequence[FloatArray], image: Grid) -> FloatArray:
    """Takes (column, row, mm along the normal, 1) to the position, for planes of these contours.

    It is the image's own lattice where the contours lie in its planes, and else a finer one.
    """
    lattice = image.affine
    for axis in (2, 1, 0):
        if max(np.ptp(polygon @ image.axes[:, axis]) for polygon in polygons) < _SAME_PLANE:
            in_plane = np.delete(lattice[:3, :3], axis, axis=1)
            lattice[:3, :3] = np.column_stack([in_plane, image.axes[:, axis]])
            return lattice
    centred = np.concatenate([polygon - polygon.mean(axis=0) for polygon in polygons])
    axes = np.linalg.svd(centred, full_matrices=False)[2].T
    lattice[:3, :3] = axes * (min(image.spacing) / 3, min(image.spacing) / 3, 1)
    return lattice


def _distinct(offsets: Sequence[float]) -> FloatArray:
    ordered = np.sort(offsets)
    return ordered[np.diff(ordered, prepend=-np.inf) > _SAME_PLANE]


def _contour_step(heights: FloatArray, image_step: float) -> float:
    """How thick a contour's slice was. Heights count from one of the image's slices."""
    steps = np.diff(heights)
    closest = steps.min(initial=np.inf)
    if closest > _MAX_SLICE_STEP:
        return image_step
    in_slices = heights / image_step
    on_image = np.abs(in_slices - in_slices.round()).max() * image_step < _SAME_PLANE
    return (
        image_step
        if on_image
        else float(np.quantile(steps, 0.5, method="lower").clip(max=1.4 * closest))
    )


def _step_along(image: Grid, normal: FloatArray) -> float:
    return image.spacing[int(np.abs(normal @ image.axes).argmax())]


def _slab(
    affine: FloatArray,
    shape: tuple[int, ...],
    places: FloatArray,
    step: float,
    *,
    bridge: bool = False,
) -> Grid:
    """A plane as a grid that reaches halfway to the planes beside it, but not across a gap.

    With `bridge`, three equal distances in a row are thicker slices than the image's, and no gaps.
    """
    steps = np.diff(places)
    joined = steps < 1.5 * step
    for first in range(len(steps) - 2) if bridge else ():
        run = steps[first : first + 3]
        joined[first : first + 3] |= np.ptp(run) < _SAME_PLANE and run[0] <= _MAX_SLICE_STEP
    reach = np.pad(np.where(joined, steps, 0), 1) / 2
    index = np.abs(places - affine[:3, 3] @ affine[:3, 2]).argmin()
    below, above = reach[index], reach[index + 1]
    # At an end of the structure, the slice is as thick on its outer side as on its inner one.
    below, above = below or above or step / 2, above or below or step / 2
    affine = affine.copy()
    affine[:3, 3] += affine[:3, 2] * (above - below) / 2
    affine[:3, 2] *= above + below
    return Grid.from_affine((*shape[::-1], 1), affine)
