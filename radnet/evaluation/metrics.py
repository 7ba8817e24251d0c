"""Metrics with their intervals, from resampling patients."""

import warnings

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Survival
from radnet.evaluation.bootstrap import patient_weights, percentiles
from radnet.evaluation.calibration import calibration_rows
from radnet.evaluation.delong import auc_interval
from radnet.evaluation.scored import Scored
from radnet.evaluation.survival import survival_rows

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


def resampled_headline(scored: Scored, weights: FloatArray) -> FloatArray:
    """The headline metric alone, for some weights of the rows."""
    each = [np.full(len(weights), np.nan)]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        for rows in (scored.repeats == repeat for repeat in np.unique(scored.repeats)):
            each.append(scored.take(rows).headline(weights[:, rows]))
        return np.nanmean(each, axis=0)


def interval(metric: str, values: FloatArray, scored: Scored) -> tuple[float, float]:
    low, high = percentiles(values)
    if low != high or low not in (0, 1):
        return low, high
    if not (trials := scored.outcome.trials(metric, scored.truth, scored.decided, scored.patients)):
        return low, high
    # Resamples of a perfect result are all perfect, which is not certainty. This is the exact
    # bound for as many successes in a row as there are patients.
    bound = 0.025 ** (1 / trials)
    return (bound, 1.0) if low else (0.0, 1 - bound)


def metric_table(scored: Scored, resampled: dict[str, FloatArray]) -> pd.DataFrame:
    rows = [(name, found[0], *interval(name, found, scored)) for name, found in resampled.items()]
    cases = scored.per_case()
    if scored.binary and not scored.repeated:
        rows.insert(
            1,
            (
                "auc_delong",
                *auc_interval(cases.truth == 1, cases.scores[:, 1], cases.patients),
            ),
        )
    if scored.binary:
        rows += calibration_rows(cases.truth == 1, cases.scores[:, 1], cases.patients)
    if isinstance(scored.outcome, Survival):
        rows += survival_rows(scored.per_patient())
    table = pd.DataFrame(rows, columns=["metric", "value", "low", "high"])
    positive = scored.outcome.positive or ""
    return table.assign(**scored.keys, cases=len(cases.ids), positive=positive)[COLUMNS]
