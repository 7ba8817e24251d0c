"""A formula as a nomogram's scales."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import logit

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Survival
from radnet.estimators.formula import ASINH, INTERCEPT, LEVEL, Formula, add_terms
from radnet.report.names import feature_name

RAD_SCORE = "Rad-score"
# With more axes than the first, the rad-score stands for its features. More than the second
# do not fit on a page.
_MOST_FEATURES, _MOST_AXES = 12, 16
# The points between two ticks, and the most values of a number that each get their own.
_SPACING, _FEW_VALUES = 12, 5
_PROBABILITIES = (0.5, 0.1, 0.9, 0.3, 0.7, 0.01, 0.99, 0.2, 0.8, 0.05, 0.95, 0.4, 0.6, 0.001, 0.999)


@dataclass(frozen=True)
class Scale:
    name: str
    # Each label's place in points. Where labels would collide, the earlier one is drawn.
    ticks: dict[str, float]


@dataclass(frozen=True)
class Nomogram:
    """A case's points on the `predictors` add up to its place on the `results`."""

    predictors: list[Scale]
    # The cases' totals lie between these.
    totals: tuple[float, float]
    results: list[Scale]


def nomograms(formula: Formula) -> list[Nomogram]:
    """One for each score, or none if they would not fit. The axes span the study's cases."""
    terms, samples, count = formula.terms, formula.samples, len(formula.classes)
    combined = bool(formula.sites) or count * len(formula.features) > _MOST_FEATURES
    own = terms[terms["term"] != INTERCEPT]
    own = own[~own["in_rad_score"]] if combined else own
    if not formula.features or count * (own["feature"].nunique() + combined) > _MOST_AXES:
        return []
    scores = formula.scores()
    rad_scores = formula.scores(rad_score=True) if combined else None
    found = []
    for name in formula.classes:
        rows = formula.of(name)
        axes = {
            feature_name(feature, samples.features): _axis(one, samples.table[feature])
            for feature, one in rows[rows.index.isin(own.index)].groupby("feature", sort=False)
        }
        constant = rows.iloc[0]
        if rad_scores is not None:
            axes = {RAD_SCORE: _Continuous(np.asarray, np.asarray, rad_scores[name])} | axes
        offset = 0 if combined else constant["coefficient"]
        if axes and np.ptp(scores[name]):
            results = partial(_results, formula, constant)
            found.append(_in_points(axes, offset, scores[name], results))
    return found


@dataclass(frozen=True)
class _Continuous:
    # From a value to its term, and back.
    term: Callable[[FloatArray], FloatArray]
    value: Callable[[FloatArray], FloatArray]
    seen: pd.Series

    @property
    def span(self) -> FloatArray:
        return np.sort(self.term(np.array([self.seen.min(), self.seen.max()])))

    def ticks(self, spacing: float) -> dict[str, float]:
        """Round values, about evenly spaced. The first two lie just beyond the values seen."""
        low, high = self.span
        count = max(1, int((high - low) / spacing))
        step = (high - low) / count
        margin = min(step / 4, spacing / 4)
        inner = low + step * np.arange(1, count)
        windows = [(low - margin, low), (high, high + margin)]
        windows += zip(inner - step / 4, inner + step / 4, strict=True)
        values = [_roundest(*np.sort(self.value(np.array(window)))) for window in windows]
        return dict(zip(map(_label, values), self.term(np.array(values)).tolist(), strict=True))


Axis = _Continuous | dict[str, float]


def _axis(terms: pd.DataFrame, values: pd.Series) -> Axis:
    first = terms.iloc[0]
    if first["term"] == LEVEL:
        return terms[terms["term"] == LEVEL].set_index("level")["coefficient"].to_dict()
    seen = values[np.isfinite(values)]

    def term(values: FloatArray) -> FloatArray:
        return add_terms(terms, pd.DataFrame({first["feature"]: values}))

    def value(terms: FloatArray) -> FloatArray:
        plain = terms / first["coefficient"]
        return (
            first["centre"] + first["scale"] * np.sinh(plain) if first["term"] == ASINH else plain
        )

    if len(few := seen.unique()) <= _FEW_VALUES:
        return dict(zip(map(_label, few), term(few).tolist(), strict=True))
    return _Continuous(term, value, seen)


