"""Parts of a volume, and how they are stored in a page."""

import base64
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from radnet.arrays import FloatArray
from radnet.imaging.grid import Grid, apply, bounding_box

# Of each slab of this many slices, two tell how well it compresses.
_SLAB = 16


@dataclass(frozen=True)
class VoxelBox:
    """Voxels whose axes are the working grid's, (z, y, x).

    `start` is its outer corner and `step` its voxel's size, both in voxels of the working grid.
    """

    values: NDArray[Any]
    start: tuple[float, ...] = (0, 0, 0)
    step: tuple[float, ...] = (1, 1, 1)

    @classmethod
    def of(cls, array: NDArray[Any], part: tuple[slice, ...] | None = None) -> Self:
        """Part of an array on the working grid: by default, what is not zero."""
        part = part or bounding_box(array)
        return cls(np.array(array[part]), tuple(side.start for side in part))

    @classmethod
    def placed(cls, image: sitk.Image, grid: Grid) -> Self:
        """An image in the working space that has voxels of another size."""
        step = np.divide(image.GetSpacing(), grid.spacing)
        first = apply(np.linalg.inv(grid.affine), np.array(image.GetOrigin()))
        start = first + 0.5 - step / 2
        return cls(sitk.GetArrayFromImage(image), tuple(start[::-1]), tuple(step[::-1]))

    def shrunk(self, factor: int) -> "VoxelBox":
        """Each voxel is the mean of `factor` voxels along each axis."""
        if factor == 1:
            return self
        factors = [min(factor, size) for size in self.values.shape]
        means = sitk.BinShrink(sitk.GetImageFromArray(self.values), factors[::-1])
        step = tuple(np.multiply(self.step, factors))
        return VoxelBox(sitk.GetArrayFromImage(means), self.start, step)

    def section(self, axis: int, at: int) -> NDArray[Any] | None:
        """The slice that holds the middle of the working grid's slice `at`."""
        index = int((at + 0.5 - self.start[axis]) // self.step[axis])
        inside = self.values.size and 0 <= index < self.values.shape[axis]
        return self.values[(slice(None),) * axis + (index,)] if inside else None

    def packed(self, unit: float = 1) -> dict[str, Any]:
        """For viewer.js, with each value rounded to a multiple of `unit`."""
        return {
            "shape": self.values.shape,
            "start": list(map(float, self.start)),
            "step": list(map(float, self.step)),
            "unit": unit,
            "data": base64.b64encode(_deflated(_differences(self.values, unit))).decode(),
        }

    def packed_bytes(self, unit: float) -> float:
        """An estimate of the length of `packed`, from some of the slices."""
        count = len(self.values)
        pairs = [self.values[k : k + 2] for k in range(min(_SLAB, count - 1) // 2, count, _SLAB)]
        sample = np.stack([_differences(pair, unit)[-1] for pair in pairs])
        return len(_deflated(sample)) * count / len(sample) * 4 / 3


def _differences(values: FloatArray, unit: float) -> NDArray[np.int16]:
    """Along each axis in turn. They are small in a smooth image, and wrap around harmlessly."""
    found = np.rint(values / np.float32(unit)).clip(-32767, 32767).astype(np.int16)
    for axis in range(3):
        found = np.diff(found, axis=axis, prepend=np.int16(0))
    return found


def _deflated(numbers: NDArray[np.int16]) -> bytes:
    """The sign goes into the lowest bit. The high bytes, mostly 0, follow all the low ones."""
    unsigned = ((numbers << 1) ^ (numbers >> 15)).astype("<u2", order="C")
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    planes = unsigned.view(np.uint8).reshape(-1, 2).T
    return compressor.compress(planes.tobytes()) + compressor.flush()
