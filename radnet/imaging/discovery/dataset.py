"""The dataset.json of a Decathlon or nnU-Net folder: its channels, and what its labels mean."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.imaging import names
from radnet.imaging.masks.tissues import is_synonym, words_of

# nnU-Net's overlapping regions of a glioma, each of which stands for its outermost tissue.
_REGIONS = {"edema": "whole tumor", "necrosis": "tumor core"}
_LESION = r"\b(tumors?|cancer|lesions?|nodules?|mass)\b"


@dataclass(frozen=True)
class DatasetJson:
    # In the order of a 4D image's volumes, or of the numbers that end the files' names.
    titles: tuple[str, ...]
    # Each label's values, without the background.
    labels: dict[str, frozenset[int]]

    @classmethod
    def beside(cls, folder: Path) -> "DatasetJson | None":
        """The description in a folder or in the one above it, if there is one of this kind."""
        for path in (folder / "dataset.json", folder.parent / "dataset.json"):
            if not path.is_file():
                continue
            try:
                content = json.loads(path.read_text(encoding="utf-8-sig"))
                fields = content if isinstance(content, dict) else {}
                if listed := fields.get("channel_names") or fields.get("modality"):
                    titles = tuple(str(listed[str(number)]) for number in range(len(listed)))
                    return cls(titles, _labels(fields.get("labels", {})))
            except (OSError, ValueError, KeyError, AttributeError, TypeError) as error:
                raise InputError(
                    f"{path} cannot be read as a Decathlon or nnU-Net description "
                    f"({type(error).__name__}: {error}), so the order of the channels and the "
                    "meaning of the labels are unknown. Correct it, or remove it."
                ) from None
        return None

    def channels(self, protocol: Protocol) -> list[str | None]:
        """The protocol's channel for each channel name in the file."""
        matches = [names.channels_for(names.kind_of(t), t, protocol.channels) for t in self.titles]
        order = [channels[0] if len(channels) == 1 else None for channels in matches]
        named = [channel for channel in order if channel]
        if len(order) != len(protocol.channels) or 0 < len(named) == len(set(named)):
            return order
        # Titles such as MRI, or the names of normalisation schemes, say nothing about the order.
        return list(protocol.channels)

    def mask_choice(self, protocol: Protocol) -> str | None:
        """The values of each tissue, found by name: in the Decathlon 1 is oedema, in BraTS 2."""
        if "mask" in protocol.choose or not self.labels:
            return None
        if len(self.labels) == len(protocol.labels) == 1:
            return None
        terms = []
        for tissue in protocol.labels:
            found = self._named(tissue, alone=len(protocol.labels) == 1)
            if len(found) != 1:
                listed = ", ".join(f"{k} {sorted(values)}" for k, values in self.labels.items())
                raise CaseError(
                    f"dataset.json has the labels {listed}, and does not say which is {tissue}. "
                    f"Use its names in data.labels, or give values: +data.choose.mask={tissue}:1."
                )
            values = self.labels[found[0]]
            if len(protocol.labels) > 1:
                values = values.difference(*(v for v in self.labels.values() if v < values))
            terms += [f"{tissue}:{value}" for value in sorted(values)]
        return "+".join(terms)

    def _named(self, tissue: str, *, alone: bool) -> list[str]:
        spellings = {name: words_of(name) for name in self.labels}
        return (
            [name for name, text in spellings.items() if text == words_of(tissue)]
            or [name for name in spellings if is_synonym(name, tissue)]
            or [name for name, text in spellings.items() if text == _REGIONS.get(words_of(tissue))]
            or [name for name, text in spellings.items() if alone and re.search(_LESION, text)]
        )


def _labels(listed: dict[str, str | int | list[int]]) -> dict[str, frozenset[int]]:
    """The Decathlon writes `"1": "edema"`, and nnU-Net `"edema": 1` or a region's values."""
    labels = {}
    for key, entry in listed.items():
        name, values = (str(entry), key) if key.isdecimal() else (key, entry)
        labels[name] = frozenset(map(int, values if isinstance(values, list) else [values]))
    return {name: values for name, values in labels.items() if values != {0}}
