"""Linear models with an elastic-net penalty: Cox regression and least squares.

They minimise loss / n + alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) / 2 * |w|^2), as glmnet and
scikit-learn do.
"""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np

from radnet.arrays import FloatArray
from radnet.cohort.statistics.likelihoods import LeastSquares, Likelihood, PartialLikelihood
from radnet.estimators.linear.ridge import ridge_path


def penalty_path(
    inputs: FloatArray, likelihood: Likelihood, alphas: Sequence[float], l1_ratio: float
) -> Iterable[FloatArray]:
    """The coefficients at each penalty. Each fit starts from the last, so give them descending."""
    if not l1_ratio or not min(alphas):
        return ridge_path(inputs - inputs.mean(axis=0), likelihood, alphas)
    if isinstance(likelihood, PartialLikelihood):
        from radnet.estimators.linear.cox_lasso import cox_lasso_path

        return cox_lasso_path(inputs, likelihood, alphas, l1_ratio)
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import enet_path

    assert isinstance(likelihood, LeastSquares)
    rows, values = inputs - inputs.mean(axis=0), likelihood.values - likelihood.values.mean()
    # Among nearly equal columns the weights converge slowly, and long after the predictions have.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return enet_path(rows, values, l1_ratio=l1_ratio, alphas=alphas)[1].T


def fit_linear(
    inputs: FloatArray, likelihood: Likelihood, alpha: float, l1_ratio: float = 0
) -> FloatArray:
    return next(iter(penalty_path(inputs, likelihood, [alpha], l1_ratio)))


def penalties(inputs: FloatArray, likelihood: Likelihood, l1_ratio: float) -> list[float]:
    """Those to choose from, descending from one that keeps every coefficient at or near 0."""
    if not l1_ratio:
        return (max(float(inputs.var(axis=0).sum()), 1e-12) * np.geomspace(3, 3e-7, 22)).tolist()
    slopes = likelihood.residuals(np.zeros(len(inputs))) @ inputs / len(inputs)
    return (
        max(float(np.abs(slopes).max()) / l1_ratio, 1e-12) * np.geomspace(1, 0.003, 40)
    ).tolist()
