"""The likelihoods of linear models: Cox's partial one, and that of least squares."""

from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from radnet.arrays import FloatArray, IntArray

Ties = Literal["efron", "breslow"]
# A hazard is at least e to this power times the largest, so that no risk set sums to 0.
_LOWEST_LOG_HAZARD = -300


class Likelihood(Protocol):
    """A function of each case's score. Adding a constant to all scores changes nothing."""

    def loss(self, scores: FloatArray) -> float:
        """The negative log-likelihood."""

    def residuals(self, scores: FloatArray) -> FloatArray:
        """The derivative of the log-likelihood by each score."""

    def information(self, inputs: FloatArray, scores: FloatArray) -> FloatArray:
        """The Hessian of the loss by the coefficients of `inputs`."""


@dataclass(frozen=True)
class LeastSquares:
    """Half the sum of squared errors, with the best intercept."""

    values: FloatArray

    def loss(self, scores: FloatArray) -> float:
        return float(np.sum(self.residuals(scores) ** 2) / 2)

    def residuals(self, scores: FloatArray) -> FloatArray:
        errors = self.values - scores
        return errors - errors.mean()

    def information(self, inputs: FloatArray, scores: FloatArray) -> FloatArray:
        centred = inputs - inputs.mean(axis=0)
        return centred.T @ centred


class PartialLikelihood:
    """Cox's (1972), of log hazard ratios. `truth` has a time and an event in each row.

    A case is at risk up to and including its own time. Breslow's rule leaves tied events whole in
    each other's risk sets. Efron's takes the share k/d of all d of them out of the k-th set.
    """

    def __init__(self, truth: FloatArray, ties: Ties = "efron") -> None:
        time, self.event = truth[:, 0], truth[:, 1] > 0
        self._time, self._ties = time, ties
        self.latest_first = np.argsort(-time, kind="stable")
        # The cases with an event, the earliest first.
        self.events = np.flatnonzero(self.event)[np.argsort(time[self.event], kind="stable")]
        self.times, self._first, self._tie, counts = np.unique(
            time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self._at_risk = len(time) - np.searchsorted(np.sort(time), time[self.events])
        self._events_until = np.searchsorted(time[self.events], time, side="right")
        place = np.arange(len(self.events)) - self._first[self._tie]
        self._share = place / counts[self._tie] * (ties == "efron")

    def loss(self, scores: FloatArray) -> float:
        logs = self._logs(scores)
        return float(np.log(self._risk_sums(np.exp(logs))).sum() - logs[self.events].sum())

    def residuals(self, scores: FloatArray) -> FloatArray:
        """The martingale residuals: each case's events, less those expected by its time."""
        return self.event - self._expected(np.exp(self._logs(scores)))

    def information(self, inputs: FloatArray, scores: FloatArray) -> FloatArray:
        hazards = np.exp(self._logs(scores))
        weighted = inputs * np.sqrt(self._expected(hazards))[:, None]
        means = self._risk_means(inputs, hazards)
        return weighted.T @ weighted - means.T @ means

    def score_tests(self, inputs: FloatArray) -> FloatArray:
        """Each column's chi-squared in a Cox model of its own, by the score test."""
        centred, hazards = inputs - inputs.mean(axis=0), np.ones(len(inputs))
        expected = self._expected(hazards)
        variance = expected @ centred**2 - (self._risk_means(centred, hazards) ** 2).sum(axis=0)
        informative = (np.ptp(inputs, axis=0) > 0) & (variance > 1e-9 * centred.var(axis=0))
        return ((self.event - expected) @ centred) ** 2 / np.where(informative, variance, np.inf)

    def schoenfeld(self, inputs: FloatArray, scores: FloatArray) -> FloatArray:
        """For each of `events`, the case's inputs less their mean over those at risk."""
        means = self._risk_means(inputs, np.exp(self._logs(scores)))
        return inputs[self.events] - self._tied_sums(means) / self._tied_sums(means**0)

    def cumulative_hazard(self, scores: FloatArray) -> FloatArray:
        """That of a case with a score of 0, at each of `times`."""
        steps = np.exp(-scores.max()) / self._risk_sums(np.exp(self._logs(scores)))
        return np.add.reduceat(steps, self._first).cumsum()

    def risk_sets(self) -> tuple[IntArray, float]:
        """For compiled loops: each time's bounds in `latest_first`, and 1 for Efron's rule."""
        counts = np.unique(self._time, return_counts=True)[1]
        return np.append(0, counts[::-1].cumsum()), float(self._ties == "efron")

    def _logs(self, scores: FloatArray) -> FloatArray:
        return np.maximum(scores - scores.max(), _LOWEST_LOG_HAZARD)

    def _risk_sums(self, values: FloatArray) -> FloatArray:
        """For each event, the sum over its risk set."""
        sums = values[self.latest_first].cumsum(axis=0)[self._at_risk - 1]
        if self._share.any():
            sums -= (self._share * self._tied_sums(values[self.events]).T).T
        return sums

    def _tied_sums(self, values: FloatArray) -> FloatArray:
        """For each event, the sum over the events at its time."""
        return np.add.reduceat(values, self._first)[self._tie] if len(values) else values

    def _risk_means(self, inputs: FloatArray, hazards: FloatArray) -> FloatArray:
        return self._risk_sums(inputs * hazards[:, None]) / self._risk_sums(hazards)[:, None]

    def _expected(self, hazards: FloatArray) -> FloatArray:
        steps = 1 / self._risk_sums(hazards)
        exposure = np.append(0, steps.cumsum())[self._events_until]
        exposure[self.events] -= self._tied_sums(self._share * steps)
        return hazards * exposure
