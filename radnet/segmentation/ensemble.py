"""Segmenters that average one network for each fold, and the record of their training cases."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import SimpleITK as sitk

from radnet.cohort.protocol import Protocol
from radnet.execution.cache import Cache, make_key
from radnet.imaging import Scan
from radnet.segmentation.base import Segmenter

# A scan this many times larger than any in training shows anatomy that is new to the networks.
LARGEST_RATIO = 8
# Public collections, whose scans come in many copies that differ in their bytes.
_PUBLIC_ID = re.compile(r"TCGA[-_.][0-9A-Z]{2}[-_.][0-9A-Z]{4}|LIDC[-_.]IDRI[-_.]\d{4}")


@dataclass(frozen=True)
class Example:
    """A training case."""

    # A digest of the reference image's file.
    fingerprint: str
    # Returns the scan, and its mask on the user's grid.
    load: Callable[[], tuple[Scan, sitk.Image]]
    # The fold that holds it out.
    fold: int
    # Digests of its other files, of its voxels and of any public patient id.
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class FoldWeights:
    path: Path
    # The digests of its training cases, which are unknown for another tool's model.
    trained_on: Collection[str] = ()


class Ensemble(Segmenter):
    """A trainable segmenter. Torch is imported only when a mask is not in the cache."""

    def __init__(self, config: Any, members: Sequence[FoldWeights], protocol: Protocol) -> None:
        self.config, self.members, self.protocol = config, members, protocol
        self._trained_on = {digest for member in members for digest in member.trained_on}

    @classmethod
    def fit(
        cls,
        examples: Mapping[str, Example],
        protocol: Protocol,
        settings: Any,
        cache: Cache,
        device: str,
        workers: int,
    ) -> Self:
        """Train each fold's network, or take it from the cache. Examples are by cache key."""
        raise NotImplementedError

    @classmethod
    def required_folds(
        cls, identifiers: Mapping[str, Collection[str]], settings: Any
    ) -> dict[str, int]:
        """By patient, the fold that must hold them out, as the others' first weights saw them."""
        return {}

    @cached_property
    def by_fold(self) -> list[Self]:
        """Each fold's network as a segmenter of its own."""
        return [type(self)(self.config, [member], self.protocol) for member in self.members]

    def has_seen(self, identifier: str) -> bool:
        return identifier in self._trained_on

    def holding_out(self, identifiers: Collection[str]) -> Segmenter:
        """The ensemble, or for a training patient the fold's network that held that patient out."""
        unseen = [one for one in self.by_fold if not any(map(one.has_seen, identifiers))]
        return unseen[0] if 0 < len(unseen) < len(self.by_fold) else self


def training_digests(examples: Iterable[Example]) -> list[str]:
    """What a network stores to recognise its training cases, without storing who they were."""
    return sorted({digest for one in examples for digest in (one.fingerprint, *one.aliases)})


def public_fingerprints(names: Iterable[str]) -> tuple[str, ...]:
    """A digest of each public patient id in a case's id or file names. Other ids are ignored."""
    found = {re.sub("[_.]", "-", one) for name in names for one in _PUBLIC_ID.findall(name.upper())}
    return tuple(sorted(make_key(one) for one in found))
