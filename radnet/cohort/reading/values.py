"""Turning a column of text cells into numbers or categories."""

import re
from collections import Counter
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.reading.headers import fold
from radnet.cohort.reading.sheet import Sheet
from radnet.errors import InputError

_MISSING = {"", "na", "n/a", "n.a", "n.a.", "nan", "<na>", "null"} | {
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!")
}
# Among categories these can be real answers: toxicity "none", marker "-".
_MISSING_AMONG_NUMBERS = _MISSING | {
    *("-", "--", "\u2013", "\u2014", ".", "?", "none", "unknown", "missing", "nd", "inf", "-inf"),
    *("'--", "[not available]", "[not applicable]", "[not evaluated]", "[unknown]"),
}
# Decimal mark to the numbers that are written with it, thousands separators allowed.
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} '\u2019\u00a0\u202f]\d{{3}})+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_MINUS_SIGNS = str.maketrans("\u2212\u2013", "--")
_SAMPLE = 200
_MANY_NUMBERS = 8
_MEASUREMENT = re.compile(
    r"[+-]?\d[\d.,]* ?(%|[mc]m[23\u00b2\u00b3]?|ml|kg|y|years?)", re.IGNORECASE
)


# A number with any unit or wrapping, as in "4.2 ng/mL" or "np.float64(1.2)".
_WRAPPED = re.compile(r"(np\.\w+\(|[\[<>~])?[+-]?\d+([.,]\d+)?([\])]| ?[^\W\d][\w/]{0,7})?")
_STAGE = re.compile(r"\d([a-dA-D]\d?)?")


def as_categories(cells: pd.Series) -> pd.Series:
    """Cells as text, NaN where missing. Spellings of one class become its commonest one."""
    spelling: dict[str, str] = {}
    counts = Counter(_without_zero_decimals(cell) for cell in cells)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        spelling.setdefault(fold(text), " ".join(text.split()))
    keys = [fold(_without_zero_decimals(cell)) for cell in cells]
    values = [np.nan if key in _MISSING else spelling[key] for key in keys]
    return pd.Series(values, cells.index, dtype=object)


def is_fraction(cell: str) -> bool:
    return bool(re.fullmatch(r"[+-]?\d*[.,]\d*[1-9]\d*([eE][+-]?\d+)?", cell))


def parse_number(cell: str) -> float | None:
    """One cell as a number, NaN if missing. None if it is text, or as ambiguous as "1,234"."""
    (cell,) = _without_missing([cell])
    if not cell:
        return np.nan
    marks = _marks(cell)
    if not marks or (len(marks) == 2 and ("." in cell or "," in cell)):
        return None
    return _to_float(cell, None)


def _without_zero_decimals(cell: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)


