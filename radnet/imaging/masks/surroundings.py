"""Which voxels near a lesion are body, and which are lung. Only the given box is looked at."""

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging.intensity import ZScore

# Half way from lung to soft tissue.
_AERATED_HU = -400
# Averaged over a few voxels, lung is denser than this.
_GAS_HU = -970
# Dense structures in the lung that are up to twice as wide are vessels. Wider ones are its walls.
VESSEL_RADIUS_MM = 4.0
_IN_SLICE = (1, 3, 3)


def body_in_ct(hu: FloatArray, in_lung: bool) -> BoolArray:
    """All but padding, and the low-density parts that are gas and not lung."""
    aerated = hu < _AERATED_HU
    if hu.min() >= _GAS_HU:
        return np.ones_like(aerated)
    gas = ndimage.uniform_filter(hu, _IN_SLICE) < _GAS_HU
    if not gas.any():
        return ~gas
    flat = (hu < -990) & (ndimage.morphological_gradient(hu, _IN_SLICE) < 0.01)
    padding = ndimage.maximum_filter(flat, (1, 5, 5)) & aerated
    # Padding may touch a lung that the scanned circle cuts. Outside the body, much is couch and
    # blanket; in a lung, much may be emphysema.
    parts, _ = ndimage.label(aerated & ~padding if in_lung else aerated)
    sizes = np.bincount(parts.ravel())
    is_gas = np.bincount(parts[gas], minlength=len(sizes)) > sizes * (0.6 if in_lung else 0.15)
    return ~(padding | (is_gas[parts] & aerated))


def body_in_mr(scores: FloatArray, scale: ZScore) -> BoolArray:
    """All but the signal void that reaches the box's sides. An image with no true zero has none."""
    signal = scores * scale.deviation + scale.mean
    if scale.mean <= 0 or signal.min() < -0.05 * scale.mean:
        return np.ones(scores.shape, bool)
    return ndimage.binary_fill_holes((signal > 0.2 * scale.mean) & (scores != 0))


def lung_around(lesion: BoolArray, hu: FloatArray, body: BoolArray, voxel_mm: float) -> BoolArray:
    """The lung that borders a lesion, with its vessels. It is empty if the lesion borders none."""
    dense = (hu >= _AERATED_HU) & ~lesion
    radius = max(round(VESSEL_RADIUS_MM / voxel_mm), 1)
    # An opening in each slice by an octagon, so that the number of slices plays no part.
    steps = [ndimage.generate_binary_structure(2, 1 + n % 2)[None] for n in range(radius)]
    wall = dense
    for step in steps:
        wall = ndimage.binary_erosion(wall, step, border_value=1, mask=wall)
    for step in steps if wall.any() else ():
        wall = ndimage.binary_dilation(wall, step)
    parts, _ = ndimage.label(body & ~wall | lesion)
    lung = np.isin(parts, parts[lesion]) & ~lesion
    return lung & (lung & ~dense).any()
