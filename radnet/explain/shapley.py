"""Interventional Shapley values against the background rows."""

import warnings
from collections.abc import Iterable

import numpy as np

from radnet.arrays import FloatArray
from radnet.estimators.learners import SklearnLearner
from radnet.estimators.learners.arrays import LinearLearner
from radnet.explain.score import ExplainedScore
from radnet.explain.walk import scores_along


def shapley_values(
    output: ExplainedScore, cases: FloatArray, rounds: int, seed: int
) -> Iterable[FloatArray]:
    """Each case's values: exact for a linear model and for trees, else an unbiased estimate."""
    if output.member and isinstance(output.member.learner, LinearLearner):
        return _from_weights(output, cases)
    learner = output.member and output.member.learner
    # A calibrated forest's score is no sum of its trees' outputs.
    if learner and learner.tree_shap and learner.votes == (output.scale == "probability"):
        return _from_trees(output, cases)
    return (_sampled(output, case, rounds, seed) for case in cases)


def _from_weights(output: ExplainedScore, cases: FloatArray) -> FloatArray:
    member = output.member
    assert member and isinstance(member.learner, LinearLearner)
    weights = member.learner.model["weights"].T
    # A binary model has the second class's weights only.
    slopes = output.learner_weights[-len(weights) :] @ weights
    distances = member.view(cases) - member.view(output.background).mean(axis=0)
    return output.spread(distances * slopes)


def _from_trees(output: ExplainedScore, cases: FloatArray) -> FloatArray:
    with warnings.catch_warnings(action="ignore"):
        import shap

    member = output.member
    assert member and isinstance(member.learner, SklearnLearner)
    background, rows = member.view(output.background), member.view(cases)
    explainer = shap.TreeExplainer(
        member.learner.model, background, feature_perturbation="interventional"
    )
    values, weights = explainer.shap_values(rows, check_additivity=False), output.learner_weights
    return output.spread(values * weights[-1] if values.ndim == 2 else values @ weights)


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
