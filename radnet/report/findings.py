"""What a case's page says of one target, for each kind of outcome."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from radnet.cohort.outcome import Outcome, Regression, Survival
from radnet.estimators.baseline_hazard import BaselineHazard
from radnet.report.text import measurement, percent


class Truth(NamedTuple):
    label: str
    value: str
    remark: str = ""
    # Whether the prediction agrees with it, where one case can tell.
    right: bool | None = None


@dataclass(frozen=True)
class ClassFinding:
    outcome: Outcome
    predicted: str
    probabilities: pd.Series
    threshold: float | None
    # The classes that cannot be ruled out.
    prediction_set: str | None

    template: ClassVar[str] = "finding_classes.html"

    @property
    def figures(self) -> dict[str, str]:
        """Those by which a patient's cases are compared."""
        shown = self.probabilities.iloc[0 if self.threshold is None else 1 :]
        return {f"Predicted {self.outcome.name}": self.predicted} | {
            f"Probability of {name}": percent(value) for name, value in shown.items()
        }

    def directions(self, output: str) -> tuple[str, str]:
        """What orange and blue mean: a rise in this output of the model, and a fall."""
        others = [name for name in self.outcome.labels if name != output]
        against = f"towards {others[0]}" if len(others) == 1 else f"away from {output}"
        return f"towards {output}", against

    @property
    def map_key(self) -> tuple[int, tuple[str, str]]:
        """The sign and directions of a CNN's map, which is made for the predicted class.

        Of two classes, orange is the positive one in the maps, as it is in the bars.
        """
        output = self.outcome.positive or self.predicted
        return 1 if output == self.predicted else -1, self.directions(output)

    def truth(self, known: pd.Series) -> Truth:
        true = known[self.outcome.name]
        right = true == self.predicted
        remark = f"The prediction is {'right' if right else 'wrong'}."
        return Truth(f"True {self.outcome.name}", true, remark, right)


@dataclass(frozen=True)
class NumberFinding:
    outcome: Regression
    scores: pd.Series

    template: ClassVar[str] = "finding_number.html"
    map_key: ClassVar = 1, ("towards a larger value", "towards a smaller value")

    def directions(self, output: str) -> tuple[str, str]:
        return self.map_key[1]

    def truth(self, known: pd.Series) -> Truth:
        true, (value, *bounds) = float(known[self.outcome.name]), self.scores.dropna()
        side = "high" if value > true else "low"
        remark = f"The prediction is {measurement(abs(value - true))} too {side}."
        inside = bool(bounds[0] <= true <= bounds[1]) if bounds else None
        if bounds:
            remark += f" Its interval {'holds' if inside else 'misses'} the true value."
        return Truth(f"True {self.outcome.name}", measurement(true), remark, inside)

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
    map_key: ClassVar = 1, ("towards a higher risk", "towards a lower risk")

    def directions(self, output: str) -> tuple[str, str]:
        return self.map_key[1]

    def truth(self, known: pd.Series) -> Truth:
        time, event = known[self.outcome.columns]
        if event:
            return Truth(f"Observed {self.outcome.name}", f"Event at {time:g}")
        remark = "Follow-up ended then (censored)."
        return Truth(f"Observed {self.outcome.name}", f"No event by {time:g}", remark)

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
