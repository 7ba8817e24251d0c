"""Telling the numbers that describe a study's conduct from those that measure a patient.

Tables are often sorted or collected class by class, so such numbers predict the outcome well.
"""

import re

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.headers import ID_HEADERS, compact, words

_UNIT = r"(time|days?|d|weeks?|months?|mos?|m|years?|yrs?|y)"
_NUMBER = r"(no|nr|num|number|code|index|idx|key)"
_EVENT = r"(death|event|progression|recurrence|relapse|metastasis|failure|last|censor\w*)"
_ENDPOINT = r"(os|pfs|dfs|rfs|efs|dss|css|dmfs|lrfs|pfi|dfi|fu|tte)"

# Each is searched in the name's words, which are joined by spaces.
_BY_NAME = {
    "PyRadiomics' diagnostics, which describe the scan": r"\bdiagnostics\b",
    "a date or time of day": r"^(?!.*\bage\b).*\b(date|dob|datum|fecha|timestamp|datetime|birthday"
    r"|\w*(birth|scan|study|exam)date)\b|^(study|series|acquisition|scan|exam) time$",
    "a follow-up time": rf"\b(follow ?up|futime|survival|surv|last (contact|seen|visit))\b"
    rf"|\b{_UNIT} ?(to|2|until) ?(\w+ )?{_EVENT}\b|^{_EVENT} (free )?{_UNIT}$|^(time|days|months)$"
    rf"|^({_UNIT} )?{_ENDPOINT}( in)?( ?{_UNIT})*$|^tt[pr] (days|months|years)$",
    "a setting of the scanner": r"^(slice thickness|pixel spacing|voxel (size|spacing)|kvp"
    r"|(x ray )?tube (current|voltage)|(magnetic )?field strength)( [xyz])?( mm)?$",
}
# These count only for whole numbers: "Id" is also a texture feature.
_BY_NAME_IF_WHOLE = {
    "a row number": rf"^({_NUMBER}|row|serial|sn|s no|sl no|order|unnamed \d+|level \d+)$"
    rf"|^(row|line|serial|sequence) {_NUMBER}$",
    "an identifier": r"^(?!.*\bglcm\b).*\b(id|uid|mrn|accession)( \d+)?$"
    rf"|\b(record|accession|hospital|chart|admission|file|series|registry|mrn) {_NUMBER}$",
    "a code for a site or batch; call it site to harmonise or validate by it": r"^(cent(er|re)"
    rf"|hospital|institution|site|scanner|vendor|manufacturer|batch)( {_NUMBER})?$",
    "a part of a split": rf"^((cv )?fold|cohort|set|data ?set|(is )?(train|test))( {_NUMBER})?$",
}
_PATTERNS = [
    (reason, re.compile(pattern), patterns is _BY_NAME_IF_WHOLE)
    for patterns in (_BY_NAME, _BY_NAME_IF_WHOLE)
    for reason, pattern in patterns.items()
]
# With fewer rows, measurements can look like a count or a date by chance.
_FEWEST_ROWS = 12


def by_name(name: str, whole: bool = False) -> str | None:
    """What a column is, if its name shows that it is no measurement."""
    text = " ".join(words(name)) or compact(name)
    if whole and compact(name) in ID_HEADERS:
        return "an identifier"
    found = (why for why, pattern, only in _PATTERNS if only == whole and pattern.search(text))
    return next(found, None)


def by_values(name: str, values: FloatArray) -> str | None:
    """The same for a column of whole numbers, from its name or from their pattern."""
    values = values[np.isfinite(values)]
    if not len(values) or (values % 1).any():
        return None
    if reason := by_name(name, whole=True):
        return reason
    low, high = values.min(), values.max()
    if len(values) < _FEWEST_ROWS or low == high or low < 0:
        return None
    if (low >= 1900 and high <= 2100) or are_dates(values):
        return "a date or time of day"
    if len(np.unique(values)) < len(values):
        return None
    ordered = abs(np.sign(np.diff(values)).sum()) == len(values) - 1
    if high - low < len(values) * (3 if ordered else 1.25):
        return "a row number"
    # Volumes in voxels are long and unique too, but spread far more widely.
    return "an identifier" if low >= 10_000 and high < low * (1.3 if ordered else 1.1) else None


def are_dates(values: FloatArray) -> bool:
    """As DICOM writes them: 20150113, with or without the time."""
    days = values // 1e6 if values.min() > 1e13 else values
    if days.min() < 19000101 or days.max() > 21001231:
        return False
    return bool(pd.to_datetime(days.astype(int), format="%Y%m%d", errors="coerce").notna().all())
