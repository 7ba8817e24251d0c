"""The `segmenter` group.

Each class's `kind` is the `name` of the Segmenter subclass that it sets up, and its `provenance`
ends that segmenter's sentence in a methods section.
"""

import inspect
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields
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


@dataclass(frozen=True)
class UNetTraining:
    """All that decides a network's weights."""

    spacing: Annotated[float, Gt(0)]
    filters: Annotated[tuple[int, ...], Len(3, 6)]
    patch: Annotated[int, Interval(ge=16, le=256)]
    batch_size: Annotated[int, Ge(2)]
    steps: Annotated[int, Ge(1)]
    learning_rate: Annotated[float, Gt(0)]
    channel_dropout: Share
    transplants: Share
    devices: Annotated[int, Ge(1)]
    folds: Annotated[int, Ge(2)]
    seed: Annotated[int, Ge(0)]
    _: KW_ONLY
    symmetry: bool = False
    refine: bool = False
    soft_tissue: bool = False
    chest: bool = False

    def check(self, protocol: Protocol) -> None:
        """Refuse an option that is not for the study's images."""
        modalities = list(protocol.channels.values())
        if self.chest and (modalities != ["ct"] or len(protocol.labels) > 1):
            raise InputError("segmenter.chest is for one CT channel and one tissue. Leave it out.")
        if self.chest and (self.symmetry or self.refine):
            raise InputError("segmenter.chest cannot go with segmenter.symmetry or refine.")
        if self.soft_tissue and "ct" not in modalities:
            raise InputError("segmenter.soft_tissue is a window for CT, and no channel is CT.")
        if self.symmetry and not (protocol.brain and protocol.brain.strip_skull):
            raise InputError("segmenter.symmetry is for skull-stripped brains, as in data=glioma.")
        if self.refine and self.spacing < 2 * protocol.spacing:
            raise InputError(
                "segmenter.refine works at half of segmenter.spacing, which is finer than "
                f"data.spacing. Give segmenter.spacing={2 * protocol.spacing:g} or more."
            )

    @property
    def scales(self) -> tuple[float, ...]:
        """The sizes of voxel that the networks know, as multiples of `spacing`."""
        return (1, 2, 3, 5) if self.chest else (1,)

    def __post_init__(self) -> None:
        multiple = 2 ** (len(self.filters) - 1)
        if self.patch % multiple:
            raise InputError(f"segmenter.patch is {self.patch}. Give a multiple of {multiple}.")


@dataclass(frozen=True)
class UNetSettings(UNetTraining):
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
    _: KW_ONLY
    start: str | None = None
    confidence_share: Share = 0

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

    @property
    def training(self) -> UNetTraining:
        return UNetTraining(**{one.name: getattr(self, one.name) for one in fields(UNetTraining)})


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
