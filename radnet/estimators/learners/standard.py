"""scikit-learn's classifiers that are stored as they are, and a user's own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from radnet.arrays import FloatArray
from radnet.estimators.learners.base import SklearnLearner
from radnet.estimators.settings import ModelSettings, Step

# skops stores these in XGBoost's and LightGBM's own formats.
_BOOSTER_TYPES = (
    *("xgboost.core.Booster", "xgboost.sklearn.XGBClassifier"),
    *("lightgbm.basic.Booster", "lightgbm.sklearn.LGBMClassifier", "collections.OrderedDict"),
)


class NaiveBayes(SklearnLearner):
    name, estimator = "naive_bayes", "sklearn.naive_bayes:GaussianNB"
    scores, needs_sigmoid = "predict_joint_log_proba", True


class NearestNeighbours(SklearnLearner):
    name, estimator = "knn", "sklearn.neighbors:KNeighborsClassifier"
    takes_weights, keeps_rows, votes = False, True, True

    def _build(self, seed: int, rows: int) -> Any:
        model = super()._build(seed, rows)
        return model.set_params(n_neighbors=min(model.n_neighbors, rows))


class Tree(SklearnLearner):
    name, estimator = "tree", "sklearn.tree:DecisionTreeClassifier"
    votes, tree_shap = True, True


class Forest(Tree):
    name, estimator = "forest", "sklearn.ensemble:RandomForestClassifier"


class ExtraTrees(Tree):
    name, estimator = "extra_trees", "sklearn.ensemble:ExtraTreesClassifier"


class AdaBoost(SklearnLearner):
    name, estimator = "adaboost", "sklearn.ensemble:AdaBoostClassifier"
    scores, needs_sigmoid = "decision_function", True


class UserEstimator(SklearnLearner):
    """An estimator object that was given from Python, and is cloned for each fit."""

    name, estimator = "estimator", "sklearn.base:BaseEstimator"
    # Assumed, since an estimator does not declare it.
    keeps_rows = True

    def __init__(self, step: Step, settings: ModelSettings, device: str) -> None:
        super().__init__(step, settings, device)
        # A model that was loaded has only the fitted estimator.
        if (given := step.implementation) is not None:
            self.needs_sigmoid = not hasattr(given, "predict_proba")
            self.takes_weights = has_fit_parameter(given, "sample_weight")

    def _parameters(self) -> set[str]:
        return set(self.step.implementation.get_params())

    def _build(self, seed: int, rows: int) -> Any:
        model = clone(self.step.implementation)
        seeds = {
            name: seed
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        }
        return model.set_params(**seeds | self.params)

    def _scores(self, inputs: FloatArray) -> FloatArray:
        if hasattr(self.model, "predict_proba"):
            return super()._scores(inputs)
        return self.model.decision_function(inputs)

    def _read(self, folder: Path, trusted: Sequence[type | str]) -> Any:
        return super()._read(folder, [*_BOOSTER_TYPES, *trusted])
