"""radnet's own segmenter: the mean of one network for each fold."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from radnet.arrays import FloatArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.execution.cache import make_key
from radnet.files import file_digest, read_json, write_json
from radnet.imaging import Scan
from radnet.segmentation import Segmentation, Segmenter
from radnet.segmentation.ensemble import LARGEST_RATIO, Ensemble
from radnet.segmentation.postprocessing import chosen_lesions, draw
from radnet.segmentation.settings import MonaiSettings

if TYPE_CHECKING:
    from radnet.networks.unet import NestedUNet

VERSION = 2
RECORD = "unet.json"
_AROUND_POINT_MM = 32
_MEMBER_FILES = ("weights.safetensors", "member.json")


@dataclass(frozen=True)
class Recipe:
    """What the networks take and give, and how they were made."""

    channels: dict[str, str]
    tissues: tuple[str, ...]
    settings: MonaiSettings


class MonaiSegmenter(Ensemble):
    """Torch is imported only when a mask has to be computed, so cached masks cost nothing."""

    def __init__(self, members: Sequence[Path], recipe: Recipe, protocol: Protocol) -> None:
        self.members, self.recipe, self.protocol = members, recipe, protocol
        self._check_protocol()
        facts = [read_json(member / "member.json") for member in members]
        self._largest_volume = max(fact["largest_volume"] for fact in facts)
        self._trained_on = {mark for fact in facts for mark in fact["trained_on"]}
        weights = [file_digest(member / "weights.safetensors") for member in members]
        self.key = make_key(VERSION, weights, recipe, protocol.written_labels)

    @classmethod
    def load(cls, folder: Path, protocol: Protocol) -> "MonaiSegmenter":
        recipe = TypeAdapter(Recipe).validate_python(read_json(folder / RECORD))
        members = [folder / f"fold{fold}" for fold in range(recipe.settings.folds)]
        return cls(members, recipe, protocol)

    def save(self, folder: Path) -> None:
        for fold, member in enumerate(self.members):
            (folder / f"fold{fold}").mkdir(parents=True)
            for name in _MEMBER_FILES:
                shutil.copyfile(member / name, folder / f"fold{fold}" / name)
        write_json(folder / RECORD, asdict(self.recipe))

    def has_seen(self, scan_fingerprint: str) -> bool:
        return scan_fingerprint in self._trained_on

    def segment(self, scan: Scan, device: str) -> Segmentation:
        from radnet.segmentation.unet.volumes import box_around, imaged_box

        settings, values = self.recipe.settings, self.protocol.written_labels
        lacking = [name for name in self.recipe.channels if name not in scan.channels]
        if problem := self._problem_without(lacking):
            raise CaseError(f"the segmenter {problem}. Add that image, or give a mask.")
        boxes = [imaged_box(scan)]
        if scan.point is not None:
            boxes.insert(0, box_around(scan, scan.point, _AROUND_POINT_MM))
        for box in boxes:
            grid, chances = scan.grid.cropped(box), self._chances(scan, box, device)[: len(values)]
            lesions = chosen_lesions(chances[0] > 0.5, grid, scan, settings.smallest_share)
            # The wider box is needed only if the lesion reaches the edge of the narrow one.
            if lesions.sum() == lesions[1:-1, 1:-1, 1:-1].sum():
                break
        inner_mm3 = np.count_nonzero((chances[-1] > 0.5) & lesions) * grid.spacing[0] ** 3
        if len(values) > 1 and inner_mm3 < settings.smallest_inner:
            chances[-1] = 0
        return draw(chances, lesions, grid, scan, values, settings.review_above)

    def _chances(self, scan: Scan, box: tuple[slice, ...], device: str) -> FloatArray:
        """Each nested region's probability in a box of the working grid."""
        import torch

        from radnet.networks.runtime import find_device
        from radnet.segmentation.unet.volumes import channel_volume

        volume = channel_volume(scan, list(self.recipe.channels), box, self.recipe.settings.spacing)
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
        cut = self.recipe.settings.threshold
        return fine * (1 - cut) / (cut + fine * (1 - 2 * cut))

    def _problem_without(self, lacking: Sequence[str]) -> str | None:
        channels = self.recipe.channels
        if len(lacking) == len(channels):
            return f"needs {' or '.join(channels)}"
        if lacking and not self.recipe.settings.channel_dropout:
            return f"was trained with no channel_dropout, and so needs {' and '.join(lacking)}"
        return None

    def _check_protocol(self) -> None:
        """A protocol may lack channels where training allowed for it, or take the lesion whole."""
        ours, tissues = self.protocol.channels, self.recipe.tissues
        lacking = [name for name, kind in self.recipe.channels.items() if ours.get(name) != kind]
        if problem := self._problem_without(lacking):
            raise InputError(
                f"The segmenter {problem}, and data.channels is {dict(ours)}. Use the data preset "
                "that it was made for, or another segmenter."
            )
        if len(self.protocol.labels) > 1 and tuple(self.protocol.labels) != tissues:
            raise InputError(
                f"The segmenter draws {', '.join(tissues)}, and data.labels has "
                f"{', '.join(self.protocol.labels)}. Use its tissues in its order, one tissue for "
                "the whole lesion, or another segmenter."
            )

    def _split(self) -> list[Segmenter]:
        return [MonaiSegmenter([member], self.recipe, self.protocol) for member in self.members]

    @cached_property
    def _networks(self) -> list["NestedUNet"]:
        from radnet.networks.runtime import load_weights
        from radnet.networks.unet import NestedUNet

        recipe, networks = self.recipe, []
        for member in self.members:
            network = NestedUNet(len(recipe.channels), len(recipe.tissues), recipe.settings.filters)
            load_weights(network, member / "weights.safetensors")
            networks.append(network)
        return networks
