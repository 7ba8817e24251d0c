"""Finding the patients whom a table does not name in a column of their own.

Rows of one patient mostly share their outcome. So a grouping of the rows is taken for patients
where its groups are many and small, and agree on the outcome more than chance allows.
"""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator

import pandas as pd
from scipy.special import bdtrc

from radnet.cohort.reading import bookkeeping
from radnet.cohort.reading.headers import ID_HEADERS, compact, fold, names_patients, words
from radnet.cohort.reading.identifiers import case_column, patient_column
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import as_categories, is_fraction
from radnet.errors import InputError

_ID_ENDINGS = {"id", "uid", "uuid", "mrn", "pseudonym", "initials", "barcode", "accession"}
# An id with one of these words, such as site_id, is shared by many patients.
_NOT_PATIENTS = {"site", "center", "centre", "institution", "scanner", "model", "batch", "reader"}
_NOT_PATIENTS |= {"rater", "protocol", "drug", "glcm"}
# TCGA's, LIDC-IDRI's and BIDS' ids say which part is the patient.
_KNOWN_FORMS = r"(tcga-\w\w-\w{4}|lidc-idri-\d{4}|(?<![a-z])sub-[a-z\d]+)"
# A suffix such as _left or _lesion2 shows that a patient has several rows, whatever the outcomes.
_ROW_OF_PATIENT = (
    r"(?<=\d)[ _./-]*(left|right|l|r|lesion|nodule|node|tumou?r|roi|gtv|scan|visit|ses|tp|pre|post"
    r"|baseline|fu)[ _-]?\d{0,3}d?$"
)
# With fewer different values, a column is a category and not a list of patients.
_FEWEST_PATIENTS = 10
_SIGNIFICANCE = 1e-4


def implied_patients(sheet: Sheet, patients: pd.Series, outcome: pd.Series | None) -> pd.Series:
    """The patients that the case ids or merged cells imply, or else the given `patients`."""
    if sheet.patient_header:
        return patients
    ids = pd.Series(patients.index, patients.index).map(fold)
    if (column := patient_column(sheet)) and column != case_column(sheet):
        # A spreadsheet saves a merged cell in its first row alone.
        empty = as_categories(sheet.cells[column]).isna().to_numpy()
        candidates = [patients.mask(empty).ffill().fillna(patients)] if empty.any() else []
    elif (known := ids.str.extract(_KNOWN_FORMS)[0]).notna().all():
        return known
    else:
        candidates = list(_candidate_stems(ids))
        stems = ids.str.replace(_ROW_OF_PATIENT, "", regex=True)
        patients = stems if _are_small_groups(stems) else patients
    scored = [(_agreement_p(one, outcome), place) for place, one in enumerate(candidates)]
    p, best = min(scored, default=(1, 0))
    return candidates[best] if p < _SIGNIFICANCE else patients


def refuse_repeating(
    sheet: Sheet, patients: pd.Series, outcome: pd.Series | None, excluded: Collection[str | None]
) -> None:
    """Refuse an identifier that joins cases of different patients: they may be one patient."""
    if sheet.patient_header:
        return
    # If the patient column groups rows already, only another patient column is suspect.
    known = patient_column(sheet) and not patients.is_unique
    for column in sheet.cells:
        named = names_patients(column)
        if column in excluded or (not named and (known or is_fraction(sheet.first_cell(column)))):
            continue
        sizes = Counter(sheet.cells[column].tolist())
        if not min(_FEWEST_PATIENTS, len(patients) / 3) <= len(sizes) < len(patients):
            continue
        # Most columns of a wide table of counts end here, before any slow step.
        if not (named or _has_id_name(column) or _may_be_small(sizes)):
            continue
        values = as_categories(sheet.cells[column]).set_axis(patients.index).dropna()
        if not (named or _is_identifier(column, values, outcome)):
            continue
        if (shared := patients[values.index].groupby(values).transform("nunique") > 1).any():
            rows = patients[values.index[values == values[shared.idxmax()]]].drop_duplicates()
            raise InputError(
                f"Cases {rows.index[0]} and {rows.index[1]} have the same {column}, which looks "
                "like an identifier. If it names the patient, add "
                f"{shlex.quote(f'data.patient={column}')}, so that no patient is both trained and "
                "tested on. If not, list it in data.ignore."
            )


