"""A table's cells as text, in about the memory that their file takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

import pandas as pd

Row = tuple[int, list[str]]
# No cleaned cell holds it.
_SEPARATOR = "\0"
_ROWS_AT_ONCE = 100


class Cells(Mapping[str, pd.Series]):
    """Columns by name, each indexed by line in the file.

    A column is kept as a few joined strings: a string for each cell takes eight times the memory.
    """

    def __init__(self, names: Sequence[str], rows: Iterable[Row]) -> None:
        self._pieces: dict[str, list[str]] = {name: [] for name in names}
        lines: list[int] = []
        rows = iter(rows)
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            lines += [line for line, _ in batch]
            columns = zip(*(row for _, row in batch), strict=True)
            for pieces, column in zip(self._pieces.values(), columns, strict=True):
                pieces.append(_SEPARATOR.join(column))
        self.index = pd.Index(lines)

    def __getitem__(self, name: str) -> pd.Series:
        cells = _SEPARATOR.join(self._pieces[name]).split(_SEPARATOR)
        return pd.Series(cells, self.index, object, name)

    def first(self, name: str) -> str:
        return self._pieces[name][0].partition(_SEPARATOR)[0]

    def __contains__(self, name: object) -> bool:
        return name in self._pieces

    def __iter__(self) -> Iterator[str]:
        return iter(self._pieces)

    def __len__(self) -> int:
        return len(self._pieces)

    def map(self, change: Callable[[str], str]) -> pd.DataFrame:
        return pd.DataFrame({name: column.map(change) for name, column in self.items()})
