"""Finding the header and the cells in a table, however it was saved."""

import csv
import io
import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd
from bs4 import UnicodeDammit

from radnet.cohort.reading.cells import Cells, Row
from radnet.cohort.reading.headers import column_key, compact, fold, names_ids
from radnet.errors import InputError
from radnet.files import unquote_formula

MAX_BYTES = 2_000_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 100_000
_HEADER_WITHIN_ROWS = 50
_SUMMARY_ROWS = {"total", "totals", "grand total", "sum", "mean", "average", "median"}


@dataclass(frozen=True)
class Sheet:
    """A table's cells as text, indexed by their line in the file."""

    name: str
    cells: Cells | pd.DataFrame
    folder: Path
    delimiter: str | None = None
    # The user's own names for the columns of cases and of patients.
    id_header: str | None = None
    patient_header: str | None = None

    def find(self, wanted: str) -> str | None:
        """The header that means `wanted`: "Case ID" for "case_id"."""
        if wanted in self.cells:
            return wanted
        found = self._by_key.get(column_key(wanted), [])
        if len(found) > 1:
            raise InputError(f"{self.name}: {wanted!r} could be any of {found}. Rename one.")
        return found[0] if found else None

    def require(self, wanted: str, purpose: str) -> str:
        found = self.find(wanted)
        if found is None:
            shown = ", ".join(islice(self.cells, 15)) + (", ..." * (len(self.cells) > 15))
            raise InputError(f"{self.name} has no column {wanted!r} ({purpose}). It has: {shown}.")
        return found

    def first_cell(self, column: str) -> str:
        cells = self.cells
        return cells.first(column) if isinstance(cells, Cells) else cells[column].iloc[0]

    @cached_property
    def id_columns(self) -> list[str]:
        """Those whose header is that of an id."""
        return list(filter(names_ids, self.cells))

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.cells:
            names[column_key(name)].append(name)
        return names


def read_sheet(
    path: Path, id_header: str | None = None, patient_header: str | None = None
) -> Sheet:
    """Read a CSV, TSV or xlsx file. Its header is the first row that names a column of ids."""
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.")
    check_size(path.name, path.stat().st_size)
    candidates = workbook_rows(path) if zipfile.is_zipfile(path) else _text_rows(path)
    heads = [(delimiter, _head(rows), rows) for delimiter, rows in candidates]
    own, patients = compact(id_header or "case_id"), compact(patient_header or "patient_id")
    rules: list[Callable[[str], bool]] = [lambda cell: compact(cell) == own]
    rules += [lambda cell: compact(cell) == patients or names_ids(cell)] * (not id_header)
    for wanted in rules:
        found = [
            (delimiter, [clean_cell(cell) for cell in head[at][1]], chain(head[at + 1 :], rows))
            for delimiter, head, rows in heads
            if (at := _find_header(head, wanted)) is not None
        ]
        if found:
            break
    else:
        raise InputError(
            f"{path.name} has no {id_header or 'case_id'} column. A cohort table is a CSV, TSV or "
            "xlsx file with one row for each case, under a header row. Call the column that names "
            "the cases case_id, or give its name as data.id."
        )
    if len(found) > 1 and found[0][0] is None:
        raise InputError(f"{path.name} has cases on several sheets. Save one on its own.")
    delimiter, header, rows = max(found, key=lambda candidate: len(candidate[1]))
    try:
        cells = _to_cells(path.name, header, rows, wanted, exact=delimiter is not None)
    except csv.Error as error:
        raise InputError(f"{path.name} is not a readable table: {error}.") from error
    return Sheet(path.name, cells, path.absolute().parent, delimiter, id_header, patient_header)


def sheet_from_frame(
    frame: pd.DataFrame, id_header: str | None = None, patient_header: str | None = None
) -> Sheet:
    """A DataFrame as a table whose paths are relative to the working directory."""
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()
    rows = [["" if pd.isna(cell) else str(cell) for cell in row] for row in frame.to_numpy(object)]
    header = [clean_cell(str(name)) for name in frame]
    cells = _to_cells("the DataFrame", header, enumerate(rows), names_ids)
    return Sheet("the DataFrame", cells, Path.cwd(), None, id_header, patient_header)


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds {size:,} bytes, over the limit of {MAX_BYTES:,}.")


def as_utf8(data: bytes) -> bytes:
    """Text that is UTF-8, UTF-16 with its byte-order mark, or else Windows-1252."""
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return (text or "").encode()


