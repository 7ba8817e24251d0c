"""The settings of `segmenter=nnunet`."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Interval

from radnet.errors import MissingExtraError
from radnet.segmentation.settings import Orientation, Share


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


def require_nnunet() -> None:
    if find_spec("nnunetv2") is None:
        raise MissingExtraError("segmenter=nnunet", "nnunet")
