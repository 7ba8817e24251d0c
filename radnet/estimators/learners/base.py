"""What every classifier does, and the same for one with scikit-learn's interface."""

import inspect
import pkgutil
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.errors import InputError, MissingExtraError
from radnet.estimators.linear.choice import PenaltyPath
from radnet.estimators.preprocessing.balance import class_weights, resample
from radnet.estimators.preprocessing.weighting import WEIGHTING, WeightingSettings
from radnet.estimators.rows import Rows
from radnet.estimators.settings import ModelSettings, Step
from radnet.registry import named_classes
from radnet.text import listed

EVERY_TASK = ("classification", "regression", "survival")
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
    # For users' own estimators.
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._mutual_info.mutual_info_classif",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.utils._bunch.Bunch",
    # skops stores these in XGBoost's and LightGBM's own formats.
    *("xgboost.core.Booster", "xgboost.sklearn.XGBClassifier"),
    *("xgboost.sklearn.XGBRegressor", "lightgbm.sklearn.LGBMRegressor"),
    *("lightgbm.basic.Booster", "lightgbm.sklearn.LGBMClassifier", "collections.OrderedDict"),
]


class Learner:
    """A classifier on a finite, scaled matrix. A subclass with a `name` is `model=<name>`."""

    name: ClassVar[str]
    # The kinds of outcome that it can learn.
    tasks: ClassVar[tuple[str, ...]] = ("classification",)
    # Its scores rank cases but are no log-odds, so they go through a fitted sigmoid.
    needs_sigmoid: bool = False
    # What it saves holds training rows, which the model card then says.
    keeps_rows: bool = False
    # It runs in torch, and weighs its own columns.
    is_network: ClassVar[bool] = False
    # Its probabilities are shares of votes, and so are explained as they are.
    votes: bool = False

    def __init__(self, step: Step, settings: ModelSettings, device: str) -> None:
        self.step, self.settings, self.device = step, settings, device

    @property
    def tree_shap(self) -> bool:
        """Whether shap's TreeExplainer gives its exact Shapley values."""
        return False

    @property
    def is_linear(self) -> bool:
        """Whether its log-odds, or its one output, are a weighted sum of the inputs."""
        return False

    def check(self) -> None:
        """Refuse a missing library or a mistyped setting before any time is spent."""
        if (task := self.settings.outcome.task) not in self.tasks:
            known = named_classes(Learner).items()
            others = {name for name, one in known if task in one.tasks} - {"estimator"}
            raise InputError(
                f"model={self.step.name} is for {listed(self.tasks)}, and this study is {task}. "
                f"Use {listed(['auto', *sorted({*others, 'dnn'})], 'or')}."
            )

    def fit(self, rows: Rows) -> None:
        raise NotImplementedError

    def logits(self, inputs: FloatArray) -> FloatArray:
        """A score for each class, whose softmax is the probability; or the one output."""
        raise NotImplementedError

    def used(self, columns: int) -> BoolArray:
        """The inputs on which the logits can depend."""
        return np.ones(columns, dtype=bool)

    def lasso_paths(self, rows: Rows) -> dict[str, PenaltyPath]:
        """If it has an L1 penalty, its weights at other penalties too, by class. It may refit."""
        return {}

    def as_module(self) -> Any:
        """A torch module that gives its raw outputs, if it has gradients to explain it by."""
        return None

    def save(self, folder: Path) -> None:
        raise NotImplementedError

    def load(self, folder: Path, trusted: Sequence[type | str]) -> None:
        """`trusted` are the classes that the user allows a file to hold."""
        raise NotImplementedError


