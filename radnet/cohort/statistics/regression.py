"""How well numbers are predicted. `weights` is a (resample, case) matrix."""

import numpy as np

from radnet.arrays import FloatArray


def r2(true: FloatArray, predicted: FloatArray, weights: FloatArray) -> FloatArray:
    """1 less the mean squared error over the variance of the true values."""
    variance = _variance(true, weights)
    defined = variance > 1e-12 * true.var()
    return 1 - _mean((predicted - true) ** 2, weights) / np.where(defined, variance, np.nan)


def agreement(
    true: FloatArray, predicted: FloatArray, weights: FloatArray
) -> dict[str, FloatArray]:
    """`concordance` is Lin's (1989). The last three are Bland and Altman's (1986)."""
    errors, count = predicted - true, weights.sum(axis=1)
    squared, bias = _mean(errors**2, weights), _mean(errors, weights)
    unrelated = _variance(true, weights) + _variance(predicted, weights) + bias**2
    margin = 1.96 * np.sqrt(_variance(errors, weights) * count / (count - 1))
    return {
        "r2": r2(true, predicted, weights),
        "mae": _mean(np.abs(errors), weights),
        "rmse": np.sqrt(squared),
        "concordance": 1 - squared / unrelated,
        "bias": bias,
        "lower_limit_of_agreement": bias - margin,
        "upper_limit_of_agreement": bias + margin,
    }


def intervals(
    true: FloatArray, low: FloatArray, high: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The share of true values inside their intervals, and the mean width. NaN without one."""
    return _mean(((low <= true) & (true <= high)) + 0 * low, weights), _mean(high - low, weights)


def _mean(values: FloatArray, weights: FloatArray) -> FloatArray:
    return weights @ values / weights.sum(axis=1)


def _variance(values: FloatArray, weights: FloatArray) -> FloatArray:
    centred = values - values.mean()
    return np.maximum(_mean(centred**2, weights) - _mean(centred, weights) ** 2, 0)
