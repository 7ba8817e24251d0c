"""Extractors for the regions that radnet derives from a lesion's mask: rings and habitats."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk

from radnet.cohort.protocol import Protocol
from radnet.features import habitats, rings
from radnet.features.extractors import (
    Extractor,
    FeatureSettings,
    Measured,
    Presence,
    Regions,
)
from radnet.features.habitats.clusters import Habitats, habitat_names
from radnet.features.habitats.interaction import interaction_features, interaction_measures
from radnet.features.legend import MapLegend
from radnet.features.rings import RingSettings
from radnet.features.table import HABITATS, RINGS, Feature
from radnet.imaging.grid import Grid, bounding_box


@dataclass(frozen=True)
class Derived(Extractor):
    """Another extractor, on rings or habitats. Its features are in their group."""

    inner: Extractor
    writes_masks: bool

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.name, self.version, self, self.inner.identity

    @property
    def z_scored(self) -> bool:
        return self.inner.z_scored

    def features(self) -> list[Feature]:
        return [
            replace(one, branch=self.name, mask_only=one.branch == "shape")
            for one in self.inner.features()
        ]

    def measure(self, image: sitk.Image, regions: Regions) -> Measured:
        return self.inner.measure(image, regions)


@dataclass(frozen=True)
class InRings(Derived):
    name, version = RINGS, rings.VERSION
    settings: RingSettings

    def features(self) -> list[Feature]:
        widths = self.settings.regions
        return [replace(one, width_mm=widths[str(one.region)]) for one in super().features()]

    def legend(self, name: str) -> MapLegend:
        width = f"{self.settings.regions[name]:g} mm"
        tissue = "lung" if self.settings.within == "lung" else "tissue"
        caption = f"The {tissue} within {width} of the lesion's surface."
        return MapLegend(f"Ring of {width}", caption, {1: f"Ring of {width}"})


@dataclass(frozen=True)
class InHabitats(Derived):
    name, version = HABITATS, habitats.VERSION
    channels: tuple[str, ...]
    # None before they are fitted, when only the features' names are known.
    fitted: Habitats | None

    @property
    def needs(self) -> tuple[str, ...]:
        return self.channels

    def features(self) -> list[Feature]:
        return [replace(one, needs=self.channels) for one in super().features()]

    def legend(self, name: str) -> MapLegend:
        assert self.fitted is not None
        traits = enumerate(self.fitted.traits(), start=1)
        return MapLegend(
            "Habitats",
            "A habitat is the same kind of tissue in every patient. Clustering the training "
            "lesions again, with other seeds or fewer patients, gave each habitat with a Dice of "
            f"at least {self.fitted.lowest_dice:.2f}.",
            {number: f"Habitat {number}: {text}" for number, text in traits},
        )


@dataclass(frozen=True)
class Layout(Extractor):
    """How much of a lesion each habitat takes, and how they border each other."""

    name = "habitat_layout"
    absent_size: float | None

    @property
    def z_scored(self) -> bool:
        """The matrix counts voxels, so every case must have the working grid's."""
        return True

    def features(self) -> list[Feature]:
        whole = f"{self.channel}.{HABITATS}"
        return self._features("shape", ("volume_ml", "share")) + [
            Feature(f"{whole}.{name}", "shape", self.channel, HABITATS, name, between=pair)
            for name, pair in interaction_measures(len(self.regions)).items()
        ]

    def measure(self, image: sitk.Image, regions: Regions) -> Measured:
        box = bounding_box(sitk.GetArrayViewFromImage(next(iter(regions.values()))))
        masks = np.stack([sitk.GetArrayViewFromImage(regions[name])[box] for name in self.regions])
        counts, values = np.count_nonzero(masks, axis=(1, 2, 3)).tolist(), {}
        absent = math.nan if self.absent_size is None else self.absent_size
        for name, count in zip(self.regions, counts, strict=True):
            values[f"{name}.volume_ml"] = count * Grid.of(image).voxel_ml if count else absent
            values[f"{name}.share"] = count / sum(counts)
        labels = sum(number * mask for number, mask in enumerate(masks, start=1))
        found = interaction_features(np.asarray(labels), len(self.regions))
        return Measured(values | {f"{HABITATS}.{name}": value for name, value in found.items()})


def derived_extractors(
    settings: FeatureSettings, protocol: Protocol, jobs: Sequence[Extractor]
) -> list[Extractor]:
    """`jobs` again for rings and for habitats."""
    derived: list[Extractor] = []
    # The first writes the masks, under the reference channel.
    jobs = sorted(jobs, key=lambda one: one.channel != protocol.reference)
    if ring := settings.ring_settings:
        names = tuple(ring.regions)
        derived += [
            InRings(one.channel, names, replace(one, regions=names), not n, ring)
            for n, one in enumerate(jobs)
        ]
    if settings.habitats:
        fitted, reference = settings.fitted_habitats, protocol.reference
        asked = 3 if settings.habitats == "auto" else settings.habitats
        names = habitat_names(len(fitted.shares) if fitted else asked)
        inner = [
            Layout(reference, names, settings.absent_size),
            *(replace(one, regions=names) for one in jobs),
            *[Presence(reference, names)] * (settings.flags is None),
        ]
        derived += [
            InHabitats(one.channel, names, one, not n, protocol.reference_first, fitted)
            for n, one in enumerate(inner)
        ]
    return derived
