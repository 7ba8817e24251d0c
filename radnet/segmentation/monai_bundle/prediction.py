"""Running a bundle's transforms, inferer and network with MONAI's own classes."""

import math
import warnings
from pathlib import Path
from typing import get_args

import numpy as np
import torch
from monai import inferers, transforms
from monai.data import MetaTensor
from monai.networks import nets
from torch import nn

from radnet.arrays import FloatArray
from radnet.cohort.protocol import Protocol
from radnet.errors import InputError
from radnet.imaging.grid import Grid
from radnet.segmentation.checkpoints import read_checkpoint, set_weights
from radnet.segmentation.monai_bundle.config import BundleConfig, SpatialName

_LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])


class BundlePredictor:
    def __init__(self, config: BundleConfig, weights: Path) -> None:
        self.config = config
        try:
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self.network: nn.Module = getattr(nets, config.network[0])(**config.network[1])
                self.inferer = getattr(inferers, config.inferer[0])(**config.inferer[1])
                self.steps = [
                    (name, _transform(name, given)) for name, given in config.preprocessing
                ]
        except (TypeError, ValueError, RuntimeError, ImportError, AttributeError) as error:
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
        with torch.autocast("cuda", enabled=device.type == "cuda"):
            logits = self.inferer(image.as_tensor()[None].to(device), self.network.to(device))
        logits, adapter = logits[0].float().cpu(), self.config.adapter
        if len(logits) != len(adapter.tissues):
            raise InputError(
                f"The bundle's network has {len(logits)} outputs, and its metadata names "
                f"{len(adapter.tissues)}. Correct channel_def in configs/metadata.json."
            )
        # The shift moves the bundle's threshold to a half.
        shift = math.log(self.config.threshold / (1 - self.config.threshold))
        outputs = logits.softmax(0) if adapter.exclusive else (logits - shift).sigmoid()
        nested = adapter.nested(outputs.numpy(), protocol)
        if not adapter.exclusive:
            return self._inverted(nested, image)
        # Interpolation scales all classes down at a crop's edge. Dividing by ones undoes that.
        both = self._inverted(np.concatenate([nested, np.ones_like(nested[:1])]), image)
        return both[:-1] / both[-1].clip(min=1e-6)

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


def _transform(name: str, arguments: dict[str, object]) -> transforms.Transform:
    source = {"source_key": "image"} if name == "CropForegroundd" else {}
    return getattr(transforms, name)(keys="image", **source, **arguments)
