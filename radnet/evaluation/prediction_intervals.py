"""Conformal intervals around a predicted number, from the errors of cross-validation."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Regression
from radnet.estimators.chain import Prediction
from radnet.evaluation.scored import Scored
from radnet.evaluation.validation import CROSS_VALIDATED, ValidatedModel

# With so many patients and so small a p, intervals widen with the errors along the prediction.
_FEWEST_FOR_TREND, _TREND_P = 50, 0.01
# No interval is narrower than this share of one of constant width.
_NARROWEST = 0.3


@dataclass(frozen=True)
class ConformalIntervals:
    """An interval is the prediction plus or minus a quantile of the errors, times their scale."""

    # Sorted, each over the scale at its prediction.
    errors: list[float]
    # The scale is a line in the prediction: its slope, its intercept and its least value.
    scale: tuple[float, float, float]

    @classmethod
    def fit(cls, scored: Scored) -> "ConformalIntervals":
        """Calibrate on one case of each patient, as a patient's cases are not independent."""
        order = np.random.default_rng(0).permutation(len(scored.ids))
        rows = scored.take(order[np.unique(scored.patients[order], return_index=True)[1]])
        predicted, scale = rows.scores[:, 0], (0.0, 1.0, 1.0)
        errors = np.abs(rows.truth - predicted)
        varied = len(errors) >= _FEWEST_FOR_TREND and np.ptp(predicted) > 0 and np.ptp(errors) > 0
        if varied and stats.spearmanr(predicted, errors).pvalue < _TREND_P:
            line = stats.linregress(predicted, errors)
            scale = float(line.slope), float(line.intercept), _NARROWEST * float(errors.mean())
        return cls(np.sort(errors / _scale(predicted, scale)).tolist(), scale)

    def bounds(self, predicted: FloatArray, coverage: float) -> FloatArray:
        """The error of rank (n + 1) x coverage, rounded up. NaN if there are too few for that."""
        rank = math.ceil((len(self.errors) + 1) * coverage - 1e-9)
        error = self.errors[rank - 1] if rank <= len(self.errors) else np.nan
        return predicted[:, None] + np.outer(error * _scale(predicted, self.scale), (-1, 1))

    def around(self, prediction: Prediction, coverage: float | None) -> Prediction:
        assert isinstance(prediction.outcome, Regression)
        coverage = coverage or prediction.outcome.coverage
        bounds = self.bounds(prediction.scores.iloc[:, 0].to_numpy(), coverage)
        return _with_bounds(prediction, bounds, coverage)


def _scale(predicted: FloatArray, line: tuple[float, float, float]) -> FloatArray:
    return np.maximum(line[0] * predicted + line[1], line[2])


def _with_bounds(prediction: Prediction, bounds: FloatArray, coverage: float) -> Prediction:
    outcome = prediction.outcome
    assert isinstance(outcome, Regression)
    scores = prediction.scores.copy()
    scores[[1, 2]] = bounds
    return Prediction(replace(outcome, coverage=coverage), scores, prediction.decided)


def with_intervals(
    model: ValidatedModel, truth: pd.DataFrame, patients: pd.Series
) -> ValidatedModel:
    """A regression's predictions with intervals, none of which has seen its own patient's error."""
    (target, prediction), *_ = model.predictions.items()
    crossed = [one for one in model.scored(truth, patients) if one.part == CROSS_VALIDATED]
    if not isinstance(outcome := prediction.outcome, Regression) or not crossed:
        return model
    predicted, folds = prediction.scores[target].to_numpy(), model.rows["fold"].to_numpy()
    bounds = np.empty((len(folds), 2))
    for rows in (folds == fold for fold in np.unique(folds)):
        others = ~pd.Index(crossed[0].patients).isin(patients[model.rows.index[rows]])
        intervals = ConformalIntervals.fit(crossed[0].take(others))
        bounds[rows] = intervals.bounds(predicted[rows], outcome.coverage)
    return replace(model, predictions={target: _with_bounds(prediction, bounds, outcome.coverage)})
