"""RTSTRUCT and SEG files as slabs: one-slice label maps, each at its own position."""

from pathlib import Path

import numpy as np

from radnet.arrays import BoolArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging.dicom import headers
from radnet.imaging.dicom.contours import MAX_SLICE_STEP, distinct, slab, step_along
from radnet.imaging.dicom.pixels import stored_frames
from radnet.imaging.dicom.rtstruct import StructureSet
from radnet.imaging.grid import Grid
from radnet.imaging.limits import limit_voxels_read
from radnet.imaging.masks.tissues import chosen_structures, unique_names
from radnet.imaging.volume import DicomIds, Volume


class StructureFile:
    """The named structures of an RTSTRUCT or SEG file."""

    def __init__(self, path: Path) -> None:
        header = headers.read_header(path)
        if header.Modality == "SEG":
            size = (header.Columns, header.Rows, int(header.get("NumberOfFrames") or 1))
            limit_voxels_read(path.name, size)
        self.path, self.dataset = path, headers.read_whole(path)
        if header.Modality == "SEG":
            items = [s for s in self.dataset.SegmentSequence if s.SegmentNumber != 0]
            named = [(s.SegmentNumber, s.get("SegmentLabel")) for s in items]
        else:
            self._contours = StructureSet(self.dataset, path.name)
            items = self.dataset.StructureSetROISequence
            closed = [s for s in items if self._contours.has_area(s.ROINumber)]
            named = [(s.ROINumber, s.get("ROIName")) for s in closed]
        self.numbers = [int(number) for number, _ in named]
        names = [headers.without_identifiers(str(name or ""), header) for _, name in named]
        self.names = unique_names(names, self.numbers)

    @property
    def provenance(self) -> DicomIds:
        """The series and the frame of reference that the structures refer to."""
        if self.dataset.Modality == "SEG":
            series = list(self.dataset.get("ReferencedSeriesSequence") or [])
            space = self.dataset.get("FrameOfReferenceUID")
        else:
            series = self._contours.series
            spaces = {
                roi.get("ReferencedFrameOfReferenceUID")
                for roi in self.dataset.StructureSetROISequence
            }
            space = spaces.pop() if len(spaces) == 1 else None
        uid = series[0].get("SeriesInstanceUID") if len(series) == 1 else None
        return DicomIds("", headers.digest(uid), headers.digest(space))

    def slabs(
        self, choice: str | None, protocol: Protocol, image: Grid
    ) -> tuple[list[Volume], list[str]]:
        """The chosen structures, outermost tissue first, and notes."""
        chosen = chosen_structures(self.path.name, self.names, choice, protocol, self.numbers)
        slabs = [
            Volume(inside[None] * np.uint8(label), grid)
            for place, label in chosen.items()
            for inside, grid in self._planes(place, image)
            if inside.any()
        ]
        notes = [f"structure {self.names[p]!r} was read as label {v}" for p, v in chosen.items()]
        return slabs, notes

    def _planes(self, place: int, image: Grid) -> list[tuple[BoolArray, Grid]]:
        if self.dataset.Modality == "SEG":
            return self._segment(self.numbers[place], image)
        return self._contours.planes(self.numbers[place], self.names[place], image)

    def _segment(self, number: int, image: Grid) -> list[tuple[BoolArray, Grid]]:
        dataset = self.dataset
        stored = stored_frames(dataset, self.path)
        frames = headers.frames_of(self.path, dataset)
        if not frames or not all(frame.located for frame in frames):
            raise CaseError(
                f"{self.path.name} does not give its frames' positions. Export it again."
            )
        if dataset.SegmentationType == "LABELMAP":
            planes = [(frame, stored[frame.index] == number) for frame in frames]
        else:
            half = int(dataset.get("MaximumFractionalValue") or 1) / 2
            tag = ("ReferencedSegmentNumber", "SegmentIdentificationSequence")
            planes = [(f, stored[f.index] >= half) for f in frames if int(f.get(*tag)) == number]
        if not planes:
            return []
        normal = frames[0].affine()[:3, 2]
        stated = frames[0].number("SpacingBetweenSlices", "PixelMeasuresSequence")
        heights = np.array([frame.position @ normal for frame in frames])
        places = distinct(heights.tolist())
        steps = np.diff(places)
        step = steps.min(initial=frames[0].thickness or step_along(image, normal))
        # A file with an empty plane has omitted no planes, so a wider step in it is not a gap.
        if len(distinct(heights[stored.any(axis=(1, 2))].tolist())) < len(places):
            step = steps[steps <= MAX_SLICE_STEP].max(initial=step)
        apart = abs(float(stated or step))
        return [(inside, slab(f.affine(), inside.shape, places, apart)) for f, inside in planes]
