"""The deep branch: a CNN on the lesion, alone or joined with the feature table."""

import math
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from radnet.arrays import FloatArray
from radnet.networks.backbones import BACKBONES
from radnet.networks.window import IntensityWindow

EMBEDDING = 8
_INFERENCE_BATCH = 64
# In training a section is zoomed by up to 20%, and shifted by up to 5% of its edge.
_ZOOM, _SHIFT = 0.2, 0.05


class LesionCnn(nn.Module):
    """Maps some of a crop's channels to an embedding and to class scores.

    The first of its masks is the whole lesion. `visible` is the channel that marks what it may
    see. In two dimensions it averages its embeddings of the lesion's axial sections.
    """

    def __init__(
        self,
        images: list[int],
        masks: list[int],
        visible: int,
        classes: int,
        network: str,
        dimensions: Literal[2, 3],
        width: int,
        voxels: int,
    ) -> None:
        super().__init__()
        self.images, self.masks, self.visible, self.dimensions = images, masks, visible, dimensions
        self.window = IntensityWindow(len(images))
        backbone = BACKBONES[network](len(images) + len(masks), dimensions, width, voxels)
        self.convolutions, self._mapped = backbone.layers, backbone.mapped
        self.project = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(2 * backbone.filters, EMBEDDING), nn.Tanh()
        )
        self.classify = nn.Linear(EMBEDDING, classes)

    @property
    def mapped_layer(self) -> nn.Module:
        """The last layer whose voxels are four of the crop's apart."""
        return self.convolutions[self._mapped]

    def fit_window(self, crops: FloatArray) -> None:
        self.window.fit(crop[self.images][:, crop[self.visible] > 0] for crop in crops)

    def section_weights(self, crops: Tensor) -> Tensor:
        """Each axial section's share in its case, which goes by the square of the lesion's area."""
        weights = crops[:, self.masks[0]].sum((2, 3), dtype=torch.float32).square()
        return weights / weights.sum(1, keepdim=True).clamp(min=1e-12)

    def sampler(self, crops: Tensor) -> Callable[[Tensor], Tensor]:
        """A function from rows to a batch to train on: turned cubes, or one section of each."""
        if self.dimensions == 3:
            return lambda rows: _turned(crops[rows]).float()
        weights = self.section_weights(crops)

        def sections(rows: Tensor) -> Tensor:
            # A weighted draw. torch.multinomial may wait for a GPU to check the weights.
            chosen = (weights[rows] / torch.empty_like(weights[rows]).exponential_()).argmax(1)
            return crops[rows, :, chosen].float()

        return sections

    def inputs(self, crops: Tensor) -> Tensor:
        """The scaled images and the masks of cubes or of sections, augmented in training."""
        cubes = crops if crops.ndim == 5 else crops[:, :, None]
        images, masks = self.window(_channels(cubes, self.images)), _channels(cubes, self.masks)
        if self.training:
            # Intensity augmentation, which mimics another scanner's contrast.
            gain, shift = 0.1 * torch.randn(2, *images.shape[:2], 1, 1, 1, device=images.device)
            images = images * (1 + gain) + shift
        inputs = torch.cat([images * cubes[:, self.visible, None], masks], dim=1)
        if crops.ndim == 5:
            return inputs
        return _warped(inputs[:, :, 0]) if self.training else inputs[:, :, 0]

    def encode(self, inputs: Tensor) -> Tensor:
        layout = torch.channels_last_3d if self.dimensions == 3 else torch.channels_last
        maps = self.convolutions(inputs.contiguous(memory_format=layout)).flatten(2)
        return self.project(torch.cat([maps.mean(2), maps.amax(2)], dim=1))

    def embed(self, crops: Tensor) -> Tensor:
        """Of whole crops, or of a batch from `sampler`."""
        if crops.ndim == 2 + self.dimensions:
            return self.encode(self.inputs(crops))
        weights = self.section_weights(crops).detach()
        cases, sections = weights.nonzero().unbind(1)
        each = crops.new_zeros(*weights.shape, EMBEDDING)
        each[cases, sections] = self.embed(crops[cases, :, sections])
        return (each * weights[..., None]).sum(1)

    def forward(self, crops: Tensor) -> Tensor:
        return self.classify(self.embed(crops))

    @torch.inference_mode()
    def embeddings(self, crops: FloatArray) -> Tensor:
        chunks = torch.from_numpy(crops).split(_INFERENCE_BATCH)
        return torch.cat([self.embed(chunk.float()) for chunk in chunks])

    @torch.inference_mode()
    def logits(self, crops: FloatArray) -> FloatArray:
        return self.classify(self.embeddings(crops)).double().numpy()


def _channels(crops: Tensor, channels: list[int]) -> Tensor:
    # Indexing with the list would copy it to a GPU, and wait for that.
    return torch.stack([crops[:, channel] for channel in channels], dim=1)


def _turned(crops: Tensor) -> Tensor:
    """Random flips, a random in-plane transposition, and a random shift of up to one voxel."""
    flips = [axis for axis in (2, 3, 4) if torch.rand(()) < 0.5]
    turned = crops.transpose(3, 4) if torch.rand(()) < 0.5 else crops
    return turned.flip(flips).roll(torch.randint(-1, 2, (3,)).tolist(), (2, 3, 4))


def _warped(sections: Tensor) -> Tensor:
    """Each section rotated, mirrored, zoomed and shifted at random."""
    with torch.autocast(sections.device.type, enabled=False):
        turn, mirror, zoom, *shift = 2 * torch.rand(5, len(sections), device=sections.device) - 1
        scale, mirror = (_ZOOM * zoom).exp(), torch.where(mirror < 0, -1.0, 1.0)
        cos, sin = scale * (math.pi * turn).cos(), scale * (math.pi * turn).sin()
        rows = [mirror * cos, -sin, 2 * _SHIFT * shift[0], mirror * sin, cos, 2 * _SHIFT * shift[1]]
        matrices = torch.stack(rows, dim=1).view(-1, 2, 3)
        grid = functional.affine_grid(matrices, list(sections.shape), align_corners=False)
        return functional.grid_sample(sections, grid, align_corners=False)
