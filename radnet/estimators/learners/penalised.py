"""Cox regression and least squares, with a ridge, lasso or elastic-net penalty."""

from dataclasses import dataclass, fields
from typing import Annotated, ClassVar, Literal

import numpy as np
from annotated_types import Ge, Interval

from radnet.cohort.statistics.likelihoods import Likelihood, PartialLikelihood, Ties
from radnet.estimators.learners.arrays import LinearLearner
from radnet.estimators.linear.choice import PenaltyPath, fit_penalised, trace_penalised
from radnet.estimators.rows import Rows
from radnet.registry import parse


@dataclass(frozen=True)
class PenaltySettings:
    alpha: Annotated[float, Ge(0)] | Literal["cv"]
    l1_ratio: Annotated[float, Interval(ge=0, le=1)] = 0.0


@dataclass(frozen=True)
class CoxSettings(PenaltySettings):
    ties: Ties = "efron"


class Linear(LinearLearner):
    name, tasks = "linear", ("regression",)
    _settings: ClassVar[type[PenaltySettings]] = PenaltySettings

    def check(self) -> None:
        super().check()
        parse(self._settings, self.params, "model.")

    def fit(self, rows: Rows) -> None:
        own, folds = parse(self._settings, self.params, "model."), self.settings.inner_folds
        weights = fit_penalised(rows, self._likelihood, own.alpha, own.l1_ratio, folds)[:, None]
        self.model = {"weights": weights, "bias": -rows.inputs.mean(axis=0) @ weights}

    def lasso_paths(self, rows: Rows) -> dict[str, PenaltyPath]:
        own, folds = parse(self._settings, self.params, "model."), self.settings.inner_folds
        if not (own.l1_ratio and own.alpha):
            return {}
        return {"": trace_penalised(rows, self._likelihood, own.alpha, own.l1_ratio, folds)}

    def _likelihood(self, truth: np.ndarray) -> Likelihood:
        return self.settings.outcome.likelihood(truth)

    def _parameters(self) -> set[str]:
        return {one.name for one in fields(self._settings)}


class Cox(Linear):
    name, tasks, _settings = "cox", ("survival",), CoxSettings

    def _likelihood(self, truth: np.ndarray) -> Likelihood:
        return PartialLikelihood(truth, parse(CoxSettings, self.params, "model.").ties)
