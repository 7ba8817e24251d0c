"""A formula as a nomogram's scales."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from scipy.special import expit, logit

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Survival
from radnet.estimators.formula import ASINH, INTERCEPT, LEVEL, Formula, add_terms
from radnet.report.names import feature_name

RAD_SCORE = "Rad-score"
# With more axes than the first, the rad-score stands for its features. More than the second
# do not fit on a page.
_MOST_FEATURES, _MOST_AXES = 12, 16
# The points between two ticks, and the most values of a number that each get their own.
_SPACING, _FEW_VALUES = 7, 5
_PROBABILITIES = (0.5, 0.1, 0.9, 0.3, 0.7, 0.01, 0.99, 0.2, 0.8, 0.05, 0.95, 0.4, 0.6, 0.001, 0.999)


@dataclass(frozen=True)
class Scale:
    name: str
    # Each label's place, the most needed first.
    ticks: dict[str, float]
    # Whether they are a category's levels, of which none can be read between the others.
    levels: bool = False

    def in_points(self, zero: float, unit: float) -> "Scale":
        return replace(self, ticks={k: (at - zero) / unit for k, at in self.ticks.items()})


@dataclass(frozen=True)
class Nomogram:
    """A case's points on the `predictors` add up to its place on the `results`."""

    predictors: list[Scale]
    # The cases' totals lie between these.
    totals: tuple[float, float]
    results: list[Scale]


def nomograms(formula: Formula) -> list[Nomogram]:
    """One for each score, or none if they would not fit. The axes span the study's cases."""
    samples, count = formula.samples, len(formula.classes)
    combined = bool(formula.sites) or count * len(formula.features) > _MOST_FEATURES
    scores, rad_scores = formula.scores(), formula.scores(rad_score=True)
    found = []
    for name in formula.classes:
        terms = formula.of(name)
        apart = ~terms["in_rad_score"] if combined else terms["term"] != INTERCEPT
        each = [own for _, own in terms[apart].groupby("feature", sort=False)]
        if count * (len(each) + combined) > _MOST_AXES or not np.ptp(scores[name]):
            return []
        spans = [np.ptp(add_terms(own, samples.table)) for own in each]
        spacing = float(max([*spans, np.ptp(rad_scores[name]) * combined])) * _SPACING / 100
        scales = [_predictor(own, formula, spacing) for own in each]
        constants = terms.iloc[0]
        offset = constants["coefficient"]
        if combined and np.ptp(rad_scores[name]):
            scales, offset = [Scale(RAD_SCORE, _even(rad_scores[name], spacing)), *scales], 0
        found.append(_in_points(scales, offset, scores[name], formula, constants))
    return found


def _predictor(terms: pd.DataFrame, formula: Formula, spacing: float) -> Scale:
    """Its ticks are at the term's values, about `spacing` apart."""
    first, samples = terms.iloc[0], formula.samples
    name, values = feature_name(first["feature"], samples.features), samples.table[first["feature"]]
    if first["term"] == LEVEL:
        levels = terms[terms["term"] == LEVEL].set_index("level")["coefficient"]
        return Scale(name, levels.to_dict(), levels=True)

    def term(values: Sequence[float] | FloatArray) -> FloatArray:
        return add_terms(terms, pd.DataFrame({first["feature"]: values}))

    def value(term: FloatArray) -> FloatArray:
        plain = term / first["coefficient"]
        return (
            first["centre"] + first["scale"] * np.sinh(plain) if first["term"] == ASINH else plain
        )

    shown = list(values[np.isfinite(values)].unique())
    if len(shown) > _FEW_VALUES:
        windows = _windows(float(term(shown).min()), float(term(shown).max()), spacing)
        shown = [_roundest(*np.sort(value(window))) for window in windows]
    return Scale(name, dict(zip(map(_label, shown), term(shown).tolist(), strict=True)))


