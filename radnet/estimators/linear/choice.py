"""A linear model whose penalty is chosen by cross-validation."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from radnet.arrays import FloatArray
from radnet.cohort.statistics.likelihoods import Likelihood
from radnet.estimators.linear import fit_linear, penalties, penalty_path
from radnet.estimators.rows import Rows

# The search ends when so many smaller penalties in a row are worse than the best.
_PATIENCE = 5


def fit_penalised(
    rows: Rows,
    likelihood: Callable[[np.ndarray], Likelihood],
    alpha: float | Literal["cv"],
    l1_ratio: float,
    folds: int,
) -> FloatArray:
    """The coefficients.

    A fold's loss is that of all rows less that of the rows fitted on (Verweij and van Houwelingen
    1993), since a few held-out rows make poor risk sets of their own.
    """
    inputs, whole = rows.inputs, likelihood(rows.truth)
    if alpha != "cv":
        return fit_linear(inputs, whole, alpha, l1_ratio)
    alphas, losses = penalties(inputs, whole, l1_ratio), list[float]()
    parts = [(fit_on, likelihood(rows.truth[fit_on])) for fit_on, _ in rows.splits(folds)]
    paths = [penalty_path(inputs[fit_on], own, alphas, l1_ratio) for fit_on, own in parts]
    for fits in zip(*paths, strict=True):
        each = zip(np.array(fits) @ inputs.T, parts, strict=True)
        losses.append(sum(whole.loss(s) - own.loss(s[fit_on]) for s, (fit_on, own) in each))
        if len(losses) - np.argmin(losses) > _PATIENCE:
            break
    *_, weights = penalty_path(inputs, whole, alphas[: int(np.argmin(losses)) + 1], l1_ratio)
    return weights
