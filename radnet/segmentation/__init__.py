"""From a scan to a mask on the user's grid."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import SimpleITK as sitk

from radnet.imaging import Scan


@dataclass(frozen=True)
class Segmentation:
    # The preset's labels, on the grid of the user's reference image.
    mask: sitk.Image
    # One less the Dice that the segmenter expects of its own mask. NaN where it has no such idea.
    uncertainty: float
    # Each marks the case `review`.
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Example:
    """A case to learn from."""

    # A digest of the reference image's file.
    fingerprint: str
    # The scan, and its mask on the user's grid.
    load: Callable[[], tuple[Scan, sitk.Image]]
    # The fold whose network must not see it.
    fold: int
    # What else the patient is known by: see `marks`.
    aliases: tuple[str, ...] = ()


class Segmenter(Protocol):
    """A trained segmenter."""

    # A digest of all that decides its masks.
    key: str

    def has_seen(self, scan_fingerprint: str) -> bool:
        """Whether it was trained on this scan."""

    def segment(self, scan: Scan, device: str) -> Segmentation: ...

    def save(self, folder: Path) -> None: ...