class SklearnLearner(Learner):
    """An estimator that is built from its config file's settings, and stored with skops."""

    # The class, or its dotted name so that its library is imported only when it is used.
    estimator: ClassVar[type | str]
    # Likewise, for the tasks with one output. For survival it learns the log-rank scores.
    regressor: ClassVar[type | str]
    # The extra that installs that library.
    extra: ClassVar[str | None] = None
    # The method whose result is the logits, where they need not be taken from probabilities.
    scores: str | None = None
    takes_weights: bool = True
    # Certainty has no log-odds, so a probability is at least this.
    floor: ClassVar[float] = 1e-300

    def __init__(self, step: Step, settings: ModelSettings, device: str) -> None:
        super().__init__(step, settings, device)
        self.params = {name: value for name, value in step.params.items() if name not in WEIGHTING}
        self.model: Any = None
        # Where a classifier takes no weights, they act on its scores as a change of prior.
        self.prior: FloatArray = np.zeros(1)

    def check(self) -> None:
        super().check()
        WeightingSettings.of(self.step)
        if unknown := {*self.params, *self.step.space} - {*WEIGHTING, *self._parameters()}:
            raise InputError(f"model={self.step.name} has no setting {min(unknown)}.")

    def fit(self, rows: Rows) -> None:
        balance, weights = self.settings.balance, {}
        inputs, classes = resample(balance, rows.inputs, self._targets(rows), rows.seed)
        if balance.name == "weights" and self.takes_weights:
            weights["sample_weight"] = class_weights(classes)[classes]
        elif balance.name == "weights":
            self.prior = np.log(class_weights(classes))
        try:
            estimator = self._build(rows.seed, len(classes))
            with warnings.catch_warnings(record=True, action="always") as raised:
                self.model = self._fitted(estimator, inputs, classes, **weights)
        except Exception as error:
            raise InputError(f"model={self.step.name} cannot be fitted: {error}") from error
        if any(issubclass(warning.category, ConvergenceWarning) for warning in raised):
            _warn_unconverged(self.step.name)

    def logits(self, inputs: FloatArray) -> FloatArray:
        scores = np.asarray(self._scores(inputs), dtype=float)
        return self.as_logits(scores.reshape(len(inputs), -1))

    def as_logits(self, scores: FloatArray) -> FloatArray:
        # A binary model has one score: the second class's, the first's being 0.
        padded = scores.shape[1] < self.settings.outcome.outputs
        return (np.hstack([0 * scores, scores]) if padded else scores) + self.prior

    def save(self, folder: Path) -> None:
        np.save(folder / "prior.npy", self.prior)
        self._write(folder)

    def load(self, folder: Path, trusted: Sequence[type | str]) -> None:
        self.prior = np.load(folder / "prior.npy")
        self.model = self._read(folder, trusted)

    @property
    def _classifies(self) -> bool:
        return self.settings.outcome.outputs > 1

    def _targets(self, rows: Rows) -> np.ndarray:
        return rows.truth if self._classifies else rows.centred_truth()

    def _class(self) -> Any:
        kind = self.estimator if self._classifies else self.regressor
        if not isinstance(kind, str):
            return kind
        try:
            return pkgutil.resolve_name(kind)
        except ModuleNotFoundError as error:
            # A library that is installed but broken must show its own error.
            if not self.extra or error.name != kind.partition(":")[0]:
                raise
            raise MissingExtraError(f"model={self.name}", self.extra) from error

    def _parameters(self) -> set[str]:
        return _parameters_of(self._class())

    def _build(self, seed: int, rows: int) -> Any:
        seeded = {"random_state": seed} if "random_state" in self._parameters() else {}
        return self._class()(**seeded | self.params)

    def _fitted(self, estimator: Any, inputs: FloatArray, classes: IntArray, **weights: Any) -> Any:
        """Fit the estimator, and return the part of it that prediction needs."""
        return estimator.fit(inputs, classes, **weights)

    def _scores(self, inputs: FloatArray) -> FloatArray:
        if not self._classifies:
            return self.model.predict(inputs)
        if self.scores:
            return getattr(self.model, self.scores)(inputs)
        return np.log(self.model.predict_proba(inputs).clip(min=self.floor))

    def _write(self, folder: Path) -> None:
        import skops.io

        skops.io.dump(self.model, folder / "model.skops", compression=8)

    def _read(self, folder: Path, trusted: Sequence[type | str]) -> Any:
        import skops.io
        from skops.io.exceptions import UntrustedTypesFoundException

        try:
            return skops.io.load(folder / "model.skops", [*TRUSTED_TYPES, self._class(), *trusted])
        except UntrustedTypesFoundException as error:
            raise InputError(
                f"{error} If you trust this model, open it in Python and name those types: "
                "radnet.load_model(folder, trusted=[...])."
            ) from error


@cache
def _warn_unconverged(name: str) -> None:
    """Warn once for each classifier, and not in every fold."""
    message = f"model={name} reached max_iter before it converged. Raise its max_iter."
    warnings.warn(message, ConvergenceWarning, stacklevel=1)


@cache
def _parameters_of(estimator: type) -> set[str]:
    return {*inspect.signature(estimator).parameters, *estimator().get_params()} - {"kwargs"}
