"""Which voxels near a lesion are body, and which are lung."""

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging.intensity import ZScore

# Half way from lung to soft tissue.
AERATED_HU = -400
# Averaged over a few voxels, lung is denser than this.
_GAS_HU = -970
# Dense structures in the lung that are up to twice as wide are vessels. Wider ones are its walls.
VESSEL_RADIUS_MM = 4.0
_COUCH_SHELL_MM = 6.0
_IN_SLICE = (1, 3, 3)


def body_in_ct(hu: FloatArray, voxel_mm: float) -> BoolArray:
    """Of whole slices, all but the air around the body and the padding and couch in that air."""
    thickness = 2 * round(_COUCH_SHELL_MM / voxel_mm / 2) + 1
    thick = ndimage.grey_opening(hu >= AERATED_HU, (1, thickness, thickness))
    return ~_gas(hu, ~thick, share=0.1)


def padding(hu: FloatArray) -> BoolArray:
    """Constant air that reaches the box's faces, with its blurred rim."""
    if hu.min() >= _GAS_HU:
        return np.zeros(hu.shape, bool)
    flat = (hu < -990) & (ndimage.morphological_gradient(hu, _IN_SLICE) < 0.01)
    parts, _ = ndimage.label(np.pad(flat, 1, constant_values=True))
    outer = parts[1:-1, 1:-1, 1:-1] == parts[0, 0, 0]
    return ndimage.maximum_filter(outer, (1, 5, 5)) & (hu < AERATED_HU)


def plain_air(hu: FloatArray, within: BoolArray) -> BoolArray:
    """Air outside the body where lung is expected, of which much may be emphysema."""
    return _gas(hu, (hu < AERATED_HU) & within, share=0.6)


def _gas(hu: FloatArray, where: BoolArray, share: float) -> BoolArray:
    """The connected parts of `where` that reach a side, and are gas by more than this share."""
    parts, _ = ndimage.label(where)
    sizes = np.bincount(parts.ravel())
    gas = parts[ndimage.uniform_filter(hu, _IN_SLICE) < _GAS_HU]
    outside = np.zeros(len(sizes), bool)
    outside[parts[:, [0, -1]]] = outside[parts[..., [0, -1]]] = True
    return (outside & (np.bincount(gas, minlength=len(sizes)) > share * sizes))[parts] & where


def body_in_mr(scores: FloatArray, scale: ZScore) -> BoolArray:
    """All but the signal void that reaches the box's sides. An image with no true zero has none."""
    signal = scores * scale.deviation + scale.mean
    if scale.mean <= 0 or signal.min() < -0.05 * scale.mean:
        return np.ones(scores.shape, bool)
    return ndimage.binary_fill_holes((signal > 0.2 * scale.mean) & (scores != 0))


def lung_around(lesion: BoolArray, hu: FloatArray, body: BoolArray, voxel_mm: float) -> BoolArray:
    """The lung that borders a lesion, with its vessels. It is empty if the lesion borders none."""
    dense = (hu >= AERATED_HU) & ~lesion
    radius = max(round(VESSEL_RADIUS_MM / voxel_mm), 1)
    # An opening in each slice by an octagon, so that the number of slices plays no part.
    steps = [ndimage.generate_binary_structure(2, 1 + n % 2)[None] for n in range(radius)]
    # A wall of which the box holds only a sliver goes on beyond it.
    wall = np.pad(dense, ((0, 0), (radius, radius), (radius, radius)), mode="edge")
    for step in steps:
        wall = ndimage.binary_erosion(wall, step, border_value=1)
    for step in steps if wall.any() else ():
        wall = ndimage.binary_dilation(wall, step)
    wall = wall[:, radius:-radius, radius:-radius]
    parts, _ = ndimage.label(body & ~wall | lesion)
    lung = np.isin(parts, parts[lesion]) & ~lesion
    return lung & (lung & ~dense).any()
