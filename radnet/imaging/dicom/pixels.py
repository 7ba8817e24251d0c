"""A frame's pixel data as rescaled values without padding, and whether CT values are in HU."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import get_decoder
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.errors import CaseError
from radnet.imaging.dicom.headers import Frame, read_whole, without_identifiers
from radnet.imaging.intensity import AIR_HU, PADDING_HU, subsample

_CLIPPED_AIR_HU = -1024
UNSPECIFIED = "US"


class PixelReader:
    """Reads frames' rescaled values. It caches the last file, which may hold many frames."""

    def __init__(self) -> None:
        self.lossy = False
        self.padded = False
        self._path: Path | None = None

    def of(self, frame: Frame) -> FloatArray:
        if frame.path != self._path:
            self._load(frame.path)
        group = "PixelValueTransformationSequence"
        slope = frame.get("RescaleSlope", group)
        slope = float(1 if slope is None else slope)
        intercept = float(frame.get("RescaleIntercept", group) or 0)
        stored = self._stored[frame.index]
        values = stored * slope
        values += intercept
        if self._padding:
            low, high = sorted(limit * slope + intercept for limit in self._padding)
            is_ct = frame.header.Modality == "CT"
            # Many scanners pad with the value of air, or of no signal.
            if not (_CLIPPED_AIR_HU <= low <= high <= AIR_HU if is_ct else low == high == 0):
                outside = (stored >= self._padding[0]) & (stored <= self._padding[1])
                if not (is_ct and high <= PADDING_HU):
                    outside = _without_tissue(outside, stored, *self._padding)
                values[outside] = AIR_HU if is_ct else 0
                self.padded |= bool(outside.any())
        return values

    def _load(self, path: Path) -> None:
        dataset = read_whole(path)
        self._stored = stored_frames(dataset, path)
        if "ModalityLUTSequence" in dataset:
            raise CaseError(
                f"{path.name} maps its values through a look-up table, which radnet does not "
                "apply. Export the original series."
            )
        self._padding = _padding_range(dataset)
        lossy_jpeg = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
        self.lossy |= dataset.file_meta.TransferSyntaxUID in lossy_jpeg
        self.lossy |= dataset.get("LossyImageCompression") == "01"
        self._path = path


def stored_frames(dataset: Dataset, path: Path) -> NDArray[Any]:
    """A file's stored values by frame, row and column."""
    where = f"{path.name} in {path.parent.name}"
    syntax = dataset.file_meta.TransferSyntaxUID
    if not _can_decode(syntax):
        name = "an unknown method" if syntax.name == syntax else syntax.name
        raise CaseError(
            f"{where} is compressed with {name}, which radnet cannot decode. Export it without "
            "compression."
        )
    try:
        twelve_bits = syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8
        stored = _twelve_bit_jpeg(dataset) if twelve_bits else dataset.pixel_array
        return stored.reshape(-1, dataset.Rows, dataset.Columns)
    except MemoryError:
        raise
    except Exception as error:  # each decoder has errors of its own, which can quote the header
        raise CaseError(
            f"{where} is truncated, or its pixel data cannot be decoded ({type(error).__name__}). "
            "Export it again, without compression if it happens again."
        ) from None


