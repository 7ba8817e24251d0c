"""A matrix file as a header, columns of names and numbers, before its axes are known."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.sheet import Row, Sheet, _clean, column_key
from radnet.cohort.values import NumberReader
from radnet.errors import InputError
from radnet.genomics.rows import HEAD_ROWS, NUMBER, read_rows

# Headers of names, which may be all digits or all missing.
_NAMES = re.compile(
    r"((entrez|ncbi|gene|sample|case|patient)_?)+(id)?|id|index|description|unnamed:_\d+|"
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_SWAP_MARKS = str.maketrans(",.", ".,")
_SAMPLED_CELLS = 20_000


@dataclass(frozen=True)
class Grid:
    """Columns are known by their position in the file."""

    name: str
    header: list[str]
    lines: list[int]
    values: FloatArray
    # The columns that hold measurements, and the text of those that may name the rows.
    measured: list[int]
    labels: dict[int, list[str]]
    # The first unreadable cell of a column. It matters only if the column is used.
    faults: dict[int, str]


def read_grid(path: Path) -> Grid:
    rows = read_rows(path)
    header, head = _header(path.name, list(islice(rows, HEAD_ROWS)))
    width = len(header)
    sample = [row for _, row in head if len(row) >= width and _filled(row) > 1]
    numbers = _Numbers(path.name, header, sample)
    words = numbers.words(sample)
    named = {at for at, name in enumerate(header) if _NAMES.fullmatch(column_key(name))}
    text = named | {at for at, count in enumerate(words) if 2 * count > len(sample)}
    labels: dict[int, list[str]] = {
        at: [] for at in range(width) if at == 0 or at in text or words[at]
    }
    lines, values = [], []
    for line, row in chain(head, rows):
        if (len(row) < width or not any(row[1:])) and _filled(row) < 2:
            continue
        if len(row) < width or _filled(row[width:]):
            raise InputError(
                f"{path.name} line {line} has {len(row)} cells under a header of {width}, so its "
                "values may be in the wrong columns. Give it one cell for each column."
            )
        if all(_clean(cell) == name for cell, name in zip(row, header, strict=False)):
            continue
        for at, cells in labels.items():
            cells.append(_clean(row[at]))
        for at in text:
            row[at] = "nan"
        lines.append(line)
        values.append(numbers.read(line, row[:width]))
    if not values:
        raise InputError(f"{path.name} has a header and no rows of numbers.")
    measured = [at for at in range(width) if at not in text]
    return Grid(path.name, header, lines, np.array(values), measured, labels, numbers.faults)


def _filled(row: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _length(row: Sequence[str]) -> int:
    """Without the empty cells at its end."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def _header(name: str, head: list[Row]) -> tuple[list[str], list[Row]]:
    """The first row that is nearly as wide as the matrix, and the rows under it."""
    widths = [_length(row) for _, row in head if _filled(row) > 2]
    width = mode(widths) if widths else np.inf
    for at, (_, row) in enumerate(head):
        if _filled(row) > max(width / 2, 2):
            header, body = [_clean(cell) for cell in row[: _length(row)]], head[at + 1 :]
            # R's write.table gives the row names no header.
            shifted = body and header[0] and all(len(row) > len(header) for _, row in body)
            return [""] * bool(shifted and width > len(header)) + header, body
    raise InputError(
        f"{name} holds no matrix. An expression file is a CSV, TSV or xlsx table of numbers, with "
        "genes along one edge and samples along the other."
    )


class _Numbers:
    """Reads a row at once. Only a cell that is not a plain number gets a closer look."""

    def __init__(self, name: str, header: list[str], sample: list[list[str]]) -> None:
        self.name, self.header = name, header
        self.faults: dict[int, str] = {}
        self._odd: dict[str, float | None] = {}
        cells = islice(chain.from_iterable(row[1:] for row in sample), _SAMPLED_CELLS)
        numbers = [cell.strip() for cell in cells if NUMBER.fullmatch(cell)]
        marked = [cell for cell in numbers if "." in cell or "," in cell]
        hundreds = any(cell.isdigit() and len(cell) == 3 for cell in numbers)
        if marked and hundreds and all(map(_THOUSANDS.fullmatch, marked)):
            raise InputError(
                f"{name} has {marked[0]!r}, which could be a decimal or a whole number. Save it "
                "with decimal points and no thousands separators."
            )
        self._commas = 2 * sum(cell.rfind(",") > cell.rfind(".") for cell in marked) > len(marked)

    def words(self, sample: list[list[str]]) -> list[int]:
        """How many cells of each column are neither a number nor a mark for a missing one."""
        cells = set(chain.from_iterable(sample))
        words = {cell for cell in cells if not NUMBER.fullmatch(cell) and self._one(cell) is None}
        return [sum(row[at] in words for row in sample) for at in range(len(self.header))]

    def read(self, line: int, row: list[str]) -> FloatArray:
        plain = [cell.translate(_SWAP_MARKS) for cell in row] if self._commas else row
        with suppress(ValueError):
            return np.array(plain, dtype=float)
        values = []
        for at, cell in enumerate(plain):
            try:
                values.append(float(cell))
            except ValueError:
                value = self._one(row[at])
                values.append(np.nan if value is None else value)
                if value is None and at not in self.faults:
                    self.faults[at] = (
                        f"{self.name} line {line}: {self.header[at]} is {row[at]!r} among numbers. "
                        "Type a plain number there, or leave the cell empty."
                    )
        return np.array(values)

    def _one(self, cell: str) -> float | None:
        """A cell as a cohort's table would read it. None if it is text, or could be two numbers."""
        if cell not in self._odd:
            sheet = Sheet(self.name, pd.DataFrame([[_clean(cell)]], columns=["cell"]), Path(), "\t")
            try:
                self._odd[cell] = float(NumberReader(sheet).read("cell").iloc[0])
            except InputError:
                self._odd[cell] = None
        return self._odd[cell]
