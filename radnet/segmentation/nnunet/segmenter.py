"""The nnU-Net segmenter: the mean of one network for each fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from radnet.arrays import BoolArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.execution.cache import make_key
from radnet.files import file_digest, read_json, write_json
from radnet.imaging import Scan
from radnet.imaging.grid import bounding_box
from radnet.segmentation import Segmentation, Segmenter
from radnet.segmentation.adapter import read_recipe, write_recipe
from radnet.segmentation.ensemble import LARGEST_RATIO, Ensemble
from radnet.segmentation.nnunet.extra import require_nnunet
from radnet.segmentation.nnunet.results import Recipe, read_results
from radnet.segmentation.settings import NnunetSettings

VERSION = 1
_RECIPE = "nnunet.json"
# A scan with more than this share of voxels that are not zero has not been masked.
_UNMASKED_SHARE = 0.9
# nnU-Net takes scans as masked if the box of those voxels is under 3/4 of the median scan.
_MASKED_BOX_SHARE = 0.5
_COARSEST_RATIO = 1.5


@dataclass(frozen=True)
class Member:
    weights: Path
    # The fingerprints of its training scans, which are unknown for a model from elsewhere.
    trained_on: tuple[str, ...] = ()


class NnunetSegmenter(Ensemble):
    """Torch is imported only when a mask has to be computed, so cached masks cost nothing."""

    def __init__(self, recipe: Recipe, members: Sequence[Member], protocol: Protocol) -> None:
        require_nnunet()
        recipe.adapter.check(protocol)
        self.recipe, self.members, self.protocol = recipe, members, protocol
        weights = [file_digest(member.weights) for member in members]
        self.key = make_key("nnunet", VERSION, recipe, weights, protocol.labels)

    @classmethod
    def open(cls, path: Path, protocol: Protocol, settings: NnunetSettings) -> "NnunetSegmenter":
        """A model that nnUNetv2_train wrote."""
        require_nnunet()
        recipe, checkpoints = read_results(path.expanduser(), protocol, settings)
        segmenter = cls(recipe, [Member(checkpoint) for checkpoint in checkpoints], protocol)
        # Weights that do not fit stop the run now, and not at its first case.
        _ = segmenter._networks
        return segmenter

    @classmethod
    def load(cls, folder: Path, protocol: Protocol) -> "NnunetSegmenter":
        members = [
            Member(folder / f"fold{fold}.safetensors", tuple(scans))
            for fold, scans in enumerate(read_json(folder / "trained_on.json"))
        ]
        return cls(read_recipe(Recipe, folder / _RECIPE), members, protocol)

    def save(self, folder: Path) -> None:
        from radnet.segmentation.checkpoints import write_weights

        folder.mkdir(parents=True, exist_ok=True)
        for fold, network in enumerate(self._networks):
            write_weights(network, folder / f"fold{fold}.safetensors")
        write_recipe(self.recipe, folder / _RECIPE)
        write_json(folder / "trained_on.json", [member.trained_on for member in self.members])

    def has_seen(self, scan_fingerprint: str) -> bool:
        return any(scan_fingerprint in member.trained_on for member in self.members)

    def segment(self, scan: Scan, device: str) -> Segmentation:
        from radnet.networks.runtime import find_device
        from radnet.segmentation.nnunet.prediction import probabilities

        adapter = self.recipe.adapter
        volume, grid = adapter.volume(scan)
        shown = np.asarray(volume.any(axis=0))
        self._refuse_much_larger(shown[bounding_box(shown)].size * grid.voxel_ml)
        chances = probabilities(
            self.recipe, self._networks, volume, grid.spacing[::-1], find_device(device)
        )
        nested = adapter.nested(chances, self.protocol)
        return adapter.drawing(nested, grid, scan, self.protocol, self._doubts(scan, shown))

    def _refuse_much_larger(self, volume_ml: float) -> None:
        largest = self.recipe.largest_ml
        if largest and volume_ml > LARGEST_RATIO * largest:
            raise CaseError(
                f"the scan covers {volume_ml:,.0f} ml, and the nnU-Net's largest training scan "
                f"{largest:,.0f} ml. Crop it as those were, or use a model of whole scans."
            )

    def _doubts(self, scan: Scan, shown: BoolArray) -> list[str]:
        """Ways in which a scan, as radnet prepared it, is unlike those of the model's training."""
        warnings = []
        trained = self.recipe.plans.configuration
        masked = any(trained.use_mask_for_norm)
        cropped_share = shown[bounding_box(shown)].size / shown.size
        if scan.scales and not masked and cropped_share < _MASKED_BOX_SHARE:
            warnings.append(
                "this scan is zero around the anatomy, and those that the nnU-Net was trained on "
                "were not. Prepare it as those were, such as with data.brain.strip_skull=false."
            )
        if masked and shown.mean() > _UNMASKED_SHARE:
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

    def _split(self) -> list[Segmenter]:
        return [NnunetSegmenter(self.recipe, [member], self.protocol) for member in self.members]

    @cached_property
    def _networks(self) -> list[Any]:
        from radnet.segmentation.nnunet.prediction import load_network

        return [load_network(self.recipe, member.weights) for member in self.members]
