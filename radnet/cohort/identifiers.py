"""Which columns name a table's cases and patients, and the columns that might."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from radnet.cohort.bookkeeping import are_dates
from radnet.cohort.headers import (
    CASE_HEADERS,
    ID_HEADERS,
    PATIENT_HEADERS,
    column_key,
    compact,
    fold,
    words,
)
from radnet.cohort.sheet import Sheet
from radnet.cohort.values import as_categories, is_fraction
from radnet.errors import InputError

# A column called "case" or "patient" that holds only these is an outcome.
_ANSWERS = {"0", "1", "yes", "no", "y", "n", "true", "false", "case", "control", "patient"}
_ID_ENDINGS = {"id", "uid", "mrn", "pseudonym", "initials", "name", "barcode", "accession"}
# What these name is shared by many patients.
_NO_PERSON = {"site", "center", "centre", "hospital", "institution", "scanner", "model", "batch"}
_NO_PERSON |= {"reader", "rater", "protocol", "drug", "glcm"}
# With fewer different values, a column is a category and not a list of patients.
_FEWEST_PATIENTS = 10


def case_column(sheet: Sheet) -> str | None:
    """None where the table names only its patients, who have several rows."""
    if sheet.id_header:
        return sheet.require(sheet.id_header, "data.id")
    if found := sheet.find("case_id"):
        return found
    own = list(_under(sheet, CASE_HEADERS))
    patients = [sheet.find(sheet.patient_header)] if sheet.patient_header else []
    patients += _under(sheet, PATIENT_HEADERS)
    for column in filter(None, (*own, *patients)):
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
    named = [sheet.find("patient_id"), *_under(sheet, PATIENT_HEADERS)]
    # Beside a column that names the cases, an "ID" that repeats names their patients.
    named += [one for one in _under(sheet, ["id"]) if not sheet.cells[one].is_unique]
    return next((one for one in named if one and any(sheet.cells[one])), None)


def case_ids(sheet: Sheet) -> pd.Index:
    column = case_column(sheet) or patient_column(sheet)
    assert column is not None
    cells = sheet.cells[column]
    if not cells.all():
        line = cells.eq("").idxmax()
        raise InputError(f"{sheet.name} line {line} has no {column}. Add one or delete the row.")
    if case_column(sheet) is None:
        cells = cells + "_" + (cells.groupby(cells.map(fold)).cumcount() + 1).astype(str)
    # Ids name files, and some file systems ignore letter case.
    seen: dict[str, int] = {}
    for line, case_id in cells.items():
        if seen.setdefault(fold(case_id), line) != line:
            remedy = "Give each row its own case_id, and one patient's rows the same patient_id."
            if column_key(column) != "case_id" and not sheet.id_header:
                remedy = f"If those rows are one patient's, add data.patient={column}."
            raise InputError(
                f"{sheet.name} has {column} {case_id!r} on lines {seen[fold(case_id)]} and "
                f"{line}. {remedy}"
            )
    return pd.Index(cells, name="case_id", dtype=object)


def read_patients(sheet: Sheet) -> pd.Series:
    """By case id. A case with no patient in the table is a patient of its own."""
    ids, column = case_ids(sheet), patient_column(sheet)
    own = pd.Series(ids, ids)
    if column is None:
        return own.map(fold)
    return as_categories(sheet.cells[column]).set_axis(ids).fillna(own).map(fold)


def patients_in_case_ids(ids: pd.Index) -> pd.Series | None:
    """The patients of ids such as P01_1, P01_2 and P02_1. None if the ids have no such form.

    In TCGA-02-0003 the last part is the patient, which shows in its having the most values.
    """
    parts = pd.Series(ids, ids).map(fold).str.extract(r"^(.*\d.*)[ _./-]([^ _./-]+)$")
    stems = parts[0].fillna(pd.Series(ids, ids).map(fold))
    count = stems.nunique()
    return stems if max(parts[1].nunique(), _FEWEST_PATIENTS - 1) < count < len(ids) else None


def refuse_repeating(sheet: Sheet, patients: pd.Series, settled: Collection[str | None]) -> None:
    """Refuse an identifier that joins cases of different patients: they may be one patient."""
    if sheet.patient_header:
        return
    known = patient_column(sheet)
    suspects = _under(sheet, PATIENT_HEADERS) if known else iter(sheet.cells)
    for column in suspects:
        if column in settled or not _may_name_patients(column, sheet):
            continue
        values = as_categories(sheet.cells[column]).set_axis(patients.index)
        shared = patients.groupby(values).transform("nunique") > 1
        if shared.any() and values.nunique() >= min(_FEWEST_PATIENTS, len(values) / 3):
            rows = patients[values == values[shared.idxmax()]].drop_duplicates()
            raise InputError(
                f"Cases {rows.index[0]} and {rows.index[1]} have the same {column}, which looks "
                "like an identifier. If it names the patient, add "
                f"data.patient={column}, so that no patient is both trained and tested on. If it "
                f"does not, add data.ignore=[{column}]."
            )


def _under(sheet: Sheet, headers: Collection[str]) -> Iterator[str]:
    """The columns with one of these compact names that hold names, and not measurements."""
    for header in headers:
        for column in sheet.by_compact_name.get(header, ()):
            cells = set(sheet.cells[column].tolist()) - {""}
            answers = 1 < len(cells) < len(sheet.cells.index) and set(map(fold, cells)) <= _ANSWERS
            # "Id" is also a texture feature.
            if not answers and not any(map(is_fraction, cells)):
                yield column


def _may_name_patients(column: str, sheet: Sheet) -> bool:
    if is_fraction(sheet.first_cell(column)):
        return False
    name = words(column)
    if "diagnostics" in name:
        return name[-3:] == ["image", "original", "hash"]
    if _NO_PERSON.intersection(name) and name[-1] not in ("no", "number"):
        return False
    cells = [cell for cell in sheet.cells[column].tolist() if cell]
    if any(map(is_fraction, cells)) or len(set(cells)) == len(cells):
        return False
    if _ID_ENDINGS.intersection(name[-1:]) or compact(column) in ID_HEADERS:
        # A lesion's number within its patient has few values.
        return max(map(cells.count, set(cells[:50]))) <= len(set(cells))
    return len(set(cells)) >= max(_FEWEST_PATIENTS, len(cells) / 10) and _are_codes(cells)


def _are_codes(cells: list[str]) -> bool:
    """Such as P007 and P012, long numbers of one length, or a count that runs down the table."""
    if all(cell.isdecimal() for cell in cells):
        numbers = np.array(cells, float)
        counted = int(cells[0]) <= 1 and np.isin(np.diff(numbers), (0, 1)).all()
        long = min(map(len, cells)) == max(map(len, cells)) >= 6 and not are_dates(numbers)
        return bool(counted or (long and len(set(cells)) <= 0.8 * len(cells)))
    forms = pd.Series(cells).str.replace(r"\d+", "0", regex=True).value_counts(normalize=True)
    numbered = any(re.search(r"\d\d", cell) for cell in cells)
    return numbered and forms.iloc[0] >= 0.9 and forms.index[0][0].isalpha()
