"""Typed settings. Their defaults are in conf/."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from annotated_types import Ge, Gt, Lt
from pydantic import BeforeValidator, ConfigDict, Field, Strict, TypeAdapter, ValidationError

from radnet.cohort.protocol import BrainSteps, Protocol
from radnet.cohort.reading.headers import fold
from radnet.cohort.split import Validation
from radnet.datasets import DemoSettings
from radnet.errors import InputError
from radnet.estimators.settings import (
    Balance,
    CnnSettings,
    Count,
    FlatStep,
    Folds,
    Harmonize,
    Off,
    Positive,
    Search,
    Threshold,
    Upstream,
)
from radnet.explain.settings import ExplainSettings
from radnet.features.extractors import FeatureSettings
from radnet.features.pretrained import PretrainedSettings
from radnet.segmentation.settings import SegmenterSettings

T = TypeVar("T")
OneOrMany = Annotated[
    tuple[T, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
UserPath = Annotated[Path, BeforeValidator(lambda v: Path(str(v)).expanduser())]
Explain = Annotated[ExplainSettings | Off, Field(discriminator="name")]


def unless_off(settings: T | Off) -> T | None:
    return None if isinstance(settings, Off) else settings


@dataclass(frozen=True)
class RunSettings:
    __pydantic_config__ = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    out: UserPath
    overwrite: bool
    seed: Annotated[int, Ge(0)]
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
    # A count, "auto", or a Dask scheduler.
    workers: Annotated[int, Ge(1)] | Annotated[str, Strict()]
    cache: str | None
    # The settings that the user gave, as typed. The others are defaults or a preset's.
    typed: dict[str, str] = field(default_factory=dict, kw_only=True)


@dataclass(frozen=True)
class InputSettings:
    """How to find the cases, patients and images in what the user brings."""

    id: str | None
    patient: str | None
    choose: dict[str, str]


@dataclass(frozen=True)
class DataSettings(InputSettings):
    table: UserPath | None
    features: OneOrMany[str]
    clinical: OneOrMany[str]
    ignore: OneOrMany[str]
    channels: dict[str, str | None]
    reference: str | None
    spacing: float | None
    normalise: bool
    labels: dict[str, OneOrMany[int] | None]
    regions: dict[str, OneOrMany[str] | None]
    brain: BrainSteps | None
    demo: DemoSettings | None

    def protocol(self) -> Protocol | None:
        """None where the table's columns are the features. An entry set to null is left out."""
        channels = _given(self.channels)
        if not channels:
            return None
        labels = _given(self.labels) or {"lesion": (1,)}
        return Protocol(
            channels=channels,
            reference=self.reference or next(iter(channels)),
            spacing=_network_spacing(channels) if self.spacing is None else self.spacing,
            labels=labels,
            regions=_given(self.regions) or {"lesion": tuple(labels)},
            brain=self.brain,
            choose=self.choose,
            normalise=self.normalise,
            own_grid=self.spacing is None,
        )


def _network_spacing(channels: Mapping[str, str]) -> float:
    """Networks need one grid, even where features keep each image's own."""
    return 2.5 if "pet" in channels.values() else 1.0


def _given(entries: Mapping[str, T | None]) -> dict[str, T]:
    return {name: value for name, value in entries.items() if value is not None}


@dataclass(frozen=True)
class Link:
    """What one target of a chain does differently."""

    model: str | None = None
    select: OneOrMany[str] | None = None
    only: OneOrMany[str] | None = None
    without: OneOrMany[str] = ()
    filter: str | None = None


@dataclass(frozen=True)
class ChainSettings:
    upstream: Upstream
    subtypes: dict[str, dict[str, str]] | None


@dataclass(frozen=True)
class Incremental:
    name: Literal["default"]
    parts: OneOrMany[Literal["clinical", "size", "ith", "no_ith", "channels", "imaging"]]
    columns: OneOrMany[str]
    model: FlatStep
    refit_primary: bool