def _can_decode(syntax: uid.UID) -> bool:
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def _twelve_bit_jpeg(dataset: Dataset) -> NDArray[Any]:
    """Decode 12-bit JPEG with GDCM directly, since pydicom's only plugin for it is GPL."""
    import gdcm

    count, planes = int(dataset.get("NumberOfFrames") or 1), []
    for encoded in generate_frames(dataset.PixelData, number_of_frames=count):
        fragment, fragments = gdcm.Fragment(), gdcm.SequenceOfFragments.New()
        fragment.SetByteStringValue(encoded)
        fragments.AddFragment(fragment)
        element = gdcm.DataElement(gdcm.Tag(0x7FE0, 0x0010))
        element.SetValue(fragments.__ref__())
        image = gdcm.Image()
        image.SetNumberOfDimensions(2)
        image.SetDimensions((dataset.Columns, dataset.Rows, 1))
        image.SetDataElement(element)
        grey = gdcm.PhotometricInterpretation.MONOCHROME2
        image.SetPhotometricInterpretation(gdcm.PhotometricInterpretation(grey))
        image.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGExtendedProcess2_4))
        # With 16 bits allocated, GDCM tries its 16-bit decoder first and prints a complaint.
        image.SetPixelFormat(gdcm.PixelFormat(1, 12, 12, 11, 0))
        planes.append(np.frombuffer(image.GetBuffer().encode("utf-8", "surrogateescape"), "<u2"))
    stored, unused = np.stack(planes), 16 - dataset.BitsStored
    return (stored << unused).view(np.int16) >> unused if dataset.PixelRepresentation else stored


def _padding_range(dataset: Dataset) -> tuple[int, int] | None:
    """The lowest and highest stored values that mark pixels outside the image."""
    if dataset.get("PixelPaddingValue") is None:
        return None
    # Writers mix up signed and unsigned tags, so the bits count, read as the pixels are.
    span = 1 << int(dataset.BitsStored)
    lowest = -span // 2 if dataset.PixelRepresentation else 0
    limits = [
        int.from_bytes(value, "little") if isinstance(value, bytes) else int(value)
        for value in (dataset.PixelPaddingValue, dataset.get("PixelPaddingRangeLimit"))
        if value is not None
    ]
    limits = [(limit - lowest) % span + lowest for limit in limits]
    return min(limits), max(limits)


def _without_tissue(padding: BoolArray, stored: NDArray[Any], low: int, high: int) -> BoolArray:
    """Against the standard, some files pad with a value that tissue has, such as 0 HU.

    Unless the value is far from all others, only wide patches at the slice's edge are padding.
    """
    rest = stored[~padding]
    if not 0 < rest.size < stored.size or max(low - int(rest.max()), int(rest.min()) - high) > 100:
        return padding
    patches, _ = ndimage.label(padding)
    at_edge = np.concatenate([patches[0], patches[-1], patches[:, 0], patches[:, -1]])
    numbers, pixels_at_edge = np.unique(at_edge[at_edge > 0], return_counts=True)
    return np.isin(patches, numbers[pixels_at_edge >= 5])


def other_unit(frame: Frame) -> str | None:
    """The RescaleType, unless it is absent or a spelling of HU."""
    unit = str(frame.get("RescaleType", "PixelValueTransformationSequence") or "").strip()
    is_hu = unit.upper() in ("", "HU", "H.U.") or unit.upper().startswith(("HOUN", "HNSF"))
    return None if is_hu else without_identifiers(unit, frame.header)


def confirm_hounsfield(frames: Sequence[Frame], array: FloatArray, name: str) -> list[str]:
    """Refuse other units, such as an iodine map's, and return notes.

    ITK and 3D Slicer write every CT's unit as unspecified. That is read as HU if air is at -1000.
    """
    units = {unit for frame in frames if (unit := other_unit(frame))}
    if not units:
        return []
    if units != {UNSPECIFIED}:
        finding = f"has the RescaleType {min(units - {UNSPECIFIED})!r}, so its values are not HU"
    elif _has_air_at_its_hu(array):
        return ["RescaleType is unspecified; read as HU, since air is at -1000"]
    else:
        finding = "has the RescaleType US (unspecified), and no air at -1000 to show that it is HU"
    raise CaseError(
        f"{name} {finding}. Give the conventional CT series, or convert this one to NIfTI if you "
        "know that it is in HU."
    )


def _has_air_at_its_hu(array: FloatArray) -> bool:
    """Whether the darkest hundredth of the image is air, within the usual noise and clipping."""
    values = subsample(array)
    values = values[values > PADDING_HU]
    return values.size > 0 and bool(-60 <= np.percentile(values, 1) - AIR_HU <= 25)
