"""Intensity scaling that is learned from the training lesions and stored with the weights."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from radnet.arrays import FloatArray

_VOXELS_PER_CASE = 500


class IntensityWindow(nn.Module):
    """Standardises each channel by the lesions' mean and standard deviation, and clips at 5.

    This suits z-scored MRI, HU and SUV alike, and keeps bone and air from dominating soft tissue.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels, 1, 1, 1))
        self.register_buffer("spread", torch.ones(channels, 1, 1, 1))

    def fit(self, lesions: Iterable[FloatArray]) -> None:
        """Each item is one case's lesion, as (channel, voxel)."""
        samples = [
            voxels[:, np.linspace(0, voxels.shape[1] - 1, _VOXELS_PER_CASE).astype(int)]
            for voxels in lesions
            if voxels.size
        ]
        pooled = torch.from_numpy(np.concatenate(samples, axis=1).astype(np.float32))
        self.centre.copy_(pooled.mean(1).view_as(self.centre))
        self.spread.copy_(pooled.std(1).clamp(min=1e-3).view_as(self.spread))

    def forward(self, images: Tensor) -> Tensor:
        return ((images - self.centre) / self.spread).clamp(-5, 5)
