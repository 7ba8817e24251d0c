"""Delta features: one row for each patient, with the first scan's features and their change."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from radnet.cohort.follow_up import lacking_warnings, unused_warnings
from radnet.cohort.pairs import Delta, read_pairs
from radnet.cohort.reading.headers import words
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.table import Cohort
from radnet.errors import InputError, StudyWarning
from radnet.execution.runner import Runner
from radnet.features.table import PRESENT, Feature, parse_features
from radnet.pipeline.measurement import MeasurementPlan, Measurements
from radnet.text import counted, first_names

# The change in such a column is the time between the scans, which a patient's course can decide.
_CLOCK = re.compile(r"\b(age|days?|weeks?|months?|years?|interval|visit|session|cycle)\b")


def change(
    first: pd.DataFrame, later: pd.DataFrame, kind: str, features: Mapping[str, Feature]
) -> pd.DataFrame:
    """later - first or, if relative, that over |first|. `later` may lack rows and columns.

    A relative change from 0 is missing, unless there is none. A flag's is always absolute.
    """
    difference = later.reindex_like(first) - first
    if kind == "absolute":
        return difference
    flags = np.array([features[name].measure == PRESENT for name in first], bool)
    return difference / first.abs().where(first != 0).mask((difference == 0) | flags, 1)


def paired(
    sheet: Sheet | None,
    cohort: Cohort,
    delta: Delta | None,
    clinical: Collection[str] = (),
    trained: bool = False,
) -> Cohort:
    """With a row for each patient, if there is a `delta`. Clinical columns have no change."""
    if delta is None:
        return cohort
    if sheet is None:
        raise InputError("features.delta needs a table with patient_id and timepoint as input.")
    pairs = read_pairs(sheet, delta, trained)
    if not pairs.follow_ups and not trained:
        raise InputError(
            f"features.delta needs two scans of a patient, and no patient of {sheet.name} has "
            "them. Give both rows the same patient_id."
        )
    features = parse_features(cohort.predictors, clinical)
    if taken := [name for name, one in features.items() if one.change().name in features]:
        raise InputError(f"{sheet.name} has the change in {taken[0]} already. Drop features.delta.")
    numbers = cohort.predictors.select_dtypes("number")
    measured = [name for name in numbers if name not in clinical and not _is_clock(name)]
    if measured:
        pairs = pairs.without(numbers.index[numbers[measured].isna().all(axis=1)])
    ids = cohort.ids[cohort.ids.isin(pairs.rows)]
    changes = change(numbers.loc[ids, measured], pairs.later(numbers), delta.kind, features)
    personal = [name for name, one in features.items() if name in clinical or one.is_age]
    splits = cohort.splits
    return replace(
        cohort,
        sites=pairs.filled(cohort.sites.to_frame()).iloc[:, 0],
        splits=None if splits is None else pairs.shared(splits.to_frame("split"))["split"],
        predictors=cohort.predictors.assign(**pairs.filled(cohort.predictors[personal])),
        pairs=replace(pairs, changes=changes),
    ).subset(ids)


def _is_clock(name: str) -> bool:
    return bool(_CLOCK.search(" ".join(words(name))))


def unpaired_warnings(runner: Runner, cohort: Cohort) -> list[StudyWarning]:
    """For a table of features, in which a patient with no follow-up keeps a row."""
    if (pairs := cohort.pairs) is None:
        return []
    for case_id, reason in cohort.lacking.items():
        runner.warnings[case_id].append(f"{reason}, so the changes are missing")
    return [
        *lacking_warnings(pairs, cohort.ids, "so they have no changes"),
        *unused_warnings(pairs),
    ]


def pass_on_warnings(runner: Runner, cohort: Cohort) -> None:
    """A follow-up scan that is marked for review marks its patient."""
    for first, later in cohort.follow_ups.items():
        runner.warnings[first] += [f"in the follow-up, {text}" for text in runner.warnings[later]]


def with_changes(
    runner: Runner,
    cohort: Cohort,
    plan: MeasurementPlan | None,
    measured: Mapping[str, Measurements],
) -> tuple[dict[str, Measurements], list[StudyWarning]]:
    """Add the changes to each first scan's values, and pass on what became of its follow-up.

    A follow-up scan keeps only its maps. Returns a warning if some changes are undefined.
    """
    if (pairs := cohort.pairs) is None:
        return dict(measured), []
    for case_id in pairs.no_first.intersection(cohort.ids):
        runner.fail(case_id, f"{pairs.lacking[case_id]}.")
    for first, later in cohort.follow_ups.items():
        start, end = (pairs.timepoints[scan].text for scan in (first, later))
        runner.notes[first].append(f"the change is from {start} to {end} (case {later})")
        runner.notes[later].append(f"this is the follow-up of case {first}")
        if reason := runner.failed.get(later):
            runner.fail(first, f"its follow-up, case {later}, has no result: {reason}")
    pass_on_warnings(runner, cohort)
    firsts, changes = cohort.predictors, pairs.changes.loc[cohort.ids]
    found = {k: replace(one, values={}, crop=None) for k, one in measured.items()}
    if plan:
        features = plan.features
        values = pd.DataFrame(
            [one.values for one in measured.values()], list(measured), dtype=float
        )
        firsts = values.loc[[k for k in cohort.ids if k in measured and k not in runner.failed]]
        changes = change(firsts, pairs.later(values), pairs.delta.kind, features)
        names = [features[name].change().name for name in changes]
        for case_id, row in zip(changes.index, changes.to_numpy().tolist(), strict=True):
            own = measured[case_id].values | dict(zip(names, row, strict=True))
            found[case_id] = replace(measured[case_id], values=own)
    if pairs.delta.kind == "absolute":
        return found, []
    undefined = changes.isna() & (firsts[changes.columns] == 0)
    undefined = undefined[undefined.any(axis=1) & undefined.index.isin(list(pairs.follow_ups))]
    for case_id, row in undefined.iterrows():
        listed = first_names(row.index[row], 3)
        runner.notes[str(case_id)].append(f"no relative change from a baseline of 0 in {listed}")
    listed = first_names(changes.columns[undefined.any()], 3)
    message = (
        "A relative change from a baseline of 0 is missing. That is so for "
        f"{counted(len(undefined), 'patient')}, in {listed}. features.delta=absolute avoids it."
    )
    return found, [StudyWarning("left_out", message)] * bool(len(undefined))
