"""Calibration and decision curves."""

import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

from radnet.arrays import BoolArray, FloatArray

_GROUPS = 10
_FEWEST_PER_GROUP = 5


def risk_groups(outcome: BoolArray, risk: FloatArray) -> pd.DataFrame:
    """Cases, expected and observed events by decile of risk, or fewer groups of a small sample."""
    count = int(np.clip(len(risk) // _FEWEST_PER_GROUP, 1, _GROUPS))
    edges = np.unique(np.quantile(risk, np.linspace(0, 1, count + 1))[1:-1])
    rows = pd.DataFrame({"cases": 1, "expected": risk, "observed": outcome})
    return rows.groupby(np.searchsorted(edges, risk)).sum()


def hosmer_lemeshow(outcome: BoolArray, risk: FloatArray) -> tuple[float, float]:
    """The statistic and its p.

    There are as many degrees of freedom as groups. The usual two fewer are for a model that was
    fitted on these cases, and would reject a well calibrated one too often here.
    """
    cases, expected, observed = risk_groups(outcome, risk).to_numpy(float).T
    variance = np.maximum(expected * (1 - expected / cases), 1e-12)
    statistic = float(((observed - expected) ** 2 / variance).sum())
    return statistic, float(stats.chi2.sf(statistic, len(cases)))


def calibration_rows(
    outcome: BoolArray, risk: FloatArray, patients: np.ndarray
) -> list[tuple[str, float, float, float]]:
    """The slope of the outcome on the log-odds (ideally 1), and the intercept at slope 1 (0)."""
    log_odds, ones = special.logit(risk.clip(1e-6, 1 - 1e-6)), np.ones((len(risk), 1))
    both = 0 < outcome.sum() < len(outcome)
    # If the classes do not overlap, the slope is infinite.
    overlap = both and (
        log_odds[outcome].min() < log_odds[~outcome].max()
        and log_odds[outcome].max() > log_odds[~outcome].min()
    )
    unknown = (np.nan,) * 3
    slope = _last_weight(outcome, np.c_[ones, log_odds], None, patients) if overlap else unknown
    intercept = _last_weight(outcome, ones, log_odds, patients) if both else unknown
    return [
        ("calibration_slope", *slope),
        ("calibration_intercept", *intercept),
        ("hosmer_lemeshow_p", hosmer_lemeshow(outcome, risk)[1], np.nan, np.nan),
    ]


def _last_weight(
    outcome: BoolArray, design: FloatArray, offset: FloatArray | None, patients: np.ndarray
) -> tuple[float, float, float]:
    """From a logistic regression, with a Wald interval that is robust to clustering by patient."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    codes = pd.factorize(patients)[0]
    if codes.max() < design.shape[1]:
        return np.nan, np.nan, np.nan
    with warnings.catch_warnings(action="ignore"):
        model = GLM(outcome.astype(float), design, Binomial(), offset)
        fit = model.fit(cov_type="cluster", cov_kwds={"groups": codes})
        low, high = fit.conf_int()[-1]
    return (fit.params[-1], low, high) if fit.converged else (np.nan, np.nan, np.nan)


def net_benefit(outcome: BoolArray, risk: FloatArray, thresholds: FloatArray) -> FloatArray:
    """True positives per case, less false positives weighted by each threshold's odds."""
    treated = risk >= thresholds[:, None]
    odds = thresholds / (1 - thresholds)
    return (treated & outcome).mean(axis=1) - odds * (treated & ~outcome).mean(axis=1)
