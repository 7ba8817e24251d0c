"""The outcome's classes, however they were typed, and their order."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal

import pandas as pd

from radnet.cohort.positive import natural_order, positive_class
from radnet.cohort.reading.headers import fold
from radnet.cohort.reading.identifiers import case_ids
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import as_categories
from radnet.errors import InputError

MAX_CLASSES = 20
_UNKNOWN = re.compile(
    r"[\[(']?(unknown.*|unbekannt|unk|missing|pending|unavailable|undetermined|unspecified|tbd"
    r"|n[./]?[dk]|nask|nat|k\.a|#nv|no data|discrepancy|lost to follow.?up|-{2,}"
    r"|not[ _]?(available|done|applicable|assess\w*|evalua\w*|known|performed|recorded|reported"
    r"|tested|collected|determined|measured|specified))[\])]?|\?*"
)
_DASHES = {"-", "\u2013", "\u2014"}
_MISSING_CODES = {"99", "999", "9999", "-9", "-99", "-999", "-9999"}
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1"), "yes")
_ANSWERS |= dict.fromkeys(("no", "n", "false", "0"), "no")
_SHORT_FOR = {"pos": "positive", "neg": "negative", "wt": "wildtype", "mut": "mutant"}
_SHORT_FOR |= {"i": "1", "ii": "2", "iii": "3", "iv": "4"}


def class_counts(outcome: pd.Series) -> str:
    return ", ".join(f"{name}: {count}" for name, count in outcome.value_counts().items()) or "none"


def class_key(name: str) -> str:
    """What two spellings of a class share: 1 and 1.000, or wildtype and wild-type."""
    text = re.sub("[\u2212\u2013]", "-", fold(name))
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?(e[+-]?\d\d?)?", text):
        return f"{Decimal(text.replace(',', '.')).normalize() + 0:f}"
    text = re.sub(r"[^\W\d_]+", lambda word: _SHORT_FOR.get(word[0], word[0]), text)
    # Between two digits, and at either end, a dash means something.
    text = re.sub(r"(?<=[^\W\d])[_-]+(?=\w)|(?<=\d)[_-]+(?=[^\W\d])", "", text)
    return re.sub(r"(?<!\d) | (?!\d)", "", text)


def read_outcome(sheet: Sheet, target: str) -> pd.Series:
    """The class of each case under its commonest spelling, and NaN where it is not known."""
    cells = as_categories(sheet.cells[sheet.require(target, "the target")])
    names = list(
        cells.value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    )
    # Beside "+", a dash is a result.
    dashes = (
        set() if any(class_key(name).startswith(("+", "positive")) for name in names) else _DASHES
    )
    keys = {
        name: class_key(name)
        for name in names
        if not _UNKNOWN.fullmatch(fold(name)) and name not in dashes
    }
    if set(keys.values()) <= _ANSWERS.keys():
        keys = {name: _ANSWERS[key] for name, key in keys.items()}
    spelling = {key: name for name, key in reversed(keys.items())}
    outcome = cells.map({name: spelling[key] for name, key in keys.items()})
    return outcome.astype(object).set_axis(case_ids(sheet))


def order_classes(
    target: str, outcome: pd.Series, positive: Collection[str], counted: pd.Index | None = None
) -> tuple[str, ...]:
    """The classes in their natural order. Of two, the positive one comes last.

    Where that is the rarer class, it is the rarer among the `counted` cases.
    """
    classes = sorted(outcome.dropna().unique(), key=natural_order)
    if len(classes) < 2:
        raise InputError(f"{target} needs at least two classes. It has {class_counts(outcome)}.")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"{target} has {len(classes)} different values, over the limit of {MAX_CLASSES} "
            "classes. If it is a measurement, add task=regression. If it is a time to an event, "
            "name the column that says who had one, as in event=dead."
        )
    if len(classes) > 2:
        keys = [class_key(name) for name in classes]
        codes = [name for name, key in zip(classes, keys, strict=True) if key in _MISSING_CODES]
        if keys[:-1] in (["0", "1"], ["1", "2"]) and keys[-1].isdecimal() and int(keys[-1]) >= 8:
            codes.append(classes[-1])
        if codes:
            raise InputError(
                f"{target} has {class_counts(outcome)}, and {codes[0]} looks like a code for a "
                "missing value. Empty those cells or, if it is a class, give it a name."
            )
        return tuple(classes)
    named = [name for name in classes if class_key(name) in map(class_key, positive)]
    if len(named) == 2:
        raise InputError(f"positive names both classes of {target}. Name one.")
    counts = (outcome if counted is None else outcome[counted]).value_counts()
    last = named[0] if named else positive_class({name: counts.get(name, 0) for name in classes})
    return tuple(sorted(classes, key=last.__eq__))


def match_classes(values: pd.Series, target: str, classes: Sequence[str]) -> pd.Series:
    """Another cohort's outcomes, spelt as the classes that a model was trained on."""
    keys = {name: class_key(name) for name in (*values.dropna().unique(), *classes)}
    if set(keys.values()) <= _ANSWERS.keys():
        keys = {name: _ANSWERS[key] for name, key in keys.items()}
    spelling = {keys[name]: name for name in classes}
    if not any(values.notna()) or not set(keys.values()) <= spelling.keys():
        raise InputError(
            f"The model's classes of {target} are {', '.join(classes)}, and the table has "
            f"{class_counts(values)}. Give each case one of those classes, or an empty cell."
        )
    return values.map({name: spelling[key] for name, key in keys.items()}).astype(object)
