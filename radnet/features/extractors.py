"""The columns of the feature table, as small jobs that are cached one by one."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import SimpleITK as sitk
from pydantic import BeforeValidator

from radnet.cohort.pairs import Delta
from radnet.cohort.protocol import MODALITIES, Protocol
from radnet.errors import CaseError, InputError
from radnet.features import crop, ith, pretrained, radiomics
from radnet.features.habitats.clusters import MOST_HABITATS, Habitats
from radnet.features.legend import MapLegend
from radnet.features.pretrained import PretrainedSettings, embed
from radnet.features.radiomics.names import feature_parts
from radnet.features.rings import WIDEST_MM, Margins, RingSettings
from radnet.features.table import ITH_SCORE, PRESENT, Feature, derived_branch
from radnet.registry import find_class, outside_code, parse

Regions = Mapping[str, sitk.Image]
_SIZE = re.compile(r"\w*(Volume|Area|Surface|Perimeter|Length|Diameter\w*)")


@dataclass(frozen=True)
class FeatureSettings:
    """The `features` group. `radiomics` and `ith` have an entry for each modality."""

    engine: Literal["radnet", "pyradiomics"]
    params: Path | None
    radiomics: dict[str, dict[str, Any]]
    ith: dict[str, ith.IthSettings] | None
    # In these three, None stands for all that there are.
    filters: tuple[str, ...] | None
    regions: tuple[str, ...] | None
    flags: tuple[str, ...] | None
    # The volume, area and lengths of a region that a case lacks. None makes them missing.
    absent_size: float | None
    # The settings of each further `Extractor`, by its name.
    extractors: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Models saved before these existed take their defaults.
    rings: Annotated[
        tuple[float, ...], BeforeValidator(lambda v: [v] if isinstance(v, int | float) else v or ())
    ] = ()
    ring_within: Literal["body", "lung"] = "body"
    ring_margins: Margins | None = None
    habitats: int | Literal["auto"] | None = None
    delta: Literal["absolute", "relative"] | None = None
    maps: tuple[str, ...] = ()
    timepoints: tuple[str, ...] = ()
    # Training fills this in, as it does `ring_margins`.
    fitted_habitats: Habitats | None = field(default=None, compare=False)

    @property
    def ring_settings(self) -> RingSettings | None:
        return RingSettings(self.rings, self.ring_within, self.ring_margins) if self.rings else None

    @property
    def change(self) -> Delta | None:
        return Delta(self.delta, self.timepoints) if self.delta else None

    def resolved(self, protocol: Protocol) -> "FeatureSettings":
        """Checked, with every default spelt out and no file to depend on."""
        modalities = dict.fromkeys(protocol.channels.values())
        for modality in modalities:
            if modality not in self.radiomics or (self.ith and modality not in self.ith):
                raise InputError(
                    f"features.radiomics and features.ith need an entry for {modality}."
                )
        if unknown := {*self.radiomics, *(self.ith or ())} - set(MODALITIES):
            raise InputError(
                f"features.radiomics and features.ith have an entry for each of "
                f"{', '.join(MODALITIES)}, and none for {min(unknown)}. features.params takes a "
                "PyRadiomics parameter file."
            )
        if self.regions == ():
            raise InputError("features.regions is empty. Name a region, or give null for all.")
        for name in (*(self.regions or ()), *(self.flags or ())):
            if name not in protocol.regions:
                raise InputError(
                    f"features.regions or features.flags has {name!r}, which is not one of "
                    f"data.regions ({', '.join(protocol.regions)}). Change it, or give null."
                )
        self._check_derived(protocol)
        return replace(
            self,
            rings=tuple(sorted(set(self.rings))),
            ring_within=self.ring_within if self.rings else "body",
            params=None,
            filters=None,
            radiomics={
                modality: _unlabelled(self._params(modality), protocol) for modality in modalities
            },
            ith={modality: self.ith[modality] for modality in modalities} if self.ith else None,
        )

    def measured(self, protocol: Protocol) -> tuple[str, ...]:
        return self.regions or tuple(protocol.regions)

    def flagged(self, protocol: Protocol) -> tuple[str, ...]:
        return tuple(protocol.regions)[1:] if self.flags is None else self.flags

    def _check_derived(self, protocol: Protocol) -> None:
        if not all(0 < width <= WIDEST_MM and round(width, 2) == width for width in self.rings):
            raise InputError(
                f"features.rings is {list(self.rings)}. Give widths above 0 and up to {WIDEST_MM} "
                "mm, to two decimals at most."
            )
        if not all(0 <= margin < math.inf for margin in self.ring_margins or ()):
            raise InputError("features.ring_margins takes three distances of 0 mm or more.")
        if self.rings and self.ring_within == "lung" and "ct" not in protocol.channels.values():
            raise InputError("features.ring_within=lung needs a CT, in which to find the lung.")
        if isinstance(self.habitats, int) and not 2 <= self.habitats <= MOST_HABITATS:
            raise InputError(
                f"features.habitats is {self.habitats}. Give 2 to {MOST_HABITATS}, auto or null."
            )
        for name in protocol.regions:
            if (branch := derived_branch(name)) and getattr(self, branch):
                raise InputError(
                    f"features.{branch} needs names such as data.regions.{name}. Rename that."
                )

    def _params(self, modality: str) -> dict[str, Any]:
        params = radiomics.load_params(self.params or self.radiomics[modality]).to_dict()
        if self.filters is None or self.params:
            return params
        known = params["imageType"]
        if not self.filters or not set(self.filters) <= known.keys():
            raise InputError(
                f"features.filters is {list(self.filters)}, and these features have "
                f"{', '.join(known)}. Choose among those. features=all has every filter."
            )
        return params | {"imageType": {k: v for k, v in known.items() if k in self.filters}}


def _unlabelled(params: dict[str, Any], protocol: Protocol) -> dict[str, Any]:
    """The regions are those of the data's label map, so a `label` may only agree with it."""
    label, tissues = params["setting"]["label"], list(protocol.labels.values())
    if label != 1 and not (len(tissues) == 1 and label in tissues[0]):
        raise InputError(
            f"The radiomics settings have label {label}, and in a cohort data.labels and "
            "data.regions say what is measured. Take it out, or give data.labels that one value."
        )
    return params | {"setting": params["setting"] | {"label": 1}}


