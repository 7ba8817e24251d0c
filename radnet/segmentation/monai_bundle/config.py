"""What radnet keeps of a bundle: names from fixed lists, with plain arguments."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Interval

from radnet.segmentation.adapter import Adapter

# None of these opens a file or imports a name, whatever its arguments. Others in MONAI do.
NetworkName = Literal[
    "AttentionUnet",
    "BasicUNet",
    "DiNTS",
    "DynUNet",
    "HighResNet",
    "SegResNet",
    "SegResNetDS",
    "SwinUNETR",
    "UNet",
    "UNETR",
    "VNet",
]
SpatialName = Literal[
    "CropForegroundd", "DivisiblePadd", "Orientationd", "Resized", "Spacingd", "SpatialPadd"
]
TransformName = Literal[
    SpatialName,
    "GaussianSmoothd",
    "NormalizeIntensityd",
    "ScaleIntensityd",
    "ScaleIntensityRanged",
    "ScaleIntensityRangePercentilesd",
    "ThresholdIntensityd",
]
InfererName = Literal["SimpleInferer", "SlidingWindowInferer"]
Arguments = dict[str, Any]


@dataclass(frozen=True)
class BundleConfig:
    """Everything that decides a mask, apart from the weights."""

    network: tuple[NetworkName, Arguments]
    preprocessing: tuple[tuple[TransformName, Arguments], ...]
    inferer: tuple[InfererName, Arguments]
    # The probability at which a sigmoid output is cut.
    threshold: Annotated[float, Interval(gt=0, lt=1)]
    # Whether the output is resampled to the scan by nearest neighbour, or else linearly.
    nearest: bool
    adapter: Adapter
    # What is resampled to the scan: the logits, each output's probability, or each nested region's.
    resampled: Literal["logits", "outputs", "regions"] = "regions"
    # Whether a GPU computes in float16.
    half_precision: bool = True
    # DeepEdit's inputs for a user's clicks, which stay empty.
    click_channels: int = 0
    # The arguments of a KeepLargestConnectedComponent after the argmax.
    keep_largest: Arguments | None = None
    # Whether a voxel in several sigmoid outputs belongs to the first, the background aside.
    first_wins: bool = False

    @property
    def sets_spacing(self) -> bool:
        return any(name in ("Spacingd", "Resized") for name, _ in self.preprocessing)
