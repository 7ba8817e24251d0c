"""A table's cells as text, from a file or from a DataFrame."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.files import unquote_formula

# A line number, and the cells on that line.
Row = tuple[int, list[str]]
# No cleaned cell holds it.
_SEPARATOR = "\0"
_ROWS_AT_ONCE = 100


def clean_cell(cell: str) -> str:
    """The cell without invisible characters, outer spaces, or the quote that escapes a formula."""
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", re.sub("[\0\ufeff\u200b]", "", cell))
    return unquote_formula(cell.strip())


def clean_cells(cells: list[str]) -> list[str]:
    """`clean_cell` for each. One check of the joined text settles the usual case."""
    text = "".join(cells)
    if text.isascii() and text.isprintable() and " " not in text and "'" not in text:
        return cells
    return [clean_cell(cell) for cell in cells]


class Cells(Mapping[str, pd.Series]):
    """A file's columns by name, each indexed by line.

    A column is kept as a few joined strings: a string for each cell takes eight times the memory.
    """

    # What messages call an entry of the index.
    unit = "line"

    def __init__(self, names: Sequence[str], rows: Iterable[Row]) -> None:
        self._columns: dict[str, Any] = {name: [] for name in names}
        lines: list[int] = []
        rows = iter(rows)
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            lines += [line for line, _ in batch]
            columns = zip(*(row for _, row in batch), strict=True)
            for pieces, column in zip(self._columns.values(), columns, strict=True):
                pieces.append(_SEPARATOR.join(column))
        self.index = pd.Index(lines)

    def __getitem__(self, name: str) -> pd.Series:
        cells = _SEPARATOR.join(self._columns[name]).split(_SEPARATOR)
        return pd.Series(cells, self.index, object, name)

    def first(self, name: str) -> str:
        return self._columns[name][0].partition(_SEPARATOR)[0]

    def numbers(self, name: str) -> FloatArray | None:
        """The column's values, if they are stored as numbers and need no parsing."""
        return None

    def __contains__(self, name: object) -> bool:
        return name in self._columns

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


class FrameCells(Cells):
    """A DataFrame's columns by name, each indexed by row position.

    A column becomes text only on demand, since formatting floats is slower than parsing them.
    """

    unit = "row"

    def __init__(self, frame: pd.DataFrame) -> None:
        self._columns, self.index = dict(frame.items()), frame.index

    def __getitem__(self, name: str) -> pd.Series:
        return pd.Series(as_text(self._columns[name]), self.index, object, name)

    def first(self, name: str) -> str:
        return as_text(self._columns[name].iloc[:1])[0]

    def numbers(self, name: str) -> FloatArray | None:
        column = self._columns[name]
        return _as_float64(column) if column.dtype.kind in "iuf" else None


def as_text(values: pd.Series) -> list[str]:
    """The cells that `to_csv` writes for a column, cleaned as those of a file are."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        names = [*as_text(values.cat.categories.to_series()), ""]
        return [names[code] for code in values.cat.codes]
    # pandas writes a float32 with its own digits, and a column of dates without the time of day.
    formatted = values.astype(str) if values.dtype.kind in "fmM" else values
    cells = list(map(str, formatted.tolist()))
    for row in np.flatnonzero(values.isna()):
        cells[row] = ""
    return clean_cells(cells)


def _as_float64(column: pd.Series) -> FloatArray:
    """A float32 goes through its shortest decimal, as in a CSV: 0.1 is 0.1, not 0.10000000149."""
    if column.dtype.kind == "f" and column.dtype.itemsize < 8:
        narrow = column.to_numpy(f"f{column.dtype.itemsize}", na_value=np.nan)
        return narrow.astype(bytes).astype(float)
    return column.to_numpy(float, na_value=np.nan)
