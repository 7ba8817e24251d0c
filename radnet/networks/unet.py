"""The segmentation network."""

from itertools import pairwise

import torch
from monai.inferers import sliding_window_inference
from monai.networks.blocks import Convolution
from torch import Tensor, nn
from torch.nn import functional

from radnet.networks.runtime import within_memory
from radnet.networks.window import Window

_LARGEST_WINDOW = 128
# At once on a GPU. A CPU takes a window with its mirror image, as it is slow on a batch of one.
_WINDOWS = 8


class NestedUNet(nn.Module):
    """A U-Net with a light decoder, and one sigmoid output for each nested region.

    It uses batch normalisation, which is fixed after training, so that its answer for a voxel
    does not depend on how much of the scan is in the window. A missing channel is given as NaN.
    """

    def __init__(self, channels: int, regions: int, filters: tuple[int, ...]) -> None:
        super().__init__()
        self.multiple = 2 ** (len(filters) - 1)
        self.window = Window(channels)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(before, width, 2 if level else 1), _layer(width, width))
            for level, (before, width) in enumerate(pairwise((channels, *filters)))
        )
        self.narrow = nn.ModuleList(nn.Conv3d(deep, width, 1) for width, deep in pairwise(filters))
        self.up = nn.ModuleList(_layer(width, width) for width in filters[:-1])
        self.head = nn.Conv3d(filters[0], regions, 1)
        for layers in (self.down, self.narrow, self.up):
            layers.to(memory_format=torch.channels_last_3d)
        # Most voxels are background. Starting there saves the steps that would learn it.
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

        It is the mean of the answers for the volume and for its mirror image.
        """
        sizes, device = volume.shape[1:], self.window.centre.device
        margin = self.multiple // 2
        for axis, size in enumerate(sizes, start=1):
            padded = size + 2 * margin + -size % self.multiple
            volume = volume.index_select(axis, _mirrored(torch.arange(padded) - margin, size))

        def slide(windows: int) -> Tensor:
            with torch.autocast(device.type, enabled=device.type == "cuda"):
                logits = sliding_window_inference(
                    torch.stack([volume, volume.flip(3)]),
                    [min(size, _LARGEST_WINDOW) for size in volume.shape[1:]],
                    sw_batch_size=windows,
                    predictor=self,
                    sw_device=device,
                )
            assert isinstance(logits, Tensor)
            return logits.sigmoid()

        plain, mirrored = within_memory(slide, _WINDOWS if device.type == "cuda" else 2)
        z, y, x = (slice(margin, margin + size) for size in sizes)
        return (plain + mirrored.flip(3))[:, z, y, x] / 2


def _layer(before: int, width: int, stride: int = 1) -> nn.Module:
    return Convolution(
        3, before, width, stride, act=("relu", {"inplace": True}), norm="batch", bias=False
    )


def _mirrored(positions: Tensor, size: int) -> Tensor:
    """Indices that continue an axis by its mirror image, as the training patches do."""
    folded = positions % (2 * size)
    return torch.minimum(folded, 2 * size - 1 - folded)
