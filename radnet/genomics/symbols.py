"""Restoring the gene symbols that a spreadsheet turned into dates."""

import re
from collections.abc import Container, Sequence
from datetime import date, timedelta

from radnet.genomics.notes import AnalysisNotes
from radnet.text import counted, first_names

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_DAY_MONTH = re.compile(rf"(?P<day>\d\d?)[-./ ]+(?P<month>{_MONTHS})t?([-./ ]\d+)?", re.IGNORECASE)
_MONTH_DAY = re.compile(rf"(?P<month>{_MONTHS})[-/ ](?P<day>\d\d?)", re.IGNORECASE)
_ISO_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)( 00:00:00)?")
_OTHER_DATE = re.compile(r"\d\d?[/.]\d\d?[/.]\d{2,4}")
_SERIAL_DATE = re.compile(r"(3[6-9]|4\d)\d{3}")
_EXCEL_DAY_ZERO = date(1899, 12, 30)
# Each gene's symbol until 2020, and since. 1-Mar and 2-Mar are absent: they were MARC1 and MARC2
# as well as MARCH1 and MARCH2.
_GENES = {
    **{(3, day): (f"MARCH{day}", f"MARCHF{day}") for day in range(3, 12)},
    **{(9, day): (f"SEPT{day}", f"SEPTIN{day}") for day in range(1, 15)},
    (9, 15): ("SEP15", "SELENOF"),
    (12, 1): ("DEC1", "DELEC1"),
}


def restore_symbols(names: Sequence[str], known: Container[str], notes: AnalysisNotes) -> list[str]:
    """Turn dates back into symbols, spelled as in `known`. Ambiguous ones get unique names."""
    # Among Entrez ids, 44258 is a gene and not a day.
    serials = 2 * sum(name.isdigit() for name in names) < len(names)
    restored, changes, ambiguous = list(names), [], []
    for at, name in enumerate(names):
        day = _month_and_day(name, serials)
        if day in _GENES:
            old, new = _GENES[day]
            restored[at] = new if new in known else old
            changes.append(f"{name} to {restored[at]}")
        elif day or _OTHER_DATE.fullmatch(name):
            ambiguous.append(name)
            restored[at] = f"{name} (date {len(ambiguous)})"
    if changes:
        notes.methods.append(
            f"Restored {counted(len(changes), 'symbol')} that a spreadsheet had turned into a "
            f"date: {first_names(changes)}."
        )
    if ambiguous:
        notes.warnings.append(
            f"A spreadsheet turned {counted(len(ambiguous), 'symbol')} into a date that fits no "
            f"single gene: {first_names(ambiguous)}. Such a row is tested, but is in no gene set."
        )
    return restored


def _month_and_day(name: str, serials: bool) -> tuple[int, int] | None:
    if found := _DAY_MONTH.fullmatch(name) or _MONTH_DAY.fullmatch(name):
        return _MONTHS.split("|").index(found["month"].lower()) + 1, int(found["day"])
    if serials and _SERIAL_DATE.fullmatch(name):
        name = str(_EXCEL_DAY_ZERO + timedelta(int(name)))
    if found := _ISO_DATE.fullmatch(name):
        year, month, day = map(int, found.groups()[:3])
        # Some locales read SEPT2 as September 2002.
        return month, 0 if day == 1 and year <= 2015 else day
    return None
