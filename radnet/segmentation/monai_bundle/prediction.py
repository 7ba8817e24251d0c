"""Running a bundle's transforms, inferer and network with MONAI's own classes."""

import copy
import io
import math
import warnings
from contextlib import redirect_stdout, suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from monai import inferers, transforms
from monai.data import MetaTensor
from monai.networks import nets
from torch import Tensor, nn

from radnet.arrays import FloatArray
from radnet.cohort.protocol import Protocol
from radnet.errors import InputError
from radnet.execution.console import console
from radnet.imaging.grid import Grid
from radnet.networks.runtime import within_memory
from radnet.segmentation.checkpoints import read_checkpoint, set_weights
from radnet.segmentation.monai_bundle.config import BundleConfig, SpatialName

_LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
_CPU = torch.device("cpu")


class BundlePredictor:
    def __init__(self, config: BundleConfig, weights: Path) -> None:
        self.config = config
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self.network = _network(*config.network)
                self.inferer = getattr(inferers, config.inferer[0])(**config.inferer[1])
                self.steps = [
                    (name, _transform(name, given)) for name, given in config.preprocessing
                ]
                largest = config.keep_largest or {}
                self.keep_largest = transforms.KeepLargestConnectedComponent(**largest)
        except (
            TypeError,
            ValueError,
            RuntimeError,
            ImportError,
            AttributeError,
            LookupError,
        ) as error:
            raise InputError(
                f"The installed MONAI cannot build this bundle ({error}). Install what it needs, "
                "or correct its configuration."
            ) from error
        checkpoint = read_checkpoint(weights)
        set_weights(self.network, checkpoint.get("model", checkpoint), weights)

    @torch.no_grad()
    def nested(
        self, volume: FloatArray, grid: Grid, protocol: Protocol, device: torch.device
    ) -> FloatArray:
        """The probability of each nested region, on the grid of a (channel, z, y, x) volume."""
        # MONAI indexes x, y, z, and measures positions as NIfTI does.
        affine = torch.from_numpy(_LPS_TO_RAS @ grid.affine)
        image = self._preprocessed(MetaTensor(volume.transpose(0, 3, 2, 1).copy(), affine))
        inputs = image.as_tensor()
        clicks = inputs.new_zeros(self.config.click_channels, *inputs.shape[1:])
        logits = self._within_memory(torch.cat([inputs, clicks])[None], device)
        adapter, resampled = self.config.adapter, self.config.resampled
        if resampled == "logits":
            logits = torch.from_numpy(self._inverted(logits.numpy(), image))
            return adapter.nested(self._probabilities(logits), protocol)
        outputs = self._probabilities(logits)
        if resampled == "outputs":
            return adapter.nested((self._inverted(p[None], image)[0] for p in outputs), protocol)
        nested = adapter.nested(outputs, protocol)
        if not adapter.exclusive:
            return self._inverted(nested, image)
        # Interpolation scales all classes down at a crop's edge. Dividing by ones undoes that.
        both = self._inverted(np.concatenate([nested, np.ones_like(nested[:1])]), image)
        return both[:-1] / both[-1].clip(min=1e-6)

    def _within_memory(self, inputs: Tensor, device: torch.device) -> Tensor:
        """The logits. If the GPU's memory runs out, fewer windows go through it at a time, then
        they are stitched together on the CPU, and at last the network runs there."""
        windows = isinstance(self.inferer, inferers.SlidingWindowInferer)
        batch = self.inferer.sw_batch_size if windows else 1
        for volume_on in [device, _CPU] if windows else [device]:
            # This is how it reports that even a batch of one is too much.
            with suppress(InputError):
                return within_memory(partial(self._logits, inputs, device, volume_on), batch)
            torch.cuda.empty_cache()
        console.print("The GPU has too little free memory for this bundle. Going on with the CPU.")
        return self._logits(inputs, _CPU, _CPU, 1)

    def _logits(
        self, inputs: Tensor, network_on: torch.device, volume_on: torch.device, windows: int
    ) -> Tensor:
        inferer = copy.copy(self.inferer)
        inferer.sw_device, inferer.device, inferer.sw_batch_size = network_on, volume_on, windows
        half = self.config.half_precision and network_on.type == "cuda"
        with torch.autocast(network_on.type, enabled=half):
            logits = inferer(inputs.to(volume_on), self.network.to(network_on))[0]
        return logits.cpu().float()

    def _probabilities(self, logits: Tensor) -> FloatArray:
        """Computed in place, since the 105 outputs of a whole body are too large to copy."""
        config = self.config
        if len(logits) != len(config.adapter.tissues):
            raise InputError(
                f"The bundle's network has {len(logits)} outputs, and its metadata names "
                f"{len(config.adapter.tissues)}. Correct channel_def in configs/metadata.json."
            )
        if not config.adapter.exclusive:
            # The shift moves the bundle's threshold to a half.
            logits -= math.log(config.threshold / (1 - config.threshold))
            for number in range(2, len(logits) if config.first_wins else 0):
                logits[number] = logits[number].minimum(-logits[1:number].amax(0))
            return logits.sigmoid_().numpy()
        if config.keep_largest is not None:
            labels = logits.argmax(0, keepdim=True)
            dropped = (self.keep_largest(labels.clone()) != labels)[0].numpy()
            logits[1:, dropped] = -math.inf
        logits.sub_(logits.amax(0)).exp_()
        return logits.div_(logits.sum(0)).numpy()

    def _preprocessed(self, image: MetaTensor) -> MetaTensor:
        """Record only spatial steps for inversion. MONAI 1.6 would undo NormalizeIntensityd on
        the probabilities too, and so put all of them over the threshold."""
        for name, step in self.steps:
            recorded = list(image.applied_operations)
            image = step({"image": image})["image"]
            if name not in get_args(SpatialName):
                image.applied_operations = recorded
        return image

    def _inverted(self, output: FloatArray, image: MetaTensor) -> FloatArray:
        """From the voxels of the preprocessed image back to those that it was made from."""
        placed = MetaTensor(output).copy_meta_from(image)
        spatial = transforms.Compose([s for name, s in self.steps if name in get_args(SpatialName)])
        back = transforms.Invertd("output", spatial, "image", nearest_interp=self.config.nearest)
        result = back({"output": placed, "image": image})["output"]
        return np.ascontiguousarray(result.numpy().transpose(0, 3, 2, 1))


def _network(name: str, arguments: dict[str, Any]) -> nn.Module:
    if name != "DiNTS":
        return getattr(nets, name)(**arguments)
    # The search space prints advice.
    space, nodes = dict(arguments["dints_space"]), arguments.get("node_a")
    space["arch_code"] = [np.array(code) for code in space["arch_code"]]
    with redirect_stdout(io.StringIO()):
        built: dict[str, Any] = {"dints_space": nets.TopologyInstance(**space)}
    built["node_a"] = nodes and torch.tensor(nodes)
    return nets.DiNTS(**arguments | built)


def _transform(name: str, arguments: dict[str, object]) -> transforms.Transform:
    source = {"source_key": "image"} if name == "CropForegroundd" else {}
    return getattr(transforms, name)(keys="image", **source, **arguments)
