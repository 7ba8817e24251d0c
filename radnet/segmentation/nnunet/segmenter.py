"""The nnU-Net segmenter: the mean of one network for each fold."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from radnet.arrays import BoolArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.execution.cache import Cache, make_key
from radnet.files import file_digest, read_json, write_json
from radnet.imaging import Scan
from radnet.imaging.grid import bounding_box
from radnet.segmentation.adapter import read_config
from radnet.segmentation.base import Segmentation
from radnet.segmentation.ensemble import LARGEST_RATIO, Ensemble, Example, FoldWeights
from radnet.segmentation.nnunet.fitting import train_folds
from radnet.segmentation.nnunet.results import NnUNetConfig, read_results, require_nnunet
from radnet.segmentation.settings import NnUNetSettings

_CONFIG = "nnunet.json"
# A scan with more than this share of voxels that are not zero has not been masked.
_UNMASKED_SHARE = 0.9
# nnU-Net takes scans as masked if the box of those voxels is under 3/4 of the median scan.
_MASKED_BOX_SHARE = 0.5
_COARSEST_RATIO = 1.5


class NnUNetSegmenter(Ensemble):
    name = "nnunet"
    version = 1
    adjustable = ("smallest_share", "review_above", "mirroring")
    config: NnUNetConfig

    def __init__(
        self, config: NnUNetConfig, members: Sequence[FoldWeights], protocol: Protocol
    ) -> None:
        require_nnunet()
        config.adapter.check(protocol)
        super().__init__(config, members, protocol)
        weights = [file_digest(member.path) for member in members]
        self.key = make_key(self.name, self.version, config, weights, protocol.labels)

    @classmethod
    def from_settings(cls, settings: NnUNetSettings, protocol: Protocol) -> Self:
        """The model that nnUNetv2_train wrote to `settings.path`."""
        if not (path := Path(str(settings.path)).expanduser()).is_dir():
            raise InputError(f"segmenter.path={settings.path} is no folder. Check the path.")
        require_nnunet()
        config, checkpoints = read_results(path, protocol, settings)
        segmenter = cls(config, [FoldWeights(checkpoint) for checkpoint in checkpoints], protocol)
        # Weights that do not fit stop the run now, and not at its first case.
        _ = segmenter._networks
        return segmenter

    @classmethod
    def fit(
        cls,
        examples: Mapping[str, Example],
        protocol: Protocol,
        settings: NnUNetSettings,
        cache: Cache,
        device: str,
        workers: int,
    ) -> Self:
        def write(folder: Path) -> None:
            with cache.scratch("nnunets", key) as scratch:
                trained = train_folds(list(examples.values()), protocol, settings, device, scratch)
                cls(*trained, protocol).save(folder)

        folds = {key: example.fold for key, example in examples.items()}
        key = make_key(cls.version, folds, protocol.channels, protocol.labels, settings)
        return cls.load(cache.folder("nnunets", key, write), protocol)

    @classmethod
    def load(cls, folder: Path, protocol: Protocol) -> Self:
        members = [
            FoldWeights(folder / f"fold{fold}.safetensors", digests)
            for fold, digests in enumerate(read_json(folder / "trained_on.json"))
        ]
        return cls(read_config(NnUNetConfig, folder / _CONFIG), members, protocol)

    def save(self, folder: Path) -> None:
        from radnet.segmentation.checkpoints import write_weights

        for fold, network in enumerate(self._networks):
            write_weights(network, folder / f"fold{fold}.safetensors")
        write_json(folder / _CONFIG, asdict(self.config))
        write_json(folder / "trained_on.json", [member.trained_on for member in self.members])

    def adjusted(self, changes: Mapping[str, Any]) -> Self:
        changes = dict(changes)
        mirroring, axes = changes.pop("mirroring", None), self.config.mirror_axes
        if mirroring and not axes:
            raise InputError(
                "segmenter.mirroring=true would have no effect: the nnU-Net was saved without it."
            )
        adapter = replace(self.config.adapter, **changes)
        axes = () if mirroring is False else axes
        config = replace(self.config, adapter=adapter, mirror_axes=axes)
        return type(self)(config, self.members, self.protocol)

    def methods_sentence(self, provenance: str) -> str:
        return f"Masks were segmented by nnU-Net ({len(self.members)} folds){provenance}."

    def segment(self, scan: Scan, device: str) -> Segmentation:
        from radnet.networks.runtime import find_device
        from radnet.segmentation.nnunet.prediction import probabilities

        adapter = self.config.adapter
        volume, grid = adapter.volume(scan)
        nonzero = np.asarray(volume.any(axis=0))
        self._refuse_much_larger(nonzero[bounding_box(nonzero)].size * grid.voxel_ml)
        outputs = probabilities(
            self.config, self._networks, volume, grid.spacing[::-1], find_device(device)
        )
        nested = adapter.nested(outputs, self.protocol)
        return adapter.segmentation(
            nested, grid, scan, self.protocol, self._warnings(scan, nonzero)
        )

    def _refuse_much_larger(self, volume_ml: float) -> None:
        largest = self.config.largest_ml
        if largest and volume_ml > LARGEST_RATIO * largest:
            raise CaseError(
                f"the scan covers {volume_ml:,.0f} ml, and the nnU-Net's largest training scan "
                f"{largest:,.0f} ml. Crop it as those were, or use a model of whole scans."
            )

    def _warnings(self, scan: Scan, nonzero: BoolArray) -> list[str]:
        """Ways in which a scan, as radnet prepared it, is unlike those of the model's training."""
        warnings = []
        trained = self.config.plans.configuration
        masked = any(trained.use_mask_for_norm)
        cropped_share = nonzero[bounding_box(nonzero)].size / nonzero.size
        if scan.scales and not masked and cropped_share < _MASKED_BOX_SHARE:
            warnings.append(
                "this scan is zero around the anatomy, and those that the nnU-Net was trained on "
                "were not. Prepare it as those were, such as with data.brain.strip_skull=false."
            )
        if masked and nonzero.mean() > _UNMASKED_SHARE:
            warnings.append(
                "the nnU-Net was trained on scans that are zero around the anatomy, and this one "
                "is not. Prepare it as those were, such as with data.brain.strip_skull=true."
            )
        finest = max(min(trained.spacing), min(scan.user_grid.spacing))
        if scan.grid.spacing[0] > _COARSEST_RATIO * finest:
            warnings.append(
                f"the nnU-Net was trained on voxels of {min(trained.spacing):.3g} mm, and saw the "
                f"scan at {scan.grid.spacing[0]:g} mm. Lower data.spacing."
            )
        return warnings

    @cached_property
    def _networks(self) -> list[Any]:
        from radnet.segmentation.nnunet.prediction import load_network

        return [load_network(self.config, member.path) for member in self.members]
