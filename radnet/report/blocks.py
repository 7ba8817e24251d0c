"""The pieces that the study's report is made of. A plain string is a paragraph."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Heading:
    text: str
    kind = "heading"


@dataclass(frozen=True)
class Note:
    text: str
    kind = "note"


@dataclass(frozen=True)
class Table:
    rows: pd.DataFrame
    # The line that unfolds it, for a table that most readers skip.
    folded: str | None = None
    # Whether its cells are sentences, which may wrap.
    words: bool = False
    # The file beside the page that it shows. Without one, the page offers these rows as a CSV.
    file: str | None = None
    # The case ids in its first column that link to their pages.
    linked: Collection[str] = ()
    kind = "table"


@dataclass(frozen=True)
class Plot:
    name: str
    draw: Callable[["Figure"], None]
    caption: str
    kind = "plot"


@dataclass(frozen=True)
class Details:
    """The line that unfolds the rest of its section."""

    text: str
    kind = "details"


@dataclass(frozen=True)
class Tile:
    """A case in the gallery."""

    case_id: str
    # A data URL.
    picture: str | None
    has_page: bool
    status: str
    message: str
    facts: Sequence[str]
    # By editor. None if the images could not be read, so that no mask would help.
    commands: Mapping[str, str] | None


@dataclass(frozen=True)
class Gallery:
    tiles: Sequence[Tile]
    # By name, each order of the tiles' positions.
    orders: Mapping[str, Sequence[int]]
    # The colour of each outline, by what it encloses.
    outlines: Mapping[str, str]
    # Each tissue's value in a mask.
    labels: Mapping[str, int]
    # The cohort table that is ready for corrected masks, if the run wrote one.
    table: str | None
    # Whether the commands open sequences that may not be aligned.
    unregistered: bool
    kind = "gallery"

    @property
    def has_pictures(self) -> bool:
        return any(tile.picture for tile in self.tiles)


Block = str | Heading | Note | Table | Plot | Details | Gallery


@dataclass(frozen=True)
class Section:
    key: str
    title: str
    blocks: list[Block]


def wide(cells: Iterable[tuple[dict[str, str], str, str]]) -> pd.DataFrame:
    """A table from (the row's leading cells, a column, the text in it), in the order given."""
    rows: dict[tuple[str, ...], dict[str, str]] = {}
    for leading, column, text in cells:
        rows.setdefault(tuple(leading.values()), dict(leading))[column] = text
    return pd.DataFrame(rows.values())
