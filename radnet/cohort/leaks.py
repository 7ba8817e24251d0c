"""Columns that give the outcome away, and rows that repeat another patient's."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc, gammaln

from radnet.cohort.patients import implied_patients, refuse_repeating
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.headers import compact, words
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.table import RESERVED, Cohort
from radnet.errors import InputError, StudyWarning, warnings_of

# A column with fewer cases for each of its values can match the outcome by chance.
_CASES_PER_VALUE = 4
# A column with more values is a measurement, which may rightly predict well. Up to the second
# number it may still be a code, if it is almost never wrong.
_MOST_LEVELS, _MOST_CODES = 6, 12
# A near copy removes this share of the errors of always guessing the commonest class.
_NEAR_COPY = 0.7
# A number that has this rank correlation with the outcome, over so many cases, may be a copy.
_SAME_ORDER, _FEWEST_PAIRS = 0.98, 10
_OUTCOMES = (
    r"(outcome|label|target|endpoint|dead|death|died|deceased|alive|mortality|vital|event|censor\w*"
    r"|recur\w*|relapse\w*|progress\w*|respon[sd]\w*|pcr|metasta\w*|toxicity|diagnosis|pathology"
    r"|histology|malignan\w*|grade|idh|mgmt|codel\w*|os|pfs|dfs|rfs|survival"
    r"|fustat|ground truth|y true)"
)
# Such a name alone is an outcome. With other words, as in prior_malignancy, it may be a predictor.
_OUTCOME = re.compile(rf"((is|has|who) )?{_OUTCOMES}( ?(status|event|flag|\d+))*|status|class|y")
_MAY_BE_OUTCOME = re.compile(
    rf"\b({_OUTCOMES}|cens|lr|lrr|dm|bcr|locoregional|distant|recist|trg|rezidiv)\b"
)
_IMAGE_FEATURE = re.compile(r".+\.present|.*_(shape|firstorder|gl(cm|rlm|szm|dm)|ngtdm)_.+")
_REMEDY = (
    "Leave it out with data.ignore=[{0}]. If it is known before the outcome is, and you mean to "
    "predict from it, name it in data.clinical."
)


def find_leaks(
    target: str, outcome: pd.Series, cohort: Cohort, named: Collection[str] = ()
) -> list[StudyWarning]:
    """Refuse a predictor that is the outcome, or is another one and has not been `named`.

    Returns warnings about the suspicious predictors that stay.
    """
    warnings = []
    counts = cohort.predictors.nunique()
    most = min(len(outcome) / _CASES_PER_VALUE, max(_MOST_CODES, outcome.nunique()))
    coded = counts.index[counts.between(2, most)]
    for name in coded:
        column = cohort.predictors[name]
        wrong, _, known = _errors(column, outcome)
        if wrong == 0 and counts[name] == outcome.nunique() and 2 * known >= len(outcome):
            raise InputError(
                f"The predictor {name!r} equals the outcome {target}. Take it out of "
                "data.clinical, or list it in data.ignore."
            )
        agreement = _near_copy(column, outcome, target, len(coded))
        if name in named or _IMAGE_FEATURE.fullmatch(name):
            warnings += [f"The predictor {name} alone {agreement}."] if agreement else []
        elif agreement:
            raise InputError(
                f"The column {name!r} {agreement}, so it may be the outcome under another name. "
                + _REMEDY.format(name)
            )
        elif counts[name] <= _MOST_LEVELS and _is_another_outcome(name, column, target, outcome):
            raise InputError(
                f"The column {name!r} looks like another outcome. {_REMEDY.format(name)}"
            )
    _refuse_telling_gaps(cohort.predictors.drop(columns=list(named)), outcome, target)
    for place, name in enumerate(_separating(cohort.predictors.drop(columns=coded), outcome)):
        finding = f"separates the classes of {target} completely"
        if name not in named and _is_named_after(name, target):
            raise InputError(f"The column {name!r} {finding}. {_REMEDY.format(name)}")
        warnings += [f"The predictor {name} alone {finding}."] * (place < 3)
    found = [StudyWarning("leak", message, target) for message in warnings]
    if _errors(cohort.sites, outcome)[0] == 0:
        message = (
            f"{target} is confounded with site: every site has one class only. A model can score "
            "well by recognising the scanner, so its figures do not show that it knows the disease."
        )
        found.insert(0, StudyWarning("site", message, target))
    return found


def find_copies(
    target: str, values: pd.Series, predictors: pd.DataFrame, named: Collection[str] = ()
) -> list[StudyWarning]:
    """Refuse a predictor that is a numeric outcome in another unit, or cut into groups.

    Returns warnings about those that stay, for being image features or `named`.
    """
    warnings = []
    for name, (finding, exact) in _copies(predictors, values).items():
        if exact:
            raise InputError(
                f"The predictor {name!r} equals {target}, up to its unit. Take it out of "
                "data.clinical, or list it in data.ignore."
            )
        if name not in named and not _IMAGE_FEATURE.fullmatch(name):
            raise InputError(
                f"The column {name!r} {finding} {target}, so it may be the outcome under another "
                f"name. {_REMEDY.format(name)}"
            )
        warnings.append(f"The predictor {name} alone {finding} {target}.")
    return [StudyWarning("leak", message, target) for message in warnings[:3]]


def _copies(predictors: pd.DataFrame, values: pd.Series) -> dict[str, tuple[str, bool]]:
    """The columns that follow the values too closely for chance, and whether each does exactly."""
    found, chance = {}, np.log(0.01 / max(1, predictors.shape[1]))
    counts, numbers = predictors.nunique(), predictors.select_dtypes("number")
    numbers = numbers.loc[:, (numbers.count() >= _FEWEST_PAIRS) & (counts[numbers.columns] > 2)]
    # Each column is compared with the ranks of its own cases' values.
    theirs = (0 * numbers).add(values, axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        ranked = numbers.rank().corrwith(theirs.rank()).abs()
        for name in ranked.index[ranked >= _SAME_ORDER]:
            exact = abs(numbers[name].corr(values)) > 1 - 1e-9
            found[name] = f"has a rank correlation of {ranked[name]:.3f} with", exact
    # A copy with some cells changed, or another endpoint's time, which the censored share.
    ratios = numbers.div(values.where(values != 0), axis=0).dropna(axis=1, how="all")
    same = (ratios / ratios.median() - 1).abs() < 1e-3
    for name in same.columns[same.sum() > ratios.count() / 2].difference(list(found)):
        if values[same[name]].nunique() >= _FEWEST_PAIRS:
            found[name] = f"is in {same[name].sum()} cases one and the same multiple of", False
    for name in counts.index[counts.between(2, _MOST_CODES)].difference(list(found)):
        ends = values.groupby(predictors[name]).agg(["min", "max", "size"]).sort_values("min")
        orders = gammaln(len(ends) + 1) + gammaln(ends["size"] + 1).sum()
        apart = (ends["max"].to_numpy()[:-1] <= ends["min"].to_numpy()[1:]).all()
        tied = ends["max"].to_numpy()[:-1] == ends["min"].to_numpy()[:-1]
        if apart and not tied.any() and orders - gammaln(ends["size"].sum() + 1) < chance:
            found[name] = "has groups that do not overlap in", False
    return found


def _refuse_telling_gaps(predictors: pd.DataFrame, outcome: pd.Series, target: str) -> None:
    """A column that is filled in for one class only, as a dose of salvage therapy is."""
    gaps = predictors.isna()
    gaps = gaps.loc[:, gaps.mean().between(0.05, 0.95)]
    for name in gaps.T.drop_duplicates().index:
        wrong, guessing, known = _errors(gaps[name], outcome)
        telling = wrong <= min(0.05 * known, guessing / 4) and not _IMAGE_FEATURE.fullmatch(name)
        if telling and _p_value(gaps[name], outcome) * gaps.shape[1] < 0.05:
            raise InputError(
                f"Whether the column {name!r} is empty gives the class of {target} in "
                f"{known - wrong:.0f} of {known} cases. {_REMEDY.format(name)}"
            )


def _near_copy(column: pd.Series, outcome: pd.Series, target: str, columns: int) -> str | None:
    """How well the column gives the class, or one class against the rest, if too well."""
    questions = {f"gives the class of {target}": outcome}
    if outcome.nunique() > 2 and column.nunique() == 2:
        questions |= {f"tells whether {target} is {k}": outcome == k for k in outcome.unique()}
    for question, answer in questions.items():
        wrong, guessing, known = _errors(column, answer)
        nearly = wrong <= (1 - _NEAR_COPY) * guessing and column.nunique() <= max(
            _MOST_LEVELS, answer.nunique()
        )
        nearly |= wrong <= min(0.05 * known, guessing / 2)
        # Among many columns and few cases, one matches by chance.
        if nearly and _p_value(column, answer) * columns * len(questions) < 0.05:
            return f"{question} in {known - wrong:.0f} of {known} cases"
    return None


def _is_another_outcome(name: str, column: pd.Series, target: str, outcome: pd.Series) -> bool:
    text = " ".join(words(name))
    if _OUTCOME.fullmatch(text) or _OUTCOME.fullmatch(compact(name)):
        return True
    suspect = _MAY_BE_OUTCOME.search(text) or _is_named_after(name, target)
    return bool(suspect) and _p_value(column, outcome) < 0.01


def _errors(column: pd.Series, outcome: pd.Series) -> tuple[float, float, int]:
    """The errors of the best guess with the column and without it, and the cases that have both."""
    known = column.notna()
    if outcome[known].nunique() < 2:
        return np.nan, np.nan, 0
    counts = _counts(column[known], outcome[known])
    total = int(counts.sum())
    return float(total - counts.max(axis=1).sum()), float(total - counts.sum(axis=0).max()), total


def _counts(column: pd.Series, outcome: pd.Series) -> np.ndarray:
    places = column.factorize()[0], outcome.factorize()[0]
    return coo_array((np.ones(len(column)), places)).toarray()


def _p_value(column: pd.Series, outcome: pd.Series) -> float:
    """Of Pearson's chi-squared test of independence."""
    counts = _counts(column.dropna(), outcome[column.notna()])
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    freedom = max(1, (counts.shape[0] - 1) * (counts.shape[1] - 1))
    return float(chdtrc(freedom, ((counts - expected) ** 2 / expected).sum()))


