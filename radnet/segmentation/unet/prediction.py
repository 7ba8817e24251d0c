"""The networks' probabilities for a box of a scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging import Scan
from radnet.imaging.grid import Grid, bounding_box
from radnet.networks.runtime import send
from radnet.networks.segmentation import SegmentationNetwork
from radnet.networks.unet import NestedUNet
from radnet.segmentation.settings import PlannedSettings, UNetTraining
from radnet.segmentation.unet.symmetry import with_reflection
from radnet.segmentation.unet.volumes import Box, channel_volume

Flips = Sequence[tuple[int, ...]]
# The axes to flip, for each view that is averaged. Axis 3 is from right to left.
PLAIN: Flips = ((),)
MIRRORED: Flips = ((), (3,))
# A nodule can be seen from any side. These pairs of views are dealt out among the networks.
_OPPOSITES: Sequence[Flips] = (((), (1, 2, 3)), ((3,), (1, 2)), ((1,), (2, 3)))
# In coarse voxels, around the lesions.
_REFINED_MARGIN = 3


def new_network(channels: int, regions: int, settings: UNetTraining) -> SegmentationNetwork:
    inputs = {"symmetry": settings.symmetry, "soft_tissue": settings.soft_tissue}
    if settings.network == "unet":
        return NestedUNet(channels, regions, settings.filters, refine=settings.refine, **inputs)
    # Importing MONAI takes seconds.
    from radnet.networks.full_size import DynUNet, SegResNet

    kind = SegResNet if settings.network == "segresnet" else DynUNet
    return kind(channels, regions, settings.filters, settings.patch, **inputs)


@dataclass(frozen=True)
class Prediction:
    box: Box
    # The working grid's part in the box.
    grid: Grid
    # Each network's outputs for each view, as (view, output, z, y, x) on its own voxels.
    outputs: Sequence[Tensor]
    # The mean probability of each nested region, as (region, z, y, x) on those voxels.
    coarse: Tensor

    def on_grid(self) -> FloatArray:
        return _resized(self.coarse, self.grid.shape).cpu().numpy()


@dataclass(frozen=True)
class Predictor:
    """Its tensors stay on the networks' device, and its arrays are on the CPU."""

    networks: Sequence[SegmentationNetwork]
    channels: Sequence[str]
    settings: PlannedSettings
    scan: Scan

    def predict(self, box: Box, scale: float = 1, fill_holes: bool = False) -> Prediction:
        """With voxels of `scale` times the networks' spacing."""
        volume = self.volume(box, scale)
        outputs = [
            network.outputs(volume, self._views(index, scale))
            for index, network in enumerate(self.networks)
        ]
        mean = _filled(self._mean(outputs)) if fill_holes else self._mean(outputs)
        return Prediction(box, self.scan.grid.cropped(box), outputs, mean)

    def volume(self, box: Box, scale: float) -> Tensor:
        volume = self._channels(box, scale)
        return with_reflection(volume) if self.settings.symmetry else volume

    def probabilities(self, volume: Tensor, flips: Flips) -> FloatArray:
        outputs = [network.outputs(volume, flips) for network in self.networks]
        return self._mean(outputs).cpu().numpy()

    def refined(self, prediction: Prediction, lesions: BoolArray) -> FloatArray:
        """The probabilities on the working grid, corrected on finer voxels around the lesions."""
        shape = prediction.coarse.shape[1:]
        found = send(torch.from_numpy(lesions), prediction.coarse.device)
        near = functional.adaptive_max_pool3d(found[None].float(), shape)[0]
        part = bounding_box((near > 0).cpu().numpy(), _REFINED_MARGIN)
        doubled = tuple(slice(2 * one.start, 2 * one.stop) for one in part)
        fine_shape = [2 * length for length in shape]
        images = _resized(self._channels(prediction.box, 0.5), fine_shape)[:, *doubled]
        each = [
            network.refined_volume(outputs[:, :, *part], images, self._views(index, 1)).sigmoid()
            for index, (network, outputs) in enumerate(
                zip(self.networks, prediction.outputs, strict=True)
            )
            if isinstance(network, NestedUNet)
        ]
        probabilities = _resized(prediction.coarse, fine_shape).clone()
        probabilities[:, *doubled] = torch.cat(each).mean(0)
        return _resized(probabilities, prediction.grid.shape).cpu().numpy()

    def whole_voxels(self, box: Box) -> Box:
        """The box, trimmed so that it holds a whole number of the networks' voxels."""
        ratio = max(1, round(self.settings.spacing / self.scan.grid.spacing[0]))
        lengths = [max(1, (one.stop - one.start) // ratio * ratio) for one in box]
        return tuple(slice(one.start, one.start + n) for one, n in zip(box, lengths, strict=True))

    def _views(self, network: int, scale: float) -> Flips:
        if self.settings.refine and len(self.networks) > 2:
            # Refining is costly, and so many networks can share the two views.
            return [MIRRORED[network % 2]]
        if scale > 1 or not self.settings.chest:
            return MIRRORED
        pairs = _OPPOSITES[network % len(_OPPOSITES) :: len(self.networks)]
        return [flips for pair in pairs for flips in pair]

    def _mean(self, outputs: Sequence[Tensor]) -> Tensor:
        return torch.stack(
            [self.networks[0].logits(one).sigmoid().mean(0) for one in outputs]
        ).mean(0)

    def _channels(self, box: Box, scale: float) -> Tensor:
        spacing, device = self.settings.spacing * scale, self.networks[0].device
        return channel_volume(self.scan, self.channels, box, spacing, device)


def _filled(probabilities: Tensor) -> Tensor:
    """Each hollow of an axial slice is raised to the lowest point of its rim."""
    from skimage.morphology import reconstruction

    array = probabilities[0].cpu().numpy()
    seed = array.copy()
    seed[:, 1:-1, 1:-1] = 1
    in_slice = np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0)))
    filled = torch.from_numpy(reconstruction(seed, array, "erosion", in_slice))
    return send(filled[None].float(), probabilities.device)


def _resized(volume: Tensor, shape: Sequence[int]) -> Tensor:
    if volume.shape[1:] == tuple(shape):
        return volume
    return functional.interpolate(volume[None], tuple(shape), mode="trilinear")[0]
