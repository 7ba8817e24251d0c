"""The settings of everything that is learned across patients."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Self

from annotated_types import Ge, Gt, Interval, MinLen
from pydantic import BeforeValidator, Field

from radnet.cohort.outcome import AnyOutcome
from radnet.execution.devices import find_cards

Count = Annotated[int, Ge(1)]
Folds = Annotated[int, Ge(2)]
Positive = Annotated[float, Gt(0)]
Value = bool | int | float | str | list[int] | None
# What a link of a chain is given of the links before it.
Upstream = Literal["predicted", "labels", "none"]


@dataclass(frozen=True)
class Off:
    name: Literal["none"]


@dataclass(frozen=True)
class Step:
    """A classifier or a selection step, with the values that a search may try instead."""

    name: str
    params: dict[str, Value]
    space: dict[str, Annotated[list[Value], MinLen(1)]] = field(default_factory=dict)
    # Its class, so that a worker process imports that too, or the user's estimator. Never saved.
    implementation: Annotated[Any, Field(exclude=True)] = field(
        default=None, repr=False, compare=False
    )

    def with_params(self, params: dict[str, Value]) -> Self:
        return replace(self, params=self.params | params, space={})


def _gather_params(value: Any) -> Any:
    """Move a step's parameters under `params`. Users write them beside its name."""
    if not isinstance(value, dict) or "params" in value:
        return value
    own = {key: value.get(key) for key in ("name", "implementation")}
    params = {key: item for key, item in value.items() if key not in (*own, "space")}
    space = {key: tried for key, tried in (value.get("space") or {}).items() if tried is not None}
    return own | {"params": params, "space": space}


FlatStep = Annotated[Step, BeforeValidator(_gather_params)]


@dataclass(frozen=True)
class EnsembleSettings:
    """One classifier, or several and how they are combined."""

    name: str
    method: Literal["voting", "stacking", "best"]
    members: Annotated[dict[str, FlatStep], MinLen(1)]


@dataclass(frozen=True)
class CnnSettings:
    name: Literal["cnn"]
    network: Literal["auto", "small", "resnet", "densenet"]
    dimensions: Literal[2, 3]
    crop_mm: Positive
    crop_voxels: Annotated[int, Interval(ge=16, le=128)]
    margin_mm: Annotated[float, Ge(0)]
    width: Count | None
    epochs: Count
    learning_rate: Positive
    folds: Folds
    joint: bool

    @property
    def crop(self) -> tuple[float, int, float]:
        return self.crop_mm, self.crop_voxels, self.margin_mm

    @property
    def filters(self) -> int:
        """In the first layer."""
        usual = {2: 24, 3: 8}[self.dimensions] if self.network == "small" else 64
        return self.width or usual

    def resolved(self, device: str) -> Self:
        """With the network that suits the device, and its width."""
        if self.network == "auto":
            return replace(self, network="resnet" if find_cards(device) else "small").resolved(
                device
            )
        return replace(self, width=self.filters)

    def __str__(self) -> str:
        name = {"resnet": "ResNet-10", "densenet": "DenseNet"}.get(self.network, "CNN")
        part = "axial sections of " * (self.dimensions == 2)
        margin = f" and {self.margin_mm:g} mm around it" * bool(self.margin_mm)
        return (
            f"{self.dimensions}D {name} of width {self.filters} on {part}the lesion{margin}, in a "
            f"{self.crop_mm:g} mm cube"
        )


@dataclass(frozen=True)
class CombatSettings:
    name: Literal["combat", "combat_nonparametric", "combat_no_eb"]
    covariates: tuple[str, ...]
    smallest_site: Folds


@dataclass(frozen=True)
class Balance:
    name: Literal[
        "none", "weights", "undersample", "oversample", "smote", "svm_smote", "borderline_smote"
    ]


@dataclass(frozen=True)
class Search:
    name: Literal["none", "grid", "random", "bayesian"]
    # None is the whole grid.
    trials: Count | None = None


@dataclass(frozen=True)
class Groups:
    only: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    # Where there are features of this filter, those of other filters are left out.
    filter: str | None = None


@dataclass(frozen=True)
class InputLayout:
    """The names of the clinical columns, and of the channels and regions of the CNN's crop."""

    # Predictors that are neither harmonised nor selected: clinical ones and a chain's.
    clinical: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()


Harmonize = Annotated[CombatSettings | Off, Field(discriminator="name")]
Threshold = Literal["youden", "f1"] | Annotated[float, Interval(gt=0, lt=1)]


@dataclass(frozen=True)
class ModelSettings:
    """Everything that decides a fit, apart from the data."""

    model: EnsembleSettings
    cnn: CnnSettings | None
    groups: Groups
    harmonize: Harmonize
    select: tuple[FlatStep, ...]
    select_clinical: bool
    balance: Balance
    search: Search
    calibration: Literal["none", "sigmoid"]
    threshold: Threshold
    inner_folds: Folds
    inner_repeats: Count
    layout: InputLayout
    outcome: AnyOutcome
    seed: int

    @property
    def joint(self) -> bool:
        """Whether the classifier trains the CNN itself, or takes its cross-fitted score."""
        return self.cnn is not None and self.cnn.joint and self.model.name == "dnn"