def _in_points(
    axes: dict[str, Axis],
    offset: float,
    scores: pd.Series,
    results: Callable[[float, float], Iterator[Scale]],
) -> Nomogram:
    """Each axis starts at 0 points, and the longest ends at 100."""
    widest = max(
        np.ptp(axis.span if isinstance(axis, _Continuous) else list(axis.values()))
        for axis in axes.values()
    )
    ticks = {
        name: axis.ticks(float(widest) * _SPACING / 100) if isinstance(axis, _Continuous) else axis
        for name, axis in axes.items()
    }
    unit = max(np.ptp(list(own.values())) for own in ticks.values()) / 100

    def scale(name: str, own: dict[str, float], zero: float) -> Scale:
        return Scale(name, {label: (term - zero) / unit for label, term in own.items()})

    predictors = [scale(name, own, min(own.values())) for name, own in ticks.items()]
    zero = offset + sum(min(own.values()) for own in ticks.values())
    low, high = (scores.min() - zero) / unit, (scores.max() - zero) / unit
    low, high = 10 * math.floor(low / 10), 10 * math.ceil(high / 10)
    ends = zero + unit * low, zero + unit * high
    found = [scale(one.name, one.ticks, zero) for one in results(*ends)]
    within = [{k: at for k, at in one.ticks.items() if low <= at <= high} for one in found]
    kept = [Scale(one.name, own) for one, own in zip(found, within, strict=True) if own]
    return Nomogram(predictors, (low, high), kept)


def _results(formula: Formula, constants: pd.Series, low: float, high: float) -> Iterator[Scale]:
    """What follows from a score between two ends. These ticks are scores, and not yet points."""
    outcome, labels = formula.outcome, list(map(_label, _PROBABILITIES))
    if isinstance(outcome, Survival):
        for time in outcome.horizons:
            if 0 < (baseline := constants[f"baseline_survival_{time:g}"]) < 1:
                risks = np.log(np.log(_PROBABILITIES) / np.log(baseline))
                yield Scale(f"No event by {time:g}", dict(zip(labels, risks, strict=True)))
    elif outcome.binary:
        odds = logit(_PROBABILITIES)
        yield Scale(f"Probability of {outcome.positive}", dict(zip(labels, odds, strict=True)))
    elif outcome.outputs > 1:
        odds = np.outer((1, 3), 10.0 ** np.arange(-4, 5)).ravel()
        name = f"Odds of {constants['class']} against {outcome.labels[0]}"
        yield Scale(name, dict(zip(map(_label, odds), np.log(odds), strict=True)))
    else:
        from matplotlib.ticker import MaxNLocator

        values = MaxNLocator(10).tick_values(low, high)
        yield Scale(f"Predicted {outcome.name}", {_label(value): value for value in values})


def _roundest(low: float, high: float) -> float:
    """The number between two others that has the fewest digits."""
    top = math.ceil(math.log10(max(abs(low), abs(high), 1e-300)))
    steps = (part * 10.0**power for power in range(top + 1, top - 12, -1) for part in (1, 0.5))
    nearest = (round((low + high) / 2 / step) * step for step in steps)
    return next((value for value in nearest if low <= value <= high), low)


def _label(value: float) -> str:
    if 0 < abs(value) < 1e-4 or abs(value) >= 1e6:
        return (
            np.format_float_scientific(value, 9, trim="-", exp_digits=1)
            .replace(".e", "e")
            .replace("+", "")
        )
    return f"{value + 0:.10g}"
