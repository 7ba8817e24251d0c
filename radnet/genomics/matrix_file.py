"""Reading an expression file, a block of rows at a time: it has too many cells to hold as text."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, filterfalse, islice
from pathlib import Path
from statistics import mode

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.reading import sheet
from radnet.cohort.reading.cells import Row, clean_cell
from radnet.cohort.reading.headers import column_key
from radnet.cohort.reading.values import parse_number
from radnet.errors import InputError

# The headers of columns of ids, whose cells may be all digits or all missing.
_ID_HEADER = re.compile(
    r"((entrez|ncbi|gene|sample|case|patient)_?)+(id)?|id|index|description|unnamed:_\d+|"
)
_CELLS_AT_ONCE = 200_000
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_SWAP_MARKS = str.maketrans(",.", ".,")
_SAMPLED_CELLS = 20_000
_NUMBER = re.compile(r"\s*[-+\u2212]?[\d.,]*\d\.?([eE][-+]?\d+)?\s*")
_HEAD_ROWS = 50
# Enough of a line to see its separator, and less than the longest cell that `csv` takes.
_HEAD_WIDTH = 20_000


@dataclass(frozen=True)
class MatrixFile:
    """A file's content, before it is known which axis has the samples. Columns go by position."""

    name: str
    header: list[str]
    values: FloatArray
    # The columns that hold measurements, and the text of those that may name the rows.
    measured: list[int]
    labels: dict[int, list[str]]
    # The first unreadable cell of a column. It matters only if the column is used.
    errors: dict[int, str]


