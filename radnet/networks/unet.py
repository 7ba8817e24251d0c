"""The segmentation network."""

from collections import OrderedDict
from collections.abc import Sequence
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
# The centre and half width of a soft-tissue window, in HU.
_SOFT_TISSUE = 40, 160


class NestedUNet(nn.Module):
    """A U-Net with a light decoder, and one sigmoid output for each nested region.

    It uses batch normalisation, which is fixed after training, so that its output for a voxel
    does not depend on how much of the scan is in the window. A missing channel is given as NaN.

    With `symmetry`, the channels are followed by their reflections in the body's midline. With
    `soft_tissue`, a CT is also seen in a narrow window. With `refine`, two more layers correct
    the outline on voxels of half the size.
    """

    def __init__(
        self,
        channels: int,
        regions: int,
        filters: tuple[int, ...],
        *,
        symmetry: bool = False,
        soft_tissue: bool = False,
        refine: bool = False,
    ) -> None:
        super().__init__()
        self.channels, self.soft_tissue = channels, soft_tissue
        self.multiple = 2 ** (len(filters) - 1)
        self.window = IntensityWindow(channels)
        inputs = channels * (1 + symmetry) * (1 + soft_tissue)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(before, width, 2 if level else 1), _layer(width, width))
            for level, (before, width) in enumerate(pairwise((inputs, *filters)))
        )
        self.narrow = nn.ModuleList(nn.Conv3d(deep, width, 1) for width, deep in pairwise(filters))
        self.up = nn.ModuleList(_layer(width, width) for width in filters[:-1])
        self.head = nn.Conv3d(filters[0], regions, 1)
        self.refiner = (
            _Refiner(channels * (1 + soft_tissue), regions, filters[0]) if refine else None
        )
        for layers in (self.down, self.narrow, self.up):
            layers.to(memory_format=torch.channels_last_3d)
        # Most voxels are background. Starting from that prior saves training steps.
        nn.init.constant_(self.get_parameter("head.bias"), -3.0)

    def forward(self, images: Tensor) -> Tensor:
        """The regions' logits. In a network that refines, its last features follow them."""
        found, skips = self._scaled(images), []
        for layers in self.down:
            skips.append(found := layers(found))
        for level in reversed(range(len(self.up))):
            from_below = functional.interpolate(self.narrow[level](found), scale_factor=2)
            found = self.up[level](from_below + skips[level])
        logits = self.head(found)
        return logits if self.refiner is None else torch.cat([logits, found], dim=1)

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs[:, : self.head.out_channels].float()

    def refined(self, outputs: Tensor, fine_images: Tensor) -> Tensor:
        """Logits on voxels of half the size, from a part of `forward`'s outputs and its images."""
        assert self.refiner is not None
        return self.refiner(outputs, self._scaled(fine_images))

    @torch.inference_mode()
    def outputs(self, volume: Tensor, flips: Sequence[tuple[int, ...]]) -> Tensor:
        """`forward` for a (channel, z, y, x) volume on the CPU, once for each set of flipped axes.

        Each output is flipped back.
        """
        sizes, device = volume.shape[1:], self.window.centre.device
        margin, on_gpu = self.multiple // 2, device.type == "cuda"
        # Training pads by reflection, but here a lesion near the edge would merge with its copy.
        ends = [end for size in sizes[::-1] for end in (margin, margin + -size % self.multiple)]
        volume = functional.pad(volume, ends, mode="replicate")
        views = torch.stack([volume.flip(axes) for axes in flips])
        with torch.autocast(device.type, enabled=on_gpu):
            found = within_memory(partial(self._in_windows, views), _WINDOWS if on_gpu else 2)
        z, y, x = (slice(margin, margin + size) for size in sizes)
        return torch.stack(
            [one.flip(axes)[:, z, y, x] for one, axes in zip(found.float(), flips, strict=True)]
        )

    @torch.inference_mode()
    def refined_volume(
        self, outputs: Tensor, fine_volume: Tensor, flips: Sequence[tuple[int, ...]]
    ) -> Tensor:
        """`refined` for a part of what `outputs` gave with the same flips."""
        device, each = self.window.centre.device, []
        for output, axes in zip(outputs, flips, strict=True):
            pair = (one.flip(axes)[None].to(device) for one in (output, fine_volume))
            each.append(self.refined(*pair)[0].flip(axes).cpu())
        return torch.stack(each)

    def _scaled(self, images: Tensor) -> Tensor:
        scaled = self.window(images.unflatten(1, (-1, self.channels))).flatten(1, 2)
        if self.soft_tissue:
            centre, half_width = _SOFT_TISSUE
            scaled = torch.cat([scaled, 2 * ((images - centre) / half_width).clamp(-1, 1)], dim=1)
        return scaled.nan_to_num().contiguous(memory_format=torch.channels_last_3d)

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


class _Refiner(nn.Module):
    """Adds a correction to the interpolated logits, from the fine images and coarse features."""

    def __init__(self, channels: int, regions: int, width: int) -> None:
        super().__init__()
        self.regions = regions
        self.from_images = _layer(channels, width)
        self.from_coarse = nn.Conv3d(regions + width, width, 1)
        self.mix = _layer(width, width)
        self.head = nn.Conv3d(width, regions, 1)
        self.to(memory_format=torch.channels_last_3d)
        nn.init.zeros_(self.get_parameter("head.weight"))

    def forward(self, outputs: Tensor, images: Tensor) -> Tensor:
        outputs = outputs.contiguous(memory_format=torch.channels_last_3d)
        context = functional.interpolate(self.from_coarse(outputs), scale_factor=2)
        correction = self.head(self.mix(functional.relu(self.from_images(images) + context)))
        logits = outputs[:, : self.regions].float().contiguous()
        return functional.interpolate(logits, scale_factor=2, mode="trilinear") + correction


def _layer(before: int, width: int, stride: int = 1) -> nn.Module:
    """MONAI's Convolution block, under the same names."""
    convolution = nn.Conv3d(before, width, 3, stride, padding=1, bias=False)
    after = nn.Sequential(OrderedDict(N=nn.BatchNorm3d(width), A=nn.ReLU(inplace=True)))
    return nn.Sequential(OrderedDict(conv=convolution, adn=after))
