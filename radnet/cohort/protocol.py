"""What a study's images are: channels, the working grid, mask labels and regions."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from radnet.errors import InputError

MODALITIES = ("mr", "ct", "pet")


@dataclass(frozen=True)
class BrainSteps:
    """How a raw brain MRI study becomes a registered, skull-stripped one."""

    register: bool = True
    strip_skull: bool = True
    n4: bool = False
    atlas: str | None = None


@dataclass(frozen=True)
class Protocol:
    """The imaging side of a `data` preset."""

    # Channel name to modality.
    channels: Mapping[str, str]
    # The channel on whose grid masks are written.
    reference: str
    # Edge of the working grid's voxels, in mm.
    spacing: float
    # Tissue name to its values in a mask, outermost tissue first. The first value is written.
    labels: Mapping[str, tuple[int, ...]]
    # Region name to the tissues in it. The first region is the whole lesion.
    regions: Mapping[str, tuple[str, ...]]
    brain: BrainSteps | None = None
    # Channel name, or "mask", to the choice for sources that do not give their own.
    choose: Mapping[str, str] = field(default_factory=dict)
    # False measures MRI features on the scanner's own scale. Networks always see z-scores.
    normalise: bool = True
    # True measures features on each image's own grid. Networks always see the working grid.
    own_grid: bool = False

    def __post_init__(self) -> None:
        for name in (*self.channels, *self.regions):
            if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
                raise InputError(
                    f"{name!r} cannot name a channel or region. Use lower-case letters, digits "
                    "and underscores."
                )
        for channel, modality in self.channels.items():
            if modality not in MODALITIES:
                raise InputError(
                    f"data.channels.{channel} is {modality!r}. Use one of {', '.join(MODALITIES)}."
                )
        if self.reference not in self.channels:
            raise InputError(
                f"data.reference is {self.reference!r}, which is not one of data.channels "
                f"({', '.join(self.channels)})."
            )
        if not 0.1 <= self.spacing <= 10:
            raise InputError(f"data.spacing is {self.spacing}. Give a value from 0.1 to 10 mm.")
        self._check_labels()

    def _check_labels(self) -> None:
        values = [value for group in self.labels.values() for value in group]
        if not values or len(set(values)) < len(values) or not all(0 < v < 256 for v in values):
            raise InputError(f"data.labels has the values {values}. Use each of 1 to 255 once.")
        if not self.regions:
            raise InputError("data.regions is empty. Name at least the whole lesion.")
        for region, tissues in self.regions.items():
            if not tissues or not set(tissues) <= set(self.labels):
                raise InputError(
                    f"data.regions.{region} is {list(tissues)}. List some of data.labels "
                    f"({', '.join(self.labels)})."
                )

    @property
    def lesion(self) -> str:
        """The region that a case must have."""
        return next(iter(self.regions))

    @property
    def reference_first(self) -> tuple[str, ...]:
        return tuple(sorted(self.channels, key=lambda name: name != self.reference))

    @property
    def written_labels(self) -> tuple[int, ...]:
        """The one value that stands for each tissue inside radnet, outermost first."""
        return tuple(values[0] for values in self.labels.values())

    def keeping(self, channels: Collection[str]) -> "Protocol":
        """With only these channels, in its own order. The first stands in for a lost reference."""
        kept = {name: modality for name, modality in self.channels.items() if name in channels}
        if not kept or len(kept) < len(set(channels)):
            raise ValueError(f"{list(channels)} are not some of {list(self.channels)}")
        dropped = self.channels.keys() - kept.keys()
        return replace(
            self,
            channels=kept,
            reference=self.reference if self.reference in kept else next(iter(kept)),
            choose={name: choice for name, choice in self.choose.items() if name not in dropped},
        )

    def shortfall(self, present: Collection[str], partial: bool = False) -> str | None:
        """What is wrong with a case that has only these channels. `partial` asks for just one."""
        missing = [name for name in self.channels if name not in present]
        finding = f"there is no {' or '.join(missing)} image."
        if len(missing) == len(self.channels):
            return f"{finding} Add one, or leave the case out."
        if missing and not partial:
            return f"{finding} Add it, or use a data preset without it."
        return None

    def region_labels(self, region: str) -> tuple[int, ...]:
        return tuple(self.labels[tissue][0] for tissue in self.regions[region])
