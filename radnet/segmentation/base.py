"""The base class of all segmenters, and how one of any class is saved and opened again."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import SimpleITK as sitk

from radnet.cohort.case import Lesion
from radnet.cohort.protocol import Protocol
from radnet.execution.cache import make_key
from radnet.files import read_json, write_json
from radnet.imaging import Scan
from radnet.registry import find_class, outside_code

_KIND = "kind.json"


@dataclass(frozen=True)
class Segmentation:
    # The preset's labels, on the grid of the user's reference image.
    mask: sitk.Image
    # One minus the expected Dice of the mask. NaN if the segmenter gives no estimate.
    uncertainty: float = math.nan
    # Any warning gives the case the status `review`.
    warnings: tuple[str, ...] = ()


class Segmenter:
    """Segments scans. A subclass needs a `name` and `segment`; all else has a default.

    Its constructor gets the study's protocol and, by keyword, the values of its config file.
    One that reads weights from a file should also override `key`, `save` and `load`.
    """

    # How config files and saved models refer to the class.
    name: ClassVar[str]
    # Raise it when the masks change: cached ones are then computed again, and saved models warn.
    version: ClassVar[int] = 1
    # The settings that `adjusted` can change in a saved segmenter.
    adjustable: ClassVar[tuple[str, ...]] = ()
    params: Mapping[str, Any] = {}

    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol

    def segment(self, scan: Scan, device: str) -> Segmentation:
        """The scan's mask. Raise a CaseError if this scan cannot be segmented."""
        raise NotImplementedError

    def find_lesions(self, scan: Scan, device: str) -> list[Lesion] | None:
        """The lesions in a scan that has no point, the index lesion first.

        Each is then segmented by its point. None says that the scan is not one to search.
        """
        return None

    @property
    def searches(self) -> bool:
        """Whether `find_lesions` can give any."""
        return type(self).find_lesions is not Segmenter.find_lesions

    @classmethod
    def from_settings(cls, settings: Any, protocol: Protocol) -> Self:
        """The segmenter that the `segmenter` settings describe, with no training."""
        return cls._from_params(settings.params, protocol)

    @cached_property
    def key(self) -> str:
        """A digest of all that decides its masks, under which they are cached."""
        study = self.protocol.channels, self.protocol.labels, self.protocol.regions
        return make_key(self.name, self.version, self.params, study, *outside_code(type(self)))

    @classmethod
    def stage(cls) -> str:
        """The name under which a saved model's manifest records `version`."""
        return cls.name

    def has_seen(self, identifier: str) -> bool:
        """Whether it was trained on the scan or patient with this digest."""
        return False

    def holding_out(self, identifiers: Collection[str]) -> "Segmenter":
        """A part of it that was not trained on this patient if there is one, or else itself."""
        return self

    def adjusted(self, changes: Mapping[str, Any]) -> Self:
        """A copy with other values for some of the `adjustable` settings."""
        return self._from_params({**self.params, **changes}, self.protocol)

    def methods_sentence(self, provenance: str) -> str:
        """How the masks were made, for a methods section. `provenance` says how it was trained."""
        params = "".join(f", {name}={value}" for name, value in self.params.items())
        return f"Masks were segmented by segmenter={self.name} (version {self.version}{params})."

    def save(self, folder: Path) -> None:
        """Write what `load` needs into an existing folder."""
        params = {"params": self.params} if self.params else {}
        write_json(folder / f"{self.name}.json", {"version": self.version, **params})

    @classmethod
    def load(cls, folder: Path, protocol: Protocol) -> Self:
        return cls._from_params(read_json(folder / f"{cls.name}.json").get("params", {}), protocol)

    @classmethod
    def _from_params(cls, params: Mapping[str, Any], protocol: Protocol) -> Self:
        segmenter = cls(protocol, **params)
        # Set here, so that a subclass's constructor need not keep them.
        segmenter.protocol, segmenter.params = protocol, params
        return segmenter


def save_segmenter(segmenter: Segmenter, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    segmenter.save(folder)
    write_json(folder / _KIND, segmenter.name)


def is_stored(folder: Path) -> bool:
    return (folder / _KIND).is_file()


def load_segmenter(folder: Path, protocol: Protocol) -> Segmenter:
    return find_class(Segmenter, read_json(folder / _KIND), "segmenter").load(folder, protocol)
