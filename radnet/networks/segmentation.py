"""What the segmenter's networks share: their inputs, their outputs and sliding windows."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from radnet.networks.runtime import send, within_memory
from radnet.networks.window import IntensityWindow

_LARGEST_WINDOW = 128
# Windows in a GPU batch. A CPU batch has two, since a batch of one is slow there.
_WINDOWS = 4
# The centre and half width of a soft-tissue window, in HU.
_SOFT_TISSUE = 40, 160


class SegmentationNetwork(nn.Module):
    """A network with one sigmoid output for each nested region.

    All use batch normalisation, which is fixed after training, so that the output for a voxel
    does not depend on how much of the scan is in the window. A missing channel is given as NaN.

    With `symmetry`, the channels are followed by their reflections in the body's midline. With
    `soft_tissue`, a CT is also seen in a narrow window.
    """

    # The names of the convolutions that read the images, and of those that give the logits.
    first_layers: ClassVar[tuple[str, ...]]
    heads: ClassVar[tuple[str, ...]]

    def __init__(
        self, channels: int, regions: int, levels: int, symmetry: bool, soft_tissue: bool
    ) -> None:
        super().__init__()
        self.channels, self.regions, self.soft_tissue = channels, regions, soft_tissue
        self.inputs = channels * (1 + symmetry) * (1 + soft_tissue)
        self.multiple = 2 ** (levels - 1)
        self.window = IntensityWindow(channels)
        # If set, every window has this edge, and a smaller volume is padded to it.
        self.patch: int | None = None

    @property
    def device(self) -> torch.device:
        return self.window.centre.device

    def logits(self, outputs: Tensor) -> Tensor:
        return outputs[:, : self.regions].float()

    @torch.inference_mode()
    def outputs(self, volume: Tensor, flips: Sequence[tuple[int, ...]]) -> Tensor:
        """`forward` for a (channel, z, y, x) volume, once for each set of flipped axes.

        Each output is flipped back, and is on the network's device.
        """
        sizes, margin = volume.shape[1:], self.multiple // 2
        wanted = [max(n + 2 * margin + -n % self.multiple, self.patch or 0) for n in sizes]
        starts = [max(margin, ((self.patch or 0) - n) // 2) for n in sizes]
        ends = [(at, all_ - n - at) for at, all_, n in zip(starts, wanted, sizes, strict=True)]
        # Training pads by reflection, but here a lesion near the edge would merge with its copy.
        volume = functional.pad(send(volume, self.device), sum(ends[::-1], ()), mode="replicate")
        views = torch.stack([volume.flip(axes) for axes in flips])
        with self._half_precision():
            at_once = _WINDOWS if self.device.type == "cuda" else 2
            found = within_memory(partial(self._in_windows, views), at_once)
        z, y, x = (slice(at, at + size) for at, size in zip(starts, sizes, strict=True))
        return torch.stack(
            [one.flip(axes)[:, z, y, x] for one, axes in zip(found.float(), flips, strict=True)]
        )

    def _start_from_background(self) -> None:
        """Most voxels are background. Starting from that prior saves training steps."""
        nn.init.constant_(self.get_parameter(f"{self.heads[0]}.bias"), -3.0)

    def _half_precision(self) -> torch.autocast:
        """On a GPU, float16: it is nearer than bfloat16 to the CPU's 32 bits."""
        return torch.autocast(self.device.type, enabled=self.device.type == "cuda")

    def _scaled(self, images: Tensor) -> Tensor:
        scaled = self.window(images.unflatten(1, (-1, self.channels))).flatten(1, 2)
        if self.soft_tissue:
            centre, half_width = _SOFT_TISSUE
            scaled = torch.cat([scaled, 2 * ((images - centre) / half_width).clamp(-1, 1)], dim=1)
        return scaled.nan_to_num().contiguous(memory_format=torch.channels_last_3d)

    def _in_windows(self, volumes: Tensor, at_once: int) -> Tensor:
        sizes, edge = volumes.shape[2:], self.patch or _LARGEST_WINDOW
        if max(sizes) <= edge:
            return torch.cat([self(some) for some in volumes.split(at_once)])
        # Importing MONAI takes longer than segmenting a head, which fits in one window.
        from monai.inferers import sliding_window_inference

        window, mode = [min(size, edge) for size in sizes], "gaussian" if self.patch else "constant"
        logits = sliding_window_inference(volumes, window, at_once, self, mode=mode)
        assert isinstance(logits, Tensor)
        return logits
