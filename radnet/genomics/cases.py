"""The cases' scores and covariates, from one table or several."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from radnet.cohort.reading.cells import Cells
from radnet.cohort.reading.headers import column_key, fold
from radnet.cohort.reading.identifiers import case_ids, patient_column
from radnet.cohort.reading.sheet import Sheet, read_sheet
from radnet.cohort.reading.values import NumberReader, as_categories
from radnet.errors import InputError
from radnet.genomics.ids import link
from radnet.genomics.remarks import some


class Cases:
    """The rows of the first table. A column comes from the first table that has it."""

    def __init__(self, paths: Sequence[Path], missing: Sequence[str] = ()) -> None:
        """A cell that is one of the `missing` words counts as empty."""
        words = set(map(fold, missing))
        # Each table, with the line that each case has in it.
        self._tables: list[tuple[Sheet, pd.Series]] = []
        for sheet in map(read_sheet, paths):
            lines = pd.Series(sheet.cells.index, case_ids(sheet))
            if self._tables:
                lines = self._joined(sheet, lines)
            self._tables.append((_without(words, sheet) if words else sheet, lines))

    @property
    def index(self) -> pd.Index:
        return self._tables[0][1].index

    def has(self, name: str) -> bool:
        return any(sheet.find(name) for sheet, _ in self._tables)

    def ids(self) -> pd.DataFrame:
        """`case_id`, and `patient_id` and `sample_id` where a table has them."""
        ids = pd.DataFrame({"case_id": self.index}, self.index)
        for sheet, lines in reversed(self._tables):
            if column := patient_column(sheet):
                ids["patient_id"] = lines.map(as_categories(sheet.cells[column])).astype(object)
        if self.has("sample_id"):
            ids["sample_id"] = self.categories("sample_id", "an id")
        return ids

    def ith_column(self) -> str:
        columns = (name for sheet, _ in self._tables for name in sheet.cells)
        found = [name for name in columns if column_key(name).endswith("ith_score")]
        if len(found) != 1:
            finding = f"several ITH scores ({some(found, 8)})" if found else "no ITH score"
            raise InputError(f"The table has {finding}. Name the column with score=.")
        return found[0]

    def is_numeric(self, name: str, purpose: str) -> bool:
        sheet, column, _ = self._find(name, purpose)
        return NumberReader(sheet).is_numeric(column)

    def categories(self, name: str, purpose: str) -> pd.Series:
        sheet, column, lines = self._find(name, purpose)
        return lines.map(as_categories(sheet.cells[column])).astype(object).rename(column)

    def numbers(self, name: str, purpose: str, cases: pd.Index, remedy: str) -> pd.Series:
        """Only the cells of these `cases` must be numbers or empty."""
        sheet, column, lines = self._find(name, purpose)
        bad_lines: dict[int, str] = {}
        values = NumberReader(sheet, bad_lines).read(column)
        for case_id, line in lines[cases].items():
            if line in bad_lines:
                cell = sheet.cells[column][int(line)]
                raise InputError(
                    f"case {case_id}: {column} is {cell!r} in {sheet.name}, and not a number. "
                    f'If that means no value, add "missing=[{cell}]". {remedy}'
                )
        return lines[cases].map(values).astype(float).rename(column)

    def _find(self, name: str, purpose: str) -> tuple[Sheet, str, pd.Series]:
        having = (table for table in self._tables if table[0].find(name))
        sheet, lines = next(having, self._tables[-1])
        return sheet, sheet.require(name, purpose), lines

    def _joined(self, sheet: Sheet, lines: pd.Series) -> pd.Series:
        """A later table's rows may be the cases, or their patients."""
        found = link(self.ids().filter(["case_id", "patient_id"]), lines.index, sheet.name)
        if found.isna().all():
            raise InputError(
                f"{sheet.name} has none of the first table's cases. Its ids are "
                f"{some(lines.index)}, and those are {some(self.index)}."
            )
        return found.map(lines)


def _without(words: set[str], sheet: Sheet) -> Sheet:
    columns = ([("" if fold(cell) in words else cell) for cell in c] for c in sheet.cells.values())
    rows = zip(sheet.cells.index, map(list, zip(*columns, strict=True)), strict=True)
    return replace(sheet, cells=Cells(list(sheet.cells), rows))
