"""The segmenter that radnet trains: the mean of one network for each fold."""

import math
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from radnet.cohort.case import Lesion
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.execution.cache import Cache, make_key
from radnet.execution.console import console
from radnet.execution.devices import find_cards
from radnet.files import file_digest, write_json
from radnet.imaging import Scan
from radnet.segmentation.base import Segmentation
from radnet.segmentation.ensemble import LARGEST_RATIO, Ensemble, Example, FoldWeights
from radnet.segmentation.lungs import find_lungs
from radnet.segmentation.postprocessing import to_segmentation
from radnet.segmentation.settings import ShippedSettings, UNetSettings, UNetTraining
from radnet.segmentation.unet.cards import train_on_cards
from radnet.segmentation.unet.planning import as_overrides, plan, shares_card
from radnet.segmentation.unet.stored import (
    CONFIG,
    FACTS,
    WEIGHTS,
    StoredUNet,
    UNetConfig,
    fold_weights,
    largest_volume,
)
from radnet.shipped import model_folder, shipped_model

if TYPE_CHECKING:
    import torch

    from radnet.networks.segmentation import SegmentationNetwork
    from radnet.segmentation.unet.prediction import Predictor

_NAMES = {
    "unet": "radnet's own 3D U-Nets",
    "segresnet": "MONAI's 3D SegResNets with batch normalisation",
    "dynunet": "MONAI's 3D DynUNets with batch normalisation",
}


