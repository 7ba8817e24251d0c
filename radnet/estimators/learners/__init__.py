"""The libraries' classifiers behind one face: fit, logits, save and load."""

from pathlib import Path
from typing import Protocol

from radnet.arrays import FloatArray
from radnet.errors import InputError
from radnet.estimators.learners.arrays import LinearLearner, MlpLearner, SvmLearner
from radnet.estimators.learners.base import KINDS, SklearnLearner
from radnet.estimators.learners.boosters import CatboostLearner, LightgbmLearner, XgboostLearner
from radnet.estimators.rows import Rows
from radnet.estimators.settings import Balance, ModelSettings, Step

__all__ = [
    "KINDS",
    "Learner",
    "LinearLearner",
    "MlpLearner",
    "SklearnLearner",
    "SvmLearner",
    "check_learners",
    "needs_sigmoid",
    "new_learner",
]

_SPECIAL: dict[str, type[SklearnLearner]] = {
    **dict.fromkeys(("logistic", "lda", "perceptron"), LinearLearner),
    "svm": SvmLearner,
    "mlp": MlpLearner,
    "xgboost": XgboostLearner,
    "lightgbm": LightgbmLearner,
    "catboost": CatboostLearner,
}


class Learner(Protocol):
    def fit(self, rows: Rows, balance: Balance) -> None: ...

    def logits(self, inputs: FloatArray) -> FloatArray:
        """A score for each class, whose softmax is the probability."""

    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...


def new_learner(step: Step, recipe: ModelSettings, device: str) -> Learner:
    if step.name == "dnn":
        from radnet.estimators.dnn import Dnn

        return Dnn(step, recipe, device)
    if step.name not in KINDS:
        raise InputError(f"There is no classifier {step.name!r}. Use dnn, {', '.join(KINDS)}.")
    return _SPECIAL.get(step.name, SklearnLearner)(step)


def needs_sigmoid(step: Step) -> bool:
    return step.name in KINDS and KINDS[step.name].needs_sigmoid


def check_learners(recipe: ModelSettings) -> None:
    for step in recipe.model.members.values():
        if step.name in KINDS:
            SklearnLearner(step.with_params(dict.fromkeys(step.space))).check()
