"""The rows of a matrix file, one at a time: it has too many cells to hold as text."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from radnet.cohort.reading.cells import Row
from radnet.cohort.reading.sheet import MAX_BYTES, as_utf8, check_size, workbook_rows
from radnet.errors import InputError

NUMBER = re.compile(r"\s*[-+\u2212]?[\d.,]*\d\.?([eE][-+]?\d+)?\s*")
HEAD_ROWS = 50
# Enough of a line to see its separator, and less than the longest cell that `csv` takes.
_HEAD_WIDTH = 20_000


def open_text(path: Path) -> io.TextIOWrapper:
    """A text file, gzipped or not, in the encoding that it shows."""
    _check_file(path)
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{path.name} is damaged ({error}). Copy it again.") from error
        check_size(path.name, len(content))
    if b"\0" in (content := as_utf8(content)):
        raise InputError(f"{path.name} is not text. Save it with tabs between its cells.")
    return io.TextIOWrapper(io.BytesIO(content), "utf-8")


def read_rows(path: Path) -> Iterator[Row]:
    """Each row with its line. Lines that begin with "!" are GEO's description, and are skipped."""
    _check_file(path)
    for line, row in _sheet_rows(path) if zipfile.is_zipfile(path) else _text_rows(path):
        if any(row) and not row[0].startswith("!"):
            yield line, row


def _check_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"The file {path} does not exist.")
    check_size(path.name, path.stat().st_size)


def _text_rows(path: Path) -> Iterator[Row]:
    text = open_text(path)
    head = list(islice((line[:_HEAD_WIDTH] for line in text if line[0] != "!"), HEAD_ROWS))
    text.seek(0)
    try:
        delimiter = max("\t,;| ", key=lambda mark: _numbers(csv.reader(head, delimiter=mark)))
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        raise InputError(f"{path.name} is not a readable table: {error}.") from error


def _sheet_rows(path: Path) -> list[Row]:
    """The one sheet that is mostly numbers."""
    found = []
    for _, numbered in workbook_rows(path):
        rows = list(numbered)
        head = [row for _, row in rows[:HEAD_ROWS]]
        if 2 * _numbers(iter(head)) > sum(bool(cell) for row in head for cell in row):
            found.append(rows)
    if len(found) > 1:
        raise InputError(f"{path.name} has numbers on several sheets. Save one on its own.")
    return found[0] if found else []


def _numbers(rows: Iterator[list[str]]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for row in rows for cell in row)
