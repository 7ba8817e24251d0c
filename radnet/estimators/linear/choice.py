"""A linear model whose penalty is chosen by cross-validation."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from radnet.arrays import FloatArray
from radnet.cohort.statistics.likelihoods import Likelihood
from radnet.estimators.linear import fit_linear, penalties, penalty_path
from radnet.estimators.rows import Rows

# The search ends when so many smaller penalties in a row are worse than the best.
_PATIENCE = 5
LikelihoodOf = Callable[[np.ndarray], Likelihood]


@dataclass(frozen=True)
class PenaltyPath:
    """The fits at descending penalties."""

    penalties: FloatArray
    # A row for each penalty.
    weights: FloatArray
    # Cross-validated, or NaN where the penalty was given.
    losses: FloatArray
    chosen: int

    @classmethod
    def through(
        cls, inputs: FloatArray, likelihood: Likelihood, alpha: float, l1_ratio: float
    ) -> Self:
        """From the largest useful penalty to a little below a given one."""
        grid = np.array(penalties(inputs, likelihood, l1_ratio))
        above = grid[grid > alpha]
        alphas = np.array([*above, alpha, *grid[grid < alpha][:_PATIENCE]])
        weights = np.array(list(penalty_path(inputs, likelihood, alphas.tolist(), l1_ratio)))
        # A fit that starts from its neighbour ends a little apart from one that starts from 0.
        weights[len(above)] = fit_linear(inputs, likelihood, alpha, l1_ratio)
        return cls(alphas, weights, np.nan * alphas, len(above))


def fit_penalised(
    rows: Rows, likelihood: LikelihoodOf, alpha: float | Literal["cv"], l1_ratio: float, folds: int
) -> FloatArray:
    """The coefficients."""
    inputs, whole = rows.inputs, likelihood(rows.truth)
    if alpha != "cv":
        return fit_linear(inputs, whole, alpha, l1_ratio)
    alphas, losses = _cross_validate(rows, likelihood, l1_ratio, folds)
    *_, weights = penalty_path(inputs, whole, alphas[: int(np.argmin(losses)) + 1], l1_ratio)
    return weights


def trace_penalised(
    rows: Rows, likelihood: LikelihoodOf, alpha: float | Literal["cv"], l1_ratio: float, folds: int
) -> PenaltyPath:
    """The path on which `fit_penalised` lies."""
    inputs, whole = rows.inputs, likelihood(rows.truth)
    if alpha != "cv":
        return PenaltyPath.through(inputs, whole, alpha, l1_ratio)
    alphas, losses = _cross_validate(rows, likelihood, l1_ratio, folds)
    weights = np.array(list(penalty_path(inputs, whole, alphas, l1_ratio)))
    each = np.array(losses) / len(inputs)
    return PenaltyPath(np.array(alphas), weights, each, int(np.argmin(losses)))


def _cross_validate(
    rows: Rows, likelihood: LikelihoodOf, l1_ratio: float, folds: int
) -> tuple[list[float], list[float]]:
    """The penalties that were tried, and the loss of each.

    A fold's loss is that of all rows less that of the rows fitted on (Verweij and van Houwelingen
    1993), since a few held-out rows make poor risk sets of their own.
    """
    inputs, whole = rows.inputs, likelihood(rows.truth)
    alphas, losses = penalties(inputs, whole, l1_ratio), list[float]()
    parts = [(fit_on, likelihood(rows.truth[fit_on])) for fit_on, _ in rows.splits(folds)]
    paths = [penalty_path(inputs[fit_on], own, alphas, l1_ratio) for fit_on, own in parts]
    for fits in zip(*paths, strict=True):
        each = zip(np.array(fits) @ inputs.T, parts, strict=True)
        losses.append(sum(whole.loss(s) - own.loss(s[fit_on]) for s, (fit_on, own) in each))
        if len(losses) - np.argmin(losses) > _PATIENCE:
            break
    return alphas[: len(losses)], losses
