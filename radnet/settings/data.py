"""The `data` group: where the cohort is, and what its columns and images are."""

from collections.abc import Mapping
from dataclasses import dataclass

from radnet.cohort.protocol import BrainSteps, Protocol
from radnet.datasets import DemoSettings
from radnet.settings.fields import CohortSource, OneOrMany, composed


@dataclass(frozen=True, kw_only=True)
class InputSettings:
    """How to find the cases, patients and images in what the user brings."""

    # The columns that name cases and patients. None finds case_id, ID, patient_id, MRN and so on.
    id: str | None = None
    patient: str | None = None
    # For a channel or the mask: which series, volume or structure of a file.
    choose: dict[str, str] = composed({})


@dataclass(frozen=True, kw_only=True)
class LabelledInputSettings(InputSettings):
    # Columns to leave out, in which * stands for any text.
    ignore: OneOrMany[str] = ()


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    """The defaults of the segmenter and the CNN that suit an anatomy."""

    # Of the small U-Net. A full-size network's spacing and patch are planned.
    segmenter_spacing: float = 2.0
    segmenter_patch: int = 32
    segmenter_steps: int = 1500
    full_size_steps: int = 6000
    smallest_share: float = 0.1
    crop_mm: float = 128
    crop_voxels: int = 32
    crop_margin_mm: float = 0
    cnn_dimensions: int = 3
    cnn_epochs: int = 20


@dataclass(frozen=True, kw_only=True)
class DataSettings(LabelledInputSettings):
    table: CohortSource | None = None
    # Columns that the model may use. "name?" skips one that is absent.
    clinical: OneOrMany[str] = ()
    # With data=table, the predictors, such as [original_*]. Empty is every measurement.
    features: OneOrMany[str] = ()
    # Name to mr, ct or pet.
    channels: dict[str, str | None] = composed({})
    # The channel on whose grid masks are written. None is the first.
    reference: str | None = None
    # Of the grid on which features are measured, in mm. None keeps each image's own.
    spacing: float | None = 1.0
    # False measures MRI on the scanner's own scale, and not as z-scores.
    normalise: bool = True
    # Tissue to its values in a mask, outermost first. Empty is one lesion.
    labels: dict[str, OneOrMany[int] | None] = composed({})
    # Region to its tissues, the whole lesion first. Empty is the whole lesion alone.
    regions: dict[str, OneOrMany[str] | None] = composed({})
    brain: BrainSteps | None = None
    demo: DemoSettings | None = None
    # A preset's defaults of target, positive, incremental.columns and segmenter=auto.
    target: OneOrMany[str | None] = composed(None)
    positive: OneOrMany[str] = ()
    reference_predictors: OneOrMany[str] = ()
    segmenter: str = "monai"
    # The default of features.ring_within.
    ring_within: str = "body"
    networks: NetworkSettings = composed(NetworkSettings)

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


def _given[T](entries: Mapping[str, T | None]) -> dict[str, T]:
    return {name: value for name, value in entries.items() if value is not None}
