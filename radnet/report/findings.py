"""What a case's page says of one target, for each kind of outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from radnet.cohort.outcome import Regression, Survival
from radnet.estimators.baseline_hazard import BaselineHazard
from radnet.report.text import measurement, percent


@dataclass(frozen=True)
class ClassFinding:
    predicted: str
    probabilities: pd.Series
    threshold: float | None
    # The classes that cannot be ruled out.
    prediction_set: str | None

    template: ClassVar[str] = "finding_classes.html"
    # What the orange of a CNN's map means.
    evidence: ClassVar[str] = "the predicted class"

    @property
    def figures(self) -> dict[str, str]:
        """Those by which a patient's cases are compared."""
        shown = self.probabilities.iloc[0 if self.threshold is None else 1 :]
        return {f"Probability of {name}": percent(value) for name, value in shown.items()}


@dataclass(frozen=True)
class NumberFinding:
    outcome: Regression
    scores: pd.Series

    template: ClassVar[str] = "finding_number.html"
    evidence: ClassVar[str] = "a larger value"

    @property
    def figures(self) -> dict[str, str]:
        value, *bounds = self.scores.dropna().map(measurement)
        interval = {f"{100 * self.outcome.coverage:g}% prediction interval": " to ".join(bounds)}
        return {f"Predicted {self.outcome.name}": value} | (interval if bounds else {})


@dataclass(frozen=True)
class SurvivalFinding:
    outcome: Survival
    group: str
    scores: pd.Series
    baseline: BaselineHazard

    template: ClassVar[str] = "finding_survival.html"
    evidence: ClassVar[str] = "a higher risk"

    @property
    def figures(self) -> dict[str, str]:
        risk, *survival = self.scores
        at_horizons = zip(self.outcome.horizons, survival, strict=False)
        return {"Risk group": self.group, "Hazard ratio": f"{np.exp(risk):.2f}"} | {
            f"No event by {time:g}": percent(value) for time, value in at_horizons
        }

    @cached_property
    def end(self) -> float:
        """The last events rest on few patients, so the curve stops before them."""
        return max(float(np.quantile(self.baseline.times, 0.9)), self.outcome.horizons[-1])

    @property
    def ticks(self) -> list[float]:
        return [t for t in MaxNLocator(6).tick_values(0, self.end) if 0 <= t <= self.end]

    def curve(self, risk: float) -> str:
        """The corners of a survival curve for an SVG polyline, as time and probability."""
        steps = np.array([0, *self.baseline.times, self.end])
        times = np.unique(steps[steps <= self.end])
        survival = self.baseline.survival(np.array([risk]), times)[0]
        corners = zip(times.repeat(2)[1:].tolist(), survival.repeat(2).tolist(), strict=False)
        return " ".join(f"{time:.4g},{share:.3f}" for time, share in corners)
