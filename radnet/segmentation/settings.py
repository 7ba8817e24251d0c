"""The `segmenter` group."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Interval, Len, Predicate
from pydantic import Field

from radnet.errors import InputError


def _names_three_axes(code: str) -> bool:
    return sorted(code.translate(str.maketrans("RAI", "LPS"))) == ["L", "P", "S"]


# Where each index grows to, as nibabel and DICOM write it: LPS is left, posterior, superior.
Orientation = Annotated[str, Predicate(_names_three_axes)]
Share = Annotated[float, Interval(ge=0, le=1)]


@dataclass(frozen=True)
class ManualMasks:
    name: Literal["manual"]


@dataclass(frozen=True)
class ShippedSettings:
    name: Literal["glioma", "lung_nodule"]


@dataclass(frozen=True)
class Training:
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

    def __post_init__(self) -> None:
        multiple = 2 ** (len(self.filters) - 1)
        if self.patch % multiple:
            raise InputError(f"segmenter.patch is {self.patch}. Give a multiple of {multiple}.")


@dataclass(frozen=True)
class MonaiSettings(Training):
    name: Literal["monai"]
    path: str | None
    # For a MONAI bundle that does not say.
    channels: tuple[str, ...]
    outputs: tuple[str | None, ...]
    orientation: Orientation | None
    threshold: Annotated[float, Interval(gt=0, lt=1)]
    smallest_share: Share
    smallest_inner: Annotated[float, Ge(0)]
    review_above: Share

    @property
    def training(self) -> Training:
        return Training(**{name: getattr(self, name) for name in Training.__annotations__})


@dataclass(frozen=True)
class NnunetSettings:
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


@dataclass(frozen=True)
class LungsSettings:
    name: Literal["lungs"]


Trainable = MonaiSettings | NnunetSettings
SegmenterSettings = Annotated[
    Trainable | ShippedSettings | LungsSettings | ManualMasks, Field(discriminator="name")
]
