"""The `segmenter` group.

Each class's `kind` is the `name` of the Segmenter subclass that it sets up, and its `provenance`
ends that segmenter's sentence in a methods section.
"""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, Literal

from annotated_types import Ge, Gt, Interval, Len, Predicate
from pydantic import BeforeValidator, Discriminator, Field, Tag

from radnet.cohort.protocol import Protocol
from radnet.errors import InputError
from radnet.registry import named_classes
from radnet.segmentation.base import Segmenter
from radnet.shipped import SHIPPED

_PRETRAINED = ", trained beforehand"
_CROSS_FITTED = (
    ", trained on folds of the training patients' masks: a patient with a mask by the network "
    "that held them out, and any other by the mean of all"
)


def _names_three_axes(code: str) -> bool:
    return sorted(code.translate(str.maketrans("RAI", "LPS"))) == ["L", "P", "S"]


# The direction of each axis, as nibabel and DICOM write it: LPS is left, posterior, superior.
Orientation = Annotated[str, Predicate(_names_three_axes)]
Share = Annotated[float, Interval(ge=0, le=1)]
Network = Literal["unet", "segresnet", "dynunet"]
Auto = Literal["auto"]
# Tagged, so that a wrong number is not also told that it should be `auto`.
type _OrAuto[T] = Annotated[
    Annotated[T, Tag("given")] | Annotated[Auto, Tag("auto")],
    Discriminator(lambda value: "auto" if value == "auto" else "given"),
]
_Spacing = Annotated[float, Gt(0)]
_Filters = Annotated[tuple[Annotated[int, Ge(1)], ...], Len(3, 6)]
_Patch = Annotated[int, Interval(ge=16, le=256)]
_BatchSize = Annotated[int, Ge(2)]
_Steps = Annotated[int, Ge(1)]


@dataclass(frozen=True)
class ManualMasks:
    name: Literal["manual"]


@dataclass(frozen=True)
class ShippedSettings:
    name: Literal["glioma", "lung_nodule"]
    kind: ClassVar[str] = "unet"

    @property
    def provenance(self) -> str:
        return f", as shipped in segmenter={self.name}"


@dataclass(frozen=True, kw_only=True)
class _Learning:
    """The settings of a training that are never planned."""

    learning_rate: Annotated[float, Gt(0)]
    channel_dropout: Share
    transplants: Share
    devices: Annotated[int, Ge(1)]
    folds: Annotated[int, Ge(2)]
    seed: Annotated[int, Ge(0)]
    symmetry: bool = False
    refine: bool = False
    soft_tissue: bool = False
    chest: bool = False


@dataclass(frozen=True, kw_only=True)
class _Use:
    """Where the weights come from, and how their probabilities become a mask."""

    name: Literal["monai"]
    path: str | None
    # For a MONAI bundle whose metadata does not give them.
    channels: tuple[str, ...]
    outputs: tuple[str | None, ...]
    orientation: Orientation | None
    threshold: Annotated[float, Interval(gt=0, lt=1)]
    smallest_share: Share
    smallest_inner: Annotated[float, Ge(0)]
    review_above: Share
    start: str | None = None
    confidence_share: Share = 0


@dataclass(frozen=True, kw_only=True)
class UNetTraining(_Learning):
    """All that decides a network's weights."""

    network: Network = "unet"
    spacing: _Spacing
    filters: _Filters
    patch: _Patch
    batch_size: _BatchSize
    steps: _Steps

    @property
    def scales(self) -> tuple[float, ...]:
        """The sizes of voxel that the networks know, as multiples of `spacing`."""
        return (1, 2, 3, 5) if self.chest else (1,)

    def __post_init__(self) -> None:
        _check_shape(self.network, self.filters, self.patch)


@dataclass(frozen=True, kw_only=True)
class PlannedSettings(UNetTraining, _Use):
    """`UNetSettings` with a value for each `auto`, as a trained segmenter keeps them."""

    @property
    def training(self) -> UNetTraining:
        return UNetTraining(**{one.name: getattr(self, one.name) for one in fields(UNetTraining)})


@dataclass(frozen=True)
class PresetDefaults:
    """From `data.networks`, with the steps scaled by the budget."""

    spacing: _Spacing
    patch: _Patch
    steps: _Steps
    full_size_steps: _Steps


