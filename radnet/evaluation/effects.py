"""A linear model's odds ratios, hazard ratios or differences, and intervals where they hold."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from radnet.arrays import FloatArray
from radnet.estimators.estimator import Estimator
from radnet.estimators.formula import ASINH, LEVEL, LINEAR, Formula, add_terms
from radnet.features.table import FeatureTable

MEASURES = {"classification": "odds ratio", "survival": "hazard ratio", "regression": "difference"}
# Wald's intervals fail with fewer (Vittinghoff and McCulloch 2007).
_EVENTS_PER_TERM = 5
_MOST_IMPUTED = 0.05
# With the two ends. Each is a value that some case has.
_QUARTILES = np.array([0, 0.25, 0.75, 1])
# From this C on, a logistic regression has no penalty to speak of.
_PLAIN_C = 1e6
# Beyond this, a log-odds or a log hazard ratio has run off because the outcomes are separated.
_LARGEST_ERROR = 20


def effect_table(
    formula: Formula, link: Estimator, training: FeatureTable, truth: np.ndarray
) -> pd.DataFrame:
    """Each predictor's effect between two of its values, with the others held fixed.

    Where `why_no_intervals` has no objection, `unshrunk` is the same effect in the plain maximum
    likelihood fit, with its interval and p. Otherwise `note` has the objection.
    """
    outcome = formula.outcome
    rows = [
        {"target": outcome.name, "class": name, "measure": MEASURES[outcome.task]} | row
        for name in formula.classes
        for row in _contrasts(formula.of(name), training.table)
    ]
    if not rows:
        return pd.DataFrame()
    table = pd.DataFrame(rows)
    steps = table.pop("step").to_numpy()
    note = why_no_intervals(formula, link, training, truth)
    if note is None:
        if (fitted := _plain_fit(formula, link, training, truth)) is None:
            note = "the plain fit has no unique, finite solution"
        else:
            table[["unshrunk", "low", "high"]] = fitted[:, :3] * steps[:, None]
            table["p"] = fitted[:, 3]
    if outcome.task != "regression":
        logs = table.columns.intersection(["value", "unshrunk", "low", "high"])
        table[logs] = np.exp(table[logs])
    return table.assign(note=note and f"no interval, because {note}")


def _varying(terms: pd.DataFrame) -> Iterator[tuple[Any, str]]:
    """The row of each term that has an effect and, for a level, the first one of its category."""
    references: dict[str, str] = {}
    for term in terms.itertuples():
        if term.term == LEVEL and term.feature not in references:
            references[term.feature] = term.level
        elif term.term in (ASINH, LINEAR, LEVEL):
            yield term, references.get(term.feature, "")


def _contrasts(terms: pd.DataFrame, table: pd.DataFrame) -> Iterator[dict[str, object]]:
    """A number goes from its first quartile to its third or, if they are equal, over its range."""
    for term, reference in _varying(terms):
        start: Any = reference
        end, step = term.level, 1.0
        if term.term == LINEAR:
            start, end = 0.0, 1.0
        elif term.term == ASINH:
            values = table[term.feature].to_numpy(float)
            values = np.sort(values[np.isfinite(values)])
            least, start, end, most = values[np.rint(_QUARTILES * (len(values) - 1)).astype(int)]
            start, end = (start, end) if start < end else (least, most)
            step = np.diff(np.arcsinh((np.array([start, end]) - term.centre) / term.scale))[0]
        value = term.coefficient * step
        yield {"feature": term.feature, "from": start, "to": end, "value": value, "step": step}


def why_no_intervals(
    formula: Formula, link: Estimator, training: FeatureTable, truth: np.ndarray
) -> str | None:
    """The usual intervals hold only for a plain fit whose predictors were fixed beforehand."""
    settings, members = link.settings, list(link.head_.members.values())
    model, table = members[0].candidate.model, training.table
    terms = len(list(_varying(formula.of(formula.classes[0]))))
    count, what = formula.outcome.scarcest(truth, training.patients.to_numpy())
    plain = len(members) == 1 and model.name in ("logistic", "cox", "linear")
    penalised = model.params.get("alpha") or float(str(model.params.get("C", "inf"))) < _PLAIN_C
    repeated = training.patients.duplicated().any()
    objections = {
        "the predictors were selected on these same patients": settings.select,
        "the model was chosen on these same patients": len(link.leaderboard_) > 1,
        "the model is no single logistic, Cox or linear regression": not plain,
        "the coefficients are shrunk by a penalty": penalised,
        "the classes were rebalanced": settings.balance.name != "none"
        or model.params.get("class_weight"),
        "the features were harmonised on these same patients": formula.sites,
        "another model's output was tried as a predictor": formula.learned or link.uses_cnn,
        "a patient's cases are not independent": repeated and formula.outcome.task == "survival",
        f"there are {count} {what} for {terms} coefficients": count < _EVENTS_PER_TERM * terms,
    }
    if reason := next((text for text, holds in objections.items() if holds), None):
        return reason
    missing = table[formula.features].replace([np.inf, -np.inf], np.nan).isna().any(axis=1).mean()
    return f"{missing:.0%} of the cases have an imputed value" if missing > _MOST_IMPUTED else None


def _plain_fit(
    formula: Formula, link: Estimator, training: FeatureTable, truth: np.ndarray
) -> FloatArray | None:
    """For each varying term of each class: its coefficient, Wald's 95% interval and p.

    Where patients have several cases, the errors are robust to that.
    """
    import statsmodels.api as sm

    inputs = _design(formula, link, training.table)
    with_intercept = sm.add_constant(inputs, has_constant="add")
    if np.linalg.matrix_rank(with_intercept) < with_intercept.shape[1]:
        return None
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(training.patients)[0]}}
    robust = clusters if training.patients.duplicated().any() else {}
    task = formula.outcome.task
    # What these warn of is tested below.
    with warnings.catch_warnings(action="ignore"):
        try:
            if task == "survival":
                ties = next(iter(link.head_.members.values())).candidate.model.params["ties"]
                fit = sm.PHReg(truth[:, 0], inputs, truth[:, 1], ties=ties).fit()
            elif task == "regression":
                fit = sm.OLS(truth, with_intercept).fit(**robust, use_t=True)
            else:
                fit = sm.MNLogit(truth, with_intercept).fit(disp=False, **robust)
                if not fit.mle_retvals["converged"]:
                    return None
            values, errors = (
                np.asarray(one)[-inputs.shape[1] :].T.ravel() for one in (fit.params, fit.bse)
            )
        except np.linalg.LinAlgError:
            return None
    if not (errors < (np.inf if task == "regression" else _LARGEST_ERROR)).all():
        return None
    spread = stats.norm
    if task == "regression":
        spread = stats.t(getattr(fit, "df_resid_inference", fit.df_resid))
    half = spread.ppf(0.975) * errors
    return np.column_stack(
        [values, values - half, values + half, 2 * spread.sf(abs(values / errors))]
    )


def _design(formula: Formula, link: Estimator, table: pd.DataFrame) -> FloatArray:
    """A column for each varying term. A missing category has each level's training share."""
    terms, columns = formula.of(formula.classes[0]), []
    for term, _ in _varying(terms):
        values = add_terms(terms.loc[[term.Index]].assign(coefficient=1), table)
        if term.term == LEVEL:
            share = link.preprocessor_.encoder.categories[term.feature][term.level]
            values = np.where(table[term.feature].isna(), share, values)
        columns.append(values)
    return np.column_stack(columns)
