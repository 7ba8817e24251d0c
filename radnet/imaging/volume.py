"""One image as it was read."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

from numpy.typing import NDArray

from radnet.errors import CaseError
from radnet.imaging.checks import Check
from radnet.imaging.grid import Grid


@dataclass(frozen=True)
class DicomIds:
    """Short hashes of DICOM's UIDs, which tie a mask to its series. Empty for other formats."""

    study: str = ""
    series: str = ""
    frame_of_reference: str = ""


@dataclass
class Volume:
    """Voxels on their own grid, with what the reader learned. Nothing here identifies a patient."""

    # Indexed (z, y, x).
    array: NDArray[Any]
    grid: Grid
    notes: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    acquisition: dict[str, float | str] = field(default_factory=dict)
    provenance: DicomIds = DicomIds()
    # How many volumes the file has, of which this is one.
    volumes: int = 1
    # Whether the header says that radnet wrote this label map.
    own_labels: bool = False


# radnet writes this in its label maps' headers, so that a lone label 1 is not read as binary.
OWN_LABELS = "radnet labels"


def chosen_volume(
    name: str, count: int, choice: str | None, default: str | None
) -> tuple[int, list[str]]:
    """Which of a file's volumes to read, counting from 0, and a note.

    The default counts only where there are several, as it may be meant for other cases' files.
    """
    if count > 1 and choice is None:
        choice = default
    if count == 1 and choice in (None, "0"):
        return 0, []
    if choice is None or not choice.isdecimal() or int(choice) >= count:
        found = f"holds {count} volumes" if count > 1 else "holds one volume"
        asked = "" if choice is None else f", and none is called {choice!r}"
        raise CaseError(
            f"{name} {found}{asked}. Choose one from 0 to {count - 1}, as in {name}::0."
        )
    return int(choice), [f"read volume {choice} of 0 to {count - 1}"]


def refuse_colour(name: str) -> NoReturn:
    raise CaseError(
        f"{name} holds colour (RGB) or complex voxels, not the scanner's intensities. "
        "Export the original grey-value series."
    )
