"""Sampling training patches, and augmenting their geometry and their intensities."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from radnet.segmentation.unet.examples import read_volume

_ON_LESION = 0.7
_BYTES_ON_DEVICE = 2**31
# The approximate z-score of an MRI voxel with no signal.
_NO_SIGNAL = -3.5


@dataclass
class PatchSampler:
    """Patches that are rotated, mirrored, rescaled and deformed, some with a moved lesion.

    Examples are read from disk, so memory does not grow with the cohort. The seed is torch's.
    """

    examples: Sequence[Path]
    channels: int
    patch: int
    # The share of lesions that are moved into another patient.
    transplants: float
    _on_device: dict[Path, Tensor] = field(default_factory=dict)

    def sample(self, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """A batch of patches: their images, and their regions."""
        random = np.random.default_rng(int(torch.randint(2**62, ())))
        patches = []
        for _ in range(count):
            place = "lesion" if random.random() < _ON_LESION else "elsewhere"
            patch = self._patch(place, random, device)
            if place == "lesion" and random.random() < self.transplants:
                patch = self._transplanted(patch, self._patch("elsewhere", random, device))
            patches.append(patch)
        batch = torch.cat(patches)
        return batch[:, : self.channels], batch[:, self.channels :]

    def _patch(self, place: str, random: np.random.Generator, device: torch.device) -> Tensor:
        example = self.examples[int(random.integers(len(self.examples)))]
        volume = self._volume(example, device)
        shape = np.array(volume.shape[1:])
        point = random.choice(np.load(example / f"{place}.npy"))
        centre = point + random.uniform(-0.3, 0.3, 3) * self.patch
        angles = random.uniform(-1, 1, 3) * (40, 20, 20)
        stretch = np.exp(random.uniform(-0.25, 0.35) + random.uniform(-0.1, 0.1, 3))
        matrix = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * stretch
        # An elastic deformation: a few jittered control points, interpolated to every voxel.
        knots = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 4)] * 3, indexing="ij"), axis=-1)
        knots = knots * random.choice((-1, 1), 3) + random.normal(0, 0.025, knots.shape)
        voxels = knots * (self.patch - 1) @ matrix.T + centre
        # grid_sample wants x, y, z from -1 to 1 across the volume.
        coarse = ((2 * voxels + 1) / shape - 1)[..., ::-1].astype(np.float32)
        grid = functional.interpolate(
            torch.from_numpy(coarse).to(device).movedim(-1, 0)[None],
            [self.patch] * 3,
            mode="trilinear",
            align_corners=True,
        )
        # Mirroring hides the image's edge. In a crop that was cut around its lesion, the edge
        # would tell the network where the lesion is and how large.
        return functional.grid_sample(
            volume[None], grid.movedim(1, -1), padding_mode="reflection", align_corners=False
        )

    def _transplanted(self, donor: Tensor, host: Tensor) -> Tensor:
        """The donor's lesion with a soft rim of its surroundings, wherever the host has tissue."""
        lesion = donor[:, self.channels : self.channels + 1]
        tissue = (host[:, : self.channels].abs() > 0).any(1, keepdim=True)
        return host.lerp(donor, (4 * _blurred(lesion)).clamp(max=1) * tissue)

    def _volume(self, example: Path, device: torch.device) -> Tensor:
        if device.type == "cpu":
            return torch.from_numpy(read_volume(example))
        if example not in self._on_device:
            if sum(kept.nbytes for kept in self._on_device.values()) > _BYTES_ON_DEVICE:
                self._on_device.popitem()
            self._on_device[example] = torch.from_numpy(read_volume(example)).to(device)
        return self._on_device[example]


@dataclass(frozen=True)
class ScannerAugmentation:
    """Makes patches look as if another scanner had taken them."""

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
    images = images * (1 + 0.15 * vivid * _blurred(lesions))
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


def _blurred(batch: Tensor) -> Tensor:
    """Smoothed over about four voxels."""
    return functional.interpolate(
        functional.avg_pool3d(batch, 4), batch.shape[2:], mode="trilinear"
    )
