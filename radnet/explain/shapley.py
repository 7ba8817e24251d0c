"""Interventional Shapley values against the background rows."""

import warnings
from collections.abc import Iterable

import numpy as np

from radnet.arrays import FloatArray
from radnet.estimators.learners import SklearnLearner
from radnet.estimators.learners.arrays import LinearLearner
from radnet.estimators.member import Member
from radnet.explain.score import ExplainedScore
from radnet.explain.walk import scores_along


def shapley_values(
    output: ExplainedScore, cases: FloatArray, rounds: int, seed: int
) -> Iterable[FloatArray]:
    """Each case's values: exact for a linear model and for trees, else an unbiased estimate."""
    members = list(output.classifier.head_.members.values())
    if all(_is_exact(member, output.scale) for member in members):
        if output.member:
            return _exact(output.member, output.learner_weights, output.background, cases)
        if len(output.contrast) == 1:
            return _of_sum(output, members, cases)
    return (_sampled(output, case, rounds, seed) for case in cases)


def _is_exact(member: Member, scale: str) -> bool:
    # A calibrated forest's score is no sum of its trees' outputs.
    trees = member.learner.tree_shap and member.learner.votes == (scale == "probability")
    return trees or isinstance(member.learner, LinearLearner)


def _of_sum(output: ExplainedScore, members: list[Member], cases: FloatArray) -> FloatArray:
    """With one output, a blend is a weighted sum of its members and the CNN. So are its values."""
    # Each row but the first raises one of those by 1.
    *each, cnn = np.eye(len(members) + 2)[1:, :, None]
    blended = output.classifier.head_.blend(each, cnn)[:, 0]
    *weights, of_cnn = blended[1:] - blended[0]
    values = np.zeros_like(cases)
    values[:, -1] = of_cnn * (cases[:, -1] - output.background[:, -1].mean())
    for member, weight in zip(members, weights, strict=True):
        slope = np.array([weight * member.sigmoid.slope])
        values += _exact(member, slope, output.background, cases)
    return values


def _exact(
    member: Member, weights: FloatArray, background: FloatArray, cases: FloatArray
) -> FloatArray:
    """The values of a learner's raw outputs times `weights`, for all of the head's inputs."""
    learner, values = member.learner, np.zeros_like(cases)
    assert isinstance(learner, SklearnLearner)
    background, rows = member.view(background), member.view(cases)
    if isinstance(learner, LinearLearner):
        # A binary model has the second class's weights only.
        slopes = learner.model["weights"] @ weights[-learner.model["weights"].shape[1] :]
        values[:, member.columns] = (rows - background.mean(axis=0)) * slopes
        return values
    with warnings.catch_warnings(action="ignore"):
        import shap

    explainer = shap.TreeExplainer(learner.model, background, feature_perturbation="interventional")
    found = explainer.shap_values(rows, check_additivity=False)
    values[:, member.columns] = found * weights[-1] if found.ndim == 2 else found @ weights
    return values


def _sampled(output: ExplainedScore, case: FloatArray, rounds: int, seed: int) -> FloatArray:
    """Permutation SHAP: change a background row into the case, one input at a time.

    Each random order is also used in reverse, which makes the estimate exact for interactions of
    two inputs. A round does that for every background row, so the values always add up.

    shap's PermutationExplainer scores every row in full. With it, a default run takes about twice
    as long, and the estimate is no more precise (benchmarks/explainers.py).
    """
    random, count = np.random.default_rng(seed), len(case)
    total = np.zeros(count)
    for row in np.repeat(output.background, rounds, axis=0):
        forward = random.permutation(count)
        for turn in (forward, count - 1 - forward):
            total += np.diff(scores_along(output, row, case, turn))[turn]
    return total / (2 * rounds * len(output.background))
