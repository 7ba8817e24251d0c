"""One examination of one patient."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

Point = tuple[float, float, float]


@dataclass(frozen=True)
class Source:
    """A file or a DICOM folder and, where it holds several things, which one is meant.

    A table cell writes it as `path` or `path::choice`. The choice is a volume number in a 4D
    file, a series in a DICOM folder, or structures in an RTSTRUCT or SEG.
    """

    path: Path
    choice: str | None = None

    @classmethod
    def of_cell(cls, cell: str, folder: Path) -> "Source":
        # Windows' "Copy as path" adds the quotes.
        path, _, choice = cell.strip('"').partition("::")
        return cls(folder / Path(path.strip().replace("\\", "/")).expanduser(), choice or None)

    def absolute(self) -> "Source":
        return Source(self.path.absolute(), self.choice)

    def __str__(self) -> str:
        return str(self.path) if self.choice is None else f"{self.path}::{self.choice}"


@dataclass(frozen=True)
class Case:
    """Where a case's images are. It has no outcome, so work on one case cannot leak one."""

    case_id: str
    images: Mapping[str, Source]
    mask: Source | None = None
    # Why the case cannot be read, where that is known before any image is opened.
    problem: str | None = None
    # Other readers' masks of the same lesion, from the columns mask_2, mask_3, ...
    other_masks: tuple[Source, ...] = ()
    # In the lesion: (x, y, z) in mm, in the reference image's DICOM patient coordinates (LPS).
    point: Point | None = None
    # An automatic mask as the user has corrected it, which is measured in its place.
    corrected_mask: Source | None = None


@dataclass(frozen=True)
class Lesion:
    """One of those that a segmenter found in a whole scan."""

    # As the point of a case. Given as that, it leads to the same lesion.
    point: Point
    volume_ml: float
    # From 0 to 1. It ranks lesions, and is not the probability that this is one.
    confidence: float

    @property
    def diameter_mm(self) -> float:
        return diameter_mm(self.volume_ml)


def diameter_mm(volume_ml: float) -> float:
    """The diameter of a sphere of this volume."""
    return 10 * math.cbrt(6 * volume_ml / math.pi)
