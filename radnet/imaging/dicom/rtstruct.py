"""An RTSTRUCT's contours as filled planes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydicom import Dataset

from radnet.arrays import BoolArray, FloatArray
from radnet.errors import CaseError
from radnet.imaging.dicom import contours
from radnet.imaging.dicom.contours import MAX_SLICE_STEP, SAME_PLANE
from radnet.imaging.grid import Grid, apply
from radnet.imaging.limits import limit_voxels_read

# Every other type encloses an area, including makers' own, such as INTERPOLATED_PLANAR.
_NOT_CLOSED = ("POINT", "OPEN_PLANAR", "OPEN_NONPLANAR")


class StructureSet:
    """The contours of an RTSTRUCT file, by ROI number."""

    def __init__(self, dataset: Dataset, name: str) -> None:
        # Of a truncated file, pydicom would silently give the contours that are left.
        element: Any = dataset.get_item("ROIContourSequence")
        if element is None or (element.is_raw and len(element.value) < element.length < 0xFFFFFFFF):
            raise EOFError
        self.dataset, self.name = dataset, name

    def _contours(self, number: int) -> list[Dataset]:
        return [
            contour
            for roi in self.dataset.get("ROIContourSequence") or []
            if number == roi.ReferencedROINumber
            for contour in roi.get("ContourSequence") or []
        ]

    @property
    def series(self) -> list[Dataset]:
        """The references to the series that were contoured."""
        return [
            item
            for frame in self.dataset.get("ReferencedFrameOfReferenceSequence") or []
            for study in frame.get("RTReferencedStudySequence") or []
            for item in study.get("RTReferencedSeriesSequence") or []
        ]

    @property
    def _by_rt_utils(self) -> bool:
        maker = f"{self.dataset.get('Manufacturer')} {self.dataset.get('ManufacturerModelName')}"
        return "rt-utils" in maker.lower() or "qurit" in maker.lower()

    def has_area(self, number: int) -> bool:
        # rt-utils writes a lone pixel as one point, and a line of pixels as two.
        least = 1 if self._by_rt_utils else 3
        items = self._contours(number)
        return any(_is_closed(c) and c.NumberOfContourPoints >= least for c in items)

    def _polygons(self, number: int, label: str) -> list[FloatArray]:
        items = self._contours(number)
        if any(not _is_closed(c) and c.NumberOfContourPoints >= 3 for c in items):
            raise CaseError(
                f"{label!r} in {self.name} has contours "
                "that are not closed, so its slices there would be empty. Close them, and export "
                "it again."
            )
        return [_points(c) for c in items if _is_closed(c) and c.NumberOfContourPoints]

    def _outlines(
        self, number: int, label: str, image: Grid
    ) -> tuple[FloatArray, list[FloatArray], float | None]:
        """A lattice, the contours in its coordinates, and the pixel size if they trace a mask."""
        polygons = self._polygons(number, label)
        lattice = _contour_lattice([p for p in polygons if len(p) >= 3] or polygons, image)
        to_lattice = np.linalg.inv(lattice)
        polygons = [apply(to_lattice, polygon) for polygon in polygons]
        if self._by_rt_utils:
            width, height, _ = np.linalg.norm(lattice[:3, :3], axis=0)
            polygons = contours.with_spacings_unswapped(polygons, width / height)
        rings = [polygon[:, :2] for polygon in polygons]
        traced = contours.traced_pixel_size(rings, by_rt_utils=self._by_rt_utils)
        if not traced:
            polygons = [polygon for polygon in polygons if len(polygon) >= 3] or polygons
        if max(np.ptp(polygon[:, 2]) for polygon in polygons) > 5 * SAME_PLANE:
            raise CaseError(
                f"{self.name} has contours that are not in parallel planes. "
                "Export the structure as a SEG or a label map."
            )
        return lattice, polygons, traced

    def planes(self, number: int, label: str, image: Grid) -> list[tuple[BoolArray, Grid]]:
        """A structure's filled planes. `label` is what messages call it."""
        lattice, polygons, traced = self._outlines(number, label, image)
        xor = "CLOSEDPLANAR_XOR" in (c.get("ContourGeometricType") for c in self._contours(number))
        # If a mask was traced on the image's own slices, a slice without a contour is a true gap.
        listed = sum(len(s.get("ContourImageSequence") or []) for s in self.series)
        normal = lattice[:3, 2]
        bridge = not (traced and listed == image.size[int(np.abs(normal @ image.axes).argmax())])
        heights = np.array([polygon[:, 2].mean() for polygon in polygons])
        planes = contours.distinct(heights.tolist())
        nearest = np.abs(heights[:, None] - planes).argmin(axis=1)
        step = _contour_step(planes, contours.step_along(image, normal))
        slabs = []
        for index, height in enumerate(planes):
            rings = [polygons[i][:, :2] for i in np.flatnonzero(nearest == index)]
            low, high = np.concatenate(rings).min(axis=0), np.concatenate(rings).max(axis=0)
            corner, pixel = (low, traced) if traced else (np.floor(low), 1.0)
            size = (np.ceil((high - corner) / pixel) + 1).astype(int)
            limit_voxels_read(self.name, (*size.tolist(), len(planes)))
            rings = [(ring - corner) / pixel for ring in rings]
            if traced:
                inside = contours.fill_traces(rings, *size)
            else:
                inside = contours.fill_outlines(rings, *size, xor=xor)
            affine = lattice.copy()
            affine[:3, :2] *= pixel
            affine[:3, 3] = apply(lattice, np.array([*corner, height]))
            places = planes + lattice[:3, 3] @ normal
            slabs.append((inside, contours.slab(affine, inside.shape, places, step, bridge=bridge)))
        return slabs


def _is_closed(contour: Dataset) -> bool:
    kind = contour.get("ContourGeometricType")
    if kind == "OPEN_PLANAR" and contour.NumberOfContourPoints > 3:
        points = _points(contour)
        return bool(np.linalg.norm(points[0] - points[-1]) < SAME_PLANE)
    return kind not in _NOT_CLOSED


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
        if max(np.ptp(polygon @ image.axes[:, axis]) for polygon in polygons) < SAME_PLANE:
            in_plane = np.delete(lattice[:3, :3], axis, axis=1)
            lattice[:3, :3] = np.column_stack([in_plane, image.axes[:, axis]])
            return lattice
    centred = np.concatenate([polygon - polygon.mean(axis=0) for polygon in polygons])
    axes = np.linalg.svd(centred, full_matrices=False)[2].T
    lattice[:3, :3] = axes * (min(image.spacing) / 3, min(image.spacing) / 3, 1)
    return lattice


def _contour_step(heights: FloatArray, image_step: float) -> float:
    """The slice thickness of the contours. Heights are measured from one of the image's slices."""
    steps = np.diff(heights)
    closest = steps.min(initial=np.inf)
    if closest > MAX_SLICE_STEP:
        return image_step
    in_slices = heights / image_step
    on_image = np.abs(in_slices - in_slices.round()).max() * image_step < SAME_PLANE
    usual = np.quantile(steps, 0.5, method="lower").clip(max=1.4 * closest)
    return image_step if on_image else float(usual)
