"""Lasso and elastic-net Cox regression, by coordinate descent with momentum.

benchmarks/cox_path.py times it against scikit-survival. Importing this module compiles its loops,
or loads them from the cache.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.statistics.likelihoods import PartialLikelihood
from radnet.errors import InputError
from radnet.features.radiomics.kernels.jit import helper, kernel

_MOST_SWEEPS = 100_000
# A fit ends with a sweep that lowers the objective by less than this, times the L1 penalty.
_TOLERANCE = 1e-6


def cox_lasso_path(
    inputs: FloatArray, likelihood: PartialLikelihood, alphas: Sequence[float], l1_ratio: float
) -> Iterator[FloatArray]:
    """Each fit is on the columns in use, and on those whose slope exceeds the penalty."""
    order, count = likelihood.latest_first, len(inputs)
    # In single precision the columns in use stay in the processor's cache.
    columns = np.empty(inputs.shape[::-1], np.float32)
    _transpose(np.ascontiguousarray(inputs, float), order, inputs.mean(axis=0), columns)
    event, risk_sets = likelihood.event[order], likelihood.risk_sets()
    weights, before = np.zeros((2, len(columns)))
    residuals = likelihood.residuals(np.zeros(count))[order].astype(np.float32)
    slopes = np.abs(columns @ residuals) / count
    for place, alpha in enumerate(alphas):
        l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
        # The path is nearly straight, so the last two fits point to the next.
        ahead = 2 * weights - before if place > 1 else weights
        before, weights = weights, np.where(ahead * weights > 0, ahead, 0)
        active = (before != 0) | (slopes > l1)
        while active.any():
            used = np.flatnonzero(active)
            if not _descend(columns, used, event, *risk_sets, l1, l2, weights, residuals):
                raise InputError("A Cox model did not converge. Raise its alpha.")
            slopes = np.abs(columns @ residuals) / count
            if not (missed := (slopes > l1) & ~active).any():
                break
            active |= missed
        yield weights


@kernel("void(f8[:, ::1], i8[::1], f8[::1], f4[:, ::1])")
def _transpose(inputs: FloatArray, order: IntArray, means: FloatArray, columns: FloatArray) -> None:
    """Centred, with the cases in `order`. In blocks it is several times as fast as numpy's."""
    for first in range(0, len(order), 16):
        for column in range(len(columns)):
            for case in range(first, min(first + 16, len(order))):
                columns[column, case] = inputs[order[case], column] - means[column]


@helper()
def _loss(
    scores: FloatArray,
    event: np.ndarray,
    ends: IntArray,
    share: float,
    expected: FloatArray,
    residuals: FloatArray,
) -> float:
    """`PartialLikelihood.loss` by case. It also fills in the last two arrays."""
    top = scores.max()
    hazards = np.exp(np.maximum(scores - top, -300.0))
    steps, own = np.zeros(len(ends)), np.zeros(len(ends))
    loss = at_risk = 0.0
    for group in range(1, len(ends)):
        tied, deaths = 0.0, 0
        for case in range(ends[group - 1], ends[group]):
            at_risk += hazards[case]
            if event[case]:
                tied += hazards[case]
                deaths += 1
                loss += top - scores[case]
        for death in range(deaths):
            part = share * death / deaths
            total = at_risk - part * tied
            loss += np.log(total)
            steps[group] += 1 / total
            own[group] += part / total
    exposure = 0.0
    for group in range(len(ends) - 1, 0, -1):
        exposure += steps[group]
        for case in range(ends[group - 1], ends[group]):
            expected[case] = hazards[case] * (exposure - event[case] * own[group])
            residuals[case] = event[case] - expected[case]
    return loss / len(scores)


@helper(reorder=True)
def _sweep(
    columns: FloatArray,
    used: IntArray,
    weights: FloatArray,
    expected: FloatArray,
    residuals: FloatArray,
    l1: float,
    l2: float,
    moved: FloatArray,
) -> None:
    """Minimise a quadratic bound by each weight in turn. `moved` gets the change in the scores."""
    count = len(residuals)
    moved[:] = 0
    for place in range(len(used)):
        values = columns[used[place]]
        slope = curvature = np.float32(0)
        for case in range(count):
            weighted = values[case] * expected[case]
            slope += values[case] * residuals[case] - weighted * moved[case]
            curvature += weighted * values[case]
        pull = (slope + curvature * weights[place]) / count
        shrunk = max(pull - l1, 0.0) + min(pull + l1, 0.0)
        weight = shrunk / (curvature / count + l2) if shrunk else 0.0
        change = np.float32(weight - weights[place])
        weights[place] = weight
        if change != 0:
            for case in range(count):
                moved[case] += change * values[case]


@kernel("b1(f4[:, ::1], i8[::1], b1[::1], i8[::1], f8, f8, f8, f8[::1], f4[::1])")
def _descend(
    columns: FloatArray,
    used: IntArray,
    event: np.ndarray,
    ends: IntArray,
    share: float,
    l1: float,
    l2: float,
    all_weights: FloatArray,
    residuals: FloatArray,
) -> bool:
    """Fit the `used` ones of `all_weights` in place, and leave the fit's `residuals`."""
    weights, scores = all_weights[used], np.zeros(len(event))
    for place in range(len(used)):
        values = columns[used[place]]
        for case in range(len(event)):
            scores[case] += weights[place] * values[case]
    expected, moved = np.empty_like(residuals), np.empty_like(residuals)
    last_weights, last_scores = weights.copy(), scores.copy()
    value, run, damping = np.inf, 0, 1.0
    for sweep in range(_MOST_SWEEPS):
        momentum = run / (run + 3)
        tried = weights + momentum * (weights - last_weights)
        reached = scores + momentum * (scores - last_scores)
        if sweep > 0:
            _loss(reached, event, ends, share, expected, residuals)
            expected *= np.float32(damping)
            _sweep(columns, used, tried, expected, residuals, l1, l2, moved)
            reached += moved
        lower = _loss(reached, event, ends, share, expected, residuals)
        for weight in tried:
            lower += l1 * abs(weight) + l2 / 2 * weight**2
        gain = value - lower
        if abs(gain) < _TOLERANCE * l1 + 1e-12:
            for place in range(len(used)):
                all_weights[used[place]] = tried[place]
            return True
        if gain > 0:
            last_weights, last_scores, weights, scores = weights, scores, tried, reached
            value, run = lower, run + 1
        else:
            # It overshot: by the momentum or, with none, because the bound holds only nearby.
            damping *= 1 if run else 2
            run = 0
    return False