def _windows(low: float, high: float, spacing: float) -> FloatArray:
    """Ranges in each of which to put one tick: just beyond the two ends, and evenly between."""
    count = max(2, round((high - low) / spacing))
    step = (high - low) / count
    inner = low + step * (np.arange(1, count)[:, None] + (-0.3, 0.3))
    return np.vstack([(low - 0.3 * step, low), (high, high + 0.3 * step), inner])


def _even(values: pd.Series, spacing: float) -> dict[str, float]:
    """Round numbers at equal steps, which span the values."""
    locator = MaxNLocator(max(2, round(np.ptp(values) / spacing)), steps=[1, 2, 5, 10])
    ticks = np.asarray(locator.tick_values(values.min(), values.max())).tolist()
    return {_label(value): value for value in (ticks[0], ticks[-1], *ticks)}


def _in_points(
    scales: list[Scale], offset: float, scores: pd.Series, formula: Formula, constants: pd.Series
) -> Nomogram:
    """Each predictor starts at 0 points, and the longest ends at 100."""
    lowest = [min(scale.ticks.values()) for scale in scales]
    unit = max(float(np.ptp(list(scale.ticks.values()))) for scale in scales) / 100
    zero = offset + sum(lowest)
    totals = (scores - zero) / unit
    low, high = 10 * math.floor(totals.min() / 10), 10 * math.ceil(totals.max() / 10)
    results = []
    for scale in _results(formula, constants, scores):
        ticks = scale.in_points(zero, unit).ticks
        if within := {label: at for label, at in ticks.items() if low <= at <= high}:
            results.append(Scale(scale.name, within))
    predictors = [scale.in_points(own, unit) for scale, own in zip(scales, lowest, strict=True)]
    return Nomogram(predictors, (low, high), results)


def _results(formula: Formula, constants: pd.Series, scores: pd.Series) -> Iterator[Scale]:
    """What follows from a score. Their ticks are at scores, and not yet at points."""
    outcome = formula.outcome

    def scale(name: str, first: Sequence[float], result: Callable, score: Callable) -> Scale:
        """Where the scores are too close for the usual ticks, it has some of its own."""
        between = _windows(scores.min(), scores.max(), np.ptp(scores) / 5)
        values = [value for value in first if between.min() < score(value) < between.max()]
        if len(values) < 4:
            values += [_roundest(*np.sort(result(window))) for window in between]
        return Scale(name, {_label(value): score(value) for value in values})

    if isinstance(outcome, Survival):
        for time in outcome.horizons:
            if 0 < (baseline := constants[f"baseline_survival_{time:g}"]) < 1:
                yield scale(
                    f"No event by {time:g}",
                    _PROBABILITIES,
                    lambda risk, baseline=baseline: baseline ** np.exp(risk),
                    lambda share, baseline=baseline: np.log(np.log(share) / np.log(baseline)),
                )
    elif outcome.binary:
        yield scale(f"Probability of {outcome.positive}", _PROBABILITIES, expit, logit)
    elif outcome.outputs > 1:
        odds = np.outer((1, 3), 10.0 ** np.arange(-4, 5)).ravel().tolist()
        yield scale(
            f"Odds of {constants['class']} against {outcome.labels[0]}", odds, np.exp, np.log
        )
    else:
        yield Scale(f"Predicted {outcome.name}", _even(scores, np.ptp(scores) / 12))


def _roundest(low: float, high: float) -> float:
    """The number between two others that has the fewest digits."""
    top = math.ceil(math.log10(max(abs(low), abs(high), 1e-300)))
    steps = (part * 10.0**power for power in range(top + 1, top - 12, -1) for part in (1, 0.5))
    nearest = (round((low + high) / 2 / step) * step for step in steps)
    return next((value for value in nearest if low <= value <= high), low)


def _label(value: float) -> str:
    if 0 < abs(value) < 1e-4 or abs(value) >= 1e6:
        digits, power = f"{value:.9e}".split("e")
        return f"{float(digits):.10g}e{int(power)}"
    return f"{value + 0:.10g}"
