"""The U-Net segmenter's folder: its settings, and each fold's weights and training cases."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import TypeAdapter

from radnet.files import read_json
from radnet.segmentation.ensemble import FoldWeights
from radnet.segmentation.settings import PlannedSettings

CONFIG, WEIGHTS, FACTS = "unet.json", "weights.safetensors", "member.json"


@dataclass(frozen=True)
class UNetConfig:
    """The networks' inputs and outputs, and the settings that they were trained with."""

    channels: dict[str, str]
    tissues: tuple[str, ...]
    settings: PlannedSettings


@dataclass(frozen=True)
class StoredUNet:
    config: UNetConfig
    members: list[FoldWeights]

    @classmethod
    def read(cls, folder: Path) -> Self:
        config = TypeAdapter(UNetConfig).validate_python(read_json(folder / CONFIG))
        folds = range(config.settings.folds)
        return cls(config, [fold_weights(folder / f"fold{fold}") for fold in folds])

    def member(self, fold: int) -> FoldWeights:
        """The network that a new training's fold starts from."""
        return self.members[fold % len(self.members)]

    def unseen_by(self, identifiers: Collection[str], folds: int) -> list[int]:
        """The new folds whose starting network was not trained on this patient."""
        known = set(identifiers)
        return [fold for fold in range(folds) if known.isdisjoint(self.member(fold).trained_on)]


def fold_weights(folder: Path) -> FoldWeights:
    return FoldWeights(folder / WEIGHTS, read_json(folder / FACTS)["trained_on"])


def largest_volume(member: FoldWeights) -> int:
    """The most voxels of the network's own in any of its training scans."""
    return int(read_json(member.path.with_name(FACTS))["largest_volume"])
