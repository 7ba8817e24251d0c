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

    @property
    def sentence(self) -> str:
        return "The masks were those of the cohort table."


@dataclass(frozen=True)
class ShippedSettings:
    name: Literal["glioma", "lung_nodule"]

    @property
    def sentence(self) -> str:
        return f"Masks were drawn by the U-Nets that radnet ships (segmenter={self.name})."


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

    @property
    def sentence(self) -> str:
        if self.path:
            return "Masks were drawn by a segmenter that had been trained beforehand."
        return (
            f"Masks were drawn by {self.folds} U-Nets (MONAI; {self.spacing:g} mm, {self.steps} "
            "steps each) trained on folds of the training patients: a training case by a network "
            "that had not seen its patient, and any other by their mean."
        )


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

    @property
    def sentence(self) -> str:
        if self.path:
            return "Masks were drawn by an nnU-Net that was trained beforehand."
        return (
            f"Masks were drawn by nnU-Net ({self.configuration}), trained in {self.folds} folds "
            f"for {self.epochs} epochs of {self.steps_per_epoch} steps each."
        )


@dataclass(frozen=True)
class LungsSettings:
    name: Literal["lungs"]

    @property
    def sentence(self) -> str:
        return "The aerated lungs were outlined by their density in CT, without the large airways."


Trainable = MonaiSettings | NnunetSettings
SegmenterSettings = Annotated[
    Trainable | ShippedSettings | LungsSettings | ManualMasks, Field(discriminator="name")
]
