"""Millions of cells as numbers."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.reading.cells import Row, clean_cell
from radnet.cohort.reading.values import parse_number
from radnet.errors import InputError
from radnet.genomics.rows import NUMBER

_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")
_SWAP_MARKS = str.maketrans(",.", ".,")
_SAMPLED_CELLS = 20_000


class Numbers:
    """Reads many rows at once. Only where that fails does each cell get a closer look."""

    def __init__(self, name: str, header: list[str], sample: list[list[str]]) -> None:
        """The `sample` of rows shows the decimal mark."""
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

    def read(self, rows: Sequence[Row]) -> FloatArray:
        missing = [cell for cell, value in self._odd.items() if value and np.isnan(value)]
        # The log of zero is not missing by chance, so it stays infinite and gets a warning.
        missing = [cell for cell in missing if "inf" not in cell.lower()]
        # As one long column, pandas reads a wide matrix as quickly as a tall one.
        column = "".join("\n".join(row) + "\n" for _, row in rows)
        with suppress(ValueError):
            values = pd.read_csv(
                io.BytesIO(column.encode()),
                sep="\x1f",
                names=["cell"],
                dtype=float,
                decimal="," if self._commas else ".",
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
                values.append(float(cell.translate(_SWAP_MARKS) if self._commas else cell))
            except ValueError:
                value = self._one(cell)
                values.append(np.nan if value is None else value)
                if value is None and at not in self.faults:
                    self.faults[at] = (
                        f"{self.name} line {line}: {self.header[at]} is {cell!r} among numbers. "
                        "Type a plain number there, or leave the cell empty."
                    )
        return values

    def _one(self, cell: str) -> float | None:
        """A cell as a cohort's table would read it. None if it is text, or could be two numbers."""
        if cell not in self._odd:
            self._odd[cell] = parse_number(clean_cell(cell))
        return self._odd[cell]
