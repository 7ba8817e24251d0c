"""The series that a channel means, as one volume."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from radnet.arrays import FloatArray
from radnet.errors import CaseError
from radnet.imaging import names
from radnet.imaging.check import Check
from radnet.imaging.dicom.catalogue import Catalogue, Series, listing, pick_series
from radnet.imaging.dicom.headers import Frame, digest, without_identifiers
from radnet.imaging.dicom.stack import Pixels, Stack
from radnet.imaging.dicom.suv import suv_factors
from radnet.imaging.volume import Provenance, Volume

_ACQUISITION = {
    "field_strength_t": ("MagneticFieldStrength", None),
    "kvp": ("KVP", "CTXRayDetailsSequence"),
    "slice_thickness_mm": ("SliceThickness", "PixelMeasuresSequence"),
}


def find_stack(
    catalogue: Catalogue,
    name: str,
    channel: str,
    modality: str | None,
    choice: str | None,
    default_choice: str | None,
) -> Stack:
    """The channel's series. A choice is a series, a series and a volume (`5@0`), or `@0`."""
    stated, repeat = split_choice(choice)
    default, default_repeat = split_choice(default_choice)
    volumes = [series for series in catalogue.series if series.is_volume]
    if not volumes:
        _refuse_damaged(list(catalogue.damaged))
        found = (
            f"only {listing(catalogue.series, catalogue.series)}" if catalogue.series else "none"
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
    uid, folders = series.first.get("SeriesInstanceUID"), {f.path.parent for f in series.frames}
    _refuse_damaged(
        [p for p, of in catalogue.damaged.items() if (of == uid if of else p.parent in folders)]
    )
    stack = Stack.of(series.frames, label, channel, default_repeat if repeat is None else repeat)
    if len(catalogue.series) > 1:
        stack.notes.insert(0, f"read series {series.number or series.key} of the folder")
    if stated is None and default is None:
        stack.checks.extend(_label_check(series, channel, modality))
    return stack


def read_stack(stack: Stack) -> Volume:
    """CT in HU and PET in SUV."""
    frames, notes, first = stack.frames, list(stack.notes), stack.frames[0]
    factors = [1.0] * len(frames)
    if first.header.Modality == "PT":
        factors, how = suv_factors(frames, stack.name)
        notes += how
    pixels = Pixels()
    array = np.empty((len(frames), *stack.grid.shape[1:]), np.float32)
    for plane, frame, factor in zip(array, frames, factors, strict=True):
        plane[:] = pixels.of(frame) * factor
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
    provenance = Provenance(*(digest(first.get(uid)) for uid in uids))
    return Volume(array, stack.grid, notes, list(stack.checks), _acquisition(first), provenance)


def split_choice(choice: str | None) -> tuple[str | None, int | None]:
    series, at, repeat = (choice or "").rpartition("@")
    return (series or None, int(repeat)) if at and repeat.isdecimal() else (choice, None)


def _refuse_damaged(paths: Sequence[Path]) -> None:
    if paths:
        raise CaseError(
            f"{paths[0].name} in {paths[0].parent.name} is truncated, damaged or lacks its "
            "position, so a slice may be missing. Copy or export the series again."
        )


def _label_check(series: Series, channel: str, modality: str | None) -> list[Check]:
    kind = names.channel_kind(channel, modality)
    # Contrast is often left out of descriptions, so only the image can say that it is missing.
    if kind is None or series.kind in (None, kind) or (kind, series.kind) == ("t1c", "t1"):
        return []
    seems = "another kind of image" if series.kind == "other" else series.kind
    finding = f"is {seems} by its DICOM description and tags. Check for swapped channels."
    return [Check.at_least("series_label", channel, 0, 1, finding)]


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
