"""Reading a study's outcomes from its table, and checking the predictors against them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from radnet.cohort.classes import match_classes, read_outcome
from radnet.cohort.events import read_events
from radnet.cohort.leaks import find_copies, find_leaks
from radnet.cohort.outcome import Classes, Outcome, Survival
from radnet.cohort.reading import bookkeeping
from radnet.cohort.reading.identifiers import case_ids
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.reading.values import NumberReader
from radnet.cohort.table import Cohort
from radnet.errors import InputError, StudyWarning

_MISSING_CODES = (-9999, -999, -99, 999, 9999, 99999)
# Follow-up that is this many times longer or shorter than in training may be in another unit.
_OTHER_UNIT = 6


def read_numbers(sheet: Sheet, target: str) -> pd.Series:
    """A numeric outcome by case id, and NaN where it is not known."""
    header, problems = sheet.require(target, "the target"), dict[int, str]()
    values = NumberReader(sheet, problems).read(header).set_axis(case_ids(sheet))
    unknown = read_outcome(sheet, header).isna().set_axis(sheet.cells.index) if problems else {}
    for line, problem in problems.items():
        if not unknown[line]:
            raise InputError(f"{problem} An empty cell leaves the case out.")
    coded = values.isin(_MISSING_CODES)
    low, high = values[~coded].min(), values[~coded].max()
    if (far := coded & ~values.between(3 * low - 2 * high, 3 * high - 2 * low)).any():
        raise InputError(
            f"case {far.idxmax()}: {target} is {values[far].iloc[0]:g}, and the others lie from "
            f"{low:g} to {high:g}. That looks like a code for a missing value: empty those cells."
        )
    return values


def read_survival(
    sheet: Sheet, target: str, event: str, event_values: Sequence[str]
) -> tuple[Survival, pd.DataFrame]:
    """The outcome, as yet without horizons, and its columns. A case has both values or neither."""
    if sheet.require(target, "the target") == sheet.require(event, "the event"):
        raise InputError(f"target and event are both {event}. The target is the time's column.")
    events, meaning = read_events(sheet, event, event_values)
    time = read_numbers(sheet, target)
    if (negative := time < 0).any():
        raise InputError(
            f"case {negative.idxmax()}: {target} is {time[negative].iloc[0]:g}, and a time cannot "
            f"be negative ({negative.sum()} are). Correct it, or empty the cell."
        )
    table = pd.DataFrame({target: time, event: events})
    outcome = Survival(target, event, tuple(meaning), bool(event_values))
    return outcome, table.where(outcome.known(table), axis=0)


def read_as_trained(
    sheet: Sheet, outcome: Outcome, header: str, event: str | None, event_values: Sequence[str]
) -> tuple[Outcome, pd.DataFrame]:
    """A model's outcome as another table has it, and its values under the model's names."""
    if isinstance(outcome, Classes):
        values = match_classes(read_outcome(sheet, header), header, outcome.classes)
        return replace(outcome, name=header), values.to_frame(outcome.name)
    if not isinstance(outcome, Survival):
        return replace(outcome, name=header), read_numbers(sheet, header).to_frame(outcome.name)
    column = sheet.require(event or outcome.event, "the event; event= gives another name")
    if outcome.values_given and column == sheet.find(outcome.event):
        event_values = event_values or outcome.event_values
    found, table = read_survival(sheet, header, column, event_values)
    return found, table.set_axis(outcome.columns, axis=1)


def require_spread(target: str, values: pd.Series) -> None:
    if (count := values.nunique()) < 3:
        raise InputError(
            f"{target} has {count} different values, too few for a time or a measurement. To "
            "predict classes, leave out task and event."
        )


def outcome_warnings(
    outcome: Outcome, table: pd.DataFrame, cohort: Cohort, named: Collection[str]
) -> list[StudyWarning]:
    """Refuse a predictor that gives the outcome away, and warn of what else may mislead."""
    cohort = cohort.subset(table.index[outcome.known(table)])
    name, values = outcome.name, table.loc[cohort.ids, outcome.name]
    if isinstance(outcome, Classes):
        return find_leaks(name, values, cohort, named)
    found = find_copies(name, values, cohort.predictors, named)
    if isinstance(outcome, Survival):
        events = table.loc[cohort.ids, outcome.event]
        # Such as the days to death, which the censored lack or have with another sign.
        found = found or find_copies(name, values[events > 0], cohort.predictors[events > 0], named)
        if events.nunique() > 1:
            by_event = find_leaks(outcome.event, events.map("{:.0f}".format), cohort, named)
            found += [replace(one, target=name) for one in by_event]
    elif bookkeeping.by_name(name) == bookkeeping.FOLLOW_UP:
        message = (
            f"{name} looks like a follow-up time, and regression takes a censored time for the "
            "true one. If some patients had no event, give event= in place of task."
        )
        found.append(StudyWarning("other", message, name))
    return found


def unit_warnings(outcome: Outcome, table: pd.DataFrame) -> list[StudyWarning]:
    """For another cohort, whose times may be in months where training's were in days."""
    if not isinstance(outcome, Survival):
        return []
    longest = table[outcome.name].max()
    if 1 / _OTHER_UNIT < longest / outcome.follow_up < _OTHER_UNIT:
        return []
    message = (
        f"The longest {outcome.name} is {longest:g} here, and was {outcome.follow_up:g} in "
        "training. In another unit, every figure at a horizon is wrong."
    )
    return [StudyWarning("shift", message, outcome.name)]


def comparable_values(outcome: Outcome | None, values: pd.Series) -> pd.Series:
    """The outcome in a form that a patient's cases mostly share, by which to recognise them."""
    if outcome is None or isinstance(outcome, Classes | Survival):
        return values
    return pd.Series(np.where(values > values.median(), 1, 0), values.index)