class NumberReader:
    """Reads numbers, inferring the decimal mark from their column or else from the table."""

    def __init__(self, sheet: Sheet, bad_lines: dict[int, str] | None = None) -> None:
        """A cell that is not a number is refused or, if `bad_lines` is given, recorded there."""
        self.sheet, self.bad_lines = sheet, bad_lines

    def is_numeric(self, column: str) -> bool:
        """Whether half of the filled cells are numbers, or it has many different numbers.

        Such a column is read as numbers or refused, and never taken for categories.
        """
        if self.sheet.cells.numbers(column) is not None:
            return True
        cells = self.sheet.cells[column].tolist()
        # For most columns, it is enough that evenly spaced cells are all numbers.
        sample = self._plain(cells[:: len(cells) // _SAMPLE + 1])
        if sample is not None and not np.isnan(sample).all():
            return True
        filled = [cell for cell in _without_missing(cells) if cell]
        numbers = [cell for cell in filled if _marks(cell) or _MEASUREMENT.fullmatch(cell)]
        if len(numbers) < len(filled) and all(map(_STAGE.fullmatch, filled)):
            return False
        return 2 * len(numbers) >= len(filled) or len(set(numbers)) >= _MANY_NUMBERS

    def has_numbers(self, column: str) -> bool:
        """A looser `is_numeric`: a few plain numbers will do, or many with units or brackets."""
        if self.is_numeric(column):
            return True
        cells = [cell for cell in _without_missing(self.sheet.cells[column].tolist()) if cell]
        if all(map(_STAGE.fullmatch, cells)):
            return False
        plain = list(filter(_marks, cells))
        wrapped = set(filter(_WRAPPED.fullmatch, cells))
        measured = len(wrapped) >= _MANY_NUMBERS and any(
            re.search(r"\d[.,]\d| ", one) for one in wrapped
        )
        return measured or len(set(plain)) >= 3 or len(plain) >= max(3, len(cells) / 10)

    def read(self, column: str) -> pd.Series:
        if (values := self.sheet.cells.numbers(column)) is None:
            cells = self.sheet.cells[column].tolist()
            if (values := self._plain(cells)) is None:
                values = self._parsed(column, _without_missing(cells))
        return pd.Series(np.where(np.isfinite(values), values, np.nan), self.sheet.cells.index)

    def _plain(self, cells: list[str]) -> FloatArray | None:
        """The fast path for a column of plain numbers. None if it must be parsed cell by cell."""
        if not _only_digits(text := "".join(cells)):
            cells = _without_missing(cells)
            text = "".join(cells)
        marks = "".join(mark for mark in ".," if mark in text)
        # A mark is the decimal one if a cell shows it, or if the delimiter allows no other.
        usual = not marks or (marks == "." and self.sheet.delimiter in (",", None))
        if not _only_digits(text) or len(marks) > 1 or not (usual or marks in map(_marks, cells)):
            return None
        if marks == "," or "" in cells:
            cells = [cell.replace(",", ".") or "nan" for cell in cells]
        with suppress(ValueError):
            return np.array(cells, dtype=float)
        return None

    def _parsed(self, column: str, cells: list[str]) -> FloatArray:
        shown: set[str] = set()
        undecided = None
        for row, (line, cell) in enumerate(zip(self.sheet.cells.index, cells, strict=True)):
            marks = _marks(cell) if cell else ".,"
            if not marks:
                finding = f"{self.sheet.place(line)}: {column} is {cell!r} among numbers."
                if self.bad_lines is None:
                    raise InputError(
                        f"{finding} Type a number, leave the cell empty, or list the column in "
                        "data.ignore."
                    )
                self.bad_lines[line], cells[row] = f"{finding} Type a number there.", ""
                continue
            if len(marks) == 1:
                shown.add(marks)
            elif "." in cell or "," in cell:
                undecided = undecided or (line, cell)
        mark = self._decimal_mark(column, shown, undecided) if undecided else None
        return np.array([_to_float(cell, mark) if cell else np.nan for cell in cells])

    def _decimal_mark(self, column: str, shown: set[str], undecided: tuple[int, str]) -> str:
        """The mark for a cell such as "1,234", which could be read both ways."""
        line, cell = undecided
        if len(shown) == 1:
            return shown.pop()
        if "." in cell and self.sheet.delimiter in (",", None):
            return "."
        # A table of decimal points may still hold one column that was typed with commas.
        if not shown and self._table_marks == {"." if "." in cell else ","}:
            return next(iter(self._table_marks))
        if not shown and "," in cell and self.sheet.delimiter == ";" and not self._table_marks:
            return ","
        raise InputError(
            f"{self.sheet.place(line)}: {column} is {cell!r}, which could be a decimal or a "
            "whole number. Save the table with decimal points and no thousands separators."
        )

    @cached_property
    def _table_marks(self) -> set[str]:
        columns = (set(self.sheet.cells[column].tolist()) for column in self.sheet.cells)
        found = {_marks(cell) for cells in columns for cell in cells}
        return found & {".", ","}


def _without_missing(cells: list[str]) -> list[str]:
    return [
        "" if cell.casefold() in _MISSING_AMONG_NUMBERS else cell.translate(_MINUS_SIGNS)
        for cell in cells
    ]


def _only_digits(text: str) -> bool:
    return not text.encode(errors="replace").translate(None, b"0123456789.,eE+-")


def _marks(cell: str) -> str:
    """The decimal marks under which a cell is a number."""
    return "." * bool(_NUMBER["."].fullmatch(cell)) + "," * bool(_NUMBER[","].fullmatch(cell))


def _to_float(cell: str, mark: str | None) -> float:
    if "," not in cell and mark != ",":
        try:
            return float(cell)
        except ValueError:
            pass
    marks = _marks(cell)
    mark = marks if len(marks) == 1 else mark or "."
    return float(re.sub(rf"[^\deE+\-{mark}]", "", cell).replace(",", "."))
