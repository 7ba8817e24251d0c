"""Headers, and where each of a file's frames lies."""

import hashlib
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset

from radnet.arrays import FloatArray

# Only these are kept, as a folder can hold a hundred thousand headers.
_TAGS: list[Any] = [
    *"""SOPClassUID Modality ImageType StudyInstanceUID SeriesInstanceUID FrameOfReferenceUID
    PatientID PatientName SeriesNumber SeriesDescription ProtocolName InstanceNumber
    AcquisitionNumber TemporalPositionIdentifier EchoNumbers Rows Columns NumberOfFrames
    SamplesPerPixel PhotometricInterpretation ImagePositionPatient ImageOrientationPatient
    PixelSpacing SliceThickness RescaleSlope RescaleIntercept SharedFunctionalGroupsSequence
    PerFrameFunctionalGroupsSequence Manufacturer ManufacturerModelName MagneticFieldStrength KVP
    ConvolutionKernel RepetitionTime EchoTime InversionTime ScanningSequence ContrastBolusAgent
    ContrastBolusAgentSequence Units SUVType CorrectedImage DecayCorrection PatientWeight
    RadiopharmaceuticalInformationSequence SeriesDate SeriesTime AcquisitionDate AcquisitionTime
    ActualFrameDuration FrameReferenceTime PatientSex PatientSize RescaleType AcquisitionContrast
    ComplexImageComponent EchoPulseSequence EchoPlanarPulseSequence""".split(),  # noqa: SIM905
    # GE's and Siemens's decay times and Philips's scale factors, each after its creator's name.
    *(0x00090010, 0x0009100D, 0x00710010, 0x00711022, 0x70530010, 0x70531000, 0x70531009),
    # GE's private tag for phase, real and imaginary images.
    *(0x00430010, 0x0043102F),
]
# The storage classes of CT, MR and PET images, classic, enhanced and converted.
_IMAGE_CLASSES = {
    f"1.2.840.10008.5.1.4.1.1.{end}"
    for end in ("2", "2.1", "2.2", "4", "4.1", "4.4", "128", "128.1", "130")
}
_DIRECTORY = pydicom.uid.MediaStorageDirectoryStorage
_NOT_ANATOMY = {"LOCALIZER", "SCOUT", "MIP", "MOSAIC", "PROJECTION IMAGE", "SCREEN SAVE"}
_COMPONENTS = {
    **dict.fromkeys(("P", "PHASE", "PHASE MAP"), "PHASE"),
    **dict.fromkeys(("R", "REAL"), "REAL"),
    **dict.fromkeys(("I", "IMAGINARY"), "IMAGINARY"),
}
_GE_COMPONENT, _GE_COMPONENTS = 0x0043102F, {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice of a classic or a multi-frame file."""

    path: Path
    header: Dataset
    index: int

    def get(self, keyword: str, group: str | None = None) -> Any:
        """From the frame's own functional group, the shared one, or the header; None if empty."""
        holders = [self.header]
        if group and "PerFrameFunctionalGroupsSequence" in self.header:
            own = self.header.PerFrameFunctionalGroupsSequence[self.index]
            shared = self.header.get("SharedFunctionalGroupsSequence") or []
            holders[:0] = [item for groups in (own, *shared) for item in groups.get(group) or []]
        values = (holder.get(keyword) for holder in holders)
        return next((value for value in values if value is not None and value != ""), None)

    def number(self, keyword: str, group: str | None = None) -> float | None:
        return number(self.get(keyword, group))

    @property
    def position(self) -> FloatArray:
        return np.array(self.get("ImagePositionPatient", "PlanePositionSequence"), float)

    @property
    def orientation(self) -> FloatArray:
        return np.array(self.get("ImageOrientationPatient", "PlaneOrientationSequence"), float)

    @property
    def pixel_spacing(self) -> FloatArray:
        return np.array(self.get("PixelSpacing", "PixelMeasuresSequence"), float)

    @property
    def thickness(self) -> float | None:
        return self.number("SliceThickness", "PixelMeasuresSequence")

    @property
    def image_type(self) -> tuple[str, ...]:
        """ImageType or FrameType, and after it a complex component that is stated elsewhere."""
        is_mr = self.header.get("Modality") == "MR"
        group = "MRImageFrameTypeSequence" if is_mr else "CTImageFrameTypeSequence"
        stated = words(self.get("FrameType", group) or self.get("ImageType"))
        if not is_mr:
            return stated
        component = self.get("ComplexImageComponent", group)
        if _GE_COMPONENT in self.header and self.header[_GE_COMPONENT].VR == "SS":
            component = _GE_COMPONENTS.get(self.header[_GE_COMPONENT].value, component)
        return (*stated, component) if component in _COMPONENTS else stated

    @property
    def component(self) -> str:
        """MAGNITUDE, PHASE, REAL or IMAGINARY."""
        found = (_COMPONENTS[word] for word in self.image_type if word in _COMPONENTS)
        return next(found, "MAGNITUDE")

    @property
    def is_anatomy(self) -> bool:
        """Whether it is a grey-value slice, and not a localiser, a projection or a picture."""
        grey = str(self.get("PhotometricInterpretation")).startswith("MONOCHROME")
        return grey and not _NOT_ANATOMY & set(self.image_type)

    @property
    def located(self) -> bool:
        sizes = (self.position.size, self.orientation.size, self.pixel_spacing.size)
        return sizes == (3, 6, 2) and bool(self.get("Rows") and self.get("Columns"))

    def affine(self) -> FloatArray:
        """Takes (column, row, mm along the normal, 1) to the position."""
        along_row, along_column = self.orientation.reshape(2, 3)
        normal = np.cross(along_row, along_column)
        # PixelSpacing gives the distance between rows first.
        between_rows, between_columns = self.pixel_spacing
        affine = np.eye(4)
        affine[:3, 0] = along_row / np.linalg.norm(along_row) * between_columns
        affine[:3, 1] = along_column / np.linalg.norm(along_column) * between_rows
        affine[:3, 2] = normal / np.linalg.norm(normal)
        affine[:3, 3] = self.position
        return affine


def is_dicom(path: Path) -> bool:
    """Decided by content, since exports often have no extension and old ones have no preamble."""
    with path.open("rb") as file:
        start = file.read(132)
    return start[128:] == b"DICM" or (
        start[:2] in (b"\x02\x00", b"\x08\x00") and start[3:4] == b"\0"
    )


def read_header(path: Path) -> Dataset:
    """Raises EOFError for an image that ends before its pixels, which pydicom would not notice."""
    with path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True, specific_tags=_TAGS)
        if header.file_meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian:
            # All of it was inflated, which fails if it is cut short. The pixels need not be kept.
            header.buffer = None
        elif not file.read(1) and is_image(header):
            raise EOFError
    return header