@dataclass
class Measured:
    """Keyed `<region>.<name>`."""

    values: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    maps: dict[str, sitk.Image] = field(default_factory=dict)
    # Each marks the case for review.
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Extractor:
    """Measures one channel. A subclass is a frozen dataclass of its settings.

    The simplest gives its `name`, its `measures` and `measure_region`.
    """

    channel: str
    regions: tuple[str, ...]

    # Its features are in the group of this name.
    name: ClassVar[str]
    measures: ClassVar[tuple[str, ...]]
    # Part of the cache key: raise it with any change to a value.
    version: ClassVar[object] = 1

    @property
    def identity(self) -> tuple[Any, ...]:
        """All that decides the values."""
        return self.name, self.version, outside_code(type(self)), self

    @property
    def z_scored(self) -> bool:
        """Whether it takes the working grid's z-scores, whatever the other features take."""
        return False

    @property
    def resamples(self) -> bool:
        """Whether it brings a mask from another grid onto its own."""
        return False

    @property
    def needs(self) -> tuple[str, ...]:
        """The channels that a case must have."""
        return (self.channel,)

    def features(self) -> list[Feature]:
        return self._features(self.name, self.measures)

    def legend(self, name: str) -> MapLegend | None:
        """What the map of this name shows, if it is to be on a case's page."""
        return None

    def measure(self, image: sitk.Image, regions: Regions) -> Measured:
        """A region that a case lacks has missing values."""
        measured = Measured()
        for region in self.regions:
            found = dict.fromkeys(self.measures, math.nan)
            if _is_present(regions[region]):
                found = self.measure_region(image, regions[region])
            measured.values |= {f"{region}.{name}": float(found[name]) for name in self.measures}
        return measured

    def measure_region(self, image: sitk.Image, mask: sitk.Image) -> dict[str, float]:
        """The value of each of `measures`."""
        raise NotImplementedError

    def _features(self, branch: str, measures: Sequence[str]) -> list[Feature]:
        return [
            Feature(f"{self.channel}.{region}.{measure}", branch, self.channel, region, measure)
            for region, measure in product(self.regions, measures)
        ]


@dataclass(frozen=True)
class Radiomics(Extractor):
    name, version = "radiomics", radiomics.VERSION
    params: dict[str, Any]
    engine: str
    shape: bool
    absent_size: float | None

    @property
    def resamples(self) -> bool:
        return bool(self.params["setting"].get("resampledPixelSpacing"))

    def features(self) -> list[Feature]:
        parts = feature_parts(radiomics.load_params(self.params), self.shape)
        return [
            Feature(
                f"{self.channel}.{region}.{image}_{family}_{measure}",
                "radiomics" if kind else "shape",
                *(self.channel, region, measure, family, kind, image),
            )
            for region, (kind, image, family, measure) in product(self.regions, parts)
        ]

    def measure(self, image: sitk.Image, regions: Regions) -> Measured:
        params = radiomics.load_params(self.params)
        wanted = {name: regions[name] for name in self.regions}
        found = radiomics.extract_regions(image, wanted, params, self.engine, self.shape)
        measured = Measured()
        for region, result in found.items():
            values, present = result.values, _is_present(regions[region])
            if values and all(map(math.isnan, values.values())):
                if region == next(iter(regions)):
                    raise CaseError(
                        f"no feature of {self.channel} could be measured in the {region}: "
                        f"{'; '.join(result.notes)}. Check the mask and the radiomics settings."
                    )
                values = values | self._sizes(params, regions[region])
            measured.values |= {f"{region}.{name}": value for name, value in values.items()}
            measured.notes += [f"{region}: {note}" for note in result.notes] * present
        return measured

    def _sizes(self, params: radiomics.Params, region: sitk.Image) -> dict[str, float]:
        """The sizes of a region with no features. If missing, they would be imputed as typical."""
        sizes = [
            "_".join(parts)
            for kind, *parts in feature_parts(params, self.shape)
            if kind is None and _SIZE.fullmatch(parts[-1])
        ]
        if self.absent_size is None or not sizes:
            return {}
        if not _is_present(region):
            return dict.fromkeys(sizes, self.absent_size)
        shape = radiomics.load_params({"featureClass": {"shape": None}})
        found = radiomics.extract_regions(region, {"mask": region}, shape)["mask"].values
        return {name: found[name] for name in sizes if name in found}


