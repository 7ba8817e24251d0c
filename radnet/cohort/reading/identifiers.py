"""Which columns name a table's cases and patients."""

import re
from collections.abc import Collection, Iterator

import pandas as pd

from radnet.cohort.reading.headers import (
    CASE_HEADERS,
    PATIENT_HEADERS,
    column_key,
    compact,
    fold,
    names_patients,
)
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import as_categories, is_fraction
from radnet.errors import InputError

# A column called "case" or "patient" that holds only these is an outcome.
_CLASS_NAMES = {"0", "1", "yes", "no", "y", "n", "true", "false", "case", "control", "patient"}


def case_column(sheet: Sheet) -> str | None:
    """The column of case ids. None if there are only patient ids, and these repeat."""
    if sheet.id_header:
        return sheet.require(sheet.id_header, "data.id")
    if found := sheet.find("case_id"):
        return found
    own = list(_id_columns_named(sheet, CASE_HEADERS))
    others = [name for name in sheet.id_columns if _holds_ids(sheet, name)]
    patients = [sheet.find(sheet.patient_header)] if sheet.patient_header else []
    patients += _patient_candidates(sheet)
    for column in filter(None, (*own, *patients, *others)):
        if sheet.cells[column].is_unique:
            return column
    if patients:
        return None
    if not own:
        raise InputError(
            f"{sheet.name} has no case_id column. Add one, or name the column that tells its "
            "rows apart with data.id."
        )
    return own[0]


def patient_column(sheet: Sheet) -> str | None:
    if sheet.patient_header:
        return sheet.require(sheet.patient_header, "data.patient")
    named = [sheet.find("patient_id"), *_patient_candidates(sheet)]
    # Beside a column that names the cases, an "ID" that repeats names their patients.
    named += [one for one in _id_columns_named(sheet, ["id"]) if not sheet.cells[one].is_unique]
    return next((one for one in named if one and any(sheet.cells[one])), None)


def case_ids(sheet: Sheet) -> pd.Index:
    own = case_column(sheet)
    column = own or patient_column(sheet)
    assert column is not None
    cells = sheet.cells[column]
    if not cells.all():
        line = cells.eq("").idxmax()
        raise InputError(f"{sheet.place(line)} has no {column}. Add one or delete the row.")
    # pandas turns integer ids into floats, as after a merge that left one of them missing.
    if all(re.fullmatch(r"\d+\.0", cell) for cell in cells):
        cells = cells.str.removesuffix(".0")
    if own is None:
        cells = cells + "_" + (cells.groupby(cells.map(fold)).cumcount() + 1).astype(str)
    # Ids name files, and some file systems ignore letter case.
    seen: dict[str, int] = {}
    for line, case_id in cells.items():
        if seen.setdefault(fold(case_id), line) != line:
            remedy = "Give each row its own case_id, and one patient's rows the same patient_id."
            if column_key(column) != "case_id" and not sheet.id_header:
                remedy = f"If those rows are one patient's, add data.patient={column}."
            raise InputError(
                f"{sheet.name} has {column} {case_id!r} on {sheet.cells.unit}s "
                f"{seen[fold(case_id)]} and {line}. {remedy}"
            )
    return pd.Index(cells, name="case_id", dtype=object)


def read_patients(sheet: Sheet) -> pd.Series:
    """Each case's patient, by case id. A case with no patient id is a patient of its own."""
    ids, column = case_ids(sheet), patient_column(sheet)
    own = pd.Series(ids, ids)
    if column is None:
        return own.map(fold)
    given = as_categories(sheet.cells[column]).set_axis(ids).map(fold, na_action="ignore")
    # A spreadsheet turns 007 into 7 in the cells that were edited.
    unpadded = given.str.replace(r"^0+(?=\d+$)", "", regex=True)
    return given.groupby(unpadded).transform("first").reindex(ids).fillna(own.map(fold))


def _patient_candidates(sheet: Sheet) -> Iterator[str]:
    yield from _id_columns_named(sheet, PATIENT_HEADERS)
    yield from (
        name for name in sheet.id_columns if names_patients(name) and _holds_ids(sheet, name)
    )


def _id_columns_named(sheet: Sheet, headers: Collection[str]) -> Iterator[str]:
    """The columns of ids that have one of these compact names, in that order."""
    for header in headers:
        named = (name for name in sheet.id_columns if compact(name) == header)
        yield from (name for name in named if _holds_ids(sheet, name))


def _holds_ids(sheet: Sheet, column: str) -> bool:
    """False for classes such as case and control, a constant placeholder, or the feature Id."""
    cells, rows = set(sheet.cells[column].tolist()) - {""}, len(sheet.cells.index)
    if len(cells) < rows and (
        len(cells) <= 2 < rows / 4 or (len(cells) > 1 and set(map(fold, cells)) <= _CLASS_NAMES)
    ):
        return False
    return names_patients(column) or not any(map(is_fraction, cells))