class UNetSegmenter(Ensemble):
    name = "unet"
    version = 2
    adjustable = (
        "threshold",
        "smallest_inner",
        "smallest_share",
        "confidence_share",
        "review_above",
    )
    config: UNetConfig

    def __init__(
        self, config: UNetConfig, members: Sequence[FoldWeights], protocol: Protocol
    ) -> None:
        super().__init__(config, members, protocol)
        self._check_protocol()
        self._largest_volume = max(map(largest_volume, members))
        self._digests = [file_digest(member.path) for member in members]
        self.key = make_key(self.version, self._digests, config, protocol.written_labels)

    @classmethod
    def from_settings(cls, settings: ShippedSettings, protocol: Protocol) -> Self:
        return cls.load(shipped_model(settings.name) / "segmenter", protocol)

    @classmethod
    def fit(
        cls,
        examples: Mapping[str, Example],
        protocol: Protocol,
        settings: UNetSettings,
        cache: Cache,
        device: str,
        workers: int,
    ) -> Self:
        gigabytes = min((card.gigabytes for card in find_cards(device)), default=None)
        planned, start = plan(settings, list(examples.values()), gigabytes), _start(settings)
        console.print(f"The segmenter's plan: {as_overrides(planned)}")

        def train(fold: int, device: str, threads: int) -> FoldWeights:
            cases = {key: example for key, example in examples.items() if example.fold != fold}
            aliases = {key: example.aliases for key, example in cases.items()}
            begun = start and (start.config, file_digest(start.member(fold).path))
            study = protocol.written_labels, list(protocol.labels)
            key = make_key(cls.version, aliases, study, planned.training, fold, begun)

            def write(folder: Path) -> None:
                from radnet.segmentation.unet.training.fitting import fit_member

                with cache.scratch("segmenters", key) as scratch:
                    given = list(cases.values()), protocol, planned.training
                    fit_member(folder, scratch, *given, fold, device, start, threads)

            return fold_weights(cache.folder("segmenters", key, write))

        members = train_on_cards(
            train, settings.folds, device, settings.devices, workers, shares_card(planned)
        )
        saved = replace(planned, start=settings.start_name)
        return cls(
            UNetConfig(dict(protocol.channels), tuple(protocol.labels), saved), members, protocol
        )

    @classmethod
    def required_folds(
        cls, identifiers: Mapping[str, Collection[str]], settings: UNetSettings
    ) -> dict[str, int]:
        if (start := _start(settings)) is None:
            return {}
        unseen = {k: start.unseen_by(one, settings.folds) for k, one in identifiers.items()}
        if seen := [patient for patient, folds in unseen.items() if not folds]:
            raise InputError(
                f"Each network that segmenter.start={settings.start} gives was trained on patient "
                f"{seen[0]}, whose mask could not be out of fold. Leave that patient out, or give "
                f"segmenter.folds={len(start.members)}."
            )
        return {k: folds[0] for k, folds in unseen.items() if len(folds) < settings.folds}

    @classmethod
    def load(cls, folder: Path, protocol: Protocol) -> Self:
        stored = StoredUNet.read(folder)
        return cls(stored.config, stored.members, protocol)

    def save(self, folder: Path) -> None:
        for fold, member in enumerate(self.members):
            (folder / f"fold{fold}").mkdir()
            for name in (WEIGHTS, FACTS):
                shutil.copyfile(member.path.with_name(name), folder / f"fold{fold}" / name)
        write_json(folder / CONFIG, asdict(self.config))

    @classmethod
    def stage(cls) -> str:
        return "segmentation"

    def adjusted(self, changes: Mapping[str, Any]) -> Self:
        config = replace(self.config, settings=replace(self.config.settings, **changes))
        return type(self)(config, self.members, self.protocol)

    def methods_sentence(self, provenance: str) -> str:
        own = self.config.settings
        return (
            f"Masks were segmented by {len(self.members)} of {_NAMES[own.network]} "
            f"({own.spacing:g} mm voxels, {own.steps} steps each, cut at a probability of "
            f"{own.threshold:g}){provenance}."
        )

    def segment(self, scan: Scan, device: str) -> Segmentation:
        from radnet.segmentation.unet.outlines import outline

        settings, values = self.config.settings, self.protocol.written_labels
        if scan.point is None:
            self._refuse_too_large(scan)
        found = outline(self._predictor(scan, device))
        nested = found.nested[: len(values)]
        inner_ml = np.count_nonzero((nested[-1] > 0.5) & found.lesions) * found.grid.voxel_ml
        if len(values) > 1 and 1000 * inner_ml < settings.smallest_inner:
            nested[-1] = 0
        return to_segmentation(
            nested, found.lesions, found.grid, scan, values, settings.review_above, found.warnings
        )

    @property
    def searches(self) -> bool:
        return self.config.settings.chest

    def find_lesions(self, scan: Scan, device: str) -> list[Lesion] | None:
        if not self.searches or not (lungs := find_lungs(scan.channels[scan.reference])):
            return None
        from radnet.segmentation.unet.search import find_lesions

        return find_lesions(self._predictor(scan, device), lungs)

    def _predictor(self, scan: Scan, device: str) -> "Predictor":
        from radnet.networks.runtime import find_device
        from radnet.segmentation.unet.prediction import Predictor

        lacking = [name for name in self.config.channels if name not in scan.channels]
        if problem := self._channel_problem(lacking):
            raise CaseError(f"the segmenter {problem}. Add that image, or give a mask.")
        config, found = self.config, find_device(device)
        shape = len(config.channels), len(config.tissues), config.settings.training
        networks = [
            _loaded(member.path, digest, *shape, found)
            for member, digest in zip(self.members, self._digests, strict=True)
        ]
        return Predictor(networks, list(self.config.channels), self.config.settings, scan)

    def _refuse_too_large(self, scan: Scan) -> None:
        from radnet.segmentation.unet.volumes import imaged_box

        imaged, settings = scan.grid.cropped(imaged_box(scan)), self.config.settings
        voxels = math.prod(imaged.shape) * (imaged.spacing[0] / settings.spacing) ** 3
        if (ratio := voxels / self._largest_volume) <= LARGEST_RATIO:
            return
        remedy = "Give a point in the lesion (point_x, point_y, point_z), a crop or a mask"
        if settings.chest:
            raise CaseError(
                f"the scan is too large for a crop, and has no lungs to search. {remedy}."
            )
        raise CaseError(
            f"the scan covers {ratio:.0f} times the volume of the largest one that the segmenter "
            f"was trained on, so it cannot search it. {remedy}, or use a segmenter that was "
            "trained on whole scans."
        )

    def _channel_problem(self, lacking: Sequence[str]) -> str | None:
        channels = self.config.channels
        if len(lacking) == len(channels):
            return f"needs {' or '.join(channels)}"
        if lacking and not self.config.settings.channel_dropout:
            return f"was trained with no channel_dropout, and so needs {' and '.join(lacking)}"
        return None

    def _check_protocol(self) -> None:
        """A study may lack channels after channel dropout, and may merge all tissues into one."""
        ours, tissues = self.protocol.channels, self.config.tissues
        lacking = [name for name, kind in self.config.channels.items() if ours.get(name) != kind]
        if problem := self._channel_problem(lacking):
            raise InputError(
                f"The segmenter {problem}, and data.channels is {dict(ours)}. Use the data preset "
                "that it was made for, or another segmenter."
            )
        if len(self.protocol.labels) > 1 and tuple(self.protocol.labels) != tissues:
            raise InputError(
                f"The segmenter outputs {', '.join(tissues)}, and data.labels has "
                f"{', '.join(self.protocol.labels)}. Use its tissues in its order, one tissue for "
                "the whole lesion, or another segmenter."
            )


@lru_cache(maxsize=10)
def _loaded(
    path: Path,
    digest: str,
    channels: int,
    regions: int,
    settings: UNetTraining,
    device: "torch.device",
) -> "SegmentationNetwork":
    """Kept by the process, since a worker gets a new copy of the segmenter with each case."""
    from radnet.networks.runtime import load_weights
    from radnet.segmentation.unet.prediction import new_network

    load_weights(network := new_network(channels, regions, settings), path)
    return network.to(device)


def _start(settings: UNetSettings) -> StoredUNet | None:
    return StoredUNet.read(model_folder(settings.start) / "segmenter") if settings.start else None