@dataclass(frozen=True)
class Heterogeneity(Extractor):
    name, measures, version = "ith", (ITH_SCORE,), (ith.VERSION, radiomics.VERSION)
    settings: ith.IthSettings

    def legend(self, name: str) -> MapLegend:
        return MapLegend(
            "ITH clusters",
            "Pixels of like texture share a cluster. The more scattered the clusters, the higher "
            "the ITH score.",
            {number: f"Cluster {number}" for number in range(1, self.settings.clusters + 1)},
            self.channel,
        )

    def measure(self, image: sitk.Image, regions: Regions) -> Measured:
        measured = Measured()
        for name in self.regions:
            region = regions[name]
            try:
                result = ith.measure_ith(image, region, self.settings)
            except CaseError as error:
                raise CaseError(
                    f"for the ITH score of {self.channel}, {error} That width is "
                    "features.ith.<modality>.bin_width; features.ith=null leaves the score out."
                ) from error
            measured.values[f"{name}.ith_score"] = result.score
            if name == next(iter(regions)) and _is_present(result.clusters):
                measured.maps[f"{name}.ith"] = _cropped(result.clusters)
            if result.note and _is_present(region):
                measured.notes.append(f"{name}: {result.note}")
        return measured


@dataclass(frozen=True)
class Presence(Extractor):
    """1 where a case has a subregion, and 0 where its features are missing for want of one."""

    name = "presence"

    def features(self) -> list[Feature]:
        return self._features("shape", [PRESENT])

    def measure(self, image: sitk.Image, regions: Regions) -> Measured:
        present = {name: _is_present(regions[name]) for name in self.regions}
        return Measured(
            {f"{name}.present": float(found) for name, found in present.items()},
            [f"{name}: the region is absent" for name, found in present.items() if not found],
        )


@dataclass(frozen=True)
class Embedding(Extractor):
    """A pretrained encoder's view of its one region, the whole lesion."""

    name, version = "deep", (pretrained.VERSION, crop.VERSION)
    modality: str
    settings: PretrainedSettings
    # The settings with the encoder's digest, which is slow to compute.
    content: PretrainedSettings
    device: str = "cpu"

    @property
    def identity(self) -> tuple[Any, ...]:
        return self.name, self.version, replace(self, settings=self.content, device="cpu")

    @property
    def z_scored(self) -> bool:
        return self.settings.z_scored

    def features(self) -> list[Feature]:
        return self._features(self.name, [f"deep_{n:03}" for n in range(self.settings.width)])

    def measure(self, image: sitk.Image, regions: Regions) -> Measured:
        (lesion,) = self.regions
        values = embed(image, regions[lesion], self.modality, self.settings, self.device).tolist()
        return Measured({f"{lesion}.deep_{index:03}": value for index, value in enumerate(values)})


def extractors(
    settings: FeatureSettings, protocol: Protocol, encoder: PretrainedSettings | None
) -> list[Extractor]:
    """Shape and presence depend on the mask alone, and go under the reference channel."""
    from radnet.features.derived import derived_extractors

    regions, flags = settings.measured(protocol), settings.flagged(protocol)
    jobs: list[Extractor] = []
    for channel, modality in protocol.channels.items():
        params, shape = settings.radiomics[modality], channel == protocol.reference
        jobs.append(
            Radiomics(channel, regions, params, settings.engine, shape, settings.absent_size)
        )
        if settings.ith:
            jobs.append(Heterogeneity(channel, regions, settings.ith[modality]))
        for name, own in settings.extractors.items():
            values = own | {"channel": channel, "regions": regions}
            kind = find_class(Extractor, name, "extractor")
            jobs.append(parse(kind, values, f"features.extractors.{name}."))
    derived = derived_extractors(settings, protocol, [one for one in jobs if one.name != "ith"])
    if encoder:
        content = encoder.without_path()
        jobs += [
            Embedding(channel, (protocol.lesion,), modality, encoder, content)
            for channel, modality in protocol.channels.items()
        ]
    return jobs + [Presence(protocol.reference, flags)] * bool(flags) + derived


def _is_present(region: sitk.Image) -> bool:
    return bool(sitk.GetArrayViewFromImage(region).any())


def _cropped(labels: sitk.Image) -> sitk.Image:
    statistics = sitk.LabelShapeStatisticsImageFilter()
    statistics.ComputePerimeterOff()
    statistics.Execute(labels > 0)
    box = statistics.GetBoundingBox(1)
    return sitk.RegionOfInterest(labels, box[3:], box[:3])
