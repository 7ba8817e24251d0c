"""How well times to an event are predicted, with scikit-survival's definitions.

`truth` has a time and an event in each row, and `weights` is a (resample, case) matrix, so that one
call gives a metric for a whole bootstrap. At one time, events come before censoring.
"""

import numpy as np

from radnet.arrays import BoolArray, FloatArray, IntArray

# Risks that differ by no more are tied.
_TIED = 1e-8
_EVENTS_AT_ONCE = 256


def concordant_pairs(
    truth: FloatArray, risk: FloatArray, weights: FloatArray, first: FloatArray | None = None
) -> tuple[FloatArray, FloatArray]:
    """Of the pairs in which one case is known to have had its event first: those in which it has
    the higher risk, with a tie counting half, and all. Their ratio is Harrell's C.

    `first` are further weights on the case that had its event first.
    """
    order = np.lexsort((-truth[:, 1], truth[:, 0]))
    (time, event), risk, weights = truth[order].T, risk[order], weights[:, order]
    earlier = weights if first is None else weights * first[:, order]
    events = np.flatnonzero(event)
    # For each event, the first case that is known to outlast it.
    outlasting = events[np.searchsorted(time[events], time[events], side="right") - 1] + 1
    remaining = np.pad(weights[:, ::-1].cumsum(axis=1)[:, ::-1], [(0, 0), (0, 1)])
    right = np.zeros(len(weights))
    for start in range(0, len(events), _EVENTS_AT_ONCE):
        own, later = (one[start : start + _EVENTS_AT_ONCE] for one in (events, outlasting))
        outlasts = np.arange(later[0], len(time))[:, None] >= later
        beaten = _wins(risk[own], risk[later[0] :]) * outlasts
        right += (weights[:, later[0] :] @ beaten * earlier[:, own]).sum(axis=1)
    return right, (earlier[:, events] * remaining[:, outlasting]).sum(axis=1)


def stratified_c(
    truth: FloatArray, risk: FloatArray, weights: FloatArray, strata: IntArray
) -> FloatArray:
    """Harrell's C over the pairs within each stratum."""
    each = [strata == one for one in np.unique(strata)]
    pairs = [concordant_pairs(truth[rows], risk[rows], weights[:, rows]) for rows in each]
    return np.divide(*np.sum(pairs, axis=0))


def _wins(risk: FloatArray, others: FloatArray) -> FloatArray:
    lead = risk - others[:, None]
    return np.where(np.abs(lead) <= _TIED, 0.5, lead > 0)


class CensoredSample:
    """Metrics that weigh each case by the inverse probability of not being censored by then.

    That probability is Kaplan and Meier's estimate from these same cases, in each resample anew.
    A metric is NaN at a time beyond which no case is followed.
    """

    def __init__(self, truth: FloatArray, weights: FloatArray) -> None:
        self.truth, self.weights = truth, weights
        self.time, self.event = truth[:, 0], truth[:, 1] > 0
        order = np.argsort(self.time, kind="stable")
        self._times, starts = np.unique(self.time[order], return_index=True)
        leaving = np.add.reduceat(weights[:, order], starts, axis=1)
        events = np.add.reduceat((weights * self.event)[:, order], starts, axis=1)
        at_risk = leaving[:, ::-1].cumsum(axis=1)[:, ::-1]
        self._survival = _product_limit(events, at_risk)
        self._uncensored = _product_limit(leaving - events, at_risk - events)
        followed = self._at(self._uncensored, self.time)
        self._inverse = self.event / np.where(followed > 0, followed, np.inf)

    def uno_c(self, risk: FloatArray, until: float) -> FloatArray:
        """Uno's (2011) C, of the events before a time."""
        first = self._inverse**2 * (self.time < until)
        return np.divide(*concordant_pairs(self.truth, risk, self.weights, first))

    def auc(self, risk: FloatArray, horizon: float) -> FloatArray:
        """The cumulative/dynamic AUC: those with an event by then, against those still without."""
        cases, controls = self.event & (self.time <= horizon), self.time > horizon
        order = np.flatnonzero(controls)[np.argsort(risk[controls])]
        below = np.pad(self.weights[:, order].cumsum(axis=1), [(0, 0), (1, 0)])
        lower, not_higher = (
            below[:, np.searchsorted(risk[order], risk[cases] + margin)]
            for margin in (-_TIED, _TIED)
        )
        own = (self.weights * self._inverse)[:, cases]
        return (own * (lower + not_higher) / 2).sum(axis=1) / (own.sum(axis=1) * below[:, -1])

    def status_at(self, horizon: float) -> tuple[BoolArray, FloatArray]:
        """Who has had an event by then, and each case's weight in `auc`."""
        cases = self.event & (self.time <= horizon)
        return cases, self.weights * (cases * self._inverse + (self.time > horizon))

    def brier(self, survival: FloatArray, horizon: float) -> FloatArray:
        """Graf's (1999) mean squared error of the probability of being without an event."""
        later = self.time > horizon
        ended = np.einsum("rc,rc,c->r", self.weights, self._inverse, ~later * survival**2)
        ongoing = self.weights @ (later * (1 - survival) ** 2) / self._at(self._uncensored, horizon)
        return (ended + ongoing) / self._total(horizon)

    def integrated_brier(self, survival: FloatArray, times: FloatArray) -> FloatArray:
        """The mean from the first time to the last, by the trapezoidal rule."""
        each = [self.brier(column, time) for column, time in zip(survival.T, times, strict=True)]
        return np.asarray(np.trapezoid(each, times, axis=0)) / np.ptp(times)

    def observed_expected(self, survival: FloatArray, horizon: float) -> FloatArray:
        """Kaplan and Meier's share with an event by then, over the predicted share."""
        expected = self.weights @ (1 - survival) / self._total(horizon)
        return (1 - self.survival(horizon)) / np.where(expected > 0, expected, np.nan)

    def survival(self, horizon: float) -> FloatArray:
        """Kaplan and Meier's estimate. Beyond the last case's time it stays as it was."""
        return self._at(self._survival, horizon)

    def _at(self, curves: FloatArray, times: FloatArray | float) -> FloatArray:
        return curves[:, np.searchsorted(self._times, times, side="right")]

    def _total(self, horizon: float) -> FloatArray:
        followed = self.weights @ (self.time > horizon) > 0
        return np.where(followed, self.weights.sum(axis=1), np.nan)


def _product_limit(ending: FloatArray, at_risk: FloatArray) -> FloatArray:
    """The curve before the first time, and after each."""
    steps = 1 - ending / np.where(at_risk > 0, at_risk, np.inf)
    return np.pad(steps.cumprod(axis=1), [(0, 0), (1, 0)], constant_values=1)
