"""The segmenter that runs a MONAI bundle's network as the bundle would."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from radnet.cohort.protocol import Protocol
from radnet.execution.cache import make_key
from radnet.files import file_digest, write_json
from radnet.imaging import Scan
from radnet.segmentation.adapter import read_config
from radnet.segmentation.base import Segmentation, Segmenter
from radnet.segmentation.monai_bundle.config import BundleConfig
from radnet.segmentation.monai_bundle.reading import bundle_folder, read_bundle
from radnet.segmentation.settings import UNetSettings

if TYPE_CHECKING:
    from radnet.segmentation.monai_bundle.prediction import BundlePredictor

_CONFIG, _WEIGHTS = "monai_bundle.json", "weights.safetensors"
_SPACING_TOLERANCE = 0.25


class MonaiBundleSegmenter(Segmenter):
    name = "monai_bundle"
    version = 1
    adjustable = ("smallest_share", "review_above")

    def __init__(self, config: BundleConfig, weights: Path, protocol: Protocol) -> None:
        config.adapter.check(protocol)
        self.config, self.weights, self.protocol = config, weights, protocol
        self.key = make_key(self.name, self.version, config, file_digest(weights), protocol.labels)

    @classmethod
    def from_settings(cls, settings: UNetSettings, protocol: Protocol) -> Self:
        """The bundle in the folder `settings.path`, or of that name on the hub."""
        config, weights = read_bundle(bundle_folder(str(settings.path)), protocol, settings)
        segmenter = cls(config, weights, protocol)
        # A network that cannot be built stops the run now, and not at its first case.
        _ = segmenter._predictor
        return segmenter

    @classmethod
    def load(cls, folder: Path, protocol: Protocol) -> Self:
        return cls(read_config(BundleConfig, folder / _CONFIG), folder / _WEIGHTS, protocol)

    def save(self, folder: Path) -> None:
        from radnet.segmentation.checkpoints import write_weights

        write_weights(self._predictor.network, folder / _WEIGHTS)
        write_json(folder / _CONFIG, asdict(self.config))

    def adjusted(self, changes: Mapping[str, Any]) -> Self:
        config = replace(self.config, adapter=replace(self.config.adapter, **changes))
        return type(self)(config, self.weights, self.protocol)

    def methods_sentence(self, provenance: str) -> str:
        return f"Masks were segmented by a MONAI bundle{provenance}."

    def segment(self, scan: Scan, device: str) -> Segmentation:
        from radnet.networks.runtime import find_device

        adapter = self.config.adapter
        volume, grid = adapter.volume(scan)
        nested = self._predictor.nested(volume, grid, self.protocol, find_device(device))
        return adapter.segmentation(nested, grid, scan, self.protocol, self._warnings(scan))

    def _warnings(self, scan: Scan) -> list[str]:
        ours, stored = scan.grid.spacing[0], scan.user_grid.spacing
        if self.config.sets_spacing or all(abs(s / ours - 1) < _SPACING_TOLERANCE for s in stored):
            return []
        return [
            f"the bundle states no voxel size, and saw this scan at {ours:g} mm where its file has "
            f"{' x '.join(f'{edge:.3g}' for edge in stored)} mm. Add the Spacingd of its training "
            "to its preprocessing."
        ]

    @cached_property
    def _predictor(self) -> "BundlePredictor":
        from radnet.segmentation.monai_bundle.prediction import BundlePredictor

        return BundlePredictor(self.config, self.weights)
