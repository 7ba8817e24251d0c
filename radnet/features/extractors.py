"""The columns of the feature table, as small jobs that are cached one by one."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import SimpleITK as sitk

from radnet.cohort.protocol import Protocol as ImagingProtocol
from radnet.errors import CaseError, InputError
from radnet.features import crop, ith, pretrained, radiomics
from radnet.features.pretrained import PretrainedSettings, embed
from radnet.features.radiomics.names import feature_names

Regions = Mapping[str, sitk.Image]
_SIZE = re.compile(r"original_shape(2D)?_\w*(Volume|Area|Surface|Perimeter|Length|Diameter\w*)")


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

    def resolved(self, protocol: ImagingProtocol) -> "FeatureSettings":
        """Checked, with every default spelt out and no file to depend on."""
        modalities = dict.fromkeys(protocol.channels.values())
        for modality in modalities:
            if modality not in self.radiomics or (self.ith and modality not in self.ith):
                raise InputError(
                    f"features.radiomics and features.ith need an entry for {modality}."
                )
        if self.regions == ():
            raise InputError("features.regions is empty. Name a region, or give null for all.")
        for name in (*(self.regions or ()), *(self.flags or ())):
            if name not in protocol.regions:
                raise InputError(
                    f"features.regions or features.flags has {name!r}, which is not one of "
                    f"data.regions ({', '.join(protocol.regions)}). Change it, or give null."
                )
        return replace(
            self,
            params=None,
            filters=None,
            radiomics={
                modality: _unlabelled(self._params(modality), protocol) for modality in modalities
            },
            ith={modality: self.ith[modality] for modality in modalities} if self.ith else None,
        )

    def measured(self, protocol: ImagingProtocol) -> tuple[str, ...]:
        return self.regions or tuple(protocol.regions)

    def flagged(self, protocol: ImagingProtocol) -> tuple[str, ...]:
        return tuple(protocol.regions)[1:] if self.flags is None else self.flags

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


def _unlabelled(params: dict[str, Any], protocol: ImagingProtocol) -> dict[str, Any]:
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


class Extractor(Protocol):
    """Measures one channel. Its `identity` holds all that decides the values."""

    @property
    def channel(self) -> str: ...

    @property
    def identity(self) -> tuple[Any, ...]: ...

    def measure(self, image: sitk.Image, regions: Regions) -> Measured: ...


@dataclass(frozen=True)
class Radiomics:
    channel: str
    params: dict[str, Any]
    engine: str
    shape: bool
    regions: tuple[str, ...]
    absent_size: float | None

    @property
    def resamples(self) -> bool:
        return bool(self.params["setting"].get("resampledPixelSpacing"))

    @property
    def identity(self) -> tuple[Any, ...]:
        return "radiomics", radiomics.VERSION, self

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
                values = values | self._sizes(list(values), regions[region])
            measured.values |= {f"{region}.{name}": value for name, value in values.items()}
            measured.notes += [f"{region}: {note}" for note in result.notes] * present
        return measured

    def _sizes(self, names: list[str], region: sitk.Image) -> dict[str, float]:
        """Of a region that has no features. Left missing, they would be the cohort's median."""
        sizes = list(filter(_SIZE.fullmatch, names))
        if self.absent_size is None or not sizes:
            return {}
        if not _is_present(region):
            return dict.fromkeys(sizes, self.absent_size)
        shape = radiomics.load_params({"featureClass": {"shape": None}})
        found = radiomics.extract_regions(region, {"mask": region}, shape)["mask"].values
        return {name: found[name] for name in sizes if name in found}


@dataclass(frozen=True)
class Heterogeneity:
    channel: str
    settings: ith.IthSettings
    regions: tuple[str, ...]

    @property
    def identity(self) -> tuple[Any, ...]:
        return "ith", ith.VERSION, radiomics.VERSION, self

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
class Presence:
    """1 where a case has a subregion, and 0 where its features are missing for want of one."""

    channel: str
    regions: tuple[str, ...]

    @property
    def identity(self) -> tuple[Any, ...]:
        return "presence", self

    def measure(self, image: sitk.Image, regions: Regions) -> Measured:
        present = {name: _is_present(regions[name]) for name in self.regions}
        return Measured(
            {f"{name}.present": float(found) for name, found in present.items()},
            [f"{name}: the region is absent" for name, found in present.items() if not found],
        )


@dataclass(frozen=True)
class Embedding:
    channel: str
    modality: str
    settings: PretrainedSettings
    # The settings with the encoder's digest, which is slow to compute.
    content: PretrainedSettings

    @property
    def identity(self) -> tuple[Any, ...]:
        return (
            "embedding",
            pretrained.VERSION,
            crop.VERSION,
            self.channel,
            self.modality,
            self.content,
        )

    def measure(self, image: sitk.Image, regions: Regions) -> Measured:
        name, lesion = next(iter(regions.items()))
        values = embed(image, lesion, self.modality, self.settings).tolist()
        return Measured({f"{name}.deep_{index:03}": value for index, value in enumerate(values)})


def extractors(
    settings: FeatureSettings, protocol: ImagingProtocol, encoder: PretrainedSettings | None
) -> list[Extractor]:
    """Shape and presence depend on the mask alone, and go under the reference channel."""
    regions, flags = settings.measured(protocol), settings.flagged(protocol)
    jobs: list[Extractor] = []
    for channel, modality in protocol.channels.items():
        params, shape = settings.radiomics[modality], channel == protocol.reference
        jobs.append(
            Radiomics(channel, params, settings.engine, shape, regions, settings.absent_size)
        )
        if settings.ith:
            jobs.append(Heterogeneity(channel, settings.ith[modality], regions))
    if encoder:
        content = encoder.without_path()
        jobs += [Embedding(*channel, encoder, content) for channel in protocol.channels.items()]
    return jobs + [Presence(protocol.reference, flags)] * bool(flags)


def column_names(settings: FeatureSettings, protocol: ImagingProtocol) -> list[str]:
    """Those that `extractors` will measure, apart from a pretrained encoder's."""
    columns = []
    for channel, modality in protocol.channels.items():
        params = radiomics.load_params(settings.radiomics[modality])
        names = feature_names(params, channel == protocol.reference)
        names += ["ith_score"] * bool(settings.ith)
        columns += [f"{channel}.{r}.{name}" for r in settings.measured(protocol) for name in names]
    return columns + [f"{protocol.reference}.{r}.present" for r in settings.flagged(protocol)]


def _is_present(region: sitk.Image) -> bool:
    return bool(sitk.GetArrayViewFromImage(region).any())


def _cropped(labels: sitk.Image) -> sitk.Image:
    statistics = sitk.LabelShapeStatisticsImageFilter()
    statistics.ComputePerimeterOff()
    statistics.Execute(labels > 0)
    box = statistics.GetBoundingBox(1)
    return sitk.RegionOfInterest(labels, box[3:], box[:3])
