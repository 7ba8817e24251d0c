"""NRRD and MetaImage files, through SimpleITK."""

import math
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radnet.imaging.grid import checked_grid
from radnet.imaging.limits import MAX_COMPRESSION, limit_voxels_read
from radnet.imaging.text_header import TextHeader, is_nrrd, read_text_header
from radnet.imaging.volume import OWN_LABELS, Volume, chosen_volume, refuse_colour


def read_itk_file(path: Path, choice: str | None, default: str | None) -> Volume:
    header = read_text_header(path)
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if is_nrrd(path) else "MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    limit_voxels_read(path.name, (*size, components) if components > 1 else size)
    kind = sitk.GetPixelIDValueAsString(reader.GetPixelID())
    if "complex" in kind or (components in (3, 4) and "8-bit" in kind and choice is None):
        refuse_colour(path.name)
    count = components * int(np.prod(size[3:]))
    index, notes = chosen_volume(path.name, count, choice, default)
    item_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    _require_data(header, math.prod(size) * components * item_bytes)

    dimension = len(size)
    spatial = min(dimension, 3)
    axes = np.reshape(reader.GetDirection(), (dimension, dimension)) * reader.GetSpacing()
    affine = np.eye(4)
    affine[:spatial, :spatial] = axes[:spatial, :spatial]
    affine[:spatial, 3] = reader.GetOrigin()[:spatial]
    grid, repairs = checked_grid(path.name, (*size, 1)[:3], affine)

    volumes = sitk.GetArrayFromImage(reader.Execute()).reshape(-1, *grid.shape, components)
    array = np.ascontiguousarray(volumes[index // components, ..., index % components])
    key = "ITK_FileNotes"
    own = reader.HasMetaDataKey(key) and reader.GetMetaData(key) == OWN_LABELS
    return Volume(array, grid, notes + repairs, volumes=count, own_labels=own)


def _require_data(header: TextHeader, length: int) -> None:
    """ITK takes the memory before it looks, and reads a damaged MetaImage stream as noise."""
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
    """Zero unless the stream ends, with the right checksum."""
    stream, length = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    with path.open("rb") as file:
        file.seek(start)
        while not stream.eof and length <= expected and (chunk := file.read(1 << 16)):
            length += len(stream.decompress(chunk))
    return length if stream.eof else 0