def read_matrix_file(path: Path) -> MatrixFile:
    rows = _read_rows(path)
    header, head = _header(path.name, list(islice(rows, _HEAD_ROWS)))
    width = len(header)
    sample = [row for _, row in head if len(row) >= width and _filled(row) > 1]
    parser = MatrixParser(path.name, header, sample)
    text_counts = parser.count_text(sample)
    named = {at for at, name in enumerate(header) if _ID_HEADER.fullmatch(column_key(name))}
    text = named | {at for at, count in enumerate(text_counts) if 2 * count > len(sample)}
    labels: dict[int, list[str]] = {
        at: [] for at in range(width) if at == 0 or at in text or text_counts[at]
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
            values.append(parser.read(batch))
            batch = []
        batch.append((line, row[:width]))
    if not batch:
        raise InputError(f"{path.name} has a header and no rows of numbers.")
    values.append(parser.read(batch))
    measured = [at for at in range(width) if at not in text]
    return MatrixFile(path.name, header, np.vstack(values), measured, labels, parser.errors)


def _filled(row: Iterable[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _length(row: Sequence[str]) -> int:
    """The row's length without the empty cells at its end."""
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
        "genes in rows and samples in columns, or the reverse."
    )


class MatrixParser:
    """Parses a block of rows with pandas, or cell by cell where that fails."""

    def __init__(self, name: str, header: list[str], sample: list[list[str]]) -> None:
        """The `sample` of rows shows the decimal mark."""
        self.name, self.header = name, header
        self.errors: dict[int, str] = {}
        # The cells that are not plain numbers, with their values. None means text.
        self._irregular: dict[str, float | None] = {}
        cells = islice(chain.from_iterable(row[1:] for row in sample), _SAMPLED_CELLS)
        numbers = [cell.strip() for cell in cells if _NUMBER.fullmatch(cell)]
        marked = [cell for cell in numbers if "." in cell or "," in cell]
        hundreds = any(cell.isdigit() and len(cell) == 3 for cell in numbers)
        if marked and hundreds and all(map(_THOUSANDS.fullmatch, marked)):
            raise InputError(
                f"{name} has {marked[0]!r}, which could be a decimal or a whole number. Save it "
                "with decimal points and no thousands separators."
            )
        commas = sum(cell.rfind(",") > cell.rfind(".") for cell in marked)
        self._decimal_comma = 2 * commas > len(marked)

    def count_text(self, sample: list[list[str]]) -> list[int]:
        """How many cells of each column are neither a number nor a mark for a missing one."""
        irregular = filterfalse(_NUMBER.fullmatch, set(chain.from_iterable(sample)))
        words = {cell for cell in irregular if self._parse_cell(cell) is None}
        return [sum(row[at] in words for row in sample) for at in range(len(self.header))]

    def read(self, rows: Sequence[Row]) -> FloatArray:
        missing = [cell for cell, value in self._irregular.items() if value and np.isnan(value)]
        # The log of zero is not missing at random, so it stays infinite and gets a warning.
        missing = [cell for cell in missing if "inf" not in cell.lower()]
        # As one long column, pandas reads a wide matrix as quickly as a tall one.
        column = "".join("\n".join(row) + "\n" for _, row in rows)
        with suppress(ValueError):
            values = pd.read_csv(
                io.BytesIO(column.encode()),
                sep="\x1f",
                names=["cell"],
                dtype=float,
                decimal="," if self._decimal_comma else ".",
                na_values=["", "nan", *missing],
                keep_default_na=False,
                skip_blank_lines=False,
                quoting=csv.QUOTE_NONE,
            )
            return values.to_numpy().reshape(len(rows), len(self.header))
        return np.array([self._cell_by_cell(line, row) for line, row in rows])

    def _cell_by_cell(self, line: int, row: list[str]) -> list[float]:
        values = []
        for at, cell in enumerate(row):
            try:
                values.append(float(cell.translate(_SWAP_MARKS) if self._decimal_comma else cell))
            except ValueError:
                value = self._parse_cell(cell)
                values.append(np.nan if value is None else value)
                if value is None and at not in self.errors:
                    self.errors[at] = (
                        f"{self.name} line {line}: {self.header[at]} is {cell!r} among numbers. "
                        "Type a plain number there, or leave the cell empty."
                    )
        return values

    def _parse_cell(self, cell: str) -> float | None:
        """A cell as a cohort's table would read it."""
        if cell not in self._irregular:
            self._irregular[cell] = parse_number(clean_cell(cell))
        return self._irregular[cell]


def open_text(path: Path) -> io.TextIOWrapper:
    """Open a text file, gzipped or not, and detect its encoding."""
    sheet.check_file(path)
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(sheet.MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path.name} is damaged ({error}). Copy it again.") from error
        sheet.check_size(path.name, len(content))
    if b"\0" in (content := sheet.as_utf8(content)):
        raise InputError(f"{path.name} is not text. Save it with tabs between its cells.")
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def _read_rows(path: Path) -> Iterator[Row]:
    """Each row with its line. Lines that begin with "!" are GEO's description, and are skipped."""
    sheet.check_file(path)
    for line, row in _sheet_rows(path) if zipfile.is_zipfile(path) else _text_rows(path):
        if any(row) and not row[0].startswith("!"):
            yield line, row


def _text_rows(path: Path) -> Iterator[Row]:
    text = open_text(path)
    head = list(islice((line[:_HEAD_WIDTH] for line in text if line[0] != "!"), _HEAD_ROWS))
    text.seek(0)
    try:
        delimiter = max("\t,;| ", key=lambda one: _count_numbers(csv.reader(head, delimiter=one)))
        yield from sheet.csv_rows(text, delimiter)
    except csv.Error as error:
        raise InputError(f"{path.name} is not a readable table: {error}.") from error


def _sheet_rows(path: Path) -> list[Row]:
    """The one sheet that is mostly numbers."""
    found = []
    for _, numbered in sheet.workbook_rows(path):
        rows = list(numbered)
        head = [row for _, row in rows[:_HEAD_ROWS]]
        if 2 * _count_numbers(head) > sum(bool(cell) for row in head for cell in row):
            found.append(rows)
    if len(found) > 1:
        raise InputError(f"{path.name} has numbers on several sheets. Save one on its own.")
    return found[0] if found else []


def _count_numbers(rows: Iterable[list[str]]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for row in rows for cell in row)
