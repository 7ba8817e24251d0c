"""Two models on the same cases."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from radnet.arrays import BoolArray, FloatArray
from radnet.evaluation.bootstrap import percentiles, standard_error
from radnet.evaluation.delong import paired_test
from radnet.evaluation.scored import Scored


def mcnemar(first_right: BoolArray, second_right: BoolArray, patients: np.ndarray) -> float:
    """The exact p or, where a patient has several cases, that of Durkalski's (2003) statistic."""
    lead = first_right.astype(int) - second_right
    if not lead.any():
        return 1.0
    if len(set(patients)) == len(patients):
        return float(stats.binomtest(int((lead > 0).sum()), int((lead != 0).sum())).pvalue)
    shares = pd.Series(lead).groupby(patients).mean()
    return float(stats.chi2.sf(shares.sum() ** 2 / max((shares**2).sum(), 1e-12), 1))


def compare(first: Scored, second: Scored, ours: FloatArray, theirs: FloatArray) -> dict[str, Any]:
    """The paired difference in the headline metric, from each model's resamples, and its tests."""
    metric, gain = first.outcome.metric, ours - theirs
    low, high = percentiles(gain)
    values = {metric: ours[0], f"{metric}_against": theirs[0], "difference": gain[0]}
    tests = _class_tests(first, second) if first.outcome.outputs > 1 else _bootstrap_test(gain)
    return first.keys | {"against": second.model, **values, "low": low, "high": high, **tests}


def _class_tests(first: Scored, second: Scored) -> dict[str, float]:
    """They need one prediction for each case."""
    delong = errors = np.nan
    if not first.repeated:
        errors = mcnemar(
            first.decided == first.truth, second.decided == second.truth, first.patients
        )
        if first.binary:
            scores = first.scores[:, 1], second.scores[:, 1]
            delong = paired_test(first.truth == 1, *scores, first.patients)[1]
    return {"delong_p": delong, "mcnemar_p": errors}


def _bootstrap_test(gain: FloatArray) -> dict[str, float]:
    return {"bootstrap_p": z_test(gain[0], standard_error(gain))}


def z_test(difference: float, error: float) -> float:
    """The two-sided p. With no variance there is no test."""
    return float(2 * stats.norm.sf(abs(difference) / error)) if error > 1e-12 else np.nan


def holm(p_values: pd.Series) -> pd.Series:
    """Holm-adjusted p-values. A missing one does not count as a test."""
    from statsmodels.stats.multitest import multipletests

    tested = p_values.dropna()
    adjusted = multipletests(tested, method="holm")[1] if len(tested) else []
    return pd.Series(adjusted, tested.index, dtype=float).reindex(p_values.index)
