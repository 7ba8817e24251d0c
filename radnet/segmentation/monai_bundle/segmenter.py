"""The segmenter that runs a MONAI bundle's network as the bundle would."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from radnet.cohort.protocol import Protocol
from radnet.execution.cache import make_key
from radnet.files import file_digest
from radnet.imaging import Scan
from radnet.segmentation import Segmentation
from radnet.segmentation.adapter import read_recipe, write_recipe
from radnet.segmentation.monai_bundle.locating import bundle_folder
from radnet.segmentation.monai_bundle.reading import read_bundle
from radnet.segmentation.monai_bundle.recipe import Recipe

if TYPE_CHECKING:
    from radnet.segmentation.monai_bundle.prediction import Pipeline

VERSION = 1
_RECIPE = "monai_bundle.json"
_SPACING_TOLERANCE = 0.25


class MonaiBundleSegmenter:
    def __init__(self, recipe: Recipe, weights: Path, protocol: Protocol) -> None:
        recipe.adapter.check(protocol)
        self.recipe, self.weights, self.protocol = recipe, weights, protocol
        self.key = make_key("monai_bundle", VERSION, recipe, file_digest(weights), protocol.labels)

    @classmethod
    def open(
        cls,
        path: Path | str,
        protocol: Protocol,
        *,
        channels: Sequence[str] = (),
        outputs: Sequence[str | None] = (),
        orientation: str | None = None,
        smallest_share: float = 0,
        review_above: float = 1,
    ) -> "MonaiBundleSegmenter":
        """A bundle's folder or its name on the hub. The options are the settings of those names."""
        folder = bundle_folder(path)
        recipe, weights = read_bundle(folder, protocol, channels, outputs, orientation)
        adapter = replace(recipe.adapter, smallest_share=smallest_share, review_above=review_above)
        segmenter = cls(replace(recipe, adapter=adapter), weights, protocol)
        # What cannot be built stops the run now, and not at its first case.
        _ = segmenter._pipeline
        return segmenter

    @classmethod
    def load(cls, folder: Path, protocol: Protocol) -> "MonaiBundleSegmenter":
        recipe = read_recipe(Recipe, folder / _RECIPE)
        return cls(recipe, folder / "weights.safetensors", protocol)

    def save(self, folder: Path) -> None:
        from radnet.segmentation.checkpoints import write_weights

        folder.mkdir(parents=True, exist_ok=True)
        write_weights(self._pipeline.network, folder / "weights.safetensors")
        write_recipe(self.recipe, folder / _RECIPE)

    def has_seen(self, scan_fingerprint: str) -> bool:
        """A bundle does not record its training scans."""
        return False

    def segment(self, scan: Scan, device: str) -> Segmentation:
        from radnet.networks.runtime import find_device

        volume, grid = self.recipe.adapter.volume(scan)
        nested = self._pipeline.nested(volume, grid, self.protocol, find_device(device))
        return self.recipe.adapter.drawing(nested, grid, scan, self.protocol, self._doubts(scan))

    def _doubts(self, scan: Scan) -> list[str]:
        ours, stored = scan.grid.spacing[0], scan.user_grid.spacing
        if self.recipe.sets_spacing or all(abs(s / ours - 1) < _SPACING_TOLERANCE for s in stored):
            return []
        return [
            f"the bundle states no voxel size, and saw this scan at {ours:g} mm where its file has "
            f"{' x '.join(f'{edge:.3g}' for edge in stored)} mm. Add the Spacingd of its training "
            "to its preprocessing."
        ]

    @cached_property
    def _pipeline(self) -> "Pipeline":
        from radnet.segmentation.monai_bundle.prediction import Pipeline

        return Pipeline(self.recipe, self.weights)