@dataclass(frozen=True)
class Reproducibility:
    name: Literal["default"]
    cases: Count
    perturbations: Count
    shift_mm: Positive


@dataclass(frozen=True)
class TrainSettings(RunSettings):
    data: DataSettings
    target: OneOrMany[str | None]
    positive: OneOrMany[str]
    segmenter: SegmenterSettings
    features: FeatureSettings
    deep: Annotated[CnnSettings | PretrainedSettings | Off, Field(discriminator="name")]
    groups: dict[Literal["only", "without"], OneOrMany[str]]
    harmonize: Harmonize
    select: dict[str, dict[str, Any]]
    selectors: dict[str, dict[str, Any]]
    select_clinical: bool
    balance: Balance
    model: dict[str, Any]
    models: dict[str, dict[str, Any]]
    baselines: OneOrMany[str]
    search: Search
    calibration: Literal["none", "sigmoid"]
    threshold: Threshold
    inner_folds: Folds
    inner_repeats: Count
    links: dict[str, Link]
    chain: ChainSettings
    validation: Validation
    subgroups: OneOrMany[str]
    incremental: Annotated[Incremental | Off, Field(discriminator="name")]
    reproducibility: Annotated[Reproducibility | Off, Field(discriminator="name")]
    explain: Explain
    figures: bool
    estimate: bool

    @property
    def targets(self) -> tuple[str, ...]:
        names = tuple(name for name in self.target if name)
        if not names or len({fold(name) for name in names}) < len(names):
            raise InputError("Name the outcome column once, as in target=grade or target=[a,b].")
        return names

    def protocol(self) -> Protocol | None:
        """A parameter file alone decides how the user's own voxels are resampled and scaled."""
        protocol = self.data.protocol()
        if protocol and self.features.params:
            return replace(protocol, own_grid=True, normalise=False)
        return protocol

    def inputs(self) -> list[Path]:
        """The files and folders that the settings name."""
        named = [getattr(self, name, None) for name in ("input", "checkpoint")]
        named += [self.data.table, self.features.params, getattr(self.segmenter, "path", None)]
        named += [self.data.brain and self.data.brain.atlas, getattr(self.deep, "encoder", None)]
        return [Path(path).expanduser() for path in named if path]

    @property
    def cnn(self) -> CnnSettings | None:
        return self.deep if isinstance(self.deep, CnnSettings) else None

    def pretrained(self) -> PretrainedSettings | None:
        return self.deep.resolved() if isinstance(self.deep, PretrainedSettings) else None


@dataclass(frozen=True)
class CheckSettings(TrainSettings):
    input: UserPath | None


@dataclass(frozen=True)
class ExtractSettings(CheckSettings):
    checkpoint: UserPath | None
    dicom_seg: bool


@dataclass(frozen=True)
class PredictSettings(RunSettings):
    checkpoint: UserPath | None
    input: UserPath | None
    use_masks: bool
    dicom_seg: bool
    coverage: Annotated[float, Gt(0), Lt(1)]
    data: InputSettings
    explain: Explain


# By command. This module imports little, so that the command line can refuse a value quickly.
KINDS: dict[str, type[RunSettings]] = {
    "train": TrainSettings,
    "predict": PredictSettings,
    "check": CheckSettings,
    "segment": ExtractSettings,
    "extract": ExtractSettings,
}
_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def parse(kind: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    try:
        return _adapter(kind).validate_python(values)
    except ValidationError as error:
        problems = [
            f"{prefix}{_key(values, problem['loc'])} is {problem['input']!r}: "
            + ("there is no such setting" if "unexpected" in problem["type"] else problem["msg"])
            for problem in error.errors()
        ]
        raise InputError("\n".join(problems)) from error


def _key(values: Any, location: tuple[int | str, ...]) -> str:
    """The key as the user types it, without the names that pydantic gives a union's members."""
    parts = []
    for part in location:
        if isinstance(values, Mapping) and part in values:
            parts.append(str(part))
            values = values[part]
    return ".".join(parts or map(str, location))