@dataclass(frozen=True, kw_only=True)
class UNetSettings(_Learning, _Use):
    network: Literal[Auto, Network] = "auto"
    spacing: _OrAuto[_Spacing]
    filters: _OrAuto[_Filters]
    patch: _OrAuto[_Patch]
    batch_size: _OrAuto[_BatchSize]
    steps: _OrAuto[_Steps]
    preset: PresetDefaults

    def __post_init__(self) -> None:
        if self.filters != "auto":
            _check_shape(self.network, self.filters, 0 if self.patch == "auto" else self.patch)

    @property
    def is_for_small_unet(self) -> bool:
        """Whether `network=auto` means radnet's own U-Net on any device."""
        return self.filters != "auto" or self.refine or self.chest

    def check(self, protocol: Protocol) -> None:
        """Refuse an option that is not for the network, or not for the study's images."""
        modalities = list(protocol.channels.values())
        if self.network not in ("auto", "unet") and (self.refine or self.chest):
            raise InputError(
                f"segmenter.{'refine' if self.refine else 'chest'} is for segmenter.network=unet, "
                f"and the network is {self.network}. Leave one of them out."
            )
        if self.chest and (modalities != ["ct"] or len(protocol.labels) > 1):
            raise InputError("segmenter.chest is for one CT channel and one tissue. Leave it out.")
        if self.chest and (self.symmetry or self.refine):
            raise InputError("segmenter.chest cannot go with segmenter.symmetry or refine.")
        if self.soft_tissue and "ct" not in modalities:
            raise InputError("segmenter.soft_tissue is a window for CT, and no channel is CT.")
        if self.symmetry and not (protocol.brain and protocol.brain.strip_skull):
            raise InputError("segmenter.symmetry is for skull-stripped brains, as in data=glioma.")
        spacing = self.preset.spacing if self.spacing == "auto" else self.spacing
        if self.refine and spacing < 2 * protocol.spacing:
            raise InputError(
                "segmenter.refine works at half of segmenter.spacing, which is finer than "
                f"data.spacing. Give segmenter.spacing={2 * protocol.spacing:g} or more."
            )

    @property
    def kind(self) -> str:
        return "unet" if self.path is None else "monai_bundle"

    @property
    def provenance(self) -> str:
        start = f", starting from the weights of {self.start_name}" if self.start else ""
        return _PRETRAINED if self.path else f"{start}{_CROSS_FITTED}"

    @property
    def start_name(self) -> str | None:
        """`start` for a saved model or a report, which hold no path."""
        return self.start if self.start in (None, *SHIPPED) else "another run"


def _check_shape(network: str, filters: tuple[int, ...], patch: int) -> None:
    if patch % (multiple := 2 ** (len(filters) - 1)):
        raise InputError(f"segmenter.patch is {patch}. Give a multiple of {multiple}.")
    doubling = [filters[0] * 2**level for level in range(len(filters))]
    if network == "segresnet" and list(filters) != doubling:
        raise InputError(
            f"segmenter.filters is {list(filters)}, and those of segresnet double at each level. "
            f"Give {doubling}, or another segmenter.network."
        )


@dataclass(frozen=True)
class NnUNetSettings:
    name: Literal["nnunet"]
    path: str | None
    channels: tuple[str, ...]
    outputs: tuple[str | None, ...]
    orientation: Orientation | None
    configuration: Literal["2d", "3d_fullres", "3d_lowres"]
    folds: Annotated[int, Ge(2)]
    epochs: Annotated[int, Ge(1)]
    steps_per_epoch: Annotated[int, Ge(1)]
    gpu_memory_gb: Annotated[float, Gt(0)]
    mirroring: bool
    smallest_share: Share
    review_above: Share
    seed: Annotated[int, Interval(ge=0, lt=2**31)]
    kind: ClassVar[str] = "nnunet"

    @property
    def provenance(self) -> str:
        schedule = f"{self.epochs} epochs of {self.steps_per_epoch} steps"
        trained = f" in its {self.configuration} form, with {schedule}{_CROSS_FITTED}"
        return _PRETRAINED if self.path else trained


@dataclass(frozen=True)
class SegmenterParams:
    """Any other segmenter, such as `lungs` or a user's: its name and its constructor's keywords."""

    name: str
    params: dict[str, Any]

    def __post_init__(self) -> None:
        if (found := named_classes(Segmenter).get(self.name)) is None:
            raise InputError(
                f"segmenter.name is {self.name!r}, and there is no such segmenter. Choose one as "
                "in segmenter=monai or, for your own, name its class as _target_ in its config."
            )
        try:
            inspect.signature(found).bind("protocol", **self.params)
        except TypeError as error:
            raise InputError(
                f"The settings of segmenter={self.name} do not fit {found.__name__}: {error}."
            ) from error

    @property
    def kind(self) -> str:
        return self.name


def _tag(values: Any) -> str:
    name = values.get("name") if isinstance(values, Mapping) else getattr(values, "name", None)
    has_class = name in ("monai", "nnunet", "glioma", "lung_nodule", "manual")
    return "typed" if has_class or name is None else "any"


def _with_params(values: Any) -> Any:
    if not isinstance(values, Mapping):
        return values
    params = dict(values)
    return {"name": params.pop("name"), "params": params}


Trainable = UNetSettings | NnUNetSettings
SegmenterSettings = Annotated[
    Annotated[Trainable | ShippedSettings | ManualMasks, Field(discriminator="name"), Tag("typed")]
    | Annotated[SegmenterParams, BeforeValidator(_with_params), Tag("any")],
    Discriminator(_tag),
]


def masks_sentence(
    settings: SegmenterSettings | None, segmenter: Segmenter | None, corrected: int
) -> str:
    """Where a study's masks came from, for its methods section."""
    sentence = "The masks were those of the cohort table."
    if segmenter is not None:
        sentence = segmenter.methods_sentence(getattr(settings, "provenance", _PRETRAINED))
    if corrected:
        sentence += f" In {corrected} of the cases a corrected mask was measured instead."
    return sentence
