"""The `segmenter` group."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Interval, Len

from radnet.errors import InputError


@dataclass(frozen=True)
class ManualMasks:
    name: Literal["manual"]

    @property
    def sentence(self) -> str:
        return "Masks were taken from the cohort table."


@dataclass(frozen=True)
class MonaiSettings:
    name: Literal["monai"]
    path: Path | None
    spacing: Annotated[float, Gt(0)]
    filters: Annotated[tuple[int, ...], Len(3, 6)]
    patch: Annotated[int, Interval(ge=16, le=256)]
    batch_size: Annotated[int, Ge(2)]
    steps: Annotated[int, Ge(1)]
    learning_rate: Annotated[float, Gt(0)]
    folds: Annotated[int, Ge(2)]
    smallest_share: Annotated[float, Interval(ge=0, le=1)]
    seed: Annotated[int, Ge(0)]

    @property
    def sentence(self) -> str:
        return "Masks were drawn by a U-Net."

    def __post_init__(self) -> None:
        multiple = 2 ** (len(self.filters) - 1)
        if self.patch % multiple:
            raise InputError(f"segmenter.patch is {self.patch}. Give a multiple of {multiple}.")
