"""MONAI's SegResNet and DynUNet, as networks of the segmenter."""

from typing import Any

import torch
from monai.networks import nets
from torch import Tensor, nn

from radnet.networks.segmentation import SegmentationNetwork

# Residual blocks on each level of SegResNet's encoder.
_BLOCKS = (1, 2, 2, 4, 4, 4)


class FullSizeNetwork(SegmentationNetwork):
    """It sees far, and so is given windows of the size that it was trained on."""

    def __init__(
        self,
        channels: int,
        regions: int,
        filters: tuple[int, ...],
        patch: int,
        *,
        symmetry: bool = False,
        soft_tissue: bool = False,
    ) -> None:
        super().__init__(channels, regions, len(filters), symmetry, soft_tissue)
        self.patch, self.body = patch, self._body(filters)
        self.body.to(memory_format=torch.channels_last_3d)
        self._start_from_background()

    def forward(self, images: Tensor) -> Tensor:
        return self.body(self._scaled(images))

    def _body(self, filters: tuple[int, ...]) -> nn.Module:
        raise NotImplementedError


class SegResNet(FullSizeNetwork):
    """The residual encoder and decoder of Myronenko (2018). Its filters double at each level."""

    first_layers, heads = ("body.convInit.conv",), ("body.conv_final.2.conv",)

    def _body(self, filters: tuple[int, ...]) -> nn.Module:
        return nets.SegResNet(
            init_filters=filters[0],
            in_channels=self.inputs,
            out_channels=self.regions,
            norm="batch",
            blocks_down=_BLOCKS[: len(filters)],
            blocks_up=(1,) * (len(filters) - 1),
            # On a GPU, the gradient of trilinear upsampling differs from run to run.
            upsample_mode="deconv",
        )


class DynUNet(FullSizeNetwork):
    """nnU-Net's plain U-Net (Isensee et al. 2021), with one head."""

    first_layers = ("body.skip_layers.downsample.conv1.conv",)
    heads = ("body.output_block.conv.conv",)

    def _body(self, filters: tuple[int, ...]) -> nn.Module:
        strides = [1, *[2] * (len(filters) - 1)]
        kernels = [3] * len(filters)
        body: Any = nets.DynUNet(
            3, self.inputs, self.regions, kernels, strides, strides[1:], filters, norm_name="batch"
        )
        # These are also in `skip_layers`, and would be saved twice.
        del body.input_block, body.downsamples, body.bottleneck, body.upsamples
        return body
