"""Choosing columns from training rows. Each selector has a file in conf/select/."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from annotated_types import Interval

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.statistics.classes import macro_auc
from radnet.cohort.statistics.likelihoods import LeastSquares
from radnet.errors import InputError
from radnet.estimators.linear import penalty_path
from radnet.estimators.linear.choice import PenaltyPath, fit_penalised, trace_penalised
from radnet.estimators.rows import Rows
from radnet.estimators.settings import Count, Folds, Positive, Step
from radnet.registry import find_class, parse

Share = Annotated[float, Interval(gt=0, le=1)]


class Selector:
    """A subclass with a `name` is `select=<name>`. It is a dataclass of its settings."""

    name: ClassVar[str]

    def select(self, rows: Rows) -> IntArray:
        """The positions of the columns to keep."""
        raise NotImplementedError


def new_selector(step: Step) -> Selector:
    kind = find_class(Selector, step.name, "selection step")
    return parse(kind, step.params, f"select.{step.name}.")


def select(step: Step, rows: Rows) -> IntArray:
    """The columns that a step keeps or, if it keeps none, the one with the best score."""
    kept = new_selector(step).select(rows)
    return np.sort(kept if len(kept) else _by_relevance(rows)[:1])


def emphasise(rows: Rows, power: object) -> FloatArray:
    """Factors that scale each column by its test statistic to a power, to a total variance of 1.

    It is selection without a cut-off: a penalised model then puts most weight on the columns that
    go with the outcome, and still uses the many weak ones.
    """
    if power is None or not rows.inputs.shape[1]:
        return np.ones(rows.inputs.shape[1])
    if not isinstance(power, int | float) or not 0 <= power <= 4:
        raise InputError(f"model.emphasis is {power!r}. Give a number from 0 to 4, or null.")
    spread = rows.inputs.std(axis=0)
    factors = (rows.feature_scores()[0] + 1e-12) ** power / spread.clip(min=0.3)
    return factors / (float(np.linalg.norm(factors * spread)) or 1)


def _by_relevance(rows: Rows) -> IntArray:
    return np.argsort(-rows.feature_scores()[0], kind="stable")


@dataclass
class Correlation(Selector):
    """Of columns with |r| above the limit, keep the one that goes best with the outcome."""

    name = "correlation"
    limit: Share

    def select(self, rows: Rows) -> IntArray:
        centred = rows.inputs - rows.inputs.mean(axis=0)
        unit = (centred / np.linalg.norm(centred, axis=0).clip(min=1e-12)).T
        kept: list[int] = []
        remaining = _by_relevance(rows)
        while len(remaining):
            # In blocks, so that the whole correlation matrix is never held.
            block, remaining = remaining[:256], remaining[256:]
            alike = np.abs(unit[block] @ unit[block].T) > self.limit
            chosen: list[int] = []
            for index in range(len(block)):
                if not alike[index, chosen].any():
                    chosen.append(index)
            kept += block[chosen].tolist()
            remaining = remaining[
                (np.abs(unit[remaining] @ unit[block[chosen]].T) <= self.limit).all(axis=1)
            ]
        return np.array(kept)


@dataclass
class TTest(Selector):
    """By the outcome's own test, which for two classes is Student's."""

    name = "ttest"
    p: Share

    def select(self, rows: Rows) -> IntArray:
        return np.flatnonzero(rows.feature_scores()[1] < self.p)


@dataclass
class Anova(Selector):
    name = "anova"
    k: Count

    def select(self, rows: Rows) -> IntArray:
        return _by_relevance(rows)[: self.k]


@dataclass
class LassoSelector(Selector):
    """The columns with a weight in an L1-penalised regression on the outcome, or on a class."""

    name = "lasso"
    alpha: Positive | Literal["cv"]
    folds: Folds

    def select(self, rows: Rows) -> IntArray:
        rows, outcome = _standardised(rows), rows.outcome
        if outcome.outputs == 1:
            return np.flatnonzero(
                fit_penalised(rows, outcome.likelihood, self.alpha, 1, self.folds)
            )
        return np.flatnonzero(np.any([model.coef_ for model in self._fits(rows).values()], axis=0))

    def paths(self, rows: Rows) -> dict[str, PenaltyPath]:
        """Those on which the selection's fits lie, by class."""
        rows, outcome = _standardised(rows), rows.outcome
        if outcome.outputs == 1:
            return {"": trace_penalised(rows, outcome.likelihood, self.alpha, 1, self.folds)}
        paths = {}
        for value, model in self._fits(rows).items():
            likelihood = LeastSquares((rows.truth == value).astype(float))
            if self.alpha == "cv":
                alphas, losses = model.alphas_, model.mse_path_.mean(axis=1)
                weights = np.array(list(penalty_path(rows.inputs, likelihood, alphas, 1)))
                path = PenaltyPath(alphas, weights, losses, int(losses.argmin()))
            else:
                path = PenaltyPath.through(rows.inputs, likelihood, self.alpha, 1)
            path.weights[path.chosen] = model.coef_
            paths[outcome.labels[value]] = path
        return paths

    def _fits(self, rows: Rows) -> dict[int, Any]:
        """Least squares on membership of the positive class, or of each of several."""
        from sklearn.base import clone
        from sklearn.linear_model import Lasso, LassoCV

        values = np.unique(rows.truth)
        if self.alpha == "cv":
            model = LassoCV(eps=0.03, alphas=30, cv=rows.splits(self.folds), tol=1e-3)
        else:
            model = Lasso(self.alpha)
        return {
            value: clone(model).fit(rows.inputs, rows.truth == value)
            for value in (values[1:] if len(values) == 2 else values)
        }


