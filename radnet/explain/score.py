"""The model output and baseline that all attribution methods explain."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radnet.arrays import FloatArray
from radnet.estimators.estimator import Estimator
from radnet.estimators.learners import SklearnLearner
from radnet.estimators.member import Member


def contrast(classes: int, explained: int) -> FloatArray:
    """A class's logit less the mean of the others'. For two classes that is the log-odds.

    Of one output, it is that output.
    """
    return np.where(np.arange(classes) == explained, 1, -1 / max(classes - 1, 1))


@dataclass(frozen=True)
class ExplainedScore:
    """Each method shares `score(case) - base` among the head's inputs."""

    classifier: Estimator
    explained_class: int

    @property
    def background(self) -> FloatArray:
        return self.classifier.background_

    @property
    def member(self) -> Member | None:
        return self.classifier.head_.only

    @property
    def scale(self) -> str:
        voting = (
            self.member
            and self.member.learner.votes
            and self.classifier.settings.calibration == "none"
        )
        return "probability" if voting else self.classifier.settings.outcome.scale

    @property
    def contrast(self) -> FloatArray:
        return contrast(self.classifier.settings.outcome.outputs, self.explained_class)

    @property
    def learner_weights(self) -> FloatArray:
        """The score is the only member's raw outputs times these, plus a constant."""
        assert self.member is not None
        if self.scale == "probability":
            return (self.contrast == 1).astype(float)
        slope = self.member.sigmoid.slope * self.classifier.head_.blend.calibration.slope
        return slope * self.contrast

    @cached_property
    def base(self) -> float:
        return float(self.score(self.background).mean())

    def score(self, inputs: FloatArray) -> FloatArray:
        if self.scale != "probability":
            return self.classifier.head_.logits(inputs) @ self.contrast
        assert self.member and isinstance(self.member.learner, SklearnLearner)
        votes = self.member.learner.model.predict_proba(self.member.view(inputs))
        return votes[:, self.explained_class]

    def spread(self, contributions: FloatArray) -> FloatArray:
        """From the only member's columns to all of the head's inputs."""
        assert self.member is not None
        full = np.zeros((len(contributions), self.background.shape[1]))
        full[:, self.member.columns] = contributions
        return full
