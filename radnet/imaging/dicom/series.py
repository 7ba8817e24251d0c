"""Find a channel's DICOM series, and read it as one volume."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from radnet.arrays import FloatArray
from radnet.cohort.case import Source
from radnet.errors import CaseError
from radnet.imaging import names
from radnet.imaging.checks import Check
from radnet.imaging.dicom.catalogue import Catalogue, Series, choice_for, describe, pick_series
from radnet.imaging.dicom.headers import Frame, digest, without_identifiers
from radnet.imaging.dicom.pixels import PixelReader, confirm_hounsfield
from radnet.imaging.dicom.stack import Stack
from radnet.imaging.dicom.suv import suv_factors
from radnet.imaging.volume import DicomIds, Volume

_ACQUISITION = {
    "field_strength_t": ("MagneticFieldStrength", None),
    "kvp": ("KVP", "CTXRayDetailsSequence"),
    "slice_thickness_mm": ("SliceThickness", "PixelMeasuresSequence"),
}


def find_stack(
    catalogue: Catalogue, source: Source, channel: str, modality: str | None, fallback: str | None
) -> Stack:
    """The channel's series. A choice is a series, a series and a volume (`5@0`), or `@0`.

    `fallback` is the protocol's choice, which counts where the source has none.
    """
    name = source.path.name
    stated, repeat = split_choice(source.choice)
    default, default_repeat = split_choice(fallback)
    volumes = [series for series in catalogue.series if series.is_volume]
    if not volumes:
        _refuse_damaged(list(catalogue.damaged), catalogue)
        _refuse_scattered(catalogue.series, name)
        found = (
            f"only {describe(catalogue.series, catalogue.series)}" if catalogue.series else "none"
        )
        raise CaseError(
            f"{name} is neither a NIfTI, NRRD or MetaImage file nor a stack of grey-value CT, MR "
            f"or PET slices (found: {found}). Give such a file, or a DICOM series' whole folder."
        )
    if len(volumes) == 1 and not (stated or default):
        series = volumes[0]
    else:
        series = pick_series(catalogue.series, name, channel, modality, stated or default)
    label = f"series {series.number} of {name}" if series.number else name
    if not series.is_volume or modality not in (None, series.modality):
        found = series.modality.upper() if series.is_volume else "a localiser, mosaic or picture"
        raise CaseError(f"{label} is {found}, so it cannot be {channel}. Give another series.")
    # A series that the user chose is taken as it is.
    expected = names.channel_kind(channel, modality) if stated is None and default is None else None
    if evidence := series.evidence_against(expected):
        raise CaseError(
            f"{label} ({series.description!r}) {evidence}, so it is not {channel}. Give another "
            f"series, or insist on this one as {name}::{choice_for(series, catalogue.series)}."
        )
    uids = {frame.get("SeriesInstanceUID") for frame in series.frames}
    folders = {frame.path.parent for frame in series.frames}
    # Match damaged files to this series by UID where it has just one, and otherwise by folder.
    missing = [
        path
        for path, uid in catalogue.damaged.items()
        if (uid in uids if uid and len(uids) == 1 else path.parent in folders)
    ]
    _refuse_damaged(missing, catalogue)
    stack = Stack.of(series.frames, label, channel, default_repeat if repeat is None else repeat)
    if len(uids) > 1:
        stack.notes.insert(0, f"slices with {len(uids)} series UIDs were read as one series")
    if len(catalogue.series) > 1:
        stack.notes.insert(0, f"read series {series.number or series.key} of the folder")
    stack.checks.extend(_label_check(series, channel, expected))
    return stack


def read_stack(stack: Stack) -> Volume:
    """A stack's voxels, with CT in HU and PET in SUV."""
    frames, notes, first = stack.frames, list(stack.notes), stack.frames[0]
    factors = [1.0] * len(frames)
    if first.header.Modality == "PT":
        factors, suv_notes = suv_factors(frames, stack.name)
        notes += suv_notes
    pixels = PixelReader()
    array = np.empty((len(frames), *stack.grid.shape[1:]), np.float32)
    for plane, frame, factor in zip(array, frames, factors, strict=True):
        np.multiply(pixels.of(frame), factor, out=plane)
    if first.header.Modality == "CT":
        notes += confirm_hounsfield(frames, array, stack.name)
    if pixels.padded:
        notes.append("pixels that PixelPaddingValue marks as outside the image became background")
    if not stack.is_even:
        array = _interpolated(array, stack.offsets, stack.even)
        steps = np.diff(stack.offsets)
        notes.append(
            f"slices are {steps.min():.3g} to {steps.max():.3g} mm apart; "
            f"filled in from their true positions at {stack.even[1]:.3g} mm"
        )
    if pixels.lossy:
        notes.append("pixel data had lossy compression")
    uids = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    provenance = DicomIds(*(_shared_digest(frames, uid) for uid in uids))
    return Volume(array, stack.grid, notes, list(stack.checks), _acquisition(first), provenance)


