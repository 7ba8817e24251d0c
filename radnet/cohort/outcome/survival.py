"""An outcome that is a time, which ends with an event or with censoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.outcome.base import Outcome
from radnet.cohort.reading.headers import words
from radnet.cohort.statistics import survival as statistics
from radnet.cohort.statistics.likelihoods import PartialLikelihood
from radnet.errors import InputError
from radnet.text import listed

if TYPE_CHECKING:
    from torch import Tensor

# With fewer, some inner fold has no event to learn from.
_FEWEST_EVENTS = 4
# The Brier score is integrated over this many equally spaced times, up to the last horizon.
_BRIER_TIMES = 20
_USUAL_HORIZONS = {
    "day": (7, 14, 30, 90, 180, 365, 730, 1095, 1825, 3650),
    "month": (1, 3, 6, 12, 24, 36, 60, 120),
}


@dataclass(frozen=True)
class Survival(Outcome):
    """`truth` has a time and an event (1, or 0 if censored) in each row.

    The scores are the risk, which is a log hazard ratio against the average training patient,
    and then the probability of having had no event by each of `times`.
    """

    # The header of the event's column, and its cells that mean an event.
    event: str
    event_values: tuple[str, ...] = ()
    # Whether the user had to say which those are.
    values_given: bool = False
    horizons: tuple[float, ...] = ()
    # The longest in training, beyond which the model knows nothing.
    follow_up: float = float("inf")
    task: Literal["survival"] = "survival"

    metric: ClassVar[str] = "c_index"
    chance: ClassVar[float] = 0.5
    confounded: ClassVar[float] = 0.6
    scale: ClassVar[str] = "log hazard ratio"
    feature_test: ClassVar[str] = "the score test of a Cox model"
    recalibrated: ClassVar[bool] = True

    @property
    def labels(self) -> tuple[str, ...]:
        return ("low", "high")

    @property
    def columns(self) -> list[str]:
        return [self.name, self.event]

    @property
    def score_columns(self) -> list[str]:
        return [f"risk_{self.name}", *(f"survival_{self.name}_{t:g}" for t in self.horizons)]

    @property
    def times(self) -> FloatArray:
        """The horizons, and then those of the integrated Brier score."""
        steps = np.arange(1, _BRIER_TIMES + 1) / _BRIER_TIMES
        return np.append(self.horizons, steps * self.horizons[-1])

    def followed_in(self, truth: FloatArray, horizons: Sequence[float]) -> Self:
        """Given the training cases. The default horizons are near their events' quartiles."""
        time, longest = truth[:, 0], float(truth[:, 0].max())
        if not horizons:
            quartiles = np.quantile(time[truth[:, 1] > 0], (0.25, 0.5, 0.75))
            rounded = [self._rounded(float(one)) for one in quartiles if one > 0]
            horizons = [one for one in rounded if one < longest] or [longest / 2]
        return replace(self, follow_up=longest).at(horizons)

    def at(self, horizons: Sequence[float]) -> Self:
        if max(horizons) >= self.follow_up:
            raise InputError(
                f"horizons has {max(horizons):g}, and the longest {self.name} in training is "
                f"{self.follow_up:g}. Give earlier times, in that column's unit."
            )
        return replace(self, horizons=tuple(sorted({float(f"{t:g}") for t in horizons})))

    def _rounded(self, time: float) -> float:
        units = [word.removesuffix("s") for word in words(self.name)]
        usual = next((_USUAL_HORIZONS[unit] for unit in units if unit in _USUAL_HORIZONS), ())
        near = [one for one in usual if 1 / 1.5 < one / time < 1.5]
        return min(near, key=lambda one: abs(np.log(one / time)), default=float(f"{time:.1g}"))

    def table(self, scores: pd.DataFrame, decided: pd.Series) -> pd.DataFrame:
        table = scores.iloc[:, : len(self.score_columns)].set_axis(self.score_columns, axis=1)
        table.insert(1, f"risk_group_{self.name}", decided.to_numpy())
        return table

    def encode(self, table: pd.DataFrame) -> FloatArray:
        return table[self.columns].to_numpy(float)

    def groups(self, truth: FloatArray) -> IntArray:
        return truth[:, 1].astype(int)

    def categories(self, table: pd.DataFrame) -> pd.Series:
        return table[self.event].map({0: "censored", 1: "event"})

    def require_patients(self, table: pd.DataFrame, training: pd.Series, needed: int) -> None:
        count, _ = self.scarcest(self.encode(table.loc[training.index]), training.to_numpy())
        if count < (fewest := max(needed, _FEWEST_EVENTS)):
            raise InputError(
                f"Survival in {needed} folds needs {fewest} training patients with an event, and "
                f"{self.event} has {count} among {training.nunique()} "
                f"({self.counts(self.encode(table))} in all). Add patients, or lower "
                "validation.folds."
            )

    def require_fittable(self, truth: FloatArray) -> None:
        if not truth[:, 1].any():
            raise InputError("A fold has no training case with an event. Add patients with one.")

    def most_folds(self, truth: FloatArray, patients: np.ndarray) -> int:
        if (count := self.scarcest(truth, patients)[0]) < 2:
            raise InputError(
                f"In some fold, {count} of the training patients have an event, and the inner "
                "cross-validation needs two. Add patients with an event."
            )
        return count

    def feature_scores(
        self, inputs: FloatArray, truth: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The score test of each column's own Cox model."""
        from scipy.special import chdtrc

        chi_squared = self.likelihood(truth).score_tests(inputs)
        return chi_squared, chdtrc(1, chi_squared)

    def likelihood(self, truth: FloatArray) -> PartialLikelihood:
        return PartialLikelihood(truth)

    def rescaling(self, truth: FloatArray, logits: FloatArray) -> tuple[float, float]:
        """To a mean of 0 and a spread of 1. Cox's loss fixes no level, and a penalty shrinks."""
        slope = 1 / float(logits.std()) if np.ptp(logits) > 1e-6 else 1.0
        return slope, -slope * float(logits.mean())

    def loss(self, logits: "Tensor", truth: "Tensor", weights: "Tensor | None" = None) -> "Tensor":
        """Cox's, for each event of the batch, with Breslow's rule for ties."""
        risk, (time, event) = logits[:, 0].float(), truth.unbind(1)
        at_risk = risk.expand(len(risk), -1).masked_fill(time < time[:, None], -float("inf"))
        return (event * (at_risk.logsumexp(1) - risk)).sum() / event.sum().clamp(min=1)

    def decide(self, scores: FloatArray, threshold: float) -> IntArray:
        return (scores[:, 0] > threshold).astype(int)

    def headline(
        self, truth: FloatArray, scores: FloatArray, weights: FloatArray, folds: IntArray
    ) -> FloatArray:
        """Harrell's C, of the pairs that one fit predicted. Two fits' scales never quite agree."""
        return statistics.stratified_c(truth, scores[:, 0], weights, folds)

    def metrics(
        self,
        truth: FloatArray,
        decided: IntArray,
        scores: FloatArray,
        weights: FloatArray,
        folds: IntArray,
    ) -> dict[str, FloatArray]:
        risk, count = scores[:, 0], len(self.horizons)
        found = {"c_index": self.headline(truth, scores, weights, folds)}
        if len(set(folds)) > 1:
            found["c_index_pooled"] = self.headline(truth, scores, weights, 0 * folds)
        sample = statistics.CensoredSample(truth, weights)
        found["uno_c"] = sample.uno_c(risk, self.horizons[-1])
        found |= {f"auc_at_{t:g}": sample.auc(risk, t) for t in self.horizons}
        at_horizons = list(zip(self.horizons, scores[:, 1:].T, strict=False))
        found |= {f"brier_at_{t:g}": sample.brier(survival, t) for t, survival in at_horizons}
        found["integrated_brier"] = sample.integrated_brier(
            scores[:, 1 + count :], self.times[count:]
        )
        return found | {
            f"observed_expected_at_{t:g}": sample.observed_expected(survival, t)
            for t, survival in at_horizons
        }

    def trials(
        self, metric: str, truth: FloatArray, decided: IntArray, patients: np.ndarray
    ) -> int | None:
        ranks = metric.startswith(("c_index", "uno_c", "auc"))
        return self.scarcest(truth, patients)[0] if ranks else None

    def scarcest(self, truth: FloatArray, patients: np.ndarray) -> tuple[int, str]:
        return len(set(patients[truth[:, 1] > 0])), "patients with an event"

    def counts(self, truth: FloatArray) -> str:
        return f"{len(truth)} cases, {truth[:, 1].sum():.0f} with an event"

    def notes(self) -> list[str]:
        return [f"The event is {self._coding}, and other cases are censored at their {self.name}."]

    @property
    def _coding(self) -> str:
        return f"{self.event} = {listed(self.event_values, 'or')}"

    def __str__(self) -> str:
        return f"{self.name} (time until {self._coding})"
