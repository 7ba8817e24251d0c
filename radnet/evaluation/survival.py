"""Kaplan-Meier curves, and the tests of a survival model. Each takes one case of each patient."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Survival
from radnet.cohort.statistics.likelihoods import PartialLikelihood
from radnet.cohort.statistics.survival import CensoredSample
from radnet.estimators.linear import fit_linear
from radnet.evaluation.scored import Scored

_Z = float(stats.norm.ppf(0.975))
_GROUPS, _CASES_PER_GROUP = 5, 15


def kaplan_meier(truth: FloatArray) -> pd.DataFrame:
    """At time 0 and at each case's: the estimate and its 95% interval on the log-log scale."""
    times, place = np.unique(truth[:, 0], return_inverse=True)
    leaving, events = np.bincount(place), np.bincount(place, truth[:, 1]).astype(int)
    at_risk = leaving[::-1].cumsum()[::-1]
    survival = (1 - events / at_risk).cumprod()
    with np.errstate(divide="ignore", invalid="ignore"):
        greenwood = np.sqrt((events / (at_risk * (at_risk - events))).cumsum())
        factor = np.exp(-_Z * greenwood / np.log(survival))
    curve = {"survival": survival, "low": survival**factor, "high": survival ** (1 / factor)}
    counts = {"at_risk": at_risk, "events": events, "censored": leaving - events}
    start = {"time": 0.0, "at_risk": len(truth), "events": 0, "censored": 0} | dict.fromkeys(
        curve, 1.0
    )
    rows = [pd.DataFrame([start]), pd.DataFrame({"time": times, **counts, **curve})]
    return pd.concat(rows, ignore_index=True)


def log_hazard_ratio(truth: FloatArray, values: FloatArray) -> tuple[float, float, float]:
    """For a unit of `values` in a Cox model, with Wald's 95% interval. NaN if it is infinite."""
    if not _has_finite_ratio(truth, values):
        return np.nan, np.nan, np.nan
    likelihood, spread = PartialLikelihood(truth), values.std()
    inputs = values[:, None] / spread
    weights = fit_linear(inputs, likelihood, 0)
    margin = _Z / np.sqrt(likelihood.information(inputs, inputs @ weights).item())
    value, low, high = (weights[0] + np.array([0, -margin, margin])) / spread
    return value, low, high


def _has_finite_ratio(truth: FloatArray, values: FloatArray) -> bool:
    """Some event must have a higher value at risk beside it, and some a lower one."""
    order = np.argsort(truth[:, 0])
    (time, event), values = truth[order].T, values[order]
    first, own = np.searchsorted(time, time[event > 0]), values[event > 0]
    highest, lowest = (
        end.accumulate(values[::-1])[::-1][first] for end in (np.maximum, np.minimum)
    )
    return bool((highest > own + 1e-9).any() and (lowest < own - 1e-9).any())


def log_rank(truth: FloatArray, groups: np.ndarray) -> float:
    """The p of Mantel's test."""
    from statsmodels.duration.survfunc import survdiff

    if len(set(groups)) < 2 or not truth[:, 1].any():
        return np.nan
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return float(stats.chi2.sf(survdiff(*truth.T, groups)[0], len(set(groups)) - 1))
    except np.linalg.LinAlgError:
        # The groups are never at risk together.
        return np.nan


def proportional_hazards(truth: FloatArray, risk: FloatArray) -> float:
    """Grambsch and Therneau's (1994) p: whether the risk's Schoenfeld residuals drift with time.

    Time is on the scale of 1 less the Kaplan-Meier estimate.
    """
    if np.isnan(slope := log_hazard_ratio(truth, risk)[0]):
        return np.nan
    likelihood, curve = PartialLikelihood(truth), kaplan_meier(truth)[1:]
    if len(likelihood.times) < 2:
        return np.nan
    elapsed = 1 - np.interp(truth[likelihood.events, 0], curve["time"], curve["survival"])
    elapsed -= elapsed.mean()
    drift = elapsed @ likelihood.schoenfeld(risk[:, None], slope * risk)[:, 0]
    variance = likelihood.information(risk[:, None], slope * risk).item() * np.mean(elapsed**2)
    return float(stats.chi2.sf(drift**2 / variance, 1))


def survival_rows(patients: Scored) -> list[tuple[str, float, float, float]]:
    """The rows of metrics.csv that do not come from resampling."""
    truth, risk = patients.truth, patients.scores[:, 0]
    value, low, high = np.exp(log_hazard_ratio(truth, patients.decided.astype(float)))
    return [
        ("calibration_slope", *log_hazard_ratio(truth, risk)),
        ("hazard_ratio", value, low, high),
        ("log_rank_p", log_rank(truth, patients.decided), np.nan, np.nan),
        ("proportional_hazards_p", proportional_hazards(truth, risk), np.nan, np.nan),
    ]


def calibration_groups(truth: FloatArray, predicted: FloatArray, horizon: float) -> pd.DataFrame:
    """By quantile of the predicted share with an event by then: its mean, and Kaplan and Meier's.

    A group whose last patient is censored before the horizon has no observed share.
    """
    count = int(np.clip(len(truth) // _CASES_PER_GROUP, 1, _GROUPS))
    groups = np.searchsorted(np.quantile(predicted, np.arange(1, count) / count), predicted)
    rows = []
    for inside in (groups == group for group in np.unique(groups)):
        curve = kaplan_meier(truth[inside])
        last = curve[curve["time"] <= horizon].iloc[-1]
        known = last["survival"] == 0 or curve["time"].max() >= horizon
        observed = 1 - last[["survival", "high", "low"]].to_numpy(float) if known else [np.nan] * 3
        rows.append((inside.sum(), predicted[inside].mean(), *observed))
    return pd.DataFrame(rows, columns=["patients", "predicted", "observed", "low", "high"])


def net_benefit(
    truth: FloatArray, predicted: FloatArray, horizon: float, thresholds: FloatArray
) -> FloatArray:
    """Vickers and others' (2008), with Kaplan and Meier's share of events among the treated."""
    treated = (predicted >= thresholds[:, None]).astype(float)
    events = 1 - CensoredSample(truth, treated).survival(horizon)
    if truth[:, 0].max() <= horizon:
        return np.full(len(thresholds), np.nan)
    return treated.mean(axis=1) * (events - (1 - events) * thresholds / (1 - thresholds))


def survival_tables(parts: Sequence[Scored]) -> dict[str, pd.DataFrame]:
    """The curves by risk group, and the calibration at each horizon."""
    curves, calibration = [], []
    for one in parts:
        if not isinstance(one.outcome, Survival):
            return {}
        patients = one.per_patient()
        for group in np.unique(patients.decided):
            curve = kaplan_meier(patients.truth[patients.decided == group])
            curves.append(_keyed(curve, one.keys | {"risk_group": one.names[group]}))
        for horizon, survival in zip(one.outcome.horizons, patients.scores[:, 1:].T, strict=False):
            groups = calibration_groups(patients.truth, 1 - survival, horizon)
            calibration.append(_keyed(groups, one.keys | {"horizon": horizon}))
    if not curves:
        return {}
    tables = {"kaplan_meier": curves, "calibration": calibration}
    return {name: pd.concat(each, ignore_index=True) for name, each in tables.items()}


def _keyed(table: pd.DataFrame, keys: dict) -> pd.DataFrame:
    return pd.DataFrame(keys, table.index).join(table)
