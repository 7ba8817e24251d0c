"""Calibration and the threshold, both fitted on out-of-fold predictions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.outcome import Outcome
from radnet.estimators.linear import fit_linear
from radnet.estimators.settings import Threshold

# A fitted slope of zero or less would turn noise into a reversed ranking.
_SMALLEST_SLOPE = 0.05


@dataclass(frozen=True)
class Platt:
    """One slope for all logits and an intercept for each class. For two classes, a sigmoid.

    With one output it is a plain line.
    """

    slope: float = 1.0
    intercepts: tuple[float, ...] = (0.0,)

    @classmethod
    def fit(cls, logits: FloatArray, classes: IntArray) -> "Platt":
        """Fit with Platt's smoothed targets, so that separable classes give a finite slope."""
        from scipy.optimize import minimize

        count = logits.shape[1]
        truth = classes[:, None] == np.arange(count)
        smoothing = 1 / (truth.sum(axis=0)[classes, None] + 2)
        targets = np.where(truth, 1 - smoothing, smoothing / (count - 1))
        centred = logits - logits.mean(axis=1, keepdims=True)
        unit = max(float(centred.std(axis=0).mean()), 1e-9)

        def loss(values: FloatArray) -> tuple[float, FloatArray]:
            logs = log_softmax(values[0] * centred / unit + values[1:], axis=1)
            errors = np.exp(logs) - targets
            gradient = np.append((errors * centred).sum() / unit, errors.sum(axis=0))
            return -(targets * logs).sum(), gradient

        bounds = [(_SMALLEST_SLOPE, None)] + [(None, None)] * count
        best = minimize(loss, np.append(1.0, np.zeros(count)), jac=True, bounds=bounds).x
        return cls(float(best[0] / unit), tuple(best[1:].tolist()))

    def __call__(self, logits: FloatArray) -> FloatArray:
        return self.slope * logits + np.array(self.intercepts)

    def after(self, first: "Platt") -> "Platt":
        intercepts = self(np.array(first.intercepts))
        return Platt(self.slope * first.slope, tuple(intercepts.tolist()))


def fit_calibration(outcome: Outcome, logits: FloatArray, truth: np.ndarray) -> Platt:
    """From out-of-fold logits to log-odds, log hazard ratios or the target's own unit."""
    if outcome.outputs > 1:
        return Platt.fit(logits, truth)
    centre, spread = float(logits.mean()), float(logits.std())
    if spread < 1e-9:
        return Platt()
    # The penalty of one case keeps the slope finite where a few patients are ranked perfectly.
    likelihood = outcome.likelihood(outcome.standardised(truth))
    (fitted,) = fit_linear((logits - centre) / spread, likelihood, 1 / len(truth))
    slope = max(float(fitted), _SMALLEST_SLOPE) / spread
    unit, level = outcome.rescaling(truth, np.zeros(1))
    return Platt(unit * slope, (level - unit * slope * centre,))


def best_threshold(rule: Threshold, positive: np.ndarray, risk: FloatArray) -> float:
    """The cut, midway between two risks, with the largest Youden index or F1."""
    from sklearn.metrics import confusion_matrix_at_thresholds

    # From the lowest risk up.
    _, alarms, _, hits, values = (a[::-1] for a in confusion_matrix_at_thresholds(positive, risk))
    cuts = (np.append(0, values[:-1]) + values) / 2
    if rule == "youden":
        merit = hits / positive.sum() - alarms / (~positive).sum()
    else:
        merit = 2 * hits / (hits + alarms + positive.sum())
    best = np.flatnonzero(np.isclose(merit, merit.max()))
    return float(cuts[best[len(best) // 2]])
