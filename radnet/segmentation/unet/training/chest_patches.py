"""Patches of whole chests: what mimics a nodule, and real lesions pasted into the lungs.

A lesion that fills ten voxels of its own patch is pasted into ten voxels of a coarser one. So a
real nodule becomes a mass of over 10 cm, which the chest wall and mediastinum then cut to shape.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radnet.arrays import FloatArray
from radnet.segmentation.unet.training.examples import StoredExample
from radnet.segmentation.unet.training.warps import Warper, blurred, interpolated, smooth_noise

_FINEST_SCALE, _OWN_LESION = 0.5, 0.04
# The share of patches that get a lesion: at the finest scale, and at the others.
_PASTED_NODULES, _PASTED_MASSES = 0.35, 0.6
_LUNG_HU = -850
# A mass is made from the largest of so many lesions, since a small one has no shape to speak of.
_DONORS = 5


def chest_patch(
    chests: Sequence[StoredExample],
    donors: Sequence[StoredExample],
    scales: Sequence[float],
    warper: Warper,
    random: np.random.Generator,
) -> Tensor:
    """One patch at a random scale, as (1, channel, z, y, x): the CT and the lesion's share."""
    chest, offset = chests[int(random.integers(len(chests)))], warper.offset(random)
    coarse = len(scales) > 1 and random.random() > _FINEST_SCALE
    scale = float(random.choice(scales[1:])) if coarse else 1
    own = random.random() < _OWN_LESION
    pasted = not own and random.random() < (_PASTED_MASSES if coarse else _PASTED_NODULES)
    place = "lesion" if own else "lungs" if pasted else "elsewhere"
    # Which way is up tells the dome of the liver from a mass.
    warp = warper.around(chest, place, random, offset, scale, upright=coarse)
    host = warper.read(warp, scale, "border")
    hu, lesion, lungs = host.split(1, dim=1)
    if random.random() < 0.5:
        # As with less contrast medium in the blood.
        hu = hu - random.random() * (hu - 45).clamp(0, 300) * (hu < 450)
    if not coarse and random.random() < 0.25:
        # As with large pixels or a smooth kernel, in which a vessel looks more like a nodule.
        hu = interpolated(functional.adaptive_avg_pool3d(hu, warper.patch // 2), warper.patch)
    if pasted:
        donor = _donor(donors, coarse, warper, offset, random)
        hu, added = _pasted(hu, lungs, *donor, solid=coarse, random=random)
        lesion = lesion.maximum(added)
    return torch.cat([hu, lesion], dim=1)


def _donor(
    donors: Sequence[StoredExample],
    large: bool,
    warper: Warper,
    offset: FloatArray,
    random: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """A real lesion's CT and share, alone in its patch."""
    some = [donors[index] for index in random.integers(len(donors), size=_DONORS if large else 1)]
    spreads = [float(one.points("lesion").std(axis=0).mean()) for one in some]
    donor, scale = some[int(np.argmax(spreads))], 1.0
    if large:
        # A ball's diameter is 4.5 times the spread of its points.
        scale = 4.5 * max(*spreads, 0.5) / (warper.patch * random.uniform(0.3, 0.85))
    warp = warper.around(donor, "lesion", random, offset, scale)
    hu, lesion = warper.read(warp, padding="border")[:, :2].split(1, dim=1)
    return hu, lesion * (warp.grid.abs() < 1).all(dim=-1)


def _pasted(
    host: Tensor,
    lungs: Tensor,
    donor: Tensor,
    lesion: Tensor,
    solid: bool,
    random: np.random.Generator,
) -> tuple[Tensor, Tensor]:
    """The host's CT with the lesion in its lungs, and the share of each voxel that this takes."""
    if solid and random.random() < 0.3:
        # Grown into the chest wall or the mediastinum, around any bone.
        lungs = lungs.maximum((random.uniform(2, 5) * blurred(lungs)).clamp(max=1) * (host < 200))
    room = (2 * lungs).clamp(max=1)
    if solid and random.random() < 0.8:
        lesion, donor = _as_solid_mass(lesion, random)
        inside = host.lerp(donor, lesion * room)
    else:
        # Its blurred rim comes with it, but not a wall or a vessel that it lay against.
        near = functional.avg_pool3d(lesion, 3, stride=1, padding=1)
        donor = donor.minimum(_LUNG_HU + 1100 * (lesion + 2 * near).clamp(max=1))
        inside = host.lerp(host.maximum(donor), (6 * near).clamp(max=1) * room)
    return inside, lesion * lungs


def _as_solid_mass(lesion: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A sharper and more lobulated outline, and soft tissue to fill it, at times with a cavity."""
    lobes = random.uniform(0, 0.35) * smooth_noise(lesion, int(random.integers(5, 13)))
    soft = (lesion + blurred(lesion, 2)) / 2
    lesion = ((soft * (1 + lobes) - 0.45) * random.uniform(1.5, 5) + 0.5).clamp(0, 1)
    texture = random.uniform(3, 20) * smooth_noise(lesion, int(random.integers(4, 16)))
    tissue = random.uniform(5, 70) + texture + random.uniform(0, 10) * torch.randn_like(lesion)
    if random.random() < 0.15:
        cavity = (2 * smooth_noise(lesion, 8) - 1).clamp(0, 1) * blurred(lesion) ** 2
        tissue = tissue - 1000 * cavity
    return lesion, tissue
