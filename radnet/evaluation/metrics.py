"""Metrics with intervals. Each takes a (resample, case) matrix of weights, so one call does all."""

import warnings

import numpy as np
import pandas as pd

from radnet.arrays import BoolArray, FloatArray
from radnet.evaluation.bootstrap import patient_weights, percentiles
from radnet.evaluation.calibration import calibration_rows
from radnet.evaluation.delong import auc_interval
from radnet.evaluation.scored import Scored

COLUMNS = ["target", "model", "split", "metric", "value", "low", "high", "cases", "positive"]


def ranking_metrics(
    positive: BoolArray, score: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """AUC, the chance that a positive case scores above a negative one with a tie counting half,
    and average precision, the mean over positive cases of the precision at their score.
    """
    order = np.argsort(-score, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(score[order]) != 0, True))
    ordered = weights[:, order]
    found = (ordered * positive[order]).cumsum(axis=1)[:, ends]
    alarms = ordered.cumsum(axis=1)[:, ends] - found
    hits, others = np.diff(found, prepend=0), np.diff(alarms, prepend=0)
    above = (others * (found - hits / 2)).sum(axis=1)
    precise = (hits * found / np.maximum(found + alarms, 1e-12)).sum(axis=1)
    return above / (found[:, -1] * alarms[:, -1]), precise / found[:, -1]


def _one_repeat(scored: Scored, weights: FloatArray) -> dict[str, FloatArray]:
    """Of more than two classes, the mean over those that occur, each against the rest."""
    classes = np.arange(len(scored.names))
    truth, called = scored.truth[:, None] == classes, scored.decided[:, None] == classes
    hits, actual, calls = weights @ (truth & called), weights @ truth, weights @ called
    total = weights.sum(axis=1, keepdims=True)
    rejections = total - actual - calls + hits
    present = np.flatnonzero(truth.any(axis=0))
    counted = np.array([1]) if scored.binary else present
    ranked = [ranking_metrics(truth[:, k], scored.probabilities[:, k], weights) for k in counted]
    aucs, precisions = np.stack(ranked, axis=2)
    errors = (scored.probabilities - truth)[:, 1 if scored.binary else 0 :] ** 2
    # Among several classes, one that is never predicted has a precision of 0.
    precision = hits / calls if scored.binary else hits / np.maximum(calls, 1e-12)
    metrics = {
        "auc": aucs.mean(axis=1),
        "pr_auc": precisions.mean(axis=1),
        "accuracy": hits.sum(axis=1) / total[:, 0],
        "balanced_accuracy": (hits / actual)[:, classes if scored.binary else present].mean(axis=1),
        "sensitivity": (hits / actual)[:, counted].mean(axis=1),
        "specificity": (rejections / (total - actual))[:, counted].mean(axis=1),
        "ppv": precision[:, counted].mean(axis=1),
        "npv": (rejections / (total - calls))[:, counted].mean(axis=1),
        "f1": (2 * hits / (actual + calls))[:, counted].mean(axis=1),
        "brier": weights @ errors.sum(axis=1) / total[:, 0],
    }
    if not scored.binary:
        each = {scored.names[k]: aucs[:, column] for column, k in enumerate(counted)}
        metrics |= {f"auc_{name}": each.get(name, total[:, 0] * np.nan) for name in scored.names}
    return metrics


def resampled_metrics(scored: Scored, seed: int) -> dict[str, FloatArray]:
    """Each metric for the sample and then each resample. Over repeats, it is their mean."""
    weights = patient_weights(scored.patients, seed)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        each = [
            _one_repeat(scored.take(rows), weights[:, rows])
            for rows in (scored.repeats == repeat for repeat in np.unique(scored.repeats))
        ]
        return {name: np.nanmean([one[name] for one in each], axis=0) for name in each[0]}


def interval(metric: str, values: FloatArray, scored: Scored) -> tuple[float, float]:
    low, high = percentiles(values)
    if low != high or low not in (0, 1) or metric == "brier":
        return low, high
    # Resamples of a perfect result are all perfect, which is not certainty. This is the exact
    # bound for as many successes in a row as there are patients.
    bound = 0.025 ** (1 / _patients_behind(metric, scored))
    return (bound, 1.0) if low else (0.0, 1 - bound)


def metric_table(scored: Scored, resampled: dict[str, FloatArray]) -> pd.DataFrame:
    rows = [(name, found[0], *interval(name, found, scored)) for name, found in resampled.items()]
    cases = scored.per_case()
    if scored.binary and not scored.repeated:
        rows.insert(
            1,
            (
                "auc_delong",
                *auc_interval(cases.truth == 1, cases.probabilities[:, 1], cases.patients),
            ),
        )
    if scored.binary:
        rows += calibration_rows(cases.truth == 1, cases.probabilities[:, 1], cases.patients)
    table = pd.DataFrame(rows, columns=["metric", "value", "low", "high"])
    positive = scored.names[1] if scored.binary else ""
    return table.assign(**scored.keys, cases=len(cases.ids), positive=positive)[COLUMNS]


def _patients_behind(metric: str, scored: Scored) -> int:
    truth, called = scored.truth == 1, scored.decided == 1
    denominators = {"sensitivity": truth, "specificity": ~truth, "ppv": called, "npv": ~called}
    if scored.binary and metric in denominators:
        return len(set(scored.patients[denominators[metric]]))
    if metric == "accuracy":
        return len(set(scored.patients))
    return int(pd.Series(scored.patients).groupby(scored.truth).nunique().min())
