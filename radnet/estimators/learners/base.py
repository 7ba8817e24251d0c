"""A classifier with scikit-learn's interface, stored with skops."""

import inspect
import warnings
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.errors import InputError, MissingExtraError
from radnet.estimators.preprocessing.balance import class_weights, resample
from radnet.estimators.rows import Rows
from radnet.estimators.settings import Balance, Step

# All that skops may build beyond its own safe list. Never taken from the file being loaded.
TRUSTED_TYPES = [
    "sklearn.tree._tree.Tree",
    "sklearn._loss.link.Interval",
    "sklearn._loss.link.LogitLink",
    "sklearn._loss.link.MultinomialLogit",
    "sklearn._loss.loss.HalfBinomialLoss",
    "sklearn._loss.loss.HalfMultinomialLoss",
    "_loss.CyHalfBinomialLoss",
    "_loss.CyHalfMultinomialLoss",
]
# A forest can be unanimous, and certainty has no log-odds.
_SMALLEST_VOTE = 1e-3
_BOOSTERS_EXTRA = ("lightgbm", "catboost")


@dataclass(frozen=True)
class Kind:
    module: str
    estimator: str
    # The method whose result is the logits, where they need not be taken from probabilities.
    scores: str | None = None
    # Its scores rank cases but are no log-odds, so they go through a fitted sigmoid.
    needs_sigmoid: bool = False
    takes_weights: bool = True
    keeps_rows: bool = False


_DECISION = "decision_function"
KINDS = {
    "logistic": Kind("sklearn.linear_model", "LogisticRegression"),
    "lda": Kind("sklearn.discriminant_analysis", "LinearDiscriminantAnalysis", None, True, False),
    "perceptron": Kind("sklearn.linear_model", "Perceptron", needs_sigmoid=True),
    "naive_bayes": Kind("sklearn.naive_bayes", "GaussianNB", "predict_joint_log_proba", True),
    "knn": Kind("sklearn.neighbors", "KNeighborsClassifier", takes_weights=False, keeps_rows=True),
    "svm": Kind("sklearn.svm", "SVC", needs_sigmoid=True, keeps_rows=True),
    "tree": Kind("sklearn.tree", "DecisionTreeClassifier"),
    "forest": Kind("sklearn.ensemble", "RandomForestClassifier"),
    "extra_trees": Kind("sklearn.ensemble", "ExtraTreesClassifier"),
    "adaboost": Kind("sklearn.ensemble", "AdaBoostClassifier", _DECISION, needs_sigmoid=True),
    "gradient_boosting": Kind("sklearn.ensemble", "GradientBoostingClassifier", _DECISION),
    "mlp": Kind("sklearn.neural_network", "MLPClassifier"),
    "xgboost": Kind("xgboost", "XGBClassifier"),
    "lightgbm": Kind("lightgbm", "LGBMClassifier"),
    "catboost": Kind("catboost", "CatBoostClassifier"),
}


class SklearnLearner:
    def __init__(self, step: Step) -> None:
        params = {name: value for name, value in step.params.items() if name != "emphasis"}
        self.step, self.kind = replace(step, params=params), KINDS[step.name]
        self.model: Any = None
        # Where a classifier takes no weights, they act on its scores as a change of prior.
        self.prior: FloatArray = np.zeros(1)

    def check(self) -> None:
        """Refuse a missing library or a mistyped setting before any time is spent."""
        known = _settings_of(getattr(self._library(), self.kind.estimator))
        if unknown := sorted(self.step.params.keys() - known):
            raise InputError(f"model={self.step.name} has no setting {unknown[0]}.")

    def fit(self, rows: Rows, balance: Balance) -> None:
        inputs, classes = resample(balance, rows.inputs, rows.classes, rows.seed)
        weights = {}
        if balance.name == "weights" and self.kind.takes_weights:
            weights["sample_weight"] = class_weights(classes)[classes]
        elif balance.name == "weights":
            self.prior = np.log(class_weights(classes))
        library = self._library()
        try:
            estimator = getattr(library, self.kind.estimator)(**self._params(rows.seed, classes))
            with warnings.catch_warnings(record=True, action="always") as raised:
                self.model = self._fitted(estimator, inputs, classes, **weights)
        except Exception as error:
            raise InputError(f"model={self.step.name} cannot be fitted: {error}") from error
        if any(issubclass(warning.category, ConvergenceWarning) for warning in raised):
            _say_unconverged(self.step.name)

    def logits(self, inputs: FloatArray) -> FloatArray:
        scores = np.asarray(self._scores(inputs), dtype=float)
        return self.as_logits(scores.reshape(len(inputs), -1))

    def as_logits(self, scores: FloatArray) -> FloatArray:
        # A binary model has one score: the second class's, the first's being 0.
        return (np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores) + self.prior

    def used(self, columns: int) -> BoolArray:
        """The inputs on which the logits can depend."""
        return np.ones(columns, dtype=bool)

    def save(self, folder: Path) -> None:
        np.save(folder / "prior.npy", self.prior)
        self._write(folder)

    def load(self, folder: Path) -> None:
        self.prior = np.load(folder / "prior.npy")
        self.model = self._read(folder)

    def _library(self) -> Any:
        try:
            return import_module(self.kind.module)
        except ModuleNotFoundError as error:
            # A library that is installed but broken must show its own error.
            if error.name not in _BOOSTERS_EXTRA:
                raise
            raise MissingExtraError(f"model={self.step.name}", "boosters") from error

    def _params(self, seed: int, classes: IntArray) -> dict[str, Any]:
        params: dict[str, Any] = dict(self.step.params)
        known = _settings_of(getattr(self._library(), self.kind.estimator))
        if "n_neighbors" in params:
            params["n_neighbors"] = min(params["n_neighbors"], len(classes))
        # Cohorts are too small for threads to pay, and one thread gives one result.
        fixed = {"random_state": seed} | ({} if "sklearn" in self.kind.module else {"n_jobs": 1})
        return {name: value for name, value in fixed.items() if name in known} | params

    def _fitted(self, estimator: Any, inputs: FloatArray, classes: IntArray, **weights: Any) -> Any:
        """What is kept of a fit."""
        return estimator.fit(inputs, classes, **weights)

    def _scores(self, inputs: FloatArray) -> FloatArray:
        if self.kind.scores:
            return getattr(self.model, self.kind.scores)(inputs)
        return np.log(self.model.predict_proba(inputs).clip(min=_SMALLEST_VOTE))

    def _write(self, folder: Path) -> None:
        import skops.io

        skops.io.dump(self.model, folder / "model.skops", compression=8)

    def _read(self, folder: Path) -> Any:
        import skops.io

        return skops.io.load(folder / "model.skops", TRUSTED_TYPES)


@cache
def _say_unconverged(name: str) -> None:
    """Once, since every fold would say the same."""
    message = f"model={name} reached max_iter before it converged. Raise its max_iter."
    warnings.warn(message, ConvergenceWarning, stacklevel=1)


@cache
def _settings_of(estimator: type) -> set[str]:
    return {*inspect.signature(estimator).parameters, *estimator().get_params()} - {"kwargs"}