def split_choice(choice: str | None) -> tuple[str | None, int | None]:
    series, at, repeat = (choice or "").rpartition("@")
    return (series or None, int(repeat)) if at and repeat.isdecimal() else (choice, None)


def _shared_digest(frames: Sequence[Frame], keyword: str) -> str:
    """The digest of a UID, or empty if an anonymiser gave each slice its own."""
    uid = frames[0].get(keyword)
    return digest(uid) if uid == frames[-1].get(keyword) else ""


def _refuse_damaged(paths: Sequence[Path], catalogue: Catalogue) -> None:
    if not paths:
        return
    where = f"{paths[0].name} in {paths[0].parent.name}"
    if paths[0] in catalogue.forbidden:
        raise CaseError(f"{where} may not be opened. Check its permissions.")
    raise CaseError(
        f"{where} is truncated, damaged or lacks its position, so a slice may be missing. "
        "Copy or export the series again."
    )


def _refuse_scattered(found: Sequence[Series], name: str) -> None:
    slices = [series.first for series in found if series.first.is_anatomy]
    if len({frame.get("SeriesInstanceUID") for frame in slices}) > 3:
        raise CaseError(
            f"{name} has {len(slices)} slices that each have a series UID of their own, and "
            "whose other tags do not show that they belong together. An anonymiser may have "
            "done this. Export the series again, with one UID for all of its slices."
        )


def _label_check(series: Series, channel: str, kind: str | None) -> list[Check]:
    # Contrast is often left out of descriptions, so only the image can say that it is missing.
    if kind is None or series.kind in (None, kind) or (kind, series.kind) == ("t1c", "t1"):
        return []
    seems = "another kind of image" if series.kind == "other" else series.kind
    finding = f"is {seems} by its DICOM description and tags. Check for swapped channels."
    return [Check.failed("series_label", channel, finding)]


def _interpolated(array: FloatArray, offsets: FloatArray, even: FloatArray) -> FloatArray:
    result = np.empty((len(even), *array.shape[1:]), np.float32)
    at = np.interp(even, offsets, np.arange(len(offsets)))
    at = np.where(np.abs(at - at.round()) < 0.01, at.round(), at)
    for plane, place in zip(result, at, strict=True):
        below, share = int(place), place % 1
        plane[:] = array[below] * (1 - share) + array[below + 1] * share if share else array[below]
    return result


def _acquisition(frame: Frame) -> dict[str, float | str]:
    texts = {
        "manufacturer": frame.get("Manufacturer"),
        "model": frame.get("ManufacturerModelName"),
        "kernel": frame.get("ConvolutionKernel", "CTReconstructionSequence"),
    }
    numbers = {name: frame.number(*tag) for name, tag in _ACQUISITION.items()}
    return {
        **{name: without_identifiers(str(v), frame.header) for name, v in texts.items() if v},
        **{name: value for name, value in numbers.items() if value},
    }
