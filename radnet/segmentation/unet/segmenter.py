"""radnet's own U-Net segmenter: the mean of one network for each fold."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import TypeAdapter

from radnet.arrays import FloatArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.execution.cache import Cache, make_key
from radnet.files import file_digest, read_json, write_json
from radnet.imaging import Scan
from radnet.segmentation.base import Segmentation
from radnet.segmentation.ensemble import LARGEST_RATIO, Ensemble, Example, FoldWeights
from radnet.segmentation.postprocessing import chosen_lesions, to_segmentation
from radnet.segmentation.settings import ShippedSettings, UNetSettings

if TYPE_CHECKING:
    from radnet.networks.unet import NestedUNet

_PACKAGE = Path(__file__).parents[2]
# The shipped weights. A wheel has checkpoints/ inside the package, and a checkout beside it.
CHECKPOINTS = (_PACKAGE if (_PACKAGE / "checkpoints").is_dir() else _PACKAGE.parent) / "checkpoints"
_CONFIG, _WEIGHTS, _FACTS = "unet.json", "weights.safetensors", "member.json"
_AROUND_POINT_MM = 32


@dataclass(frozen=True)
class UNetConfig:
    """The networks' inputs and outputs, and the settings that they were trained with."""

    channels: dict[str, str]
    tissues: tuple[str, ...]
    settings: UNetSettings


class UNetSegmenter(Ensemble):
    name = "unet"
    version = 2
    adjustable = ("threshold", "smallest_inner", "smallest_share", "review_above")
    config: UNetConfig

    def __init__(
        self, config: UNetConfig, members: Sequence[FoldWeights], protocol: Protocol
    ) -> None:
        super().__init__(config, members, protocol)
        self._check_protocol()
        facts = [read_json(member.path.with_name(_FACTS)) for member in members]
        self._largest_volume = max(fact["largest_volume"] for fact in facts)
        weights = [file_digest(member.path) for member in members]
        self.key = make_key(self.version, weights, config, protocol.written_labels)

    @classmethod
    def from_settings(cls, settings: ShippedSettings, protocol: Protocol) -> Self:
        return cls.load(CHECKPOINTS / settings.name, protocol)

    @classmethod
    def fit(
        cls,
        examples: Mapping[str, Example],
        protocol: Protocol,
        settings: UNetSettings,
        cache: Cache,
        device: str,
    ) -> Self:
        def write(cases: list[Example], fold: int, key: str, folder: Path) -> None:
            from radnet.segmentation.unet.fitting import fit_member

            with cache.scratch("segmenters", key) as scratch:
                fit_member(folder, scratch, cases, protocol, settings.training, fold, device)

        members = []
        for fold in range(settings.folds):
            cases = {key: example for key, example in examples.items() if example.fold != fold}
            aliases = {key: example.aliases for key, example in cases.items()}
            key = make_key(cls.version, aliases, protocol.written_labels, settings.training, fold)
            train = partial(write, list(cases.values()), fold, key)
            members.append(_fold_weights(cache.folder("segmenters", key, train)))
        config = UNetConfig(dict(protocol.channels), tuple(protocol.labels), settings)
        return cls(config, members, protocol)

    @classmethod
    def load(cls, folder: Path, protocol: Protocol) -> Self:
        config = TypeAdapter(UNetConfig).validate_python(read_json(folder / _CONFIG))
        members = [_fold_weights(folder / f"fold{fold}") for fold in range(config.settings.folds)]
        return cls(config, members, protocol)

    def save(self, folder: Path) -> None:
        for fold, member in enumerate(self.members):
            (folder / f"fold{fold}").mkdir()
            for name in (_WEIGHTS, _FACTS):
                shutil.copyfile(member.path.with_name(name), folder / f"fold{fold}" / name)
        write_json(folder / _CONFIG, asdict(self.config))

    @classmethod
    def stage(cls) -> str:
        return "segmentation"

    def adjusted(self, changes: Mapping[str, Any]) -> Self:
        config = replace(self.config, settings=replace(self.config.settings, **changes))
        return type(self)(config, self.members, self.protocol)

    def methods_sentence(self, provenance: str) -> str:
        own = self.config.settings
        return (
            f"Masks were segmented by {len(self.members)} of radnet's own 3D U-Nets "
            f"({own.spacing:g} mm voxels, {own.steps} steps each, cut at a probability of "
            f"{own.threshold:g}){provenance}."
        )

    def segment(self, scan: Scan, device: str) -> Segmentation:
        from radnet.segmentation.unet.volumes import box_around, imaged_box

        settings, values = self.config.settings, self.protocol.written_labels
        lacking = [name for name in self.config.channels if name not in scan.channels]
        if problem := self._channel_problem(lacking):
            raise CaseError(f"the segmenter {problem}. Add that image, or give a mask.")
        boxes = [imaged_box(scan)]
        if scan.point is not None:
            boxes.insert(0, box_around(scan, scan.point, _AROUND_POINT_MM))
        for box in boxes:
            grid = scan.grid.cropped(box)
            nested = self._probabilities(scan, box, device)[: len(values)]
            lesions = chosen_lesions(nested[0] > 0.5, grid, scan, settings.smallest_share)
            # The wider box is needed only if the lesion reaches the edge of the narrow one.
            if lesions.sum() == lesions[1:-1, 1:-1, 1:-1].sum():
                break
        inner_mm3 = np.count_nonzero((nested[-1] > 0.5) & lesions) * grid.spacing[0] ** 3
        if len(values) > 1 and inner_mm3 < settings.smallest_inner:
            nested[-1] = 0
        return to_segmentation(nested, lesions, grid, scan, values, settings.review_above)

    def _probabilities(self, scan: Scan, box: tuple[slice, ...], device: str) -> FloatArray:
        """Each nested region's probability in a box of the working grid."""
        import torch

        from radnet.networks.runtime import find_device
        from radnet.segmentation.unet.volumes import channel_volume

        volume = channel_volume(scan, list(self.config.channels), box, self.config.settings.spacing)
        ratio = volume[0].numel() / self._largest_volume
        if ratio > LARGEST_RATIO and scan.point is None:
            raise CaseError(
                f"the scan covers {ratio:.0f} times the volume of the largest one that the "
                "segmenter was trained on, so it cannot search it. Give a point in the lesion "
                "(point_x, point_y, point_z), a crop or a mask, or use a segmenter that was "
                "trained on whole scans."
            )
        each = [network.to(find_device(device)).probabilities(volume) for network in self._networks]
        mean, shape = torch.stack(each).mean(0, keepdim=True), scan.grid.cropped(box).shape
        fine = torch.nn.functional.interpolate(mean, shape, mode="trilinear")[0].numpy()
        # The odds are scaled so that the threshold becomes a half.
        cut = self.config.settings.threshold
        return fine * (1 - cut) / (cut + fine * (1 - 2 * cut))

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

    @cached_property
    def _networks(self) -> list["NestedUNet"]:
        from radnet.networks.runtime import load_weights
        from radnet.networks.unet import NestedUNet

        config, networks = self.config, []
        for member in self.members:
            network = NestedUNet(len(config.channels), len(config.tissues), config.settings.filters)
            load_weights(network, member.path)
            networks.append(network)
        return networks


def _fold_weights(folder: Path) -> FoldWeights:
    return FoldWeights(folder / _WEIGHTS, read_json(folder / _FACTS)["trained_on"])
