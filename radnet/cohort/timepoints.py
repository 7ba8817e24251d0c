"""Time points as users type them: numbers, dates, or names such as "pre" and "week 6"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from radnet.cohort.reading.headers import fold
from radnet.cohort.reading.values import parse_number

# The phases of a treatment, in order. Up to the second, it has not begun.
_PHASES = (
    "screening",
    "baseline|base|bl|pre|before|prior|previous|initial|diagnosis|planning",
    "early",
    "mid|interim|during|intra",
    "post|after|end|eot|late|current",
    "followup|fu",
    "final|last|recurrence|relapse|progression",
)
_BASELINE = 1
_TREATMENTS = "op|operative|surgery|treatment|therapy|tx|rt|crt|radiotherapy|chemo|nact?"
_DAYS = {"h|hrs?|hours?": 1 / 24, "d|days?": 1, "w|wks?|weeks?": 7}
_DAYS |= {"m|mos?|mths?|months?": 365.25 / 12, "y|yrs?|years?": 365.25}
_ORDINALS = ("first|i", "second|ii", "third|iii", "fourth|iv", "fifth")
_FILLERS = {"of", "at", "the", "st", "nd", "rd", "th", "scan", "ses", "session"}
# A minus sign follows a space, or the one letter of D-7. In "week-2" it is a hyphen.
_TOKEN = re.compile(r"(?:(?:^|(?<= )|(?<=^[dt]))-)?\d+(?:[.,]\d+)?|[^\W\d_]+")
_NAMED_MONTHS = [f"{start} {year}" for year in ("%Y", "%y") for start in ("%d %b", "%b %d")]
_ISO_FORMATS = ("%Y %m %d", "%Y%m%d", "%Y %m", "%Y %b %d", "%b %Y", *_NAMED_MONTHS)
_LOCAL_FORMATS = (("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",))
_MONTH = re.compile(r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*")
_CLOCK = re.compile(r"[ t](\d\d?:\d\d).*$")


@dataclass(frozen=True)
class Timepoint:
    text: str
    # Its numbers: days for a date or a time with a unit.
    amounts: tuple[float, ...] = ()
    # What the numbers count: "date", "days", or nothing that is known.
    unit: str = ""
    phase: int | None = None
    # The other words, such as "op" in "pre-op" and "visit" in "visit 2".
    words: tuple[str, ...] = ()

    def same(self, other: "Timepoint") -> bool:
        """ "Week 06" is "6 weeks", and "1.0" is "1"."""
        return vars(self) | {"text": ""} == vars(other) | {"text": ""}

    def until(self, other: "Timepoint") -> float | None:
        """The time from this one to the other, in days or the table's own unit, where known."""
        if len(other.amounts) != 1:
            return None
        if self._counts_as(other):
            return other.amounts[0] - self.amounts[0]
        return other.amounts[0] if self._is_start_of(other) else None

    def before(self, other: "Timepoint") -> bool:
        """Whether it is plainly the earlier. Of two that are not, the order is unknown."""
        if self._counts_as(other):
            return self.amounts < other.amounts
        if self.phase is None or other.phase is None:
            return self._is_start_of(other)
        # "post-op" may come before "pre-RT", and "FU 3 months" before "6 months post".
        related = self.words == other.words or not (self.words and other.words)
        timed = self.amounts and other.amounts and self.phase > _BASELINE
        return related and not timed and self.phase < other.phase

    def _counts_as(self, other: "Timepoint") -> bool:
        scales = [(one.unit, one.phase, one.words, len(one.amounts)) for one in (self, other)]
        return bool(self.amounts) and scales[0] == scales[1]

    def _is_start_of(self, other: "Timepoint") -> bool:
        """As "baseline" is of "week 6"."""
        counted = other.unit != "date" and other.amounts[:1] > (0,)
        return self.phase is not None and self.phase <= _BASELINE and not self.amounts and counted


def readings(cells: list[str]) -> Iterator[dict[str, Timepoint]]:
    """Each cell's time point. Dates such as 03/04/2021 give more than one reading."""
    texts = pd.Series(list(dict.fromkeys(cells)), dtype=object)
    dated = False
    for local in _LOCAL_FORMATS:
        days = _days(texts, (*_ISO_FORMATS, *local))
        # With a name among them, as in "baseline", the dates could not be put in order anyway.
        if days.notna().all():
            dated = True
            yield {t: Timepoint(t, (day,), "date") for t, day in zip(texts, days, strict=True)}
    if not dated:
        yield {text: read_timepoint(text) for text in texts}


def read_timepoint(text: str) -> Timepoint:
    """A number or a name."""
    if (number := parse_number(text)) is not None and pd.notna(number):
        return Timepoint(text, (number,))
    plain = re.sub(r"follow[ _-]?up|f/u", "followup", fold(text).replace("\u2212", "-"))
    if re.search(r"\d+([./-])\d+\1\d|\d{6}", plain) or any(map(_MONTH.fullmatch, plain.split())):
        # A date that could not be read. Its numbers say nothing about the order.
        return Timepoint(text, unit="date", words=(plain,))
    plain = re.sub(rf"(pre|post|mid|intra)({_TREATMENTS})", r"\1 \2", plain)
    amounts: list[float] = []
    words, phase = [], None
    for token in _TOKEN.findall(plain):
        if token[-1].isdigit():
            amounts.append(float(token.replace(",", ".")))
        elif (rank := _position(token, _ORDINALS)) is not None:
            amounts.append(rank + 1)
        elif phase is None and (rank := _position(token, _PHASES)) is not None:
            phase = rank
        elif token not in _FILLERS:
            words.append(token)
    units = {w: days for w in words for unit, days in _DAYS.items() if re.fullmatch(unit, w)}
    if len(units) != 1 or len(amounts) != 1:
        return Timepoint(text, tuple(amounts), "", phase, tuple(words))
    ((unit, days),) = units.items()
    words.remove(unit)
    days *= amounts[0]
    # "2 weeks before" is counted backwards.
    early = phase is not None and phase <= _BASELINE
    return Timepoint(text, (-abs(days) if early else days,), "days", phase, tuple(words))


def _position(word: str, patterns: tuple[str, ...]) -> int | None:
    return next((at for at, one in enumerate(patterns) if re.fullmatch(one, word)), None)


def _days(texts: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    """Days since 1970 by the first format that fits each, and NaN where none does."""
    folded = texts.map(fold)
    clock = pd.to_timedelta(folded.str.extract(_CLOCK)[0].fillna("0:00") + ":00", errors="coerce")
    plain = folded.str.replace(_CLOCK, "", regex=True).str.replace(_MONTH, r"\1", regex=True)
    plain = plain.str.findall(r"\d+|[^\W\d_]+").str.join(" ")
    # A decimal year is a number, and so is a run of digits that is not as long as a DICOM date.
    plain = plain.mask(folded.str.fullmatch(r"-?(\d{1,7}|\d*[.,]\d+)"), "")
    days = pd.Series(float("nan"), texts.index)
    for one in formats:
        dates = pd.to_datetime(plain, format=one, errors="coerce") + clock
        days = days.fillna((dates - pd.Timestamp(0)) / pd.Timedelta(days=1))
    return days
