"""Metrics with their intervals, from resampling patients."""

import warnings

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.evaluation.bootstrap import patient_weights, percentiles
from radnet.evaluation.calibration import calibration_rows
from radnet.evaluation.delong import auc_interval
from radnet.evaluation.scored import Scored

COLUMNS = ["target", "model", "split", "metric", "value", "low", "high", "cases", "positive"]


def resampled_metrics(scored: Scored, seed: int) -> dict[str, FloatArray]:
    """Each metric for the sample and then each resample. Over repeats, it is their mean."""
    weights = patient_weights(scored.patients, seed)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        each = [
            scored.take(rows).metrics(weights[:, rows])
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
    positive = scored.outcome.positive or ""
    return table.assign(**scored.keys, cases=len(cases.ids), positive=positive)[COLUMNS]


def _patients_behind(metric: str, scored: Scored) -> int:
    truth, called = scored.truth == 1, scored.decided == 1
    denominators = {"sensitivity": truth, "specificity": ~truth, "ppv": called, "npv": ~called}
    if scored.binary and metric in denominators:
        return len(set(scored.patients[denominators[metric]]))
    if metric == "accuracy":
        return len(set(scored.patients))
    return int(pd.Series(scored.patients).groupby(scored.truth).nunique().min())
