"""The cube around a lesion that the CNN sees."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray, equal_parts

VERSION = 1


def lesion_crop(
    images: FloatArray,
    regions: BoolArray,
    spacing: float,
    size_mm: float,
    voxels: int,
    margin_mm: float = 0,
) -> FloatArray:
    """The images and then the region masks, resampled to a cube centred on the first region.

    The cube's size is fixed in millimetres, and only the lesion and its margin are kept. So the CNN
    sees the lesion's true size, and cannot learn from where it lies or how the scan was cropped.

    With a margin, one more mask marks all that is kept. The margin lies within the lesion's own
    axial sections, since a scan is often cut to just those. Past the scan's side it is mirrored.
    """
    box = ndimage.find_objects(regions[0].view(np.uint8))[0]
    masks = regions[:, *box] & regions[0][box]
    if margin_mm:
        reach = int(margin_mm / spacing)
        images = _mirrored(images, box, reach)
        masks = np.pad(masks, [(0, 0), (0, 0), (reach, reach), (reach, reach)])
        apart = ndimage.distance_transform_edt(~masks[0], (2 * margin_mm, spacing, spacing))
        masks = np.concatenate([masks, [apart <= margin_mm]])
    else:
        images = images[:, *box]
    lesion, kept = masks[0], -1 if margin_mm else 0
    stack: FloatArray = np.concatenate([images * masks[kept], masks], dtype=np.float32)
    step = size_mm / voxels / spacing
    for axis, centre in enumerate(ndimage.center_of_mass(lesion), start=1):
        edges = centre + (np.arange(voxels + 1) - voxels / 2) * step
        weights = equal_parts(edges, stack.shape[axis])
        stack = np.moveaxis(np.tensordot(weights, stack, (1, axis)), 0, axis)
    # A voxel on the rim holds the mean of its part that is kept, not a blend with zero.
    stack[: len(images)] /= np.maximum(stack[len(images) :][kept], 1e-6)
    return np.clip(stack, -6e4, 6e4).astype(np.float16)


def _mirrored(images: FloatArray, box: tuple[slice, ...], reach: int) -> FloatArray:
    """The images in a box that is widened within the axial plane."""
    rows, columns = (
        np.pad(np.arange(size), reach, "reflect")[side.start : side.stop + 2 * reach]
        for size, side in zip(images.shape[2:], box[1:], strict=True)
    )
    return images[:, box[0], rows[:, None], columns]


def largest_sections(lesion: np.ndarray) -> list[int]:
    """The indices of the axial, coronal and sagittal slices with the largest lesion area."""
    return [int(lesion.sum(others, dtype=float).argmax()) for others in ((1, 2), (0, 2), (0, 1))]


def planes(volume: np.ndarray, at: list[int]) -> list[np.ndarray]:
    """The axial, coronal and sagittal slices at these indices, with the head at the top."""
    return [volume[at[0]], volume[::-1, at[1]], volume[::-1, :, at[2]]]


def crop_as_image(cube: FloatArray, lesion: sitk.Image, size_mm: float) -> sitk.Image:
    """An array on the cube of `lesion_crop`, as an image at the lesion's physical position."""
    step = size_mm / len(cube)
    centre = np.array(ndimage.center_of_mass(sitk.GetArrayViewFromImage(lesion) > 0))[::-1]
    corner = centre - (len(cube) - 1) / 2 * step / lesion.GetSpacing()[0]
    image = sitk.GetImageFromArray(cube)
    image.SetSpacing([step] * 3)
    image.SetDirection(lesion.GetDirection())
    image.SetOrigin(lesion.TransformContinuousIndexToPhysicalPoint(corner.tolist()))
    return image
