"""The convolutional layers of each `deep.network`, in two or three dimensions."""

import math
from typing import NamedTuple

from torch import nn


class Backbone(NamedTuple):
    layers: nn.Sequential
    # Of the last layer.
    filters: int
    # The position of the last layer at a quarter of the input's resolution.
    mapped: int


def small(channels: int, dimensions: int, width: int, voxels: int) -> Backbone:
    """Plain convolutions: three on a cube, or five on a section, where they cost far less."""
    if dimensions == 3:
        return _plain(nn.Conv3d, nn.BatchNorm3d, channels, width, (2, 2, 2))
    return _plain(nn.Conv2d, nn.BatchNorm2d, channels, width, (2, 1, 2, 2, 2))


def _plain(
    convolution: type, norm: type, channels: int, width: int, strides: tuple[int, ...]
) -> Backbone:
    layers: list[nn.Module] = []
    reduced = 1
    for stride in strides:
        reduced *= stride
        filters = width * reduced // 2
        layers += [convolution(channels, filters, 3, stride, padding=1, bias=False), norm(filters)]
        layers.append(nn.ReLU(inplace=True))
        channels = filters
        if reduced == 4:
            mapped = len(layers) - 1
    return Backbone(nn.Sequential(*layers), channels, mapped)


def resnet(channels: int, dimensions: int, width: int, voxels: int) -> Backbone:
    """MONAI's ResNet-10."""
    from monai.networks.nets import ResNet

    widths = [width * 2**level for level in range(4)]
    net = ResNet("basic", [1] * 4, widths, dimensions, channels, conv1_t_stride=2)
    stem = net.conv1, net.bn1, net.act, net.maxpool
    layers = nn.Sequential(*stem, net.layer1, net.layer2, net.layer3, net.layer4)
    return Backbone(layers, widths[-1], len(stem))


def densenet(channels: int, dimensions: int, width: int, voxels: int) -> Backbone:
    """MONAI's DenseNet-121, less its last block where a crop is too small to halve so often."""
    from monai.networks.nets import DenseNet

    blocks = (6, 12, 24, 16)[: int(math.log2(voxels)) - 1]
    net = DenseNet(dimensions, channels, 1, width, max(1, width // 2), blocks)
    filters = net.state_dict()["class_layers.out.weight"].shape[1]
    return Backbone(nn.Sequential(*net.features, nn.ReLU()), filters, 4)


BACKBONES = {"small": small, "resnet": resnet, "densenet": densenet}