def _standardised(rows: Rows) -> Rows:
    return replace(rows, inputs=rows.inputs / rows.inputs.std(axis=0).clip(min=1e-12))


@dataclass
class RecursiveElimination(Selector):
    """Eliminate columns down to the number with the best cross-validated headline metric.

    Each round drops a share of what is left, so that small sets are tried as well as large ones.
    """

    name = "rfe"
    ranker: Literal["xgboost", "logistic", "linear"]
    step: Share
    folds: Folds
    repeats: Count

    def select(self, rows: Rows) -> IntArray:
        classifies = rows.outcome.outputs > 1
        if self.ranker == ("linear" if classifies else "logistic"):
            raise InputError(
                f"select.rfe.ranker={self.ranker} does not suit {rows.outcome.task}. Use logistic "
                "for classes, and otherwise linear."
            )
        sizes = [rows.inputs.shape[1]]
        while sizes[-1] > 1:
            sizes.append(max(1, min(sizes[-1] - 1, round(sizes[-1] * (1 - self.step)))))

        def eliminate(fit_on: IntArray, wanted: list[int]) -> Any:
            columns = np.arange(sizes[0])
            targets = rows.truth[fit_on] if classifies else rows.take(fit_on).centred_truth()
            for size in wanted:
                columns = columns[:size]
                model = _ranker(self.ranker, classifies, rows.seed)
                model.fit(rows.inputs[np.ix_(fit_on, columns)], targets)
                yield columns, model
                weight = (
                    model.feature_importances_
                    if self.ranker == "xgboost"
                    else (np.atleast_2d(model.coef_) ** 2).sum(0)
                )
                columns = columns[np.argsort(-weight, kind="stable")]

        def score(model: Any, inputs: FloatArray, truth: np.ndarray) -> float:
            if classifies:
                return macro_auc(truth, model.predict_proba(inputs))
            return rows.outcome.tuning_score(truth, model.predict(inputs)[:, None])

        scores = [
            [
                score(model, rows.inputs[np.ix_(held, columns)], rows.truth[held])
                for columns, model in eliminate(fit_on, sizes)
            ]
            for fit_on, held in rows.splits(self.folds, self.repeats)
        ]
        # Of equally good sizes, the smallest.
        rounds = len(sizes) - int(np.nanmean(scores, axis=0).round(10)[::-1].argmax())
        *_, (columns, _) = eliminate(np.arange(len(rows.truth)), sizes[:rounds])
        return columns


def _ranker(name: str, classifies: bool, seed: int) -> Any:
    if name != "xgboost":
        from sklearn.linear_model import LogisticRegression, Ridge

        return LogisticRegression(C=0.1, max_iter=1000) if classifies else Ridge(10.0)
    from xgboost import XGBClassifier, XGBRegressor

    return (XGBClassifier if classifies else XGBRegressor)(
        n_estimators=40, max_depth=3, min_child_weight=0.5, max_bin=32, n_jobs=1, random_state=seed
    )