def _text_rows(path: Path) -> Iterator[tuple[str | None, Iterator[Row]]]:
    data = as_utf8(path.read_bytes())
    for delimiter in ",;\t|":
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        yield delimiter, _numbered(reader)


def _numbered(reader: Any) -> Iterator[Row]:
    for row in reader:
        yield reader.line_num, row


def workbook_rows(path: Path) -> Iterator[tuple[str | None, Iterator[Row]]]:
    try:
        with zipfile.ZipFile(path) as archive:
            check_size(path.name, sum(part.file_size for part in archive.infolist()))
        sheets = pd.read_excel(
            path, None, header=None, dtype=str, na_filter=False, engine="openpyxl"
        )
    except (OSError, KeyError, ValueError, SyntaxError, zipfile.BadZipFile) as error:
        raise InputError(f"{path.name} is not a readable xlsx workbook: {error}") from error
    for sheet in sheets.values():
        yield None, enumerate(sheet.fillna("").to_numpy().tolist(), start=1)


def clean_cell(cell: str) -> str:
    if not (cell.isascii() and cell.isprintable()):
        cell = unicodedata.normalize("NFC", re.sub("[\0\ufeff\u200b]", "", cell))
    return unquote_formula(cell.strip())


def _is_clean(text: str) -> bool:
    """Whether `clean_cell` would change no part of this text."""
    return text.isascii() and text.isprintable() and " " not in text and "'" not in text


def _head(rows: Iterator[Row]) -> list[Row]:
    """The top rows, which are taken out of `rows`."""
    head = []
    try:
        for row in islice(rows, _HEADER_WITHIN_ROWS):
            head.append(row)
    except csv.Error:
        # Under the wrong delimiter a wide header is one cell, over the csv module's limit.
        return []
    return head


def _find_header(head: Sequence[Row], wanted: Callable[[str], bool]) -> int | None:
    """The first row with a `wanted` name that is neither a title nor a case."""
    widths = [sum(map(bool, row)) for _, row in head]
    for at, (_, row) in enumerate(head):
        for place, cell in enumerate(row):
            if not (cell and wanted(cell)):
                continue
            # "case" and "patient" are classes too, and then stand in other rows as well.
            below = (other[place : place + 1] for _, other in head[at + 1 :] if other != row)
            if compact(cell) == "caseid" or (2 * widths[at] > max(widths) and [cell] not in below):
                return at
    return None


def _to_cells(
    name: str,
    header: Sequence[str],
    rows: Iterable[Row],
    is_id: Callable[[str], bool],
    exact: bool = False,
) -> Cells:
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{name} has {len(header):,} columns, over the limit of {MAX_COLUMNS:,}.")
    repeated = [column for column, count in Counter(header).items() if column and count > 1]
    if repeated:
        raise InputError(f"{name} has the column {repeated[0]!r} more than once. Rename one.")
    # A column with no name is left out, but for the first: pandas and R write their index there.
    named = [index for index, column in enumerate(header) if column or not index]
    ids = next((index for index in named if is_id(header[index])), 0)
    cases = _cases(name, header, named, ids, rows, exact)
    cells = Cells([header[index] or "(no header)" for index in named], cases)
    if cells.index.empty:
        raise InputError(f"{name} has a header and no cases.")
    return cells


def _cases(
    name: str, header: Sequence[str], named: list[int], ids: int, rows: Iterable[Row], exact: bool
) -> Iterator[Row]:
    """The named cells of each row that is neither blank, the header again, nor a closing total."""
    totals: list[Row] = []
    count = 0
    for line, raw in rows:
        row = raw if _is_clean("".join(raw)) else [clean_cell(cell) for cell in raw]
        if not any(row) or row == header:
            continue
        if exact and (len(row) <= named[-1] or any(row[named[-1] + 1 :])):
            raise InputError(
                f"{name} line {line} has {len(row)} cells under a header of {named[-1] + 1}, so "
                "its values may be in the wrong columns. Give it one cell for each column, and "
                "put quotes around a cell that holds the separator."
            )
        if (count := count + 1) > MAX_ROWS:
            raise InputError(f"{name} has more than {MAX_ROWS:,} rows, which is the limit.")
        totals.append((line, row if len(row) == len(named) else [row[index] for index in named]))
        if fold(row[ids]).rstrip(":") not in _SUMMARY_ROWS:
            yield from totals
            totals.clear()
