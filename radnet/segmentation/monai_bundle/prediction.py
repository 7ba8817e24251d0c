"""Running a bundle's transforms, inferer and network with MONAI's own classes."""

import copy
import io
import math
import warnings
from contextlib import redirect_stdout
from dataclasses import replace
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
from radnet.segmentation.checkpoints import read_checkpoint, set_weights
from radnet.segmentation.monai_bundle.config import BundleConfig, SpatialName

_LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
_CPU = torch.device("cpu")
# A lead in logits that leaves the other classes no probability to speak of.
_CERTAIN = 20


class BundlePredictor:
    def __init__(self, config: BundleConfig, weights: Path) -> None:
        self.config = config
        self._tissues = tuple(dict.fromkeys(config.adapter.tissues))
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self.network = _network(*config.network)
                self.inferer = getattr(inferers, config.inferer[0])(**config.inferer[1])
                self.steps = [
                    (name, _transform(name, given)) for name, given in config.preprocessing
                ]
                if config.keep_largest is not None:
                    self.keep_largest = transforms.KeepLargestConnectedComponent(
                        **config.keep_largest
                    )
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
        adapter = replace(self.config.adapter, tissues=self._tissues)
        outputs = logits.softmax(0) if adapter.exclusive else logits.sigmoid()
        nested = adapter.nested(outputs.numpy(), protocol)
        if not adapter.exclusive:
            return self._inverted(nested, image)
        # Interpolation scales all classes down at a crop's edge. Dividing by ones undoes that.
        both = self._inverted(np.concatenate([nested, np.ones_like(nested[:1])]), image)
        return both[:-1] / both[-1].clip(min=1e-6)

    def _within_memory(self, inputs: Tensor, device: torch.device) -> Tensor:
        """Each tissue's logits, with less of the work on the GPU each time its memory runs out."""
        batch = getattr(self.inferer, "sw_batch_size", 0)
        attempts = [(device, device, batch)]
        attempts += [(device, _CPU, batch >> n) for n in range(batch.bit_length())]
        for network_on, volume_on, windows in attempts:
            try:
                return self._logits(inputs, network_on, volume_on, windows)
            except torch.OutOfMemoryError:
                pass
            # Only here is the error gone, and with it the tensors of the failed attempt.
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
        if len(logits) != len(self.config.adapter.tissues):
            raise InputError(
                f"The bundle's network has {len(logits)} outputs, and its metadata names "
                f"{len(self.config.adapter.tissues)}. Correct channel_def in configs/metadata.json."
            )
        return self._by_tissue(logits.float()).cpu()

    def _by_tissue(self, logits: Tensor) -> Tensor:
        """The highest logit of each tissue. All 105 of a whole body are too large to copy."""
        config = self.config
        # The shift moves the bundle's threshold to a half.
        logits -= math.log(config.threshold / (1 - config.threshold))
        if config.first_wins:
            for number in range(2, len(logits)):
                logits[number] = logits[number].minimum(-logits[1:number].amax(0))
        if config.keep_largest is not None:
            best, labels = logits.max(0)
            dropped = self.keep_largest(labels[None].clone())[0] != labels
            logits[0] = torch.where(dropped, best + _CERTAIN, logits[0])
        highest: dict[str | None, Tensor] = {}
        for tissue, output in zip(config.adapter.tissues, logits, strict=True):
            highest[tissue] = output.maximum(highest.get(tissue, output))
        return torch.stack(list(highest.values()))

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
        built = {"dints_space": nets.TopologyInstance(**space)}
    return nets.DiNTS(**arguments | built | {"node_a": nodes and torch.tensor(nodes)})


def _transform(name: str, arguments: dict[str, object]) -> transforms.Transform:
    source = {"source_key": "image"} if name == "CropForegroundd" else {}
    return getattr(transforms, name)(keys="image", **source, **arguments)
