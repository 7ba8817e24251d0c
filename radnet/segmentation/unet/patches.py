"""Sampling training patches: rotated, mirrored, rescaled and deformed, some with a moved lesion."""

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


@dataclass
class PatchSampler:
    """Reads examples from disk, so memory does not grow with the cohort. Seeded by torch."""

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
        return host.lerp(donor, (4 * blurred(lesion)).clamp(max=1) * tissue)

    def _volume(self, example: Path, device: torch.device) -> Tensor:
        if device.type == "cpu":
            return torch.from_numpy(read_volume(example))
        if example not in self._on_device:
            if sum(kept.nbytes for kept in self._on_device.values()) > _BYTES_ON_DEVICE:
                self._on_device.popitem()
            self._on_device[example] = torch.from_numpy(read_volume(example)).to(device)
        return self._on_device[example]


def blurred(batch: Tensor) -> Tensor:
    """Smoothed over about four voxels."""
    return functional.interpolate(
        functional.avg_pool3d(batch, 4), batch.shape[2:], mode="trilinear"
    )
