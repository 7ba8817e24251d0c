"""Sampling a batch of training patches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from radnet.segmentation.settings import UNetTraining
from radnet.segmentation.unet.training.chest_patches import chest_patch
from radnet.segmentation.unet.training.examples import FINE, StoredExample
from radnet.segmentation.unet.training.warps import IndexBox, Warper, blurred, zoomed

_ON_LESION = 0.7
# Where there are both whole chests and crops, the share of the patches that is from the chests.
_FROM_CHESTS = 0.55
# The edge of the part of a patch that is refined, in voxels of the patch.
_REFINED_EDGE = 12


class Patches(NamedTuple):
    """Both as (patch, channel, z, y, x)."""

    images: Tensor
    regions: Tensor


@dataclass(frozen=True)
class Sample:
    patches: Patches
    # For a network that refines: a box of each patch, and those boxes on voxels of half the size.
    boxes: Sequence[IndexBox] = ()
    fine: Patches | None = None


@dataclass
class PatchSampler:
    """Patches on lesions and off them, some with a moved lesion.

    Examples are read from disk, so memory does not grow with the cohort. The seed is torch's.
    """

    examples: Sequence[StoredExample]
    regions: int
    settings: UNetTraining
    warper: Warper

    def __post_init__(self) -> None:
        self._chests = [one for one in self.examples if one.is_chest]
        self._others = [one for one in self.examples if not one.is_chest]

    def sample(self, count: int) -> Sample:
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        # The same number in each batch, which keeps the batch's statistics steady.
        from_chests = bool(self._chests) * (round(count * _FROM_CHESTS) if self._others else count)
        donors, scales = self._others or self._chests, self.settings.scales
        chests = [
            chest_patch(self._chests, donors, scales, self.warper, random)
            for _ in range(from_chests)
        ]
        others = [self._patch(random) for _ in range(count - from_chests)]
        patches = self._split([*chests, *(patch for patch, _ in others)])
        if not (zooms := [zoom for _, zoom in others if zoom]):
            return Sample(patches)
        return Sample(patches, [box for box, _ in zooms], self._split([fine for _, fine in zooms]))

    def _patch(self, random: np.random.Generator) -> tuple[Tensor, tuple[IndexBox, Tensor] | None]:
        """A patch and, for a network that refines, a box of it with that box's fine voxels."""
        place = "lesion" if random.random() < _ON_LESION else "elsewhere"
        warp = self.warper.around(self._pick(random), place, random)
        patch, host = self.warper.read(warp), None
        if place == "lesion" and random.random() < self.settings.transplants:
            host = self.warper.around(self._pick(random), "elsewhere", random)
            healthy = self.warper.read(host)
            weight = self._transplant_weight(patch, healthy)
            patch = self._transplanted(patch, healthy, weight)
        if not self.settings.refine:
            return patch, None
        box = _box_on_outline(patch[0, -self.regions :], random)
        fine = self.warper.read(warp.zoomed(box), FINE)
        if host is not None:
            fine = self.warper.read(host.zoomed(box), FINE).lerp(fine, zoomed(weight, box))
        return patch, (box, fine)

    def _transplant_weight(self, donor: Tensor, host: Tensor) -> Tensor:
        """The donor's lesion with a soft rim of its surroundings, wherever the host has tissue."""
        tissue = (host[:, : self._channels(host)].abs() > 0).any(1, keepdim=True)
        return (4 * blurred(donor[:, -self.regions, None])).clamp(max=1) * tissue

    def _transplanted(self, donor: Tensor, host: Tensor, weight: Tensor) -> Tensor:
        patch = host.lerp(donor, weight)
        # The other side of the host's body stays as it was.
        reflections = slice(self._channels(host), -self.regions)
        patch[:, reflections] = host[:, reflections]
        return patch

    def _channels(self, patch: Tensor) -> int:
        return (patch.shape[1] - self.regions) // (1 + self.settings.symmetry)

    def _pick(self, random: np.random.Generator) -> StoredExample:
        return self._others[random.integers(len(self._others))]

    def _split(self, patches: list[Tensor]) -> Patches:
        batch = torch.cat(patches)
        return Patches(batch[:, : -self.regions], batch[:, -self.regions :])


def _box_on_outline(regions: Tensor, random: np.random.Generator) -> IndexBox:
    """A box around a random voxel on some region's outline, or anywhere if there is none."""
    weights = (regions * (1 - regions)).sum(dim=0).clamp(min=1e-6).flatten().cumsum(dim=0)
    size = regions.shape[1]
    chosen = torch.searchsorted(weights, weights[-1] * random.random()).clamp(max=size**3 - 1)
    centre = chosen // size**2, chosen // size % size, chosen % size
    before = random.integers(2, _REFINED_EDGE - 2, 3).tolist()
    z, y, x = (
        (at - shift).clamp(0, size - _REFINED_EDGE) + torch.arange(_REFINED_EDGE, device=at.device)
        for at, shift in zip(centre, before, strict=True)
    )
    return z[:, None, None], y[:, None], x