def _is_identifier(column: str, values: pd.Series, outcome: pd.Series | None) -> bool:
    name = words(column)
    if "diagnostics" in name:
        return name[-3:] == ["image", "original", "hash"]
    if _NOT_PATIENTS.intersection(name) or any(map(is_fraction, values)):
        return False
    # A lesion's number within its patient has fewer values than rows for each.
    if _has_id_name(column):
        return bool(values.value_counts().max() <= values.nunique())
    if not _are_small_groups(values):
        return False
    clustered = _agreement_p(values, outcome) < _SIGNIFICANCE
    if not values.str.fullmatch(r"-?\d+").all():
        return clustered or (_are_codes(values) and values.nunique() > 0.7 * len(values))
    numbers = values.astype(float)
    if numbers.iloc[0] <= 1 and numbers.diff().iloc[1:].isin((0, 1)).all():
        return True
    if outcome is None or not clustered:
        return False
    if bookkeeping.by_name(column) or bookkeeping.by_values(column, numbers.unique()):
        return True
    # A strong predictor has one class at each end of its range. Along an id, the classes alternate.
    classes = outcome.reindex(values.index).dropna().groupby(numbers)
    changes = classes.first().ne(classes.first().shift()).sum()
    return bool(classes.nunique().max() == 1 and changes > classes.ngroups / 6)


def _has_id_name(column: str) -> bool:
    return bool(_ID_ENDINGS.intersection(words(column)[-1:])) or compact(column) in ID_HEADERS


def _may_be_small(sizes: Counter[str]) -> bool:
    """Whether the groups are small apart from the largest, which may be that of missing values."""
    counts = sorted(sizes.values())[:-1]
    return bool(counts) and counts[-1] <= max(10, 3 * counts[len(counts) // 2])


def _are_codes(values: pd.Series) -> bool:
    """Whether the values are letters followed by a number, as P007 is and "Jan 12" is not."""
    forms = values.str.replace(r"\d+", "0", regex=True).value_counts(normalize=True)
    return bool(forms.iloc[0] >= 0.9 and re.fullmatch(r"[^\W\d]+[\w-]*0[\w-]*", forms.index[0]))


def _candidate_stems(ids: pd.Series) -> Iterator[pd.Series]:
    """Candidate patient ids: case ids without their last part, or cut at one of their numbers."""
    yield ids.str.replace(r"[ _./-][^ _./-]*$", "", regex=True)
    for count in (1, 2, 3):
        yield ids.str.extract(rf"^((?:\D*\d+(?!\d)){{{count}}})")[0].fillna(ids)
        yield ids.str.extract(rf"((?:(?<!\d)\d+\D*){{{count}}})$")[0].fillna(ids)


def _are_small_groups(groups: pd.Series) -> bool:
    """Whether there are many groups, some with several rows, and none as large as a site."""
    sizes = groups.value_counts()
    return len(sizes) >= _FEWEST_PATIENTS and 1 < sizes.max() <= max(10, 3 * sizes.median())


def _agreement_p(groups: pd.Series, outcome: pd.Series | None) -> float:
    """Binomial p-value of how many rows have the same outcome as the group's previous row."""
    if outcome is None or not _are_small_groups(groups):
        return 1.0
    outcome = outcome.reindex(groups.index).dropna()
    before = outcome.groupby(groups).shift().dropna()
    same, expected = (
        before == outcome[before.index],
        (outcome.value_counts(normalize=True) ** 2).sum(),
    )
    # Rows of one site or diagnosis agree a little more than by chance. A patient's mostly agree.
    if not len(same) or same.mean() < (1 + expected) / 2:
        return 1.0
    return float(bdtrc(same.sum() - 1, len(same), expected))
