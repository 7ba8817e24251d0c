"""The classifiers. Each is a subclass of `Learner`, and has a file in conf/model/."""

from importlib import import_module

from radnet.estimators.learners import arrays, boosters, penalised, standard
from radnet.estimators.learners.base import Learner, SklearnLearner
from radnet.estimators.settings import ModelSettings, Step
from radnet.registry import find_class

__all__ = [
    "Learner",
    "SklearnLearner",
    "arrays",
    "boosters",
    "learner_class",
    "new_learner",
    "penalised",
    "standard",
]


def learner_class(name: str) -> type[Learner]:
    if name == "dnn":
        # It imports torch, which takes seconds.
        import_module("radnet.estimators.dnn")
    return find_class(Learner, name, "classifier")


def new_learner(step: Step, settings: ModelSettings, device: str = "cpu") -> Learner:
    return learner_class(step.name)(step, settings, device)
