"""The segmentation network."""

from collections import OrderedDict
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from radnet.networks.runtime import within_memory
from radnet.networks.window import IntensityWindow

_LARGEST_WINDOW = 128
# Windows in a GPU batch. A CPU batch has two, since a batch of one is slow there.
_WINDOWS = 8


class NestedUNet(nn.Module):
    """A U-Net with a light decoder, and one sigmoid output for each nested region.

    It uses batch normalisation, which is fixed after training, so that its output for a voxel
    does not depend on how much of the scan is in the window. A missing channel is given as NaN.
    """

    def __init__(self, channels: int, regions: int, filters: tuple[int, ...]) -> None:
        super().__init__()
        self.multiple = 2 ** (len(filters) - 1)
        self.window = IntensityWindow(channels)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(before, width, 2 if level else 1), _layer(width, width))
            for level, (before, width) in enumerate(pairwise((channels, *filters)))
        )
        self.narrow = nn.ModuleList(nn.Conv3d(deep, width, 1) for width, deep in pairwise(filters))
        self.up = nn.ModuleList(_layer(width, width) for width in filters[:-1])
        self.head = nn.Conv3d(filters[0], regions, 1)
        for layers in (self.down, self.narrow, self.up):
            layers.to(memory_format=torch.channels_last_3d)
        # Most voxels are background. Starting from that prior saves training steps.
        nn.init.constant_(self.get_parameter("head.bias"), -3.0)

    def forward(self, images: Tensor) -> Tensor:
        found = self.window(images).nan_to_num().contiguous(memory_format=torch.channels_last_3d)
        skips = []
        for layers in self.down:
            skips.append(found := layers(found))
        for level in reversed(range(len(self.up))):
            from_below = functional.interpolate(self.narrow[level](found), scale_factor=2)
            found = self.up[level](from_below + skips[level])
        return self.head(found)

    @torch.inference_mode()
    def probabilities(self, volume: Tensor) -> Tensor:
        """Each region's probability for a whole (channel, z, y, x) volume on the CPU.

        It is the mean of the predictions for the volume and for its mirror image.
        """
        sizes, device = volume.shape[1:], self.window.centre.device
        margin = self.multiple // 2
        # Training pads by reflection, but here a lesion near the edge would merge with its copy.
        ends = [end for size in sizes[::-1] for end in (margin, margin + -size % self.multiple)]
        volume = functional.pad(volume, ends, mode="replicate")
        pair, on_gpu = torch.stack([volume, volume.flip(3)]), device.type == "cuda"
        with torch.autocast(device.type, enabled=on_gpu):
            logits = within_memory(partial(self._in_windows, pair), _WINDOWS if on_gpu else 2)
        plain, mirrored = logits.float().sigmoid()
        z, y, x = (slice(margin, margin + size) for size in sizes)
        return (plain + mirrored.flip(3))[:, z, y, x] / 2

    def _in_windows(self, volumes: Tensor, at_once: int) -> Tensor:
        device, sizes = self.window.centre.device, volumes.shape[2:]
        if max(sizes) <= _LARGEST_WINDOW:
            return torch.cat([self(some.to(device)).cpu() for some in volumes.split(at_once)])
        # Importing MONAI takes longer than segmenting a head, which fits in one window.
        from monai.inferers import sliding_window_inference

        window = [min(size, _LARGEST_WINDOW) for size in sizes]
        logits = sliding_window_inference(volumes, window, at_once, self, sw_device=device)
        assert isinstance(logits, Tensor)
        return logits


def _layer(before: int, width: int, stride: int = 1) -> nn.Module:
    """MONAI's Convolution block, under the same names."""
    convolution = nn.Conv3d(before, width, 3, stride, padding=1, bias=False)
    after = nn.Sequential(OrderedDict(N=nn.BatchNorm3d(width), A=nn.ReLU(inplace=True)))
    return nn.Sequential(OrderedDict(conv=convolution, adn=after))
