"""Making a training patch look as if another scanner had taken it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from radnet.segmentation.unet.patches import blurred

# The approximate z-score of an MRI voxel with no signal.
_NO_SIGNAL = -3.5


@dataclass(frozen=True)
class ScannerAugmentation:
    modalities: Sequence[str]
    # The unit of each channel's changes, as (channel, 1, 1, 1).
    spread: Tensor
    # The share of patches that lose some of their channels.
    channel_dropout: float

    def __call__(self, images: Tensor, lesions: Tensor) -> Tensor:
        """A batch as (patch, channel, z, y, x), with each lesion as one channel."""
        device = images.device
        spread = self.spread.to(device)
        mri = torch.tensor([m == "mr" for m in self.modalities], device=device).view(-1, 1, 1, 1)
        # Hounsfield units are calibrated, and so change least.
        drift = [{"ct": 0.04, "pet": 0.1, "mr": 0.15}[modality] for modality in self.modalities]
        gain, shift = _normals(images, 2) * torch.tensor(drift, device=device).view(-1, 1, 1, 1)
        changed = _as_other_mri(images, lesions).where(mri, images) if mri.any() else images
        changed = _thick_slices(changed * gain.exp() + shift * spread)
        noise = 0.07 * _normals(images, 1)[0] * spread * torch.randn_like(images)
        # The zeros outside a skull-stripped brain stay zero.
        changed = (changed + noise).where(~mri | (images != 0), 0)
        return changed.masked_fill(self._dropped(*images.shape[:2]).to(device), torch.nan)

    def _dropped(self, patches: int, channels: int) -> Tensor:
        """The channels to drop. A patch with dropout keeps one, and each other with p = 0.35."""
        thinned = torch.rand(patches, 1) < self.channel_dropout
        kept = functional.one_hot(torch.randint(channels, (patches,)), channels).bool()
        return (thinned & ~kept & (torch.rand(patches, channels) < 0.65))[..., None, None, None]


def _normals(images: Tensor, count: int) -> Tensor:
    """Standard normal numbers, `count` for each channel of each patch."""
    return torch.randn(count, *images.shape[:2], 1, 1, 1, device=images.device)


def _as_other_mri(images: Tensor, lesions: Tensor) -> Tensor:
    """Another contrast curve, a fainter or brighter lesion, and a bias field."""
    bright, dark, vivid = _normals(images, 3)
    images = images + 0.2 * (bright * images.clamp(min=0) + dark * images.clamp(max=0)).clamp(-9, 9)
    # Blurred, so that the change does not imprint the lesion's outline on the image.
    images = images * (1 + 0.15 * vivid * blurred(lesions))
    knots = torch.randn(*images.shape[:2], 3, 3, 3, device=images.device)
    field = functional.interpolate(0.06 * knots, images.shape[2:], mode="trilinear")
    return images + (images - _NO_SIGNAL) * field


def _thick_slices(images: Tensor) -> Tensor:
    """One channel in four is averaged over up to three voxels, most often from head to foot."""
    for channel in images.flatten(0, 1):
        if torch.rand(()) < 0.25:
            axis = max(0, int(torch.randint(-2, 3, ())))
            along = channel.movedim(axis, 0)
            along[1:-1] = along[1:-1].lerp(
                (along[:-2] + along[2:]) / 2, float(torch.rand(())) * 2 / 3
            )
    return images