def _is_named_after(name: str, target: str) -> bool:
    """As who_grade is after grade, and ki67_index after ki67_high."""
    return len("".join(set(words(name)) & set(words(target)))) > 2


def _separating(predictors: pd.DataFrame, outcome: pd.Series) -> list[str]:
    """The numeric columns in which no two classes overlap, where that cannot be chance."""
    groups = predictors.select_dtypes("number").groupby(outcome)
    low, high = (np.sort(ends.to_numpy(float), axis=0) for ends in (groups.min(), groups.max()))
    enough = groups.count().min() >= 15
    return list(enough.index[enough & (high[:-1] < low[1:]).all(axis=0)])


def join_repeated_rows(cohort: Cohort) -> tuple[pd.Series, list[str]]:
    """The patients, as one where they have the same values in many measured columns."""
    measured = cohort.predictors.select_dtypes("number")
    # A table in which each row stands three times has a third as many values as rows.
    measured = measured.loc[:, measured.nunique() > max(_MOST_LEVELS, len(measured) / 10)]
    measured = measured[measured.notna().sum(axis=1) >= 5]
    if measured.empty:
        return cohort.patients, []
    rows = pd.util.hash_pandas_object(measured, index=False)
    shared = cohort.patients[rows.index].groupby(rows).transform("nunique") > 1
    if not shared.any():
        return cohort.patients, []
    codes, names = cohort.patients.factorize()
    own = pd.Series(codes, cohort.ids)[rows.index]
    links = own.to_numpy(), own.groupby(rows).transform("first").to_numpy()
    graph = coo_array((np.ones(len(own)), links), (len(names),) * 2)
    joined = connected_components(graph, directed=False)[1][codes]
    return cohort.patients.groupby(joined).transform("min"), [
        f"{shared.sum()} cases, such as {shared.idxmax()}, have the same measurements as a case of "
        "another patient. Such patients count as one in every split."
    ]


def with_patients(
    sheet: Sheet,
    cohort: Cohort,
    outcome: pd.Series | None,
    protocol: Protocol | None,
    known: Collection[str | None],
) -> tuple[Cohort, list[StudyWarning]]:
    """The cohort with the cases joined that seem to be one patient's, and warnings that say so.

    The user has said what the `known` columns are, so none of them is taken for an identifier.
    """
    messages = []
    patients = implied_patients(sheet, cohort.patients, outcome)
    if (joined := patients.duplicated() & ~cohort.patients.duplicated()).any():
        second = joined.idxmax()
        first = patients.eq(patients[second]).idxmax()
        messages.append(
            f"The table does not name every case's patient, and {first} and {second} seem to be "
            "one patient's. Such cases stay together in every split. If each case is another "
            "patient, name the cases' column as data.patient."
        )
        cohort = replace(cohort, patients=patients)
    own = (*RESERVED, *(protocol.channels if protocol else ()))
    refuse_repeating(sheet, cohort.patients, outcome, {*known, *map(sheet.find, own)})
    patients, repeats = join_repeated_rows(cohort)
    return replace(cohort, patients=patients), warnings_of("patients", [*messages, *repeats])
