"""The background data and quantiles that stand for the training cohort in explanations."""

import numpy as np

from radnet.arrays import FloatArray, IntArray, equal_parts

_ROWS = 8
_FEWEST_CASES_PER_ROW = 4


def summarise(inputs: FloatArray, classes: IntArray) -> FloatArray:
    """A few synthetic background rows that keep each column's mean and spread.

    A column's values are the means of its equal-sized quantile groups. They are dealt to the rows
    in the order of that column's means over like cases, which keeps the main correlations.
    """
    rows = int(np.clip(len(inputs) // _FEWEST_CASES_PER_ROW, 1, _ROWS))
    shares = equal_parts(np.linspace(-0.5, len(inputs) - 0.5, rows + 1), len(inputs))
    alike = shares @ inputs[np.lexsort((inputs.mean(axis=1), classes))]
    ranks = alike.argsort(axis=0, kind="stable").argsort(axis=0)
    return np.take_along_axis(shares @ np.sort(inputs, axis=0), ranks, axis=0)


def quantiles(inputs: FloatArray) -> FloatArray:
    """Each column's 2.5th, 7.5th, ..., 97.5th percentile."""
    return np.percentile(inputs, np.arange(2.5, 100, 5), axis=0)


def percentile_places(inputs: FloatArray, known: FloatArray) -> FloatArray:
    """Each value's percentile to the nearest 5, from its column's `quantiles`."""
    below, not_above = (inputs[:, None] > known).sum(axis=1), (inputs[:, None] >= known).sum(axis=1)
    return 5.0 * ((below + not_above) // 2)
