"""Which cases had the event, however that was typed. An unclear coding is never guessed."""

import re
import shlex
from collections.abc import Sequence

import pandas as pd

from radnet.cohort.classes import class_counts, class_key, read_outcome
from radnet.cohort.reading.headers import compact, fold, words
from radnet.cohort.reading.identifiers import case_ids
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import as_categories
from radnet.errors import InputError
from radnet.text import listed

# Cells that say what happened, in `compact` form.
_EVENT = re.compile(
    r"dead|death|died|deceased|expired|event|progress(ed|ion)|recur(red|rence)|relapsed?"
    r"|recurredprogressed"
)
_CENSORED = re.compile(
    rf"alive|living|censor(ed)?|no({_EVENT.pattern})|(disease|event|progression|recurrence)free"
    r"|losttofollowup"
)
# Cells whose meaning depends on the header.
_YES, _NO = {"1", "yes", "y", "true"}, {"0", "no", "n", "false"}
# Under such a header, "yes" may well mean that there was no event.
_REVERSING = re.compile(r"cens|cnsr|zens|alive|living|surviv(ed|or|ing)|ongoing|lebt|vivant|vivo")
_DENIALS = {"no", "not", "non", "without"}
_UNCLEAR = re.compile(r"surviv|free|control")
_CLEAR = re.compile(r"event(?!free)|dead|death|died|deceased")


def read_events(sheet: Sheet, header: str, given: Sequence[str]) -> tuple[pd.Series, list[str]]:
    """1 for an event, 0 for censoring and NaN where it is not known; and the cells that gave 1.

    `given` are the cells that the user says mean an event.
    """
    header = sheet.require(header, "the event")
    cells = as_categories(sheet.cells[header]).set_axis(case_ids(sheet))
    # As a class it is not known, but such a patient was followed until then.
    lost = cells.map(lambda cell: compact(str(cell)) == "losttofollowup")
    values = read_outcome(sheet, header).mask(lost, cells)
    names = sorted(values.dropna().unique())
    events = _named(header, values, given) if given else _recognised(header, names)
    if events is None:
        example = shlex.quote(f"event_value={names[-1]}") if names else "event_value=1"
        raise InputError(
            f"The column {header!r} has {_counts(values)}, which does not show for certain who "
            f"had the event and who was censored. Name the value that means an event, as in "
            f"{example} if that is the one."
        )
    return values.isin(events).astype(float).where(values.notna()), events


def _named(header: str, values: pd.Series, given: Sequence[str]) -> list[str]:
    spelling = {class_key(name): name for name in values.dropna().unique()}
    if absent := [name for name in given if class_key(name) not in spelling]:
        raise InputError(
            f"event_value is {listed(absent)}, and the column {header!r} has {_counts(values)}. "
            "Name the value that means an event."
        )
    return [spelling[class_key(name)] for name in given]


def _recognised(header: str, names: Sequence[str]) -> list[str] | None:
    meanings = {name: _meaning(name, _may_reverse(header)) for name in names}
    if not names or None in meanings.values():
        return None
    return [name for name in names if meanings[name]]


def _meaning(cell: str, may_reverse: bool) -> bool | None:
    # In cBioPortal's "1:DECEASED" the word decides.
    word = compact(re.sub(r"^\d ?[:=-] ?(?=\D)", "", fold(cell)))
    if _EVENT.fullmatch(word) or _CENSORED.fullmatch(word):
        return bool(_EVENT.fullmatch(word))
    key = class_key(cell)
    return key in _YES if key in _YES | _NO and not may_reverse else None


def _may_reverse(header: str) -> bool:
    text = compact(header)
    unclear = _UNCLEAR.search(text) and not _CLEAR.search(text)
    return bool(_REVERSING.search(text) or _DENIALS.intersection(words(header)) or unclear)


def _counts(values: pd.Series) -> str:
    return class_counts(values) if values.nunique() <= 8 else f"{values.nunique()} different values"