def is_image(header: Dataset) -> bool:
    """Whether it is a CT, MR or PET image, or is too short to say that it is something else."""
    stated = {header.get("SOPClassUID"), header.file_meta.get("MediaStorageSOPClassUID")}
    return bool(stated & _IMAGE_CLASSES) or not (
        header.get("Modality") or header.get("SOPClassUID") or _DIRECTORY in stated
    )


def read_whole(path: Path, *, pixels: bool = True) -> Dataset:
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=not pixels)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit = dataset.original_encoding[0]
        uid = pydicom.uid
        syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def frames_of(path: Path, header: Dataset) -> list[Frame]:
    """A file's frames. Empty for a multi-frame file that lacks per-frame positions."""
    count = int(header.get("NumberOfFrames") or 1)
    if count > 1 and len(header.get("PerFrameFunctionalGroupsSequence") or []) != count:
        return []
    return [Frame(path, header, index) for index in range(count)]


def number(value: Any) -> float | None:
    try:
        result = float(value)
    except (TypeError, ValueError):
        return None
    return result if math.isfinite(result) else None


def words(value: Any) -> tuple[str, ...]:
    """A code string of any multiplicity."""
    values = [value] if isinstance(value, str) else value or []
    return tuple(str(word).strip().upper() for word in values)


def digest(uid: Any) -> str:
    """A hash of a UID: long enough to tell a patient's UIDs apart, too short to identify one."""
    return hashlib.sha256(str(uid).encode()).hexdigest()[:6] if uid else ""


def without_identifiers(text: str, header: Dataset) -> str:
    """Free text, less the patient's names and id, which operators sometimes type into it."""
    parts = re.split(r"[\^=\s]+", str(header.get("PatientName") or ""))
    for part in (str(header.get("PatientID") or ""), *parts):
        if len(part) >= 3:
            text = re.sub(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", "...", text, flags=re.I)
    return text.strip()
