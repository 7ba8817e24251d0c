"""An image that is read from its file only when, and only where, it is needed."""

import gzip
import math
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import SimpleITK as sitk
from numpy.typing import NDArray

from radnet.errors import CaseError
from radnet.features.radiomics.region import Box
from radnet.imaging.grid import Grid

type ImageSource = sitk.Image | str | Path
_NIFTI = "NiftiImageIO"
# ITK takes a millisecond for any read, so a file of up to this many bytes is read once, whole.
_SMALL_FILE = 100_000


class LazyImage:
    """One 3D volume with one value for each voxel. `channel` chooses from a mask with several.

    Of a large NIfTI file only the box that is asked for is read, until the whole is needed.
    """

    def __init__(self, source: ImageSource, role: str = "image", channel: int | None = None):
        self._source, self._role, self._channel = source, role, channel
        if not isinstance(source, sitk.Image) and not Path(source).is_file():
            raise CaseError(f"the {role} {source} is not a file. Check the path.")
        if not isinstance(source, sitk.Image) and _is_small_and_whole(Path(source)):
            with self._readable():
                self._source = sitk.ReadImage(str(source), imageIO=_NIFTI)

    @cached_property
    def image(self) -> sitk.Image:
        if size := self._size_on_disk():
            # ITK fills a truncated file with zeros, but does fail to read its last voxel alone.
            self._read(tuple(slice(n - 1, n) for n in reversed(size)))
        image = self._source if isinstance(self._source, sitk.Image) else self._read()
        return _one_volume(image, self._role, self._channel)

    @cached_property
    def grid(self) -> Grid:
        if size := self._size_on_disk():
            return replace(Grid.of(self._read((slice(0, 1),) * 3)), size=size)
        return Grid.of(self.image)

    def block(self, box: Box = (slice(None),) * 3) -> NDArray[Any]:
        """The voxels of a box in (z, y, x) order. They may be a view of the image."""
        if box[0].stop is not None and self._size_on_disk():
            return sitk.GetArrayFromImage(self._read(box))
        return sitk.GetArrayViewFromImage(self.image)[box]

    def _size_on_disk(self) -> tuple[int, ...] | None:
        """The size of a plain NIfTI volume that has not been read yet."""
        if isinstance(self._source, sitk.Image) or "image" in vars(self):
            return None
        reader = self._reader
        plain = (reader.GetDimension(), reader.GetNumberOfComponents()) == (3, 1)
        return reader.GetSize() if plain and reader.GetImageIO() == _NIFTI else None

    @cached_property
    def _reader(self) -> sitk.ImageFileReader:
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(self._source))
        if str(self._source).lower().endswith((".nii", ".nii.gz")):
            # Asking every format in turn takes longer than reading a small file.
            reader.SetImageIO(_NIFTI)
        with self._readable():
            reader.ReadImageInformation()
        return reader

    def _read(self, box: Box = ()) -> sitk.Image:
        self._reader.SetExtractIndex([int(side.start) for side in reversed(box)])
        self._reader.SetExtractSize([int(side.stop - side.start) for side in reversed(box)])
        with self._readable():
            return self._reader.Execute()

    @contextmanager
    def _readable(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            reason = str(error).strip().splitlines()[-1]
            raise CaseError(
                f"cannot read the {self._role} {self._source}. Is it truncated or damaged? {reason}"
            ) from None


def _is_small_and_whole(path: Path) -> bool:
    """Whether it is a small little-endian NIfTI file with all the voxels that its header claims."""
    if path.name.endswith((".nii", ".nii.gz")) and path.stat().st_size <= _SMALL_FILE:
        with suppress(OSError, EOFError, zlib.error, struct.error):
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            length, axes, *size, bits, offset = struct.unpack_from("<i36x8h16xh34xf", data)
            needed = max(offset, 352) + math.prod(size[:axes]) * bits / 8
            return length == 348 and len(data) >= needed
    return False


def _one_volume(image: sitk.Image, role: str, channel: int | None) -> sitk.Image:
    if image.GetDimension() == 4 and image.GetSize()[3] == 1:
        image = image[:, :, :, 0]
    if image.GetDimension() != 3:
        raise CaseError(
            f"the {role} has size {image.GetSize()}, but must be one 3D volume. Choose a volume "
            "from a series, or make a single slice 3D with SimpleITK.JoinSeries."
        )
    components = image.GetNumberOfComponentsPerPixel()
    if (channel is None and components > 1) or (channel or 0) >= components:
        raise CaseError(
            f"the {role} has {components} values for each voxel. Choose one of them, with "
            "SimpleITK.VectorIndexSelectionCast or, for a mask, the setting label_channel."
        )
    if "vector" in image.GetPixelIDTypeAsString():
        image = sitk.VectorIndexSelectionCast(image, channel or 0)
    return image
