"""Judging and adjusting out-of-fold predictions of the training rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax
from scipy.stats import rankdata

from radnet.arrays import FloatArray, IntArray
from radnet.estimators.settings import Threshold

# A fitted slope of zero or less would turn noise into a reversed ranking.
_SMALLEST_SLOPE = 0.05


def macro_auc(classes: IntArray, probabilities: FloatArray) -> float:
    """The mean over the classes that are present, each against the rest."""
    truth = classes[:, None] == np.arange(probabilities.shape[1])
    if truth.shape[1] == 2:
        truth, probabilities = truth[:, 1:], probabilities[:, 1:]
    hits = truth.sum(axis=0)
    pairs = hits * (len(classes) - hits)
    wins = (rankdata(probabilities, axis=0) * truth).sum(axis=0) - hits * (hits + 1) / 2
    return float((wins[pairs > 0] / pairs[pairs > 0]).mean()) if pairs.any() else float("nan")


@dataclass(frozen=True)
class Platt:
    """One slope for all logits and an intercept for each class. For two classes, a sigmoid."""

    slope: float = 1.0
    intercepts: tuple[float, ...] = (0.0,)

    @classmethod
    def fit(cls, logits: FloatArray, classes: IntArray) -> "Platt":
        """With Platt's softened targets, so that separable classes give a finite slope."""
        from scipy.optimize import minimize

        count = logits.shape[1]
        truth = classes[:, None] == np.arange(count)
        doubt = 1 / (truth.sum(axis=0)[classes, None] + 2)
        targets = np.where(truth, 1 - doubt, doubt / (count - 1))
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


def best_threshold(rule: Threshold, positive: np.ndarray, risk: FloatArray) -> float:
    """The cut, midway between two risks, with the largest Youden index or F1."""
    values = np.unique(risk)
    cuts = (np.append(0, values[:-1]) + values) / 2
    hits = positive.sum() - np.searchsorted(np.sort(risk[positive]), cuts)
    alarms = (~positive).sum() - np.searchsorted(np.sort(risk[~positive]), cuts)
    if rule == "youden":
        merit = hits / positive.sum() - alarms / (~positive).sum()
    else:
        merit = 2 * hits / (hits + alarms + positive.sum())
    best = np.flatnonzero(np.isclose(merit, merit.max()))
    return float(cuts[best[len(best) // 2]])
