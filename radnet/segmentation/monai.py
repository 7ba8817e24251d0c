"""The MONAI segmenter: the mean of one network for each fold."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import SimpleITK as sitk
from pydantic import TypeAdapter

from radnet.cache import make_key
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.files import file_digest, read_json
from radnet.imaging import Scan
from radnet.segmentation import Drawing
from radnet.segmentation.labels import label_map
from radnet.segmentation.settings import MonaiSettings

if TYPE_CHECKING:
    from radnet.networks.unet import NestedUNet

VERSION = 1
# A scan this many times larger than any in training shows anatomy that the networks never met.
_LARGEST_RATIO = 8
_MEMBER_FILES = ("weights.safetensors", "member.json")


class MonaiSegmenter:
    """Torch is imported only when a mask has to be computed, so cached masks cost nothing."""

    def __init__(
        self, members: Sequence[Path], protocol: Protocol, settings: MonaiSettings
    ) -> None:
        self.members, self.protocol, self.settings = members, protocol, replace(settings, path=None)
        facts = [read_json(member / "member.json") for member in members]
        self._largest_volume = max(fact["largest_volume"] for fact in facts)
        self._trained_on = {scan for fact in facts for scan in fact["trained_on"]}
        weights = [file_digest(member / "weights.safetensors") for member in members]
        self.key = make_key(VERSION, weights, self.settings, protocol.written_labels)

    @classmethod
    def load(cls, folder: Path, protocol: Protocol) -> "MonaiSegmenter":
        settings = TypeAdapter(MonaiSettings).validate_python(read_json(folder / "settings.json"))
        return cls([folder / f"fold{fold}" for fold in range(settings.folds)], protocol, settings)

    def save(self, folder: Path) -> None:
        for fold, member in enumerate(self.members):
            (folder / f"fold{fold}").mkdir(parents=True)
            for name in _MEMBER_FILES:
                shutil.copyfile(member / name, folder / f"fold{fold}" / name)
        settings = TypeAdapter(MonaiSettings).dump_json(self.settings, indent=1)
        (folder / "settings.json").write_bytes(settings)

    def has_seen(self, scan_fingerprint: str) -> bool:
        return scan_fingerprint in self._trained_on

    def segment(self, scan: Scan, device: str) -> Drawing:
        import torch

        from radnet.networks.runtime import find_device
        from radnet.segmentation.examples import coarsen

        images = scan.array()
        volume = coarsen(images, scan, self.settings.spacing)
        if (ratio := volume[0].numel() / self._largest_volume) > _LARGEST_RATIO:
            raise CaseError(
                f"the scan covers {ratio:.0f} times the volume of the largest one that the "
                "segmenter was trained on. Crop it around the lesion as those were, give a mask, "
                "or train on whole scans."
            )
        each = [network.to(find_device(device)).probabilities(volume) for network in self._networks]
        mean = torch.stack(each).mean(0, keepdim=True)
        fine = torch.nn.functional.interpolate(mean, images.shape[1:], mode="trilinear")[0].numpy()
        on_user_grid = [scan.to_user_grid(scan.like(region), labels=False) > 0.5 for region in fine]
        labels = label_map(
            (sitk.GetArrayFromImage(region).astype(bool) for region in on_user_grid),
            self.protocol.written_labels,
            self.settings.smallest_share,
        )
        mask = sitk.GetImageFromArray(labels)
        mask.CopyInformation(on_user_grid[0])
        return Drawing(mask, float("nan"))

    @cached_property
    def _networks(self) -> list["NestedUNet"]:
        from radnet.networks.runtime import load_weights
        from radnet.networks.unet import NestedUNet

        networks = []
        for member in self.members:
            network = NestedUNet(
                len(self.protocol.channels), len(self.protocol.labels), self.settings.filters
            )
            load_weights(network, member / "weights.safetensors")
            networks.append(network)
        return networks
