"""Making training patches look as if another scanner had taken them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from radnet.networks.runtime import send
from radnet.segmentation.unet.training.patches import Patches
from radnet.segmentation.unet.training.warps import blurred, smooth_noise

# The approximate z-score of an MRI voxel with no signal.
_NO_SIGNAL = -3.5
# Hounsfield units are calibrated, and so change least.
_DRIFT = {"ct": 0.04, "pet": 0.1, "mr": 0.15}
# Of the patches that lose channels, the share that keeps the reference channel alone.
_REFERENCE_ALONE = 0.55
_WITH_SCALP = 0.12


@dataclass(frozen=True)
class ScannerAugmentation:
    modalities: Sequence[str]
    reference: int
    # The unit of each channel's changes, as (channel, 1, 1, 1).
    spread: Tensor
    # The share of patches that lose some of their channels.
    channel_dropout: float

    def __call__(self, patches: Patches, seed: int, zoom: int = 1) -> Tensor:
        """The changed images. Reflections, if they follow the channels, change with them.

        The seed chooses each patch's scanner, so that its fine voxels, which are `zoom` times
        smaller, can be given the same one.
        """
        device, count = patches.images.device, len(self.modalities)
        random = torch.Generator().manual_seed(seed)
        images = patches.images.unflatten(1, (-1, count))
        normals = send(torch.randn(8, len(images), 1, count, 1, 1, 1, generator=random), device)
        spread = send(self.spread, device)
        drift = send(torch.tensor([_DRIFT[one] for one in self.modalities]), device).view_as(spread)
        mri = send(torch.tensor([one == "mr" for one in self.modalities]), device).view_as(spread)
        changed = images
        if "mr" in self.modalities:
            changed = _as_other_mri(images, patches.regions, normals[3:], zoom).where(mri, images)
        changed = changed * (normals[0] * drift).exp() + normals[1] * drift * spread
        _thicken_slices(changed, random, zoom)
        changed[:, :1] += 0.07 * zoom * normals[2] * spread * torch.randn_like(changed[:, :1])
        if "mr" in self.modalities:
            # The zeros outside a skull-stripped brain stay zero.
            changed.masked_fill_(blank := mri & (images == 0), 0)
            if zoom == 1:
                _add_scalp(changed, blank)
        if self.channel_dropout:
            dropped = send(self._dropped(len(images), random), device)
            changed.masked_fill_(dropped[:, None, :, None, None, None], torch.nan)
        return changed.flatten(1, 2)

    def _dropped(self, patches: int, random: torch.Generator) -> Tensor:
        """The channels to drop, as (patch, channel). Every patch keeps one."""
        count = len(self.modalities)
        thinned, alone = torch.rand(2, patches, 1, generator=random)
        kept = torch.randint(count, (patches, 1), generator=random)
        others = torch.rand(patches, count, generator=random) < 0.5
        channel = torch.arange(count)
        dropped = torch.where(
            alone < _REFERENCE_ALONE, channel != self.reference, others & (channel != kept)
        )
        return dropped & (thinned < self.channel_dropout)


def _as_other_mri(images: Tensor, regions: Tensor, normals: Tensor, zoom: int) -> Tensor:
    """Another contrast curve, a fainter or brighter lesion and inner part, and a bias field."""
    bright, dark, vivid, inner, bias = normals
    images = images * (1 + 0.2 * torch.where(images > 0, bright, dark))
    # Blurred, so that the change does not imprint the lesion's outline on the image.
    soft = blurred(torch.stack([regions[:, 0], regions[:, -1]], dim=1), 4 * zoom)
    images[:, 0] *= 1 + 0.15 * (vivid[:, 0] * soft[:, :1] + inner[:, 0] * soft[:, 1:])
    field = smooth_noise(images.flatten(1, 2), 3).view_as(images) * (0.06 / zoom * bias)
    return images + (images - _NO_SIGNAL) * field


def _add_scalp(images: Tensor, blank: Tensor) -> None:
    """In some patches, leave bright shreds along the brain, as an imperfect skull strip does."""
    for patch, outside in zip(images, blank, strict=True):
        if torch.rand(()) < _WITH_SCALP:
            brain = blurred((~outside[:, :1]).float())
            rim = (6 * brain * smooth_noise(brain, 4).clamp(0, 1) - 0.5).clamp(0, 1)
            levels = 4 * torch.rand(patch.shape[1], 1, 1, 1, device=patch.device) - 0.5
            patch += outside * rim * (levels + smooth_noise(patch, 16))


def _thicken_slices(images: Tensor, random: torch.Generator, zoom: int) -> None:
    """Resample to slices of up to 3.5 voxels, most often from head to foot, and back.

    This is done to all channels in one patch of six, and otherwise to one channel in six.
    """
    for patch in images:
        size, whole = patch.shape[-1], torch.rand(3, generator=random).tolist()
        for channel in patch.unbind(1):
            own = torch.rand(3, generator=random).tolist()
            chance, direction, thickness = whole if whole[0] < 1 / 6 else own
            if chance < 1 / 6:
                slices = max(2, round(size / zoom / (1 + 2.5 * thickness)))
                thick = functional.adaptive_avg_pool1d(torch.eye(size)[None], slices)
                matrix = send(functional.interpolate(thick, size, mode="linear")[0], images.device)
                along = channel.movedim(1 + max(0, int(direction * 6) - 3), -1)
                along.copy_(along @ matrix)
