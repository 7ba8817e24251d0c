"""The deep branch: a small 3D CNN on the lesion, alone or joined with the feature table."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from radnet.arrays import FloatArray
from radnet.networks.window import IntensityWindow

EMBEDDING = 8
_INFERENCE_BATCH = 64


class LesionCnn(nn.Module):
    """Maps some of a crop's channels to an embedding and to class scores.

    The first of its masks is the whole lesion.
    """

    def __init__(self, images: list[int], masks: list[int], classes: int, width: int) -> None:
        super().__init__()
        self.images, self.masks = images, masks
        self.window = IntensityWindow(len(images))
        layers: list[nn.Module] = []
        widths = (len(images) + len(masks), width, 2 * width, 4 * width)
        for before, after in pairwise(widths):
            convolution = nn.Conv3d(before, after, 3, stride=2, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm3d(after), nn.ReLU(inplace=True)]
        self.convolutions = nn.Sequential(*layers)
        self.project = nn.Sequential(nn.Dropout(0.2), nn.Linear(8 * width, EMBEDDING), nn.Tanh())
        self.classify = nn.Linear(EMBEDDING, classes)

    def fit_window(self, crops: FloatArray) -> None:
        self.window.fit(crop[self.images][:, crop[self.masks[0]] > 0] for crop in crops)

    def embed(self, crops: Tensor) -> Tensor:
        images, masks = self.window(crops[:, self.images]), crops[:, self.masks]
        if self.training:
            # Intensity augmentation, which mimics another scanner's contrast.
            gain, shift = 0.1 * torch.randn(2, *images.shape[:2], 1, 1, 1, device=images.device)
            images = images * (1 + gain) + shift
        lesion = torch.cat([images * masks[:, :1], masks], dim=1)
        maps = self.convolutions(lesion.contiguous(memory_format=torch.channels_last_3d)).flatten(2)
        return self.project(torch.cat([maps.mean(2), maps.amax(2)], dim=1))

    def forward(self, crops: Tensor) -> Tensor:
        return self.classify(self.embed(crops))

    @torch.inference_mode()
    def embeddings(self, crops: FloatArray) -> Tensor:
        chunks = torch.from_numpy(crops).split(_INFERENCE_BATCH)
        return torch.cat([self.embed(chunk.float()) for chunk in chunks])

    @torch.inference_mode()
    def logits(self, crops: FloatArray) -> FloatArray:
        return self.classify(self.embeddings(crops)).double().numpy()


def augment(crops: Tensor) -> Tensor:
    """Random flips, a random in-plane transposition, and a random shift of up to one voxel."""
    flips = [axis for axis in (2, 3, 4) if torch.rand(()) < 0.5]
    turned = crops.transpose(3, 4) if torch.rand(()) < 0.5 else crops
    return turned.flip(flips).roll(torch.randint(-1, 2, (3,)).tolist(), (2, 3, 4)).float()
