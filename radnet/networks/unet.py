"""radnet's own U-Net, which is small enough to train on a CPU."""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from radnet.networks.segmentation import SegmentationNetwork


class NestedUNet(SegmentationNetwork):
    """A U-Net with a light decoder.

    With `refine`, two more layers correct the outline on voxels of half the size.
    """

    first_layers, heads = ("down.0.0.conv", "refiner.from_images.conv"), ("head", "refiner.head")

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
        super().__init__(channels, regions, len(filters), symmetry, soft_tissue)
        self.down = nn.ModuleList(
            nn.Sequential(_layer(before, width, 2 if level else 1), _layer(width, width))
            for level, (before, width) in enumerate(pairwise((self.inputs, *filters)))
        )
        self.narrow = nn.ModuleList(nn.Conv3d(deep, width, 1) for width, deep in pairwise(filters))
        self.up = nn.ModuleList(_layer(width, width) for width in filters[:-1])
        self.head = nn.Conv3d(filters[0], regions, 1)
        self.refiner = (
            _Refiner(channels * (1 + soft_tissue), regions, filters[0]) if refine else None
        )
        for layers in (self.down, self.narrow, self.up):
            layers.to(memory_format=torch.channels_last_3d)
        self._start_from_background()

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

    def refined(self, outputs: Tensor, fine_images: Tensor) -> Tensor:
        """Logits on voxels of half the size, from a part of `forward`'s outputs and its images."""
        assert self.refiner is not None
        return self.refiner(outputs, self._scaled(fine_images))

    @torch.inference_mode()
    def refined_volume(
        self, outputs: Tensor, fine_volume: Tensor, flips: Sequence[tuple[int, ...]]
    ) -> Tensor:
        """`refined` for a part of what `outputs` gave with the same flips."""
        each = []
        with self._half_precision():
            for output, axes in zip(outputs, flips, strict=True):
                pair = (one.flip(axes)[None] for one in (output, fine_volume))
                each.append(self.refined(*pair)[0].flip(axes))
        return torch.stack(each)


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
