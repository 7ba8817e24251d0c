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
from radnet.genomics.ids import link_ids
from radnet.text import first_names


class CaseTables:
    """The cases are the first table's rows. A column comes from the first table that has it."""

    def __init__(self, paths: Sequence[Path], missing: Sequence[str] = ()) -> None:
        """A cell that is one of the `missing` words counts as empty."""
        words = set(map(fold, missing))
        # Each table, with the line that each case has in it.
        self._tables: list[tuple[Sheet, pd.Series]] = []
        for sheet in map(read_sheet, paths):
            lines = pd.Series(sheet.cells.index, case_ids(sheet))
            if self._tables:
                lines = self._joined(sheet, lines)
            self._tables.append((_blank_out(words, sheet) if words else sheet, lines))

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
            finding = f"several ITH scores ({first_names(found, 8)})" if found else "no ITH score"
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
        """Each case's line in a later table, whose rows may be cases or patients."""
        found = link_ids(self.ids().filter(["case_id", "patient_id"]), lines.index, sheet.name)
        if found.isna().all():
            raise InputError(
                f"{sheet.name} has none of the first table's cases. Its ids are "
                f"{first_names(lines.index)}, and those are {first_names(self.index)}."
            )
        return found.map(lines)


def _blank_out(words: set[str], sheet: Sheet) -> Sheet:
    """The sheet with an empty cell in place of each of these words."""
    rows = zip(sheet.cells.index, *sheet.cells.values(), strict=True)
    kept = ((line, ["" if fold(cell) in words else cell for cell in row]) for line, *row in rows)
    return replace(sheet, cells=Cells(list(sheet.cells), kept))
