"""One classifier with its own columns, and several of them blended into one."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_softmax, logsumexp

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.outcome import Outcome
from radnet.estimators.learners import Learner, new_learner
from radnet.estimators.linear import fit_linear
from radnet.estimators.preprocessing.weighting import Ranks
from radnet.estimators.scoring import Platt
from radnet.estimators.settings import ModelSettings, Step
from radnet.files import read_json, write_json
from radnet.registry import adapter

if TYPE_CHECKING:
    from radnet.estimators.dnn import Dnn


@dataclass(frozen=True)
class Candidate:
    """A selection and a classifier, with every setting fixed."""

    select: tuple[Step, ...]
    model: Step

    @classmethod
    def untuned(cls, select: Sequence[Step], model: Step) -> "Candidate":
        return cls(tuple(step.with_params({}) for step in select), model.with_params({}))

    def unrepeated(self) -> "Candidate":
        """With no repeats within a selection step, for inner folds that are repeated already."""
        steps = [s.with_params({"repeats": 1}) if "repeats" in s.params else s for s in self.select]
        return Candidate(tuple(steps), self.model)

    def describe(self) -> str:
        """As overrides that would fix these settings."""
        steps = {f"select.{step.name}": step for step in self.select} | {"model": self.model}
        return " ".join(
            f"{key}.{name}={json.dumps(value, separators=(',', ':')).strip(chr(34))}"
            for key, step in steps.items()
            for name, value in step.params.items()
        )


@dataclass(frozen=True)
class Member:
    candidate: Candidate
    # The inputs that it takes, and the factor on each.
    columns: IntArray
    factors: FloatArray
    learner: Learner
    sigmoid: Platt
    ranks: Ranks | None = None

    def view(self, inputs: FloatArray) -> FloatArray:
        """The learner's inputs: its columns of the head's inputs, times their factors."""
        taken = inputs if len(self.columns) == inputs.shape[1] else inputs[:, self.columns]
        taken = self.ranks(taken) if self.ranks else taken
        return taken if (self.factors == 1).all() else taken * self.factors.astype(inputs.dtype)

    def logits(self, inputs: FloatArray) -> FloatArray:
        return self.sigmoid(self.learner.logits(self.view(inputs)))

    @property
    def dnn(self) -> "Dnn":
        from radnet.estimators.dnn import Dnn

        assert isinstance(self.learner, Dnn)
        return self.learner

    def save(self, folder: Path) -> None:
        folder.mkdir()
        content = {
            "candidate": adapter(Candidate).dump_python(self.candidate, mode="json"),
            "sigmoid": asdict(self.sigmoid),
        }
        arrays = {"columns": self.columns.tolist(), "factors": self.factors.tolist()}
        write_json(folder / "member.json", content | arrays)
        if self.ranks:
            np.savez(folder / "ranks.npz", **asdict(self.ranks))
        self.learner.save(folder)

    @classmethod
    def load(cls, folder: Path, settings: ModelSettings, trusted: Sequence[type | str]) -> "Member":
        content = read_json(folder / "member.json")
        candidate = adapter(Candidate).validate_python(content["candidate"])
        learner = new_learner(candidate.model, settings)
        learner.load(folder, trusted)
        columns, factors = np.array(content["columns"], int), np.array(content["factors"])
        member = cls(candidate, columns, factors, learner, Platt(**content["sigmoid"]))
        if not (folder / "ranks.npz").exists():
            return member
        with np.load(folder / "ranks.npz") as arrays:
            return replace(member, ranks=Ranks(**arrays))


@dataclass(frozen=True)
class Blend:
    """From members' logits to the model's: voting or stacking, the CNN's share, calibration."""

    # A row for each class of each member, then the intercepts; a column for each class.
    weights: list[list[float]] | None = None
    calibration: Platt = field(default_factory=Platt)
    # The weight of the CNN's log-odds. None where there are none, or the members take them.
    cnn_share: float | None = None
    # With one output, this puts the CNN's on the members' scale.
    cnn_scale: Platt = field(default_factory=Platt)

    @classmethod
    def stacking(cls, outcome: Outcome, each: list[FloatArray], truth: np.ndarray) -> "Blend":
        """A penalised regression of the outcome on the members' out-of-fold logits."""
        if outcome.outputs == 1:
            return cls(_stacked_weights(outcome, np.hstack(each), truth)[:, None].tolist())
        from sklearn.linear_model import LogisticRegression

        meta = LogisticRegression(C=0.1, max_iter=1000).fit(_side_by_side(each), truth)
        weights = np.vstack([meta.coef_.T, meta.intercept_])
        return cls(
            (np.hstack([0 * weights, weights]) if meta.coef_.shape[0] == 1 else weights).tolist()
        )

    def __call__(self, each: list[FloatArray], inputs: FloatArray) -> FloatArray:
        """Of `inputs` only the CNN's columns are read, which are the last."""
        if self.weights is not None:
            weights = np.array(self.weights)
            logits = _side_by_side(each) @ weights[:-1] + weights[-1]
        elif len(each) == 1 or each[0].shape[1] == 1:
            logits = np.mean(each, axis=0)
        else:
            logits = logsumexp(log_softmax(each, axis=2), axis=0)
        if self.cnn_share:
            outputs = logits.shape[1]
            cnn = self.cnn_scale(inputs[:, -max(1, outputs - 1) :])
            cnn = np.pad(cnn, [(0, 0), (outputs - cnn.shape[1], 0)])
            logits = (1 - self.cnn_share) * logits + self.cnn_share * cnn
        return self.calibration(logits)


