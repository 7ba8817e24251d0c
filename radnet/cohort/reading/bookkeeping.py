"""Recognising numeric columns that are not measurements: ids, dates, follow-up, scanner settings.

Tables are often sorted or collected class by class, so such numbers predict the outcome well.
"""

import re

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.reading.headers import ID_HEADERS, compact, words

FOLLOW_UP = "a follow-up time"
_DATE = "a date or time of day"
_ROW_NUMBER = "a row number"
_IDENTIFIER = "an identifier"
_NUMBER = r"(no|nr|num|number|code|index|idx|key)"
_TIME = r"(time|days?|weeks?|months?|mths?|mos?|years?|yrs?|duration|length|interval|period)"
_ENDPOINT = (
    r"(os|pfs|i?dfs|rfs|efs|dss|css|dmfs|lrfs|pfi|dfi|fu|tte|follow ?up|surv|(overall )?survival)"
)
_EVENT = (
    r"(death|dead|event|progress\w*|recur\w*|relapse|metasta\w*|mets|failure|last|censor\w*|free"
    r"|bcr|dm|lr|lrc|lrr|tt[pr])"
)

# Each is searched in the name's words, which are joined by spaces.
_BY_NAME = {
    "PyRadiomics' diagnostics, which describe the scan": r"\bdiagnostics\b",
    "the index of the program that saved the table": r"^unnamed\b|^no header$",
    _DATE: r"^(?!.*\bage\b).*\b(\w*(?<!up)(?<!li)(?<!di)date|dob|dod|dt|\w*datum|fecha|timestamp"
    r"|datetime|birthday)\b|^(study|series|acquisition|scan|exam) time$",
    FOLLOW_UP: rf"^(?=.*\b{_TIME}\b)(?=.*\b({_ENDPOINT}|{_EVENT})\b)(?!.*\bage\b)"
    rf"|^{_ENDPOINT}( ?(time|[dmy]))?$|^(time|days|months)( in)?( {_TIME})?$"
    r"|^last (contact|seen|visit|follow ?up)$|^age at (death|last|event|recur|relapse|progress)",
    "a setting of the scanner or the software": r"^(image )?(slice thickness|pixel spacing|kvp"
    r"|voxel (size|spacing)|spacing between slices|(x ray )?tube (current|voltage)|noise level"
    r"|(magnetic )?field strength|(echo|repetition) time)( [xyz012])?( mm)?$|^redcap ",
    "a model's prediction": r"^y (pred|prob|score|hat)",
}
# These count only for whole numbers: "Id" is also a texture feature.
_BY_NAME_IF_WHOLE = {
    _ROW_NUMBER: rf"^({_NUMBER}|row|serial|s ?n|order|level \d+|row ?(id|names?))$"
    rf"|^(row|line|serial|sequence|s|sl|sr|lfd) {_NUMBER}$",
    _IDENTIFIER: r"^(?!.*\bglcm\b).*\b(id|uid|mrn|accession)$"
    rf"|\b(record|accession|hospital|nhs|chart|admission|file|series|registry|mrn) {_NUMBER}$",
    "a code for a site or batch; call it site to harmonise or validate by it": r"^(cent(er|re)"
    rf"|hospital|institution|site|scanner|vendor|manufacturer|batch)( {_NUMBER})?$",
    "a part of a split": r"^((cv |k ?)?fold|cohort|set|data ?set|(is )?(train|test)|filter)"
    rf"( {_NUMBER})?$",
    "a form's state in REDCap": r" complete$",
}
_PATTERNS = [
    (reason, re.compile(pattern), patterns is _BY_NAME_IF_WHOLE)
    for patterns in (_BY_NAME, _BY_NAME_IF_WHOLE)
    for reason, pattern in patterns.items()
]
# And these only where no number repeats. "X" is what R calls its row names.
_IF_UNIQUE = re.compile(
    r"^(x|obs|\d)$|^(?!.*(voxel|pixel|cell|copy|zone)).*(\bno|\bnr|number|nummer)$"
)
# With fewer rows, measurements can look like a count or a date by chance.
_FEWEST_ROWS = 12
_MISSING_CODES = (-999, -99, -1, 0, 9999, 99999999)
# Years, and the days of 2000 to 2030 as a spreadsheet counts them.
_DATE_RANGES = ((1900, 2040), (36_526, 47_483))


def by_name(name: str, whole: bool = False) -> str | None:
    """What a column is, if its name shows that it is not a measurement."""
    if name.startswith(("INFO_", "PARAMS_", "CHECK_")):
        return "LIFEx's description of the scan"
    if whole and compact(name) in ID_HEADERS:
        return _IDENTIFIER
    # Splitting at capitals is right for ScanDate and wrong for OStime, so both ways are tried.
    texts = {_as_words(name), _as_words(name.lower())}
    found = (
        why for why, pattern, only in _PATTERNS if only == whole and any(map(pattern.search, texts))
    )
    return next(found, None)


def by_values(name: str, values: FloatArray) -> str | None:
    """What a column of whole numbers is, if its name or values show that it is no measurement."""
    values = values[np.isfinite(values)]
    if not len(values) or (values % 1).any():
        return None
    if reason := by_name(name, whole=True):
        return reason
    if _are_dates(values[~np.isin(values, _MISSING_CODES)]):
        return _DATE
    low, high = values.min(), values.max()
    if len(values) < _FEWEST_ROWS or low < 0 or len(np.unique(values)) < len(values):
        return None
    ordered = abs(np.sign(np.diff(values)).sum()) == len(values) - 1
    if _IF_UNIQUE.search(_as_words(name)) or high - low < len(values) * (10 if ordered else 1.25):
        return _ROW_NUMBER
    # Volumes in voxels are long and unique too, but spread far more widely.
    return _IDENTIFIER if low >= 10_000 and high < low * (1.3 if ordered else 1.1) else None


def _as_words(name: str) -> str:
    """The name's words, without the ".1" that pandas adds to a name that repeats."""
    return " ".join(words(re.sub(r"(?<=\w)\.\d+$", "", name))) or compact(name)


def _are_dates(values: FloatArray) -> bool:
    if len(values) < _FEWEST_ROWS or (low := values.min()) == (high := values.max()):
        return False
    if any(first <= low and high <= last for first, last in _DATE_RANGES):
        return True
    # As DICOM writes them: 20150113, with or without the time.
    days = values // 1e6 if low > 1e13 else values
    if days.min() < 19000101 or days.max() > 21001231:
        return False
    dates = pd.to_datetime(days.astype(int).astype(str), format="%Y%m%d", errors="coerce")
    return bool(dates.notna().all())
