"""A matrix file as a header, columns of names and numbers, before its axes are known."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import mode

import numpy as np

from radnet.arrays import FloatArray
from radnet.cohort.reading.cells import Row, clean_cell
from radnet.cohort.reading.headers import column_key
from radnet.errors import InputError
from radnet.genomics.numbers import Numbers
from radnet.genomics.rows import HEAD_ROWS, read_rows

# Headers of names, which may be all digits or all missing.
_NAMES = re.compile(
    r"((entrez|ncbi|gene|sample|case|patient)_?)+(id)?|id|index|description|unnamed:_\d+|"
)
_CELLS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Grid:
    """Columns are known by their position in the file."""

    name: str
    header: list[str]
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
    numbers = Numbers(path.name, header, sample)
    words = numbers.words(sample)
    named = {at for at, name in enumerate(header) if _NAMES.fullmatch(column_key(name))}
    text = named | {at for at, count in enumerate(words) if 2 * count > len(sample)}
    labels: dict[int, list[str]] = {
        at: [] for at in range(width) if at == 0 or at in text or words[at]
    }
    values: list[FloatArray] = []
    batch: list[Row] = []
    for line, row in chain(head, rows):
        if (len(row) < width or not any(row[1:])) and _filled(row) < 2:
            continue
        if len(row) < width or _filled(row[width:]):
            raise InputError(
                f"{path.name} line {line} has {len(row)} cells under a header of {width}, so its "
                "values may be in the wrong columns. Give it one cell for each column."
            )
        if all(clean_cell(cell) == name for cell, name in zip(row, header, strict=False)):
            continue
        for at, cells in labels.items():
            cells.append(clean_cell(row[at]))
        for at in text:
            row[at] = "nan"
        if len(batch) * width > _CELLS_AT_ONCE:
            values.append(numbers.read(batch))
            batch = []
        batch.append((line, row[:width]))
    if not batch:
        raise InputError(f"{path.name} has a header and no rows of numbers.")
    measured = [at for at in range(width) if at not in text]
    return Grid(
        path.name,
        header,
        np.vstack([*values, numbers.read(batch)]),
        measured,
        labels,
        numbers.faults,
    )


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
            header, body = [clean_cell(cell) for cell in row[: _length(row)]], head[at + 1 :]
            # R's write.table gives the row names no header.
            shifted = body and header[0] and all(len(row) > len(header) for _, row in body)
            return [""] * bool(shifted and width > len(header)) + header, body
    raise InputError(
        f"{name} holds no matrix. An expression file is a CSV, TSV or xlsx table of numbers, with "
        "genes along one edge and samples along the other."
    )
