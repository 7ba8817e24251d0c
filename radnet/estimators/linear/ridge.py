"""Ridge regression for any likelihood, by Newton's method."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import linalg

from radnet.arrays import FloatArray
from radnet.cohort.statistics.likelihoods import Likelihood
from radnet.errors import InputError

_MOST_STEPS = 100
# A fit ends with a step that lowers the objective by less. Its error is about that step's square.
_TOLERANCE = 1e-7


def ridge_path(
    inputs: FloatArray, likelihood: Likelihood, alphas: Sequence[float]
) -> Iterator[FloatArray]:
    rows, back = inputs, None
    if inputs.shape[1] > len(inputs):
        # The solution lies in the span of the rows, which has fewer dimensions.
        squares, axes = linalg.eigh(inputs @ inputs.T, driver="evd")
        kept = squares > 1e-10 * squares[-1]
        rows, back = axes[:, kept] * squares[kept] ** 0.5, axes[:, kept] / squares[kept] ** 0.5
    weights: FloatArray = np.zeros(rows.shape[1])
    for alpha in alphas:
        weights = _newton(rows, likelihood, weights, alpha)
        yield weights if back is None else inputs.T @ (back @ weights)


def _newton(
    inputs: FloatArray, likelihood: Likelihood, weights: FloatArray, alpha: float
) -> FloatArray:
    count = len(inputs)

    def objective(weights: FloatArray) -> float:
        return likelihood.loss(inputs @ weights) / count + alpha / 2 * float(weights @ weights)

    value = objective(weights)
    for _ in range(_MOST_STEPS):
        scores = inputs @ weights
        slopes = likelihood.residuals(scores) @ inputs / count - alpha * weights
        curvature = likelihood.information(inputs, scores) / count
        step = _solve(curvature + alpha * np.eye(len(weights)), slopes)
        while (lower := objective(weights + step)) > value + 1e-14:
            step = step / 2
        weights, gain, value = weights + step, value - lower, lower
        if gain < _TOLERANCE:
            return weights
    raise InputError("A linear model did not converge. Raise its alpha.")


def _solve(curvature: FloatArray, slopes: FloatArray) -> FloatArray:
    try:
        factor = linalg.cho_factor(curvature)
        if (np.diag(factor[0]) ** 2 > 1e-10 * np.diag(curvature)).all():
            return linalg.cho_solve(factor, slopes)
    except linalg.LinAlgError:
        pass
    # With no penalty, columns that repeat each other share their weight.
    return linalg.lstsq(curvature, slopes, cond=1e-10)[0]
