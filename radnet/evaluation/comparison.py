"""Two models on the same cases."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from radnet.arrays import BoolArray, FloatArray
from radnet.evaluation.bootstrap import percentiles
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


def compare(
    first: Scored, second: Scored, first_aucs: FloatArray, second_aucs: FloatArray
) -> dict[str, Any]:
    """The paired AUC difference and, with one prediction for each case, its tests."""
    gain = first_aucs - second_aucs
    low, high = percentiles(gain)
    delong = errors = np.nan
    if not first.repeated:
        errors = mcnemar(
            first.decided == first.truth, second.decided == second.truth, first.patients
        )
        if first.binary:
            scores = first.probabilities[:, 1], second.probabilities[:, 1]
            delong = paired_test(first.truth == 1, *scores, first.patients)[1]
    return first.keys | {
        "against": second.model,
        "auc": first_aucs[0],
        "auc_against": second_aucs[0],
        "difference": gain[0],
        "low": low,
        "high": high,
        "delong_p": delong,
        "mcnemar_p": errors,
    }


def holm(p_values: pd.Series) -> pd.Series:
    """Holm-adjusted p-values. A missing one does not count as a test."""
    from statsmodels.stats.multitest import multipletests

    tested = p_values.dropna()
    adjusted = multipletests(tested, method="holm")[1] if len(tested) else []
    return pd.Series(adjusted, tested.index, dtype=float).reindex(p_values.index)
