"""scikit-learn's classifiers that are stored as they are, and a user's own."""

import warnings
from pathlib import Path
from typing import Any

from sklearn.base import clone, is_regressor
from sklearn.utils.validation import has_fit_parameter

from radnet.arrays import FloatArray
from radnet.errors import InputError
from radnet.estimators.learners.base import EVERY_TASK, TRUSTED_TYPES, SklearnLearner
from radnet.estimators.settings import ModelSettings, Step

# A unanimous vote among a few hundred is far from certainty.
_SMALLEST_VOTE = 1e-3


class NaiveBayes(SklearnLearner):
    name, estimator = "naive_bayes", "sklearn.naive_bayes:GaussianNB"
    scores, needs_sigmoid = "predict_joint_log_proba", True


class NearestNeighbours(SklearnLearner):
    name, estimator = "knn", "sklearn.neighbors:KNeighborsClassifier"
    takes_weights, keeps_rows, votes, floor = False, True, True, _SMALLEST_VOTE

    def _build(self, seed: int, rows: int) -> Any:
        model = super()._build(seed, rows)
        return model.set_params(n_neighbors=min(model.n_neighbors, rows))


class Tree(SklearnLearner):
    name, estimator = "tree", "sklearn.tree:DecisionTreeClassifier"
    tasks, regressor = EVERY_TASK, "sklearn.tree:DecisionTreeRegressor"
    tree_shap, floor = True, _SMALLEST_VOTE

    @property
    def votes(self) -> bool:  # type: ignore[override]
        return self._classifies


class Forest(Tree):
    name, estimator = "forest", "sklearn.ensemble:RandomForestClassifier"
    regressor = "sklearn.ensemble:RandomForestRegressor"


class ExtraTrees(Tree):
    name, estimator = "extra_trees", "sklearn.ensemble:ExtraTreesClassifier"
    regressor = "sklearn.ensemble:ExtraTreesRegressor"


class AdaBoost(SklearnLearner):
    name, estimator = "adaboost", "sklearn.ensemble:AdaBoostClassifier"
    scores, needs_sigmoid = "decision_function", True


class UserEstimator(SklearnLearner):
    """An estimator object that was given from Python, and is cloned for each fit."""

    name, estimator = "estimator", "sklearn.base:BaseEstimator"
    tasks, regressor = ("classification", "regression"), estimator
    # Assumed, since an estimator does not declare it.
    keeps_rows = True

    def __init__(self, step: Step, settings: ModelSettings, device: str) -> None:
        super().__init__(step, settings, device)
        # A model that was loaded has only the fitted estimator.
        if (given := step.implementation) is not None:
            self.needs_sigmoid = self._classifies and not hasattr(given, "predict_proba")
            self.takes_weights = has_fit_parameter(given, "sample_weight")

    @property
    def votes(self) -> bool:  # type: ignore[override]
        """Its probabilities may be exactly 0 or 1, so they are explained as they are."""
        return hasattr(self.model, "predict_proba")

    @property
    def is_linear(self) -> bool:
        from sklearn.linear_model import ElasticNet, LinearRegression, LogisticRegression, Ridge

        return isinstance(self.model, LogisticRegression | LinearRegression | Ridge | ElasticNet)

    def check(self) -> None:
        given, task = self.step.implementation, self.settings.outcome.task
        if task not in self.tasks or is_regressor(given) == self._classifies:
            raise InputError(
                f"model={given!r} does not suit {task}. A classifier of your own serves for "
                "classes, and a regressor for task=regression."
            )
        super().check()

    def _parameters(self) -> set[str]:
        return set(self.step.implementation.get_params())

    def _build(self, seed: int, rows: int) -> Any:
        model = clone(self.step.implementation)
        seeds = {
            name: seed
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        }
        model.set_params(**seeds | self.params)
        # An SVM's scores must be one for each class, and not for each pair of classes.
        shapes = [name for name in model.get_params() if name.endswith("decision_function_shape")]
        return model.set_params(**dict.fromkeys(shapes, "ovr"))

    def _scores(self, inputs: FloatArray) -> FloatArray:
        if self.votes or not self._classifies:
            return super()._scores(inputs)
        return self.model.decision_function(inputs)

    def _write(self, folder: Path) -> None:
        import skops.io

        super()._write(folder)
        found = skops.io.get_untrusted_types(file=folder / "model.skops")
        if unknown := sorted(set(found) - set(TRUSTED_TYPES)):
            remedy = f"opens only with radnet.load_model(folder, trusted={unknown})"
            if any("<lambda>" in name for name in unknown):
                remedy = "cannot be opened again, because it holds a lambda. Use a named function"
            warnings.warn(f"The saved model {remedy}.", stacklevel=1)
