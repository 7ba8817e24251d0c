"""One examination of one patient."""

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
