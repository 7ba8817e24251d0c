"""A mask as a DICOM SEG of its series. No other output of radnet has a patient's identifiers."""

from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.valuerep import format_number_as_ds

from radnet.cohort.case import Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, MissingExtraError
from radnet.imaging.dicom.headers import Frame, read_whole
from radnet.imaging.dicom.series import find_stack
from radnet.imaging.dicom.stack import Stack
from radnet.imaging.formats.reading import CaseReader, quiet, reading
from radnet.imaging.formats.source_files import is_image_file
from radnet.imaging.grid import Grid, resample

# DICOM requires these tags, if only as empty ones, but anonymisers delete them.
_MAY_BE_EMPTY = """PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID
    StudyDate StudyTime""".split()  # noqa: SIM905
_SERIES_NUMBER = 9001


def require_seg_writer() -> None:
    if find_spec("highdicom") is None:
        raise MissingExtraError("dicom_seg=true", "dicom-seg")


def write_dicom_seg(
    mask: sitk.Image, source: Source, protocol: Protocol, path: Path, *, automatic: bool = True
) -> None:
    """Write a mask that is on the user's grid, with a segment for each tissue.

    `source` is the reference channel's. The frames lie on its own slices, however they are spaced
    or tilted, and each refers to its slice.
    """
    require_seg_writer()
    name, channel = source.path.name, protocol.reference
    if is_image_file(source.path):
        raise CaseError(f"{name} is not DICOM, so a DICOM SEG would have no series to refer to.")
    with CaseReader() as reader, reading(source.path):
        modality, choice = protocol.channels[channel], protocol.choose.get(channel)
        stack = find_stack(reader.catalogue(source.path), source, channel, modality, choice)
        images = _source_images(stack)
    planes = _segment_numbers(mask, stack, protocol)
    try:
        with quiet():
            seg = _segmentation(images, planes, stack, list(protocol.labels), automatic)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        # The library's own message can quote the header.
        raise CaseError(
            f"{stack.name} has a missing or invalid patient, study or position tag "
            f"({type(error).__name__}), so no DICOM SEG was written. Export it again."
        ) from None
    with quiet():
        seg.save_as(path, enforce_file_format=True)


def _segment_numbers(mask: sitk.Image, stack: Stack, protocol: Protocol) -> NDArray[np.uint8]:
    """A plane for each of the stack's frames, in which the tissues count from 1."""
    grid = stack.grid.unsheared()
    if not Grid.of(mask).matches(grid):
        raise CaseError(f"the mask has {Grid.of(mask)}, and {stack.name} has {grid}.")
    numbers = np.zeros(256, np.uint8)
    numbers[list(protocol.written_labels)] = np.arange(len(protocol.labels)) + 1
    labels = resample(sitk.GetArrayViewFromImage(mask), grid, stack.grid, labels=True)
    return np.stack([numbers[labels[round(at / stack.even[1])]] for at in stack.offsets])


def _source_images(stack: Stack) -> list[Dataset]:
    """The frames' headers, made as uniform as highdicom requires."""
    first = stack.frames[0]
    if len({frame.get("SeriesInstanceUID") for frame in stack.frames}) > 1:
        raise CaseError(
            f"the slices of {stack.name} have different series UIDs, so a DICOM SEG would have no "
            "series to refer to. Export it again, with one UID for all of its slices."
        )
    images = [read_whole(p, pixels=False) for p in dict.fromkeys(f.path for f in stack.frames)]
    for image in images:
        for keyword in _MAY_BE_EMPTY:
            setattr(image, keyword, image.get(keyword) or "")
        if image.PatientSex not in ("M", "F", "O"):
            image.PatientSex = ""
    if "PerFrameFunctionalGroupsSequence" not in first.header:
        for image in images:
            _set_geometry(image, image, first, stack)
        return images
    if len(images) > 1:
        raise CaseError(
            f"{stack.name} is spread over several multi-frame files, for which radnet writes no "
            "DICOM SEG. Export it as one file, or as single slices."
        )
    (image,) = images
    groups = image.PerFrameFunctionalGroupsSequence
    image.PerFrameFunctionalGroupsSequence = [groups[frame.index] for frame in stack.frames]
    image.NumberOfFrames = len(stack.frames)
    shared = (image.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    shared.PlaneOrientationSequence, shared.PixelMeasuresSequence = [Dataset()], [Dataset()]
    _set_geometry(shared.PlaneOrientationSequence[0], shared.PixelMeasuresSequence[0], first, stack)
    image.SharedFunctionalGroupsSequence = [shared]
    return images


def _set_geometry(orientation: Dataset, measures: Dataset, first: Frame, stack: Stack) -> None:
    """Give all slices one geometry, since their cosines and stated spacing can differ."""
    step = format_number_as_ds(float(stack.even[1]))
    orientation.ImageOrientationPatient = list(map(format_number_as_ds, first.orientation.tolist()))
    measures.PixelSpacing = list(map(format_number_as_ds, first.pixel_spacing.tolist()))
    measures.SliceThickness = step
    measures.pop("SpacingBetweenSlices", None)
    if stack.is_even:
        measures.SpacingBetweenSlices = step


def _segmentation(
    images: list[Dataset],
    planes: NDArray[np.uint8],
    stack: Stack,
    tissues: list[str],
    automatic: bool,
) -> Dataset:
    import highdicom as hd
    from pydicom.sr.codedict import codes

    release = version("radnet")
    family = codes.DCM.ArtificialIntelligence
    algorithm = hd.AlgorithmIdentificationSequence("radnet", family, release)
    segments = [
        hd.seg.SegmentDescription(
            segment_number=number,
            segment_label=tissue,
            segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
            segmented_property_type=codes.SCT.Lesion,
            algorithm_type="AUTOMATIC" if automatic else "MANUAL",
            algorithm_identification=algorithm if automatic else None,
        )
        for number, tissue in enumerate(tissues, 1)
    ]
    seg = hd.seg.Segmentation(
        images,
        planes,
        "BINARY",
        segments,
        series_instance_uid=hd.UID(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=hd.UID(),
        instance_number=1,
        manufacturer="radnet",
        manufacturer_model_name="radnet",
        software_versions=release,
        device_serial_number="0",
        series_description=f"radnet {'automatic' if automatic else 'manual'} mask",
        specific_character_set="ISO_IR 192",
        # Without the empty planes, a reader could not tell a wide step from a gap.
        omit_empty_frames=stack.is_even,
    )
    _renumber_source_frames(seg, stack)
    return seg


def _renumber_source_frames(seg: Dataset, stack: Stack) -> None:
    """Refer to source frames by their number in the file, where highdicom used stack order."""
    # The segments of one plane share an item.
    items = {
        id(item): item
        for groups in seg.PerFrameFunctionalGroupsSequence
        for derivation in groups.DerivationImageSequence
        for item in derivation.SourceImageSequence
        if "ReferencedFrameNumber" in item
    }
    for item in items.values():
        item.ReferencedFrameNumber = stack.frames[item.ReferencedFrameNumber - 1].index + 1
