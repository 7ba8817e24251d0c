"""NRRD and MetaImage files, through SimpleITK."""

import math
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radnet.imaging.checks import Check
from radnet.imaging.formats.text_header import TextHeader, is_nrrd, read_text_header
from radnet.imaging.grid import checked_grid
from radnet.imaging.limits import MAX_COMPRESSION, limit_voxels_read
from radnet.imaging.volume import OWN_LABELS, Volume, chosen_volume, refuse_colour


def read_itk_file(path: Path, channel: str, choice: str | None, default: str | None) -> Volume:
    header, reader = _opened(path)
    components = reader.GetNumberOfComponents()
    kind = sitk.GetPixelIDValueAsString(reader.GetPixelID())
    if "complex" in kind or (components in (3, 4) and "8-bit" in kind and choice is None):
        refuse_colour(path.name)
    count = components * math.prod(reader.GetSize()[3:])
    index, notes = chosen_volume(path.name, count, choice, default)
    volume = _volumes(path.name, header, reader, channel)[index]
    return replace(volume, array=np.ascontiguousarray(volume.array), notes=notes + volume.notes)


def read_layers(path: Path) -> list[Volume]:
    """All the volumes of a mask file."""
    return _volumes(path.name, *_opened(path), "mask")


def _opened(path: Path) -> tuple[TextHeader, sitk.ImageFileReader]:
    header = read_text_header(path)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if is_nrrd(path) else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    limit_voxels_read(path.name, (*size, components) if components > 1 else size)
    return header, reader


def _volumes(
    name: str, header: TextHeader, reader: sitk.ImageFileReader, channel: str
) -> list[Volume]:
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    item_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    _require_data(header, math.prod(size) * components * item_bytes)

    dimension = len(size)
    spatial = min(dimension, 3)
    axes = np.reshape(reader.GetDirection(), (dimension, dimension)) * reader.GetSpacing()
    affine = np.eye(4)
    affine[:spatial, :spatial] = axes[:spatial, :spatial]
    affine[:spatial, 3] = reader.GetOrigin()[:spatial]
    grid, repairs = checked_grid(name, (*size, 1)[:3], affine)
    checks = []
    if not header.fields.keys() & {"spacedirections", "elementspacing", "elementsize"}:
        finding = (
            "has a header without voxel axes, so left and right are a guess, and so may the "
            "voxel size be. Convert it again from DICOM."
        )
        checks.append(Check.failed("orientation_stated", channel, finding))

    stored = sitk.GetArrayFromImage(reader.Execute()).reshape(-1, *grid.shape, components)
    arrays = [array[..., component] for array in stored for component in range(components)]
    key = "ITK_FileNotes"
    own = reader.HasMetaDataKey(key) and reader.GetMetaData(key) == OWN_LABELS
    return [Volume(a, grid, repairs, checks, volumes=len(arrays), own_labels=own) for a in arrays]


def _require_data(header: TextHeader, length: int) -> None:
    """Check the data's length first: ITK allocates unchecked, and reads a bad stream as noise."""
    share = length // len(header.data_files)
    raw = header.fields.get("encoding", "raw") == "raw"
    for path in header.data_files:
        if header.deflated:
            available = _inflated_length(path, header.data_start, share)
        else:
            available = (path.stat().st_size - header.data_start) * (1 if raw else MAX_COMPRESSION)
        if available < share:
            raise EOFError


def _inflated_length(path: Path, start: int, expected: int) -> int:
    """The decompressed length, or 0 unless the stream ends with the right checksum."""
    stream, length = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    with path.open("rb") as file:
        file.seek(start)
        while not stream.eof and length <= expected and (chunk := file.read(1 << 16)):
            length += len(stream.decompress(chunk))
    return length if stream.eof else 0
