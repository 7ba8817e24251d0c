"""Pictures of single slices, for print, for a gallery, and for a browser that runs no script."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.report.viewer.boxes import VoxelBox
from radnet.report.viewer.overlays import Overlay
from radnet.report.viewer.scene import OUTLINES, REFERENCE, Plane, Scene, Window
from radnet.segmentation.labels import nested_regions

OPACITY = 0.7
# A centre and an edge, in voxels.
type View = tuple[Sequence[float], float]


def still(
    scene: Scene,
    channel: str,
    window: Window,
    plane: Plane,
    at: int,
    view: View,
    size: int,
    overlay: Overlay | None = None,
) -> Image.Image:
    """One slice with every region's outline, or with an overlay and the lesion's outline."""

    def drawn(box: VoxelBox, pixels: np.ndarray, how: Image.Resampling) -> Image.Image:
        (centre, edge), axes = view, (plane.across, plane.down)
        corners = [
            (centre[axis] + side * edge / 2 - box.start[axis]) / box.step[axis]
            for side in (-1, 1)
            for axis in axes
        ]
        picture = Image.fromarray(pixels)
        picture = picture.transform((size, size), Image.Transform.EXTENT, corners, how)
        return picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if plane.flipped else picture

    part = [*scene.anatomy]
    part[plane.axis] = slice(at, at + 1)
    voxels = scene.voxels(channel, tuple(part))
    grey = _grey(voxels.values.squeeze(plane.axis), window)
    picture = drawn(voxels, grey, Image.Resampling.BICUBIC).convert("RGB")
    if overlay and (places := overlay.box.section(plane.axis, at)) is not None:
        how = Image.Resampling.BILINEAR if overlay.smooth else Image.Resampling.NEAREST
        colours = drawn(overlay.box, overlay.palette[places], how)
        picture.paste(colours, mask=colours.getchannel("A").point(lambda a: OPACITY * a))
    pixels = np.array(picture)
    for box in (None if overlay else scene.reference, scene.mask):
        if box is None or (labels := box.section(plane.axis, at)) is None:
            continue
        # With a blank rim, a region that fills its box is still rounded off.
        rimmed = VoxelBox(box.values, tuple(start - 1 for start in box.start))
        for _, colour, values in scene.regions[: 1 if overlay else None]:
            region = np.pad(np.isin(labels, values), 1) * np.uint8(255)
            inside = np.asarray(drawn(rimmed, region, Image.Resampling.BILINEAR)) > 127
            rim = _rim(inside, 1 + size // 250)
            if box is scene.reference:
                rim &= np.add.outer(np.arange(size) // 3, np.arange(size) // 3) % 2 == 0
            pixels[rim] = ImageColor.getrgb(colour if box is scene.mask else REFERENCE)
    return Image.fromarray(pixels)


def outlined(
    pixels: FloatArray, labels: IntArray, values: Sequence[int], window: Window, size: int
) -> Image.Image:
    """A grey slice whose longer side has `size` pixels, with each nested region's outline."""
    shape = [max(1, round(length * size / max(pixels.shape))) for length in pixels.shape[::-1]]
    picture = Image.fromarray(_grey(pixels, window)).resize(shape, Image.Resampling.BICUBIC)
    outlines = Image.fromarray(labels.astype(np.uint8)).resize(shape, Image.Resampling.NEAREST)
    colours = np.array(picture.convert("RGB"))
    for level, region in enumerate(nested_regions(np.asarray(outlines), values)):
        colours[_rim(region)] = ImageColor.getrgb(OUTLINES[level % len(OUTLINES)])
    return Image.fromarray(colours)


def _grey(pixels: FloatArray, window: Window) -> np.ndarray:
    return np.interp(pixels, window, (0, 255)).astype(np.uint8)


def _rim(region: BoolArray, width: int = 1) -> BoolArray:
    return region & ~ndimage.binary_erosion(region, iterations=width)
