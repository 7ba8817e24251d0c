"""What pairing each patient's scans does to a study, and how it could give the outcome away."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from radnet.cohort.outcome import Outcome, Survival
from radnet.cohort.pairs import Pairs
from radnet.cohort.table import Cohort
from radnet.cohort.truth import outcome_warnings
from radnet.errors import InputError, StudyWarning
from radnet.text import counted, first_names

_SIGNIFICANCE = 0.01


def complete_patients(cohort: Cohort, truth: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The outcomes of the patients who have both scans, and of all.

    The others are left out, since an imputed change would tell a model who never came back.
    """
    if cohort.pairs is None:
        return truth, truth
    everyone = cohort.pairs.shared(truth)
    complete = everyone.loc[[k for k in cohort.follow_ups if k in everyone.index]]
    if complete.empty:
        raise InputError("No patient has both scans and an outcome, which features.delta needs.")
    return complete, everyone


def change_leaks(
    outcome: Outcome, truth: pd.DataFrame, cohort: Cohort, named: Collection[str]
) -> list[StudyWarning]:
    """A column may give the outcome away only on the follow-up's row."""
    if cohort.pairs is None or cohort.pairs.changes.empty:
        return []
    changes = replace(cohort, predictors=cohort.pairs.changes.loc[cohort.ids])
    try:
        found = outcome_warnings(
            outcome, truth, changes, set(named).intersection(changes.predictors)
        )
    except InputError as error:
        raise InputError(f"Among the changes over time: {error}") from None
    leaks = (one for one in found if one.kind == "leak")
    return [replace(one, message=f"Among the changes over time: {one}") for one in leaks]


def follow_up_warnings(
    cohort: Cohort, outcomes: Sequence[Outcome], truth: pd.DataFrame
) -> Iterator[StudyWarning]:
    """`truth` has the patients who lack a scan too."""
    if (pairs := cohort.pairs) is None:
        return
    yield from lacking_warnings(pairs, truth.index, "so they are in none of the figures")
    yield from unused_warnings(pairs)
    for outcome in outcomes:
        yield from _timing_warnings(pairs, outcome, truth[outcome.known(truth)])


def lacking_warnings(pairs: Pairs, patients: pd.Index, effect: str) -> Iterator[StudyWarning]:
    if lacking := [k for k in patients if k in pairs.lacking]:
        yield StudyWarning(
            "left_out",
            f"The first scan or the follow-up is missing for {len(lacking)} of {len(patients)} "
            f"patients, {effect}: {first_names(lacking)}.",
        )


def unused_warnings(pairs: Pairs) -> Iterator[StudyWarning]:
    if unused := pairs.unused:
        yield StudyWarning(
            "left_out",
            f"The change is {pairs.delta.span}, which leaves {counted(len(unused), 'scan')} "
            f"unused: {first_names(unused)}.",
        )


def _timing_warnings(pairs: Pairs, outcome: Outcome, truth: pd.DataFrame) -> Iterator[StudyWarning]:
    def p_value(values: pd.Series) -> float:
        values = values.reindex(truth.index).dropna().astype(float)
        if values.nunique() < 2:
            return 1
        known = outcome.encode(truth.loc[values.index])
        return outcome.feature_scores(values.to_numpy()[:, None], known)[1][0]

    name = outcome.name
    if (p := p_value(truth.index.to_series().isin(list(pairs.lacking)))) < _SIGNIFICANCE:
        message = (
            f"Whether a patient lacks a scan is related to {name} (p = {p:.1g}), so those who "
            "have both are a selected group."
        )
        yield StudyWarning("leak", message, name)
    if (p := p_value(pairs.intervals.round(6).rank())) < _SIGNIFICANCE:
        message = (
            f"The time between the scans is related to {name} (p = {p:.1g}). It is no predictor, "
            "but a change grows with it, so the model may be learning when patients were scanned."
        )
        yield StudyWarning("leak", message, name)
    if isinstance(outcome, Survival):
        message = (
            f"Count {name} from the follow-up scan, and leave out patients whose event came "
            "before it. From an earlier start, survival is overstated: all lived until that scan."
        )
        yield StudyWarning("other", message, name)