def _stacked_weights(outcome: Outcome, logits: FloatArray, truth: np.ndarray) -> FloatArray:
    """Each member's weight, and the intercept. A member that would count against is left out."""
    unit, level = outcome.rescaling(truth, np.zeros(1))
    likelihood, kept = outcome.likelihood(outcome.standardised(truth)), list(range(logits.shape[1]))
    while (fitted := fit_linear(logits[:, kept] / unit, likelihood, 1 / len(truth))).min() <= 0:
        if len(kept) == 1:
            return np.append(np.full(logits.shape[1], 1 / logits.shape[1]), 0)
        del kept[fitted.argmin()]
    weights = np.zeros(logits.shape[1])
    weights[kept] = fitted
    return np.append(weights, level - logits.mean(axis=0) @ weights)


def _side_by_side(each: list[FloatArray]) -> FloatArray:
    if each[0].shape[1] == 1:
        return np.hstack(each)
    return np.hstack([logits - logits.mean(axis=1, keepdims=True) for logits in each])


@dataclass(frozen=True)
class Head:
    """The last part of a model: from the prepared matrix to logits."""

    members: dict[str, Member]
    blend: Blend

    @property
    def only(self) -> Member | None:
        """The member, if the head's logits are its learner's up to a slope and an intercept."""
        single = len(self.members) == 1 and self.blend.weights is None
        return next(iter(self.members.values())) if single else None

    def logits(self, inputs: FloatArray) -> FloatArray:
        return self.blend([member.logits(inputs) for member in self.members.values()], inputs)

    def save(self, folder: Path) -> None:
        write_json(
            folder / "head.json", {"members": list(self.members), "blend": asdict(self.blend)}
        )
        for index, member in enumerate(self.members.values()):
            member.save(folder / f"member{index}")

    @classmethod
    def load(cls, folder: Path, settings: ModelSettings, trusted: Sequence[type | str]) -> "Head":
        content: Any = read_json(folder / "head.json")
        members = {
            name: Member.load(folder / f"member{index}", settings, trusted)
            for index, name in enumerate(content["members"])
        }
        return cls(members, adapter(Blend).validate_python(content["blend"]))
