"""Finding the header and the cells in a table, however it was saved."""

import csv
import io
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import pandas as pd
from bs4 import UnicodeDammit

from radnet.cohort.reading.cells import Cells, FrameCells, Row, as_text, clean_cell, clean_cells
from radnet.cohort.reading.headers import column_key, compact, fold, names_ids
from radnet.errors import InputError

MAX_BYTES = 2_000_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 100_000
_HEADER_WITHIN_ROWS = 50
_SUMMARY_ROWS = {"total", "totals", "grand total", "sum", "mean", "average", "median"}


@dataclass(frozen=True)
class Sheet:
    """A table's cells as text, indexed by line in a file, or by row position in a DataFrame."""

    name: str
    cells: Cells
    folder: Path
    delimiter: str | None = None
    # The user's own names for the columns of cases and of patients.
    id_header: str | None = None
    patient_header: str | None = None

    def __post_init__(self) -> None:
        if self.cells.index.empty or not self.cells:
            raise InputError(f"{self.name} has a header and no cases.")

    def place(self, line: int) -> str:
        """For messages: "cohort.csv line 5"."""
        return f"{self.name} {self.cells.unit} {line}"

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
        return self.cells.first(column)

    @cached_property
    def id_columns(self) -> list[str]:
        """The columns whose header names an id, such as "Patient ID"."""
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
    check_file(path, "table")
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
    columns = _named_columns(path.name, header)
    ids = next((at for at in columns if wanted(header[at])), 0)
    cases = _case_rows(path.name, header, list(columns), ids, rows, is_text=delimiter is not None)
    try:
        cells = Cells(list(columns.values()), cases)
    except csv.Error as error:
        raise InputError(f"{path.name} is not a readable table: {error}.") from error
    return Sheet(path.name, cells, path.absolute().parent, delimiter, id_header, patient_header)


def sheet_from_frame(
    frame: pd.DataFrame, id_header: str | None = None, patient_header: str | None = None
) -> Sheet:
    """A DataFrame, with the values of the CSV that `to_csv` would write.

    Named levels of its index count as columns. Paths are relative to the working directory.
    """
    name = "the DataFrame"
    if frame.columns.nlevels > 1:
        raise InputError(
            f"{name} has {frame.columns.nlevels} levels of column names. Give each column one "
            'name, as with frame.columns = ["_".join(map(str, name)) for name in frame.columns].'
        )
    levels = [level for level in frame.index.names if level is not None and level not in frame]
    frame = frame.reset_index(levels).reset_index(drop=True)
    header = [clean_cell(str(column)) for column in frame]
    columns = _named_columns(name, header)
    frame = frame.iloc[:, list(columns)].set_axis(list(columns.values()), axis=1)
    sparse = [column for column, kind in frame.dtypes.items() if isinstance(kind, pd.SparseDtype)]
    frame = frame.assign(**{column: frame[column].sparse.to_dense() for column in sparse})
    if not frame.empty:
        frame = frame.loc[_case_positions(frame, id_header)]
    _check_row_count(name, len(frame.index))
    return Sheet(name, FrameCells(frame), Path.cwd(), None, id_header, patient_header)


def _case_positions(frame: pd.DataFrame, id_header: str | None) -> list[int]:
    """As in a file, blank rows, repeats of the header and closing totals are no cases."""
    header = list(frame)
    own = (name for name in header if compact(name) == compact(id_header or "case_id"))
    column = next(chain(own, filter(names_ids, header), header))
    ids = as_text(frame[column])
    positions = [
        position
        for position, cell in enumerate(ids)
        if cell not in ("", column) or _is_case(as_text(frame.iloc[position]), header)
    ]
    while positions and _is_total(ids[positions[-1]]):
        positions.pop()
    return positions


def check_file(path: Path, what: str = "file") -> None:
    if not path.is_file():
        raise InputError(f"The {what} {path} does not exist.")
    check_size(path.name, path.stat().st_size)


def check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name} holds {size:,} bytes, over the limit of {MAX_BYTES:,}.")


def as_utf8(data: bytes) -> bytes:
    """Text that is UTF-8, UTF-16 with its byte-order mark, or else Windows-1252."""
    text = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return (text or "").encode()


def csv_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def _text_rows(path: Path) -> Iterator[tuple[str | None, Iterator[Row]]]:
    """Each possible delimiter, with the rows that it gives."""
    data = as_utf8(path.read_bytes())
    for delimiter in ",;\t|":
        lines = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        yield delimiter, csv_rows(lines, delimiter)


def workbook_rows(path: Path) -> Iterator[tuple[str | None, Iterator[Row]]]:
    """The rows of each sheet, with None for its delimiter."""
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


def _head(rows: Iterator[Row]) -> list[Row]:
    """The first rows, which are consumed from `rows`."""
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


def _named_columns(name: str, header: Sequence[str]) -> dict[int, str]:
    """The columns to be read, by position."""
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{name} has {len(header):,} columns, over the limit of {MAX_COLUMNS:,}.")
    repeated = [column for column, count in Counter(header).items() if column and count > 1]
    if repeated:
        raise InputError(f"{name} has the column {repeated[0]!r} more than once. Rename one.")
    # A column with no name is left out, but for the first: pandas and R write their index there.
    return {at: column or "(no header)" for at, column in enumerate(header) if column or not at}


def _case_rows(
    name: str, header: list[str], named: list[int], ids: int, rows: Iterable[Row], is_text: bool
) -> Iterator[Row]:
    """The named cells of each row that is neither blank, the header again, nor a closing total."""
    pending: list[Row] = []
    count = 0
    for line, raw in rows:
        if not _is_case(row := clean_cells(raw), header):
            continue
        if is_text and (len(row) <= named[-1] or any(row[named[-1] + 1 :])):
            raise InputError(
                f"{name} line {line} has {len(row)} cells under a header of {named[-1] + 1}, so "
                "its values may be in the wrong columns. Give it one cell for each column, and "
                "put quotes around a cell that holds the separator."
            )
        _check_row_count(name, count := count + 1)
        pending.append((line, row if len(row) == len(named) else [row[index] for index in named]))
        if not _is_total(row[ids]):
            yield from pending
            pending.clear()


def _is_case(row: list[str], header: list[str]) -> bool:
    return any(row) and row != header


def _is_total(case_id: str) -> bool:
    return fold(case_id).rstrip(":") in _SUMMARY_ROWS


def _check_row_count(name: str, count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{name} has more than {MAX_ROWS:,} rows, which is the limit.")
