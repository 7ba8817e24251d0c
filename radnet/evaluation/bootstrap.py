"""Resampling patients, as weights on their cases."""

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray

RESAMPLES = 1000


def patient_weights(patients: np.ndarray, seed: int) -> FloatArray:
    """How often each case is drawn. The first row is the sample itself, and each other a resample.

    The same patients and seed give the same rows, which pairs the resamples of different models.
    """
    codes, names = pd.factorize(patients, sort=True)
    equal = np.full(len(names), 1 / len(names))
    drawn = np.random.default_rng(seed).multinomial(len(names), equal, size=RESAMPLES)
    return np.vstack([np.ones(len(names)), drawn])[:, codes]


def percentiles(values: FloatArray) -> tuple[float, float]:
    """The 95% interval from a statistic of `patient_weights`. Undefined resamples are left out."""
    resampled = values[1:][np.isfinite(values[1:])]
    if not np.isfinite(values[0]) or not len(resampled):
        return np.nan, np.nan
    low, high = np.percentile(resampled, (2.5, 97.5))
    return float(low), float(high)


def standard_error(values: FloatArray) -> float:
    """Likewise, the standard deviation of the resamples."""
    resampled = values[1:][np.isfinite(values[1:])]
    return float(resampled.std(ddof=1)) if len(resampled) > 1 else np.nan
